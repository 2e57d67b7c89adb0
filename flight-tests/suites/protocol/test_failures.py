"""What a failure tells the caller, and that it stays within its own statement."""

import re

import lance
import pytest

from harness.flight_sql import command
from harness.lake import pairs
from harness.wait import wait_until


def only(folder, pattern):
    return min(folder.glob(pattern))


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def scramble(file):
    """Keeps the footer, so that the reader gets further."""
    content = file.read_bytes()
    file.write_bytes(b"\xff" * (len(content) - 40) + content[-40:])


DAMAGE = {
    "empty_manifest": lambda table: only(table, "_versions/*.manifest").write_bytes(b""),
    "short_manifest": lambda table: truncate(only(table, "_versions/*.manifest")),
    "scrambled_manifest": lambda table: scramble(only(table, "_versions/*.manifest")),
    "missing_data": lambda table: only(table, "data/*").unlink(),
    "short_data": lambda table: truncate(only(table, "data/*")),
    "scrambled_data": lambda table: scramble(only(table, "data/*")),
    "missing_deletions": lambda table: only(table, "_deletions/*").unlink(),
    "short_deletions": lambda table: truncate(only(table, "_deletions/*")),
}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    for name in ("sound", "half_written", *DAMAGE):
        lance.write_dataset(pairs(range(100)), folder / f"{name}.lance").delete("id = 0")
    for name, damage in DAMAGE.items():
        damage(folder / f"{name}.lance")
    for file in (folder / "half_written.lance" / "_versions").iterdir():
        file.unlink()
    (folder / "a_file.lance").write_text("not a dataset")
    return folder


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.mark.parametrize("table", DAMAGE)
def test_a_damaged_table_fails_only_the_statements_that_read_it(server, warehouse, table):
    failed = server.sql.fails(f"SELECT * FROM {table}")
    assert (failed.name, failed.status) == ("ERR_CORRUPT_DATA", "DATA_LOSS")
    assert table in failed.message
    assert not re.search(rf"{warehouse.name}/|\.lance|\.rs\b", failed.message)
    query_id = re.search(r"\(query (\S+)\)$", failed.message)[1]
    wait_until(lambda: query_id in server.log, "the cause to be logged")
    assert server.sql.value("SELECT sum(id) FROM sound") == 4950


@pytest.mark.parametrize("table", ["half_written", "a_file"])
def test_what_has_no_version_is_no_table(server, table):
    assert server.sql.fails(f"SELECT * FROM {table}").name == "ERR_TABLE_NOT_FOUND"


def test_listings_pass_over_damaged_tables(server):
    assert "sound" in server.sql.column("SHOW TABLES")
    assert "sound" in server.sql.column("SELECT table_name FROM information_schema.columns")
    assert "sound" in server.flight.query(command("CommandGetTables", {5: 1}))["table_name"].to_pylist()
    assert b"sound" in [info.descriptor.path[-1] for info in server.flight.client.list_flights()]


def test_older_versions_of_a_table_with_a_damaged_head_can_be_read(server):
    assert server.sql.value("SELECT count(*) FROM short_manifest FOR VERSION AS OF 1") == 100


@pytest.mark.parametrize(
    ("text", "name", "status"),
    [
        ("SELEC 1", "ERR_SYNTAX", "INVALID_ARGUMENT"),
        ("SELECT * FROM nothing", "ERR_TABLE_NOT_FOUND", "NOT_FOUND"),
        ("SELECT * FROM sound FOR VERSION AS OF 9", "ERR_SNAPSHOT_NOT_FOUND", "NOT_FOUND"),
        ("SELECT 1 / (id - 50) FROM sound", "ERR_INVALID_ARGUMENT", "INVALID_ARGUMENT"),
        ("COPY sound FROM 'x.csv'", "ERR_NOT_SUPPORTED", "UNIMPLEMENTED"),
        (f"SELECT * FROM {'é' * 20_000}", "ERR_TABLE_NOT_FOUND", "NOT_FOUND"),
    ],
    ids=lambda value: value[:30],
)
def test_both_clients_get_the_status_the_trailers_and_the_name(server, text, name, status):
    for failed in (server.sql.fails(text), server.flight.fails(lambda: server.flight.get(text))):
        assert (failed.name, failed.code, failed.status) == (name, 1105, status)
        assert re.fullmatch(rf"{name}: .+ \(query \S+\)", failed.message, re.DOTALL)


@pytest.mark.parametrize("request_bytes", [b"", b"\xff\xfe\x00", command("CommandNobodyKnows")], ids=repr)
def test_bytes_that_mean_nothing_are_refused(server, request_bytes):
    for call in (server.flight.info, server.flight.get):
        failed = server.flight.fails(lambda call=call: call(request_bytes))
        assert failed.status in ("INVALID_ARGUMENT", "UNIMPLEMENTED")
