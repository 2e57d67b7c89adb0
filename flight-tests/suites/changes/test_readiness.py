"""When a window is refused as retryable, how the refusal reads, and `tso_status`."""

import re

import pyarrow as pa
import pytest

from harness import flight_sql
from harness.client import failure
from harness.lake import pairs
from harness.stamps import HOUR, cut, iso, now
from harness.windows import between, window

NUMBERS = [
    "requestedEndTimestampMs",
    "currentTSO",
    "currentTSOPhysicalTimeMs",
    "committedTSO",
    "committedTSOPhysicalTimeMs",
    "retryAfterMs",
    "timeoutMs",
]
NOT_READY = (5100, "ERR_INCR_WINDOW_NOT_READY")
TIMED_OUT = (5101, "ERR_INCR_VISIBLE_WAIT_TIMEOUT")
IMPATIENT = {"change-visible-timeout-ms": "50"}
STATUS = "SELECT * FROM information_schema.tso_status"


def details(refused, error, reason):
    """Checks a retryable refusal against the contract, and returns the numbers in it."""
    assert (refused.status, refused.code, refused.name) == ("UNAVAILABLE", *error), refused.message
    pattern = f"{error[1]}: reason={reason}, " + ", ".join(rf"{name}=(\d+)" for name in NUMBERS)
    numbers = dict(zip(NUMBERS, map(int, re.fullmatch(pattern, refused.message).groups()), strict=True))
    assert numbers["currentTSO"] >> 18 == numbers["currentTSOPhysicalTimeMs"]
    assert numbers["committedTSO"] >> 18 == numbers["committedTSOPhysicalTimeMs"]
    assert int(refused.trailers["retry-after-ms"]) == numbers["retryAfterMs"] > 0
    return numbers


def refusals(server, query, headers=None):
    """The failure of `query` on each way of sending it."""
    client = server.connect_flight(headers=headers)
    prepared = flight_sql.prepare(client, query)
    yield server.connect(headers=headers).fails(query)
    for command in flight_sql.statement(query), prepared.command, query:
        yield client.fails(lambda command=command: client.info(command))
    yield client.fails(lambda: client.get(query))


def stall(lake, background, table):
    """Starts an insert of id 2, and holds its commit in flight."""
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    writer = background.submit(lake.server.connect().execute, f"INSERT INTO {table} VALUES (2, 20)")
    held.wait()
    return held, writer


def test_an_end_in_the_future(lake):
    table, end = lake.table(pairs([1])), now() + HOUR
    for refused in refusals(lake.server, f"SELECT * FROM {window(table, None, end)}"):
        numbers = details(refused, NOT_READY, "END_AFTER_CURRENT_TSO")
        assert (numbers["requestedEndTimestampMs"], numbers["timeoutMs"]) == (end, 10_000)
        assert numbers["committedTSO"] <= numbers["currentTSO"] < end << 18
    assert lake.server.metric("window_refusals_total", reason="END_AFTER_CURRENT_TSO") >= 5


def test_a_start_in_the_future_with_no_end(lake):
    refused = lake.sql.fails(f"SELECT * FROM {window(lake.table(pairs([1])), now() + HOUR, None)}")
    details(refused, NOT_READY, "END_AFTER_CURRENT_TSO")


def test_a_commit_in_flight(lake, background):
    table = lake.table(pairs([1]), "s3")
    held, writer = stall(lake, background, table)
    query = f"SELECT id FROM {window(table, None, end := cut())} ORDER BY id"
    for refused in refusals(lake.server, query, IMPATIENT):
        numbers = details(refused, TIMED_OUT, "VISIBLE_WAIT_TIMEOUT")
        assert (numbers["requestedEndTimestampMs"], numbers["timeoutMs"]) == (end, 50)
        assert numbers["committedTSOPhysicalTimeMs"] < end

    patient = lake.server.connect(headers={"change-visible-timeout-ms": "600000"})
    reader = background.submit(patient.column, query)
    with pytest.raises(TimeoutError):
        reader.result(timeout=0.3)
    held.release()
    assert (writer.result(), reader.result()) == (1, [1, 2])


