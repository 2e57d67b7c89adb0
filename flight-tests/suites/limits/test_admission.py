"""The queue, deadlines, and clients that stop reading or go away."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

from harness.endless import ENDLESS_RESULT, ENDLESS_WORK, HOLDABLE, METRICS, ROWS, hold, stall
from harness.flight_sql import prepare
from harness.lake import pairs
from harness.processes import listed, settle
from harness.rpc import Rpc, descriptor, finish
from harness.wait import wait_until


@pytest.fixture(scope="module")
def module_server(serve_module, warehouse):
    return serve_module(warehouse, config=HOLDABLE | {"limits": {"running": 1, "queued": 2}})


@pytest.fixture
def server(module_server):
    yield module_server
    settle(module_server, running=0, queued=0)


@pytest.fixture
def rpc(server):
    with Rpc(server.address) as rpc:
        yield rpc


def rest(server):
    def idle():
        tasks = Path(f"/proc/{server.pid}/task").glob("*/stat")
        with suppress(FileNotFoundError, ProcessLookupError):  # A thread may end while it is looked at.
            return all(task.read_text().rsplit(") ", 1)[1][0] != "R" for task in tasks)

    wait_until(idle, "the server's threads to rest")


def test_statements_queue_and_then_are_refused(server, rpc):
    [running] = hold(server, rpc)
    waiting = [rpc.stream("SELECT sum(id) FROM t") for _ in range(2)]
    settle(server, running=1, queued=2)
    refused = rpc.get("SELECT sum(id) FROM t")
    assert (refused.status, refused.name) == ("RESOURCE_EXHAUSTED", "ERR_OVERLOADED")
    assert "limits.queued" in refused.message
    assert rpc.health() == "SERVING"
    running.cancel()
    assert [finish(call).status for call in waiting] == ["OK", "OK"]


def test_a_full_server_can_still_be_inspected_and_freed(server, rpc):
    [running] = hold(server, rpc)
    [victim] = [row for row in server.sql.dicts("SHOW PROCESSLIST") if "t a" in row["statement"]]
    server.connect().execute("SET time_zone = 'UTC'")
    server.sql.execute(f"KILL QUERY '{victim['query_id']}'")
    # The slot is free even though the client has read nothing more.
    assert server.sql.value("SELECT count(*) FROM t") == ROWS
    assert finish(running).name == "ERR_CANCELLED"


def test_a_waiting_statement_leaves_the_queue(server, rpc):
    [running] = hold(server, rpc)
    waiting = rpc.stream("SELECT sum(id) FROM t")
    settle(server, queued=1)
    waiting.cancel()
    settle(server, queued=0)
    assert rpc.get("SELECT sum(id) FROM t", headers={"query-timeout": "0.1"}).name == "ERR_TIMEOUT"
    running.cancel()


def test_planning_and_preparing_wait_for_a_turn(server, rpc):
    [running] = hold(server, rpc)
    with ThreadPoolExecutor(1) as pool:
        try:
            planning = rpc.start("GetFlightInfo", descriptor("SELECT max(id) FROM t"))
            preparing = pool.submit(prepare, server.connect_flight(), "SELECT min(id) AS least FROM t")
            settle(server, running=1, queued=2)
        finally:
            running.cancel()
    assert (finish(planning).status, preparing.result().schema.names) == ("OK", ["least"])


def test_an_unread_stream_gives_its_turn_back_and_takes_one_to_go_on(server, rpc):
    rows = 5_000_000
    stream = server.connect_flight().stream(f"SELECT value FROM generate_series(1, {rows})")
    first = stream.read_chunk().data.num_rows
    settle(server, running=0)
    assert len(listed(server.sql)) == 1
    [running] = hold(server, rpc)
    with ThreadPoolExecutor(1) as pool:
        try:
            rest = pool.submit(stream.read_all)
            settle(server, running=1, queued=1)
        finally:
            running.cancel()
    assert first + rest.result().num_rows == rows


def test_an_ingest_that_is_sent_nothing_gives_its_turn_back(server):
    go_on = threading.Event()

    def batches():
        yield from pairs([1]).to_batches()
        go_on.wait(60)
        yield from pairs([2]).to_batches()

    reader = pa.RecordBatchReader.from_batches(pairs([]).schema, batches())
    with ThreadPoolExecutor(1) as pool:
        try:
            ingest = pool.submit(server.connect().ingest, "slow", reader)
            wait_until(lambda: listed(server.sql), "the ingest to begin")
            assert server.sql.value("SELECT count(*) FROM t") == ROWS
            assert not ingest.done()
        finally:
            go_on.set()
    assert ingest.result() == 2
    assert server.sql.column("SELECT id FROM slow ORDER BY id") == [1, 2]


def test_the_sessions_timeout(server):
    sql = server.connect()
    sql.execute("SET query_timeout = 0.5")
    failed = sql.fails(ENDLESS_WORK)
    assert (failed.status, failed.name) == ("DEADLINE_EXCEEDED", "ERR_TIMEOUT")
    assert "query_timeout" in failed.message


def test_a_session_cannot_raise_the_servers_timeout(serve, warehouse):
    server = serve(warehouse, config={"limits": {"query_timeout": "300ms"}})
    with Rpc(server.address) as rpc:
        for seconds in ("0", "3600"):
            assert rpc.get(ENDLESS_WORK, headers={"query-timeout": seconds}).name == "ERR_TIMEOUT"


def test_a_timed_out_write_changes_nothing(server, rpc):
    sql = server.connect(headers={"query-timeout": "0.5"})
    assert sql.fails(f"INSERT INTO t (id) {ENDLESS_WORK}").name == "ERR_TIMEOUT"
    assert server.sql.value("SELECT count(*) FROM t") == ROWS
    rest(server)


def test_the_clients_deadline_ends_the_work(server, rpc):
    assert rpc.get(ENDLESS_WORK, timeout=0.5).status == "DEADLINE_EXCEEDED"
    settle(server, running=0)


def test_a_client_that_goes_away_ends_the_work(server):
    with Rpc(server.address) as rpc:
        call = rpc.stream(ENDLESS_WORK)
        settle(server, running=1)
    assert finish(call).status == "CANCELLED"
    settle(server, running=0)
    rest(server)


def test_a_client_that_stops_reading_holds_little_and_is_cut_off(serve, warehouse):
    server = serve(warehouse, config=METRICS | {"limits": {"stalled_client_timeout": "2s"}})

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024

    server.sql.query(f"{ENDLESS_RESULT} LIMIT 10")
    before = peak()
    with Rpc(server.address) as rpc:
        call = stall(rpc)
        wait_until(lambda: not listed(server.sql), "the client to be cut off")
        assert server.metric("bytes_sent_total") < 32 << 20
        assert peak() - before < 128 << 20
        reply = finish(call)
    assert reply.status != "OK"
    assert "stalled_client_timeout" in reply.message
