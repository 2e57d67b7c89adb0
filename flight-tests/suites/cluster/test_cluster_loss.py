"""A worker that is lost means a retry or a clear error, never a short result."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness.client import Failure, Flight
from harness.lake import Row, tuples
from harness.minio import Bucket
from harness.server import Servers
from harness.wait import wait_until
from suites.cluster.tables import RIGHT_TOTALS, ROWS, TOTALS
from suites.cluster.trio import Trio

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


def assert_whole_or_retryable(got: list[Row] | Failure, query: str) -> None:
    if isinstance(got, Failure):
        assert got.status == "UNAVAILABLE", got
        assert got.message.startswith("ERR_")
        assert "worker" in got.message
    else:
        assert got == QUERIES[query]


@pytest.mark.parametrize("query", QUERIES, ids=["aggregate", "stream"])
def test_a_worker_is_killed_in_the_middle_of_its_share(trio: Trio, query: str) -> None:
    client = trio.flight()
    held = trio.proxies[2].on("GET", "/data/", skip=3).hold()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(outcome, client, query)
        held.wait()
        trio.replicas[2].kill()
        assert_whole_or_retryable(call.result(), query)
    wait_until(lambda: outcome(client, query) == QUERIES[query], "the other two to answer")

    trio.proxies[2].clear()
    trio.start(2)
    wait_until(
        lambda: outcome(client, query) == QUERIES[query] and trio.files_read()[2], "the worker's return"
    )


def test_a_worker_that_is_down_from_the_start_is_left_out(trio: Trio) -> None:
    trio.replicas[1].kill()
    client = trio.flight()
    assert_whole_or_retryable(outcome(client, TOTALS), TOTALS)
    wait_until(lambda: outcome(client, TOTALS) == RIGHT_TOTALS, "the other two to answer")


def test_a_silent_worker_cannot_outlast_the_time_limit(trio: Trio) -> None:
    trio.replicas[1].pause()
    got = outcome(trio.flight(headers={"query-timeout": "2"}), TOTALS)
    if not (isinstance(got, Failure) and got.message.startswith("ERR_TIMEOUT")):
        assert_whole_or_retryable(got, TOTALS)
    wait_until(lambda: trio.replicas[0].metric("statements_running") == 0, "the statement to end")


def test_a_worker_that_cannot_read_storage_fails_the_query(trio: Trio) -> None:
    trio.proxies[1].on("GET", "/data/").fail(403)
    got = outcome(trio.flight(), TOTALS)
    assert isinstance(got, Failure)
    assert_whole_or_retryable(got, TOTALS)
    assert "wide.lance" not in got.message
