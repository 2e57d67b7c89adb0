"""Only replicas can call workers, and the calls hold no storage keys."""

from contextlib import ExitStack

import pytest

from harness.credentials import SECRET, token
from harness.minio import ACCESS_KEY, REGION, SECRET_KEY, Bucket
from harness.rpc import Rpc
from harness.server import Servers
from harness.wait import free_port
from suites.cluster.tables import RIGHT_TOTALS, ROWS, TOTALS, WIDE
from suites.cluster.tap import Tap
from suites.cluster.trio import Trio

METHODS = [f"worker.WorkerService/{name}" for name in ("CoordinatorChannel", "ExecuteTask", "GetWorkerInfo")]


@pytest.mark.parametrize("bearer", [None, "nonsense", token("admin")], ids=["none", "bad", "admin"])
def test_the_worker_port_refuses_users(trio: Trio, bearer: str | None) -> None:
    with Rpc(trio.workers[0], bearer) as rpc:
        assert [rpc.call(method, b"").status for method in METHODS] == ["UNAUTHENTICATED"] * 3
        assert rpc.get("SELECT 1").status in ("UNAUTHENTICATED", "UNIMPLEMENTED")


def test_the_client_port_has_no_worker_calls(trio: Trio) -> None:
    with Rpc(trio.replicas[0].address, token("admin")) as rpc:
        assert [rpc.call(method, b"").status for method in METHODS] == ["UNIMPLEMENTED"] * 3


def test_grants_are_checked_before_any_worker_reads(trio: Trio) -> None:
    client = trio.flight(role="narrow")
    assert client.fails(lambda: client.query(TOTALS)).name == "ERR_TABLE_NOT_FOUND"
    assert not any(trio.files_read())
    assert client.query("SELECT sum(v) FROM small")[0].to_pylist() == [660]


@pytest.mark.parametrize("rest", [0, 1])
def test_workers_apply_the_callers_policy(trio: Trio, rest: int) -> None:
    own = WIDE.take(list(range(rest, ROWS, 3))).to_pydict()
    sql = trio.replicas[0].connect(token=token("tenant", rest=rest))
    assert sql.rows(TOTALS) == [(ROWS // 3, sum(own["id"]), sum(own["v"]))]
    assert all(trio.files_read())
    for source in ("wide", "wide@incr()"):
        assert sql.value(f"SELECT count(*) FROM {source} WHERE 1 / (id - 2) < 2") == ROWS // 3
    both = trio.replicas[0].connect(token=token("tenant", "glimpse", rest=rest))
    assert both.rows("SELECT count(*), sum(v) FROM wide") == [(ROWS // 3 + 20, sum(own["v"]))]


def test_a_policy_that_fails_on_a_worker_quotes_no_row(trio: Trio) -> None:
    failed = trio.replicas[0].connect(token=token("failing")).fails(TOTALS)
    assert (failed.name, "secret" in failed.message) == ("ERR_PERMISSION_DENIED", False)


def test_a_worker_with_another_secret_gets_no_work_done(serve: Servers, warehouse: Bucket) -> None:
    with Trio(serve, warehouse) as trio:
        trio.replicas[1].kill()
        trio.start(1, {"auth": {"secret": SECRET[::-1]}})
        assert trio.sql().rows(TOTALS) == RIGHT_TOTALS
        assert not trio.files_read()[1]


def test_worker_calls_hold_no_keys_in_the_clear(trio: Trio, serve: Servers, warehouse: Bucket) -> None:
    """A fourth replica reaches the three workers through taps."""
    with ExitStack() as stack:
        taps = [stack.enter_context(Tap(int(worker.split(":")[1]))) for worker in trio.workers]
        own = f"127.0.0.1:{free_port()}"
        cluster = {"listen": own, "peers": [own, *(tap.address for tap in taps)], "min_bytes": 0}
        sql = trio.start(0, {"cluster": cluster}).connect(token=token("admin"))
        assert sql.rows(TOTALS) == RIGHT_TOTALS
        by_location = (
            f's3("uri"="{warehouse.uri("wide.lance")}", "format"="lance", "s3.region"="{REGION}", '
            f'"s3.endpoint"="{trio.proxies[0].endpoint}", '
            f'"s3.access_key"="{ACCESS_KEY}", "s3.secret_key"="{SECRET_KEY}")'
        )
        assert sql.rows(TOTALS.replace("wide", by_location)) == RIGHT_TOTALS
        sent = b"".join(stream for tap in taps for stream in tap.streams)
        assert b"wide" in sent, "the taps saw no plan"
        assert SECRET_KEY.encode() not in sent
        assert SECRET.encode() not in sent
