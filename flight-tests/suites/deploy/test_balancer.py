"""Two replicas behind nginx, which sends each call to the other one."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import lance
import pytest

from harness.client import Flight, Sql
from harness.credentials import ADMIN_ROLE, SECRET, password_hash, token
from harness.endless import METRICS
from harness.lake import pairs
from harness.probes import probe
from harness.tools import tool
from harness.wait import free_port, wait_until
from suites.deploy.daemon import daemon

AUTH = {
    "secret": SECRET,
    "roles": ADMIN_ROLE,
    "users": {"ada": {"password_hash": password_hash("pw"), "roles": ["admin"]}},
}
# Nothing is retried, so each failed call reaches the client.
NGINX = """
daemon off; pid nginx.pid; error_log stderr; user root;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream replicas {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        http2 on;
        client_max_body_size 0;
        location / {{ grpc_pass grpc://replicas; grpc_next_upstream off; }}
    }}
}}
"""


class Balancer:
    def __init__(self, folder, replicas):
        self.port = free_port()
        self.uri = f"grpc://127.0.0.1:{self.port}"
        self.file = folder / "nginx.conf"
        self.route(replicas)

    def route(self, replicas):
        self.replicas = replicas
        servers = "".join(f"server {replica.address} max_fails=0;" for replica in replicas)
        self.file.write_text(NGINX.format(servers=servers, port=self.port))


@pytest.fixture
def replica(serve, tmp_path):
    lance.write_dataset(pairs(range(1000)), tmp_path / "lake/t.lance")
    lance.write_dataset(pairs([7]), tmp_path / "lake/other/t.lance")
    config = METRICS | {"auth": AUTH, "server": {"shutdown_delay": "3s"}}
    return lambda: serve(tmp_path / "lake", config=config)


@pytest.fixture
def balancer(replica, tmp_path):
    balancer = Balancer(tmp_path, [replica(), replica()])
    line = [tool("nginx", "nginx=1.31"), "-p", tmp_path, "-c", balancer.file, "-e", "stderr"]

    def ready():
        with socket.create_connection(("127.0.0.1", balancer.port)):
            return True

    with daemon(line, tmp_path, ready) as balancer.process:
        yield balancer


def test_a_session_spans_the_replicas(balancer):
    sql = Sql(balancer.uri, options={"username": "ada", "password": "pw"})
    sql.execute("USE other")
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    with sql.connection.cursor() as cursor:
        for number in range(4):
            cursor.execute("SELECT id + ? FROM t", [number])
            assert cursor.fetchall() == [(7 + number,)]
            assert dict(sql.rows("SHOW VARIABLES"))["time_zone"] == "Asia/Tokyo"
    assert sql.ingest("big", pairs(range(200_000))) == sql.value("SELECT count(*) FROM other.big") == 200_000
    assert sql.fails("SELECT * FROM missing").name == "ERR_TABLE_NOT_FOUND"

    client = Flight(balancer.uri, token=token("admin"))
    ticket = client.ticket("SELECT count(*), now() FROM t")
    sql.execute("DELETE FROM default.t")
    first, second = client.get(ticket), client.get(ticket)
    assert first == second
    assert first[0][0].as_py() == 1000
    sql.close()
    for method in ("GetFlightInfo", "DoGet", "DoAction"):
        assert all(replica.metric("calls_total", method=method) for replica in balancer.replicas)


def test_a_rolling_restart_fails_no_read(balancer, replica):
    done = threading.Event()

    def read():
        sql = Sql(balancer.uri, options={"username": "ada", "password": "pw"})
        sql.execute("SET time_zone = 'Asia/Tokyo'")
        while not done.wait(0.01):
            assert sql.value("SELECT sum(v) FROM t WHERE id < ?", [100]) == 49_500
        sql.close()

    def serves(server):
        for reader in readers:
            if reader.done():
                reader.result()
        return server.metric("calls_total", method="DoGet", status="OK") >= 3

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for _ in range(2):
                # As in Kubernetes: the signal comes first, and the balancer learns of it later.
                (old, kept), new = balancer.replicas, replica()
                wait_until(lambda old=old: serves(old), "load on the old replica")
                old.process.terminate()
                wait_until(lambda old=old: probe(old, "/readyz") == 503, "the replica to turn unready")
                balancer.route([kept, new])
                balancer.process.send_signal(signal.SIGHUP)
                assert old.process.wait(60) == 0
                wait_until(lambda new=new: serves(new), "load on the new replica")
        finally:
            done.set()
    assert [reader.exception() for reader in readers] == [None, None]
