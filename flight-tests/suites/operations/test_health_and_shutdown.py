"""Probes, SIGTERM and the age of connections."""

import signal
import socket

import lance
import pytest

from harness.endless import ENDLESS_RESULT, ENDLESS_WORK, METRICS, ROWS, stall
from harness.flight_sql import encode
from harness.lake import pairs
from harness.probes import probe
from harness.proxy import Proxy
from harness.rpc import FLIGHT, HEALTH, Rpc, finish, serving_status
from harness.wait import wait_until


def health(server):
    with Rpc(server.address) as rpc:
        return [rpc.health(service) for service in ("", FLIGHT, "liveness")]


def closed(server):
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", server.port)) != 0


@pytest.fixture
def storage(bucket):
    lance.write_dataset(pairs([1]), bucket.uri("t.lance"), storage_options=bucket.storage())
    with Proxy(bucket.minio.endpoint) as proxy:
        yield proxy


def on_s3(bucket, storage):
    return METRICS | {"catalogs": {"lance": bucket.catalog("", storage.endpoint, client_max_retries="0")}}


def test_a_server_starts_and_is_healthy_without_its_storage(serve, bucket, storage):
    outage = storage.on().fail(503)
    server = serve(config=on_s3(bucket, storage))
    assert server.sql.fails("SELECT * FROM t").status == "UNAVAILABLE"
    assert health(server) == ["SERVING"] * 3
    assert [probe(server, path) for path in ("/livez", "/readyz", "/other")] == [200, 200, 404]
    with Rpc(server.address) as rpc:
        assert rpc.health("other") == "NOT_FOUND"
    outage.release()
    assert server.sql.value("SELECT count(*) FROM t") == 1


def test_sigterm_turns_unready_and_keeps_serving(serve, warehouse):
    server = serve(warehouse, config=METRICS | {"server": {"shutdown_delay": "10m"}})
    with Rpc(server.address) as rpc:
        watch = rpc.start(f"{HEALTH}/Watch", encode({}))
        assert serving_status(next(watch)) == "SERVING"
        server.process.terminate()
        assert serving_status(next(watch)) == "NOT_SERVING"
    wait_until(lambda: health(server) == ["NOT_SERVING", "NOT_SERVING", "SERVING"], "readiness to end")
    assert [probe(server, "/livez"), probe(server, "/readyz")] == [200, 503]
    assert server.connect().value("SELECT count(*) FROM t") == ROWS


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_idle_clients_do_not_hold_up_the_exit(serve, warehouse, stop):
    server = serve(warehouse, config={"server": {"shutdown_grace": "10m"}})
    with Rpc(server.address) as rpc, socket.create_connection(("127.0.0.1", server.port)):
        watch = rpc.start(f"{HEALTH}/Watch", encode({}), timeout=150)
        next(watch)
        server.sql.execute("SELECT 1")
        server.process.send_signal(stop)
        assert server.process.wait(60) == 0


def test_a_stream_finishes_within_the_grace(serve, warehouse):
    server = serve(warehouse, config=METRICS | {"server": {"shutdown_grace": "10m"}})
    with Rpc(server.address) as rpc:
        call = stall(rpc, f"{ENDLESS_RESULT} LIMIT 1000000")
        server.process.terminate()
        wait_until(lambda: closed(server), "the port to close")
        assert probe(server, "/livez") == 200
        assert finish(call).status == "OK"
    assert server.process.wait(60) == 0


def test_a_stream_past_the_grace_fails_and_does_not_look_complete(serve, warehouse):
    server = serve(warehouse, config={"server": {"shutdown_grace": "200ms"}})
    with Rpc(server.address) as rpc:
        call = stall(rpc)
        assert server.stop() == 0
        assert finish(call).status == "UNAVAILABLE"


def test_a_query_past_the_grace_is_told_to_try_elsewhere(serve, warehouse):
    """pyarrow would raise KeyboardInterrupt in the client's main thread for CANCELLED."""
    server = serve(warehouse, config={"server": {"shutdown_grace": "200ms"}})
    with Rpc(server.address) as rpc:
        call = rpc.start("DoGet", encode({1: ENDLESS_WORK}))
        wait_until(lambda: len(server.sql.dicts("SHOW PROCESSLIST")) == 2, "the query to start")
        assert server.stop() == 0
        reply = finish(call)
        assert (reply.status, reply.name) == ("UNAVAILABLE", "ERR_SHUTTING_DOWN")


@pytest.mark.parametrize("client", ["waits", "left"])
def test_a_commit_finishes_within_the_grace(serve, bucket, storage, client):
    server = serve(config=on_s3(bucket, storage) | {"server": {"shutdown_grace": "10m"}})
    commit = storage.on("PUT", r"_versions/\d+\.manifest").hold()
    with Rpc(server.address) as rpc:
        call = rpc.start("GetFlightInfo", encode({1: 2, 2: "INSERT INTO t VALUES (2, 20)"}))
        commit.wait()
        if client == "left":
            call.cancel()
        server.process.terminate()
        wait_until(lambda: closed(server), "the port to close")
        assert probe(server, "/livez") == 200
        commit.release()
        assert finish(call).status == {"waits": "OK", "left": "CANCELLED"}[client]
    assert server.process.wait(60) == 0
    assert lance.dataset(bucket.uri("t.lance"), storage_options=bucket.storage()).count_rows() == 2


def test_an_old_connection_is_sent_away(serve, warehouse):
    server = serve(warehouse, config={"server": {"max_connection_age": "200ms"}})
    with Rpc(server.address) as rpc, socket.create_connection(("127.0.0.1", server.port), 60) as raw:
        call = stall(rpc, f"{ENDLESS_RESULT} LIMIT 1000000")
        # HTTP/2's preface and empty settings. Then frames, until one is a GOAWAY.
        raw.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))
        frames = raw.makefile("rb")
        while (header := frames.read(9))[3] != 7:
            frames.read(int.from_bytes(header[:3]))
        assert rpc.get("SELECT 1").status == "OK"
        assert finish(call).status == "OK"
