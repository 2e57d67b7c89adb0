"""A worker that is lost means a retry or a clear error, never a short result."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness.client import Failure, Flight, failure
from harness.lake import Row, pairs, tuples
from harness.minio import Bucket
from harness.server import Server, Servers
from harness.wait import wait_until
from suites.cluster import tables
from suites.cluster.tables import FRAGMENTS, RIGHT_TOTALS, ROWS, TOTALS, WIDE
from suites.cluster.trio import Trio

IMPATIENT = {"query-timeout": "60"}
QUERIES = {
    TOTALS: RIGHT_TOTALS,
    "SELECT id FROM wide WHERE v >= 0 ORDER BY id": [(id,) for id in range(ROWS)],
}


@pytest.fixture
def trio(serve: Servers, warehouse: Bucket) -> Iterator[Trio]:
    with Trio(serve, warehouse) as trio:
        yield trio


def outcome(client: Flight, query: str) -> list[Row] | Failure:
    try:
        return sorted(tuples(client.query(query)))
    except pa.ArrowException as error:
        return Failure.of(error)


def assert_retryable(got: list[Row] | Failure) -> None:
    assert isinstance(got, Failure)
    assert (got.status, got.message.split(":")[0]) == ("UNAVAILABLE", "ERR_STORAGE"), got
    assert "worker" in got.message


@pytest.mark.parametrize("query", QUERIES, ids=["aggregate", "stream"])
def test_a_worker_is_killed_in_the_middle_of_its_share(trio: Trio, query: str) -> None:
    client = trio.flight()
    held = trio.proxies[2].on("GET", "/data/", skip=1).hold()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(outcome, client, query)
        held.wait()
        trio.replicas[2].kill()
        assert call.result() == QUERIES[query]
    assert outcome(client, query) == QUERIES[query]

    trio.proxies[2].clear()
    trio.start(2)
    wait_until(
        lambda: outcome(client, query) == QUERIES[query] and trio.files_read()[2], "the worker's return"
    )


def test_a_worker_hangs_and_the_query_runs_again_on_the_same_pins(trio: Trio, warehouse: Bucket) -> None:
    table = tables.write(warehouse, "fleeting", WIDE, FRAGMENTS)
    held = trio.proxies[2].on("GET", "/data/").hold()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(outcome, trio.flight(headers=IMPATIENT), TOTALS.replace("wide", "fleeting"))
        held.wait()
        table.write(pairs([1]), "overwrite")
        trio.replicas[2].pause()
        assert call.result() == RIGHT_TOTALS
    wait_until(lambda: trio.replicas[0].metric("statements_running") == 0, "the statement to end")


@pytest.mark.parametrize("fault", [Server.kill, Server.pause], ids=["down", "hanging"])
def test_a_worker_that_is_lost_from_the_start_is_left_out(
    trio: Trio, fault: Callable[[Server], None]
) -> None:
    fault(trio.replicas[1])
    assert outcome(trio.flight(headers=IMPATIENT), TOTALS) == RIGHT_TOTALS


def test_after_the_first_row_a_lost_worker_fails_the_query(trio: Trio) -> None:
    held = trio.proxies[2].on("GET", "/wide.lance/data/").hold()
    chunks = iter(trio.flight().stream("SELECT w.id FROM wide w JOIN small s ON w.v + s.id >= 0"))
    next(chunk for chunk in chunks if len(chunk.data))
    held.wait()
    trio.replicas[2].kill()
    assert_retryable(failure(lambda: list(chunks)))


def test_a_worker_that_cannot_read_storage_never_shortens_the_result(trio: Trio) -> None:
    trio.proxies[1].on("GET", "/data/").fail(403)
    got = outcome(trio.flight(), TOTALS)
    if got != RIGHT_TOTALS:
        assert_retryable(got)
        assert "wide.lance" not in str(got)
