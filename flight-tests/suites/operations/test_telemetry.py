"""Metrics move with the work, and traces continue the caller's."""

import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import lance
import pytest

from harness import logs
from harness.endless import METRICS, ROWS
from harness.flight_sql import decode
from harness.lake import pairs
from harness.rpc import Rpc
from harness.server import REPOSITORY
from harness.wait import wait_until


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse, config=METRICS)


def grows(server, work, name, by=None, **labels):
    before = server.metric(name, **labels)
    work()
    wait_until(lambda: server.metric(name, **labels) > before, f"{name} {labels} to grow")
    assert by is None or server.metric(name, **labels) - before == by


def test_calls_rows_and_bytes(server):
    assert server.flight.get("SELECT id FROM t").num_rows == ROWS
    server.flight.fails(lambda: server.flight.get("SELECT * FROM missing"))
    server.flight.fails(lambda: server.flight.get("SELECT 1 / (id - 4000) FROM t"))
    wait_until(lambda: server.metric("call_duration_seconds_count", method="DoGet") == 3)
    for status in ("OK", "NOT_FOUND", "INVALID_ARGUMENT"):
        assert server.metric("calls_total", method="DoGet", status=status) == 1
    assert server.metric("rows_sent_total") == ROWS
    assert 8 * ROWS <= server.metric("bytes_sent_total") < 9 * ROWS


def scrape(server):
    with urllib.request.urlopen(server.metrics_url) as reply:
        return reply.read().decode()


def test_a_caller_cannot_invent_labels(server):
    with Rpc(server.address) as rpc:
        assert rpc.call("Invented", b"").status == rpc.call("invented.Service/Get", b"").status
    assert "invented" not in scrape(server).lower()


def test_the_manual_lists_every_metric(server):
    server.sql.execute("SELECT 1")
    manual = (REPOSITORY / "docs/deploy.md").read_text()
    served = re.findall(r"^# TYPE lancegate_(\w+)", scrape(server), re.MULTILINE)
    assert served
    assert [name for name in served if f"`{name}`" not in manual] == []


def test_writes_windows_and_index_jobs(server):
    sql = server.sql
    grows(server, lambda: sql.ingest("w", pairs(range(7))), "rows_written_total", 7)
    grows(server, lambda: sql.execute("DELETE FROM w WHERE id = 1"), "commits_total", 1, outcome="committed")
    future = 'SELECT * FROM w@incr("endTimestamp"="2200-01-01")'
    grows(server, lambda: sql.fails(future), "window_refusals_total", 1, reason="END_AFTER_CURRENT_TSO")
    sql.execute("CREATE INDEX i ON w (id) USING BTREE")
    sql.execute("SHOW LANCE INDEX JOBS")
    assert server.metric("index_jobs", state="COMMITTED") == 1


def test_caches_and_storage_requests(serve, bucket, tmp_path):
    dataset = lance.write_dataset(pairs(range(ROWS)), bucket.uri("t.lance"), storage_options=bucket.storage())
    dataset.create_scalar_index("id", "BTREE")
    config = METRICS | {"catalogs": {"lance": bucket.catalog()}}
    both = serve(config=config)
    # The decoded cache would answer before the disk is asked.
    disk = serve(config=config | {"cache": {"disk_path": tmp_path, "decoded_bytes": 0}})
    for server, caches in ((both, ("index", "metadata", "decoded")), (disk, ("disk",))):
        for _ in range(4):
            server.sql.execute("SELECT sum(v) FROM t")
            server.sql.execute("SELECT v FROM t WHERE id = 5")
        assert server.metric("storage_requests_total", operation="get") > 0
        for cache in caches:
            for name in ("cache_hits_total", "cache_misses_total", "cache_bytes"):
                assert server.metric(name, cache=cache) > 0, (name, cache)


def test_logs_are_json_when_asked_and_quiet_when_told(serve, warehouse):
    telemetry = {"log_format": "json", "log_level": "error,lancegate::audit=info"}
    server = serve(warehouse, config={"telemetry": telemetry})
    server.flight.get("SELECT * FROM t")
    assert server.stop() == 0
    [line] = logs.records(server)
    assert line["timestamp"] and line["level"] == "INFO" and line["rows"] == ROWS
    assert server.output == f"listening on {server.uri}\n"


@pytest.fixture
def collector():
    """An OTLP collector's address, and the spans that it has received."""
    spans = []

    def export(request, _):
        for resource in decode(request)[1]:
            spans.extend(decode(span) for scope in decode(resource)[2] for span in decode(scope)[2])
        return b""

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(
        service, {"Export": grpc.unary_unary_rpc_method_handler(export)}
    )
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"http://127.0.0.1:{port}", spans
    server.stop(0)


def test_a_trace_continues_the_callers_and_is_flushed_at_exit(serve, warehouse, collector):
    endpoint, spans = collector
    server = serve(warehouse, config={"telemetry": {"otlp_endpoint": endpoint}})
    trace, parent = bytes(range(1, 17)), bytes(range(1, 9))
    client = server.connect_flight(headers={"traceparent": f"00-{trace.hex()}-{parent.hex()}-01"})
    client.get("SELECT count(*) FROM t WHERE 'private' <> CAST(id AS VARCHAR)")
    assert server.stop() == 0
    [child] = [span for span in spans if span[1] == [trace] and span[4] == [parent]]
    assert b"DoGet" in child[5][0]
    assert "private" not in str(spans)
