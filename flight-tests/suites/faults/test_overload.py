"""More statements than a replica takes: the excess is refused clearly, and the rest is done right."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from harness.client import Failure, Flight
from harness.lake import Table, pairs
from harness.minio import Bucket
from harness.proxy import Proxy
from harness.rpc import Rpc
from harness.server import Servers
from harness.wait import wait_until

RUNNING, QUEUED, CLIENTS = 2, 6, 64


def test_a_burst_beyond_the_queue_is_shed(serve: Servers, bucket: Bucket) -> None:
    table = Table("lance", "t", bucket.uri("t.lance"), bucket.storage())
    table.write(pairs(range(100)), "create")

    def total(client: Flight) -> int | Failure:
        try:
            return int(client.get("SELECT sum(v) FROM t")[0][0].as_py())
        except pa.ArrowException as error:
            return Failure.of(error, client.received)

    with ThreadPoolExecutor(CLIENTS) as pool, Proxy(bucket.minio.endpoint) as proxy:
        config = {
            "catalogs": {"lance": bucket.catalog("", proxy.endpoint)},
            "limits": {"running": RUNNING, "queued": QUEUED},
            "telemetry": {"metrics_listen": "127.0.0.1:0"},
        }
        server = serve(config=config)
        session = server.sql
        slow_storage = proxy.on("GET", "/data/").hold()
        calls = [pool.submit(total, server.connect_flight()) for _ in range(CLIENTS)]
        wait_until(lambda: sum(call.done() for call in calls) == CLIENTS - RUNNING - QUEUED, "the refusals")
        assert (server.metric("statements_running"), server.metric("statements_queued")) == (RUNNING, QUEUED)

        assert session.fails("INSERT INTO t VALUES (100, 1000)").name == "ERR_OVERLOADED"
        with Rpc(server.address) as rpc:
            assert rpc.health("liveness") == "SERVING"

        slow_storage.release()
        results = [call.result() for call in calls]
        refusals = [result for result in results if isinstance(result, Failure)]
        assert results.count(49_500) == RUNNING + QUEUED
        assert {(failed.status, failed.name) for failed in refusals} == {
            ("RESOURCE_EXHAUSTED", "ERR_OVERLOADED")
        }
        assert all("limits.queued" in failed.message for failed in refusals)
        assert table.version == 1
        wait_until(lambda: server.metric("statements_running") + server.metric("statements_queued") == 0)
        assert session.execute("INSERT INTO t VALUES (100, 1000)") == 1