def test_a_commit_that_fails_wakes_its_readers(lake, background):
    table = lake.table(pairs([1]), "s3")
    held, writer = stall(lake, background, table)
    patient = lake.server.connect(headers={"change-visible-timeout-ms": "600000"})
    reader = background.submit(patient.column, f"SELECT id FROM {window(table, None, cut())}")
    table.write(pa.table({"id": [3], "other": [0]}), "overwrite")
    lake.proxy.on("PUT", r"\.manifest").fail(403)
    held.release()
    assert writer.exception()
    assert reader.result() == [1]


def test_an_unknown_outcome_holds_its_table_until_it_is_settled(lake):
    table, sql = lake.table(pairs([1]), "s3"), lake.server.connect(headers=IMPATIENT)
    lost = lake.proxy.on("PUT", r"\.manifest").reset()
    assert sql.fails(f"INSERT INTO {table} VALUES (2, 20)").name == "ERR_WRITE_OUTCOME_UNKNOWN"
    query = f"SELECT id FROM {window(table, None, cut())} ORDER BY id"
    details(sql.fails(query), TIMED_OUT, "VISIBLE_WAIT_TIMEOUT")
    lake.proxy.forward(lost.hits[0])
    assert lake.sql.column(query) == [1, 2]


def test_an_unknown_outcome_lets_go_when_its_time_is_up(lake):
    table = lake.table(pairs([1]), "s3")
    lake.proxy.on("PUT", r"\.manifest").reset()
    refused = lake.server.connect(headers={"query-timeout": "3"}).fails(f"INSERT INTO {table} VALUES (2, 20)")
    assert refused.name == "ERR_WRITE_OUTCOME_UNKNOWN"
    assert lake.sql.column(f"SELECT id FROM {window(table, None, cut())}") == [1]


def test_every_relation_is_ready_before_any_is_read(lake, background):
    quiet, busy = lake.table(pairs([7]), "s3"), lake.table(pairs([1]), "s3")
    held, writer = stall(lake, background, busy)
    end = cut()
    query = f"SELECT id FROM {window(quiet, None, end)} UNION ALL SELECT id FROM {window(busy, None, end)}"
    details(lake.server.connect(headers=IMPATIENT).fails(query), TIMED_OUT, "VISIBLE_WAIT_TIMEOUT")
    assert lake.proxy.requests("GET", r"\.lance/data/") == []
    held.release()
    writer.result()
    assert sorted(lake.sql.column(query)) == [1, 2, 7]


def test_with_no_end_only_the_start_must_be_ready(lake, background):
    table = lake.table(pairs([1]), "s3")
    start = cut()
    table.write(pairs([5]))
    held, writer = stall(lake, background, table)
    client = lake.server.connect_flight(headers=IMPATIENT)
    ticket = client.ticket(f"SELECT * FROM {window(table, start, None)}")
    first = client.get(ticket)
    assert first["id"].to_pylist() == [5]
    held.release()
    writer.result()
    lake.sql.query(f"SELECT * FROM {window(table, start, cut())}")
    assert client.get(ticket) == first


def test_a_ledger_out_of_reach(lake):
    sql, table = lake.serve(state_on_s3=True).sql, lake.table(pairs([1]))
    for method in ".*", "PUT":
        query = f"SELECT id FROM {window(table, None, cut())}"
        outage = lake.proxy.on(method, "/state/").fail(500)
        details(sql.fails(query), NOT_READY, "TSO_RECOVERING")
        assert sql.column(f"SELECT id FROM {between(table, None, 1)}") == [1]
        outage.release()
        assert sql.column(query) == [1]


def test_a_table_out_of_reach_is_not_a_window_error(lake):
    table = lake.table(pairs([1]), "s3")
    lake.proxy.on(path=table.name).fail(500)
    assert lake.sql.fails(f"SELECT * FROM {window(table, None, cut())}").name == "ERR_STORAGE"


