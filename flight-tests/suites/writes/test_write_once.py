"""When a write happens: once, durably, by the time it is answered, and never when it is only examined."""

import re

import pyarrow.flight as flight
import pytest

from harness import flight_sql
from harness.client import Failure
from harness.lake import pairs
from harness.tools import tool

WRITES = [
    "INSERT INTO {t} VALUES (9, 9)",
    "INSERT OVERWRITE {t} VALUES (9, 9)",
    "UPDATE {t} SET v = 0",
    "DELETE FROM {t}",
    "MERGE INTO {t} t USING (SELECT 9 AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id, 9)",
    "TRUNCATE {t}",
    "CREATE TABLE {t}_new (id INT)",
    "CREATE OR REPLACE TABLE {t} AS SELECT 1 AS id",
    "DROP TABLE {t}",
    "ALTER TABLE {t} ADD COLUMN w INT",
    "ALTER TABLE {t} DROP COLUMN v",
    "ALTER TABLE {t} RENAME COLUMN v TO w",
    "ALTER TABLE {t} CREATE TAG v2",
    "ALTER TABLE {t} DROP TAG old",
    "ALTER TABLE {t} CREATE BRANCH dev",
    "RESTORE TABLE {t} TO VERSION AS OF 1",
    "OPTIMIZE TABLE {t}",
    "VACUUM {t} RETAIN 0 HOURS",
    "CREATE DATABASE more",
]


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def with_history(lake):
    table = lake.table(pairs([1]))
    table.write(pairs([2]))
    table.write(pairs([3])).tags.create("old", 1)
    return table


def test_a_write_needs_no_fetch(lake):
    table = lake.table(pairs([1]))
    with lake.sql.connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} VALUES (2, 2), (3, 3)")
        assert (cursor.rowcount, table.ids()) == (2, [1, 2, 3])


def test_a_ticket_only_repeats_the_count(lake):
    table = lake.table(pairs([1]))
    ticket = lake.server.flight.ticket(f"INSERT INTO {table} VALUES (2, 2)")
    assert table.ids() == [1, 2]
    for _ in range(3):
        assert lake.server.flight.get(ticket).to_pylist() == [{"count": 1}]
    assert table.versions == [1, 2]


def test_a_write_is_no_ticket(lake):
    table, client = lake.table(pairs([1])), lake.server.flight
    assert client.fails(lambda: client.get(f"DELETE FROM {table}")).status == "INVALID_ARGUMENT"
    assert table.versions == [1]


def test_each_execution_of_a_prepared_write_counts(lake):
    table = lake.table(pairs([1]))
    with lake.sql.connection.cursor() as cursor:
        for step in 1, 2, 2:
            cursor.execute(f"UPDATE {table} SET v = v + ?", [step])
        cursor.executescript(f"UPDATE {table} SET v = v * 2")
    assert table.rows() == [(1, 30)]


def test_preparing_describing_and_explaining_change_nothing(lake):
    table, client = with_history(lake), lake.server.flight
    before = files(lake.warehouse)
    for statement in (write.format(t=table) for write in WRITES):
        flight_sql.prepare(client, statement)
        descriptor = flight.FlightDescriptor.for_command(flight_sql.statement(statement))
        client.client.get_schema(descriptor)
        for explain in "EXPLAIN", "EXPLAIN ANALYZE":
            try:
                client.query(f"{explain} {statement}")
            except Exception as error:
                assert Failure.of(error).status in ("UNIMPLEMENTED", "INVALID_ARGUMENT"), statement
        assert files(lake.warehouse) == before, statement


def test_explain_shows_how_a_write_finds_its_rows(lake):
    table = lake.table(pairs([1]))
    assert "lanceVersion=1" in lake.sql.explain(f"DELETE FROM {table} WHERE id = 1")


def test_a_read_only_catalog_refuses_every_write(lake, serve):
    table = with_history(lake)
    before = files(lake.warehouse)
    sql = serve(config={"catalogs": {"lance": {"warehouse": lake.warehouse, "read_only": True}}}).sql
    for statement in [*WRITES, "DROP DATABASE default", "CREATE INDEX i ON {t} (id) USING BTREE"]:
        refused = sql.fails(statement.format(t=table))
        assert (refused.status, refused.name) == ("FAILED_PRECONDITION", "ERR_READ_ONLY"), statement
    for name, mode in (table.name, "append"), (table.name, "replace"), ("fresh", "create"):
        with pytest.raises(Exception, match="ERR_READ_ONLY"):
            sql.ingest(name, pairs([9]), mode)
    assert sql.value(f"SELECT count(*) FROM {table}") == 3
    assert files(lake.warehouse) == before


def test_a_local_commit_is_synced_before_it_is_answered(lake, tmp_path):
    table, trace = lake.table(pairs([1, 2])), tmp_path / "trace"
    # -D keeps the server a direct child, so that it can be ended like any other.
    strace = [str(tool("strace")), "-Dfy", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", str(trace)]
    lake.serve(wrapper=strace).sql.execute(f"UPDATE {table} SET v = 0 WHERE id = 1")
    synced = re.findall(rf"sync\(\d+<{re.escape(table.uri)}/([^>]*)>", trace.read_text())
    for wanted in r"data/.+", "data", r"_deletions/.+", "_deletions", r"_versions/\d+.*", "_versions":
        assert any(re.fullmatch(wanted, path) for path in synced), (wanted, synced)
