"""A ticket reads the snapshots that its statement saw; a new statement sees the latest commit."""

import random
import shutil

import lance
import pyarrow as pa
import pytest

from harness.client import failure
from harness.flight_sql import command, prepare, statement
from harness.lake import pairs, tuples


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("pins")


@pytest.fixture(scope="module")
def one(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def other(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.fixture
def path(warehouse):
    """Table `t`, made anew for each test with the ids 1 to 3, under servers that have seen the old one."""
    path = warehouse / "t.lance"
    remake(path, pairs([1, 2, 3]))
    return path


def remake(path, data):
    shutil.rmtree(path, ignore_errors=True)
    return lance.write_dataset(data, path)


def test_a_ticket_reads_the_same_rows_anywhere_after_later_commits(one, other, path):
    ticket = one.flight.ticket("SELECT *, (SELECT count(*) FROM t), now() FROM t ORDER BY id")
    first = one.flight.get(ticket)
    lance.write_dataset(pairs([4]), path, mode="append").delete("id = 1")
    lance.dataset(path).drop_columns(["v"])
    assert [row[:3] for row in tuples(first)] == [(1, 10, 3), (2, 20, 3), (3, 30, 3)]
    assert other.flight.get(ticket).equals(first)
    assert one.flight.get(ticket).equals(first)
    assert one.sql.rows("SELECT * FROM t ORDER BY id") == [(2,), (3,), (4,)]


def test_a_ticket_is_pinned_before_its_first_read(one, path):
    ticket = one.flight.ticket("SELECT count(*) FROM t")
    lance.write_dataset(pairs([4]), path, mode="append")
    assert tuples(one.flight.get(ticket)) == [(3,)]


def test_a_ticket_outlives_the_move_of_its_tag_and_its_branch(one, other, path):
    dataset = lance.dataset(path)
    dataset.tags.create("good", 1)
    branch = dataset.create_branch("dev")
    ticket = one.flight.ticket("SELECT count(*) FROM t@tag(good), t@branch(dev) b")
    lance.write_dataset(pairs([4]), path, mode="append").tags.update("good", 2)
    lance.write_dataset(pairs([5, 6]), branch, mode="append")
    assert tuples(other.flight.get(ticket)) == [(9,)]
    assert one.sql.value("SELECT count(*) FROM t@tag(good), t@branch(dev) b") == 20


def test_a_ticket_carries_its_settings(sample):
    client = sample.connect_flight(headers={"schema": "sales", "time-zone": "+02:00"})
    ticket = client.ticket(
        "SELECT count(*) FROM orders, default.time_travel FOR TIME AS OF '2026-09-19 15:06:08'"
    )
    assert tuples(sample.flight.get(ticket)) == [(12,)]


def test_now_is_new_for_each_statement(one, path):
    prepared = prepare(one.flight, "SELECT now() FROM t LIMIT 1")
    earlier, later = (one.flight.query(prepared.command)[0][0].value for _ in range(2))
    assert earlier < later


def test_a_prepared_statement_is_pinned_at_each_execution(one, path):
    with one.sql.connection.cursor() as cursor:
        for count in (3, 4, 5):
            cursor.execute("SELECT count(*) FROM t WHERE id > ?", [0])
            assert cursor.fetchall() == [(count,)]
            lance.write_dataset(pairs([9]), path, mode="append")


def test_a_prepared_statement_follows_a_change_of_schema(one, path):
    prepared = prepare(one.flight, "SELECT * FROM t")
    lance.dataset(path).drop_columns(["v"])
    assert one.flight.info(prepared.command).schema.names == ["id"]


def test_a_table_that_was_made_again_is_never_taken_for_the_old_one(one, path):
    for ids in ([1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12, 13]):
        dataset = remake(path, pairs(ids))
        dataset.create_scalar_index("id", "BTREE")
        dataset.delete(f"id = {ids[len(ids) - 4]}")
        left = [n for n in ids if n != ids[len(ids) - 4]]
        assert one.sql.column("SELECT id FROM t WHERE id > 0 ORDER BY id") == left
        assert one.sql.column("SELECT id FROM t FOR VERSION AS OF 1 ORDER BY id") == ids
        assert one.sql.column("SELECT id FROM t FOR TIME AS OF '2100-01-01' ORDER BY id") == left
    remake(path, pa.table({"other": ["x"]}))
    assert one.sql.dicts("SELECT * FROM t") == [{"other": "x"}]
    shutil.rmtree(path)
    assert one.sql.fails("SELECT * FROM t").name == "ERR_TABLE_NOT_FOUND"


def test_a_ticket_for_a_table_that_was_made_again_is_refused(one, other, path):
    ticket = one.flight.ticket("SELECT * FROM t")
    remake(path, pairs([7, 8, 9]))
    for server in (one, other):
        assert failure(lambda server=server: server.flight.get(ticket)).status == "NOT_FOUND"


def test_a_ticket_for_a_version_that_was_cleaned_up_is_refused(one, other, path):
    ticket = one.flight.ticket("SELECT * FROM t")
    lance.write_dataset(pairs([4]), path, mode="overwrite").cleanup_old_versions(retain_versions=1)
    assert "Lance version 1 of default.t was not found" in failure(lambda: other.flight.get(ticket)).message


@pytest.mark.parametrize("text", ["DELETE FROM t", "DROP TABLE t", "EXPLAIN ANALYZE DELETE FROM t"])
def test_a_ticket_never_writes(one, path, text):
    for ticket in (text, statement(text), command("TicketStatementQuery", {1: text})):
        assert failure(lambda ticket=ticket: one.flight.get(ticket)).status != "INTERNAL"
    assert lance.dataset(path).version == 1


def test_a_damaged_ticket_or_handle_is_an_ordinary_error(one, path):
    chance = random.Random(1)
    client = one.connect_flight()
    text = "SELECT * FROM t FOR VERSION AS OF 1"
    statuses = set()
    for call, good in ((client.get, client.ticket(text)), (client.query, prepare(client, text).command)):
        for _ in range(40):
            at = chance.randrange(len(good))
            damaged = chance.choice([good[:at], good[:at] + chance.randbytes(1) + good[at + 1 :]])
            try:
                call(damaged)
            except (pa.ArrowException, pa.flight.FlightError):
                statuses.add(client.received["doris-error-name"])
    assert "ERR_INVALID_ARGUMENT" in statuses
    assert "ERR_INTERNAL" not in statuses