def test_a_store_that_allows_a_second_create_is_not_trusted(lake):
    def without_the_condition(request, forward):
        # Answers as a store that ignores If-None-Match would.
        response = forward(request)
        if response.status == 412:
            response.status, response.body, response.headers = 200, b"", {"etag": '"1"'}
        return response

    lake.proxy.on("PUT", "/state/").handle(without_the_condition)
    table, sql = lake.table(pairs([1])), lake.serve(state_on_s3=True).sql
    lake.proxy.forget()
    refused = sql.fails(f"SELECT * FROM {window(table, None, cut())}")
    assert (refused.status, refused.code) == ("FAILED_PRECONDITION", 1105)
    assert lake.proxy.requests("PUT", "/state/ledger/") == []


def test_with_no_place_for_the_ledger_only_time_windows_fail(lake, serve):
    table = lake.table(pairs([1]), "managed")
    sql = serve(config={"catalogs": {"managed": lake.namespace.catalog()}}).sql
    refused = sql.fails(f"SELECT * FROM {window(table, None, cut())}")
    assert (refused.status, refused.code) == ("FAILED_PRECONDITION", 1105)
    assert "state" in refused.message
    assert sql.column(f"SELECT id FROM {between(table, None, 1)}") == [1]


def test_preparing_neither_waits_nor_seals(lake, serve, tmp_path):
    table = lake.table(pairs([1]))
    server = serve(lake.warehouse, args=["--state", tmp_path / "state"])
    for end in cut(), now() + HOUR:
        prepared = flight_sql.prepare(server.flight, f"SELECT * FROM {window(table, None, end)}")
        assert prepared.schema.names == ["id", "v", "_change_type", "_commit_version", "_commit_timestamp"]
    server.sql.query(STATUS)
    assert not any((tmp_path / "state").rglob("*"))
    bound = f'SELECT * FROM {table}@incr("endTimestamp"=?)'
    details(failure(lambda: server.sql.query(bound, [iso(now() + HOUR)])), NOT_READY, "END_AFTER_CURRENT_TSO")


def test_tso_status(lake):
    before = now()
    first, second = lake.sql.query(STATUS), lake.sql.query(STATUS)
    assert first.column_names == [
        "WINDOW_END_PHYSICAL_TIME",
        "CURRENT_TSO",
        "CURRENT_TSO_PHYSICAL_TIME",
        "CURRENT_TSO_LOGICAL_COUNTER",
        "COMMITTED_TSO",
        "COMMITTED_TSO_PHYSICAL_TIME",
    ]
    assert set(first.schema.types) == {pa.int64()}
    [row], [later] = first.to_pylist(), second.to_pylist()
    assert before <= row["CURRENT_TSO_PHYSICAL_TIME"] <= now()
    assert row["CURRENT_TSO"] == row["CURRENT_TSO_PHYSICAL_TIME"] << 18 | row["CURRENT_TSO_LOGICAL_COUNTER"]
    assert row["COMMITTED_TSO"] >> 18 == row["COMMITTED_TSO_PHYSICAL_TIME"]
    assert row["COMMITTED_TSO_PHYSICAL_TIME"] <= row["CURRENT_TSO_PHYSICAL_TIME"] - 100
    assert all(later[name] >= row[name] for name in row if "COUNTER" not in name)
    table = lake.table(pairs([1]))
    assert lake.sql.rows(f"SELECT * FROM {window(table, None, row['WINDOW_END_PHYSICAL_TIME'])}") == []


def test_the_committed_time_stops_at_a_commit_in_flight(lake, background):
    table, sql = lake.table(pairs([1]), "s3"), lake.server.connect(headers=IMPATIENT)
    stall(lake, background, table)
    stalled = cut()
    details(sql.fails(f"SELECT * FROM {window(table, None, stalled)}"), TIMED_OUT, "VISIBLE_WAIT_TIMEOUT")
    committed = sql.value("SELECT committed_tso_physical_time FROM information_schema.tso_status")
    assert committed < stalled
    assert sql.column(f"SELECT id FROM {window(table, None, committed)}") == [1]
