"""Two replicas behind nginx, which sends each call to the other one."""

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
# Nothing is retried, so each failed call reaches the client. Files choose the pair of replicas, since a
# reload would end the clients' connections, and fail the calls that begin just then.
NGINX = """
daemon off; pid nginx.pid; error_log stderr; user root;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream first {{ server {0} max_fails=0; server {1} max_fails=0; }}
    upstream second {{ server {1} max_fails=0; server {2} max_fails=0; }}
    upstream third {{ server {2} max_fails=0; server {3} max_fails=0; }}
    server {{
        listen 127.0.0.1:{port};
        http2 on;
        client_max_body_size 0;
        set $pair first;
        if (-f "{folder}/second") {{ set $pair second; }}
        if (-f "{folder}/third") {{ set $pair third; }}
        location / {{ grpc_pass grpc://$pair; grpc_next_upstream off; }}
    }}
}}
"""


class Balancer:
    def __init__(self, folder, replica):
        self.port = free_port()
        self.uri = f"grpc://127.0.0.1:{self.port}"
        self.file = folder / "nginx.conf"
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(4)]
        self.file.write_text(NGINX.format(*self.addresses, folder=folder, port=self.port))
        self.replicas = [replica(address) for address in self.addresses[:2]]

    def route(self, pair, replicas):
        self.replicas = replicas
        self.file.with_name(pair).touch()


@pytest.fixture
def replica(serve, tmp_path):
    lance.write_dataset(pairs(range(1000)), tmp_path / "lake/t.lance")
    lance.write_dataset(pairs([7]), tmp_path / "lake/other/t.lance")
    config = METRICS | {"auth": AUTH, "server": {"shutdown_delay": "3s"}}
    return lambda address: serve(tmp_path / "lake", config=config, listen=address)


@pytest.fixture
def balancer(replica, tmp_path):
    balancer = Balancer(tmp_path, replica)
    line = [tool("nginx", "nginx=1.31"), "-p", tmp_path, "-c", balancer.file, "-e", "stderr"]

    def ready():
        with socket.create_connection(("127.0.0.1", balancer.port)):
            return True

    with daemon(line, tmp_path, ready):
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
            for pair, address in zip(("second", "third"), balancer.addresses[2:], strict=True):
                # As in Kubernetes: the signal comes first, and the balancer learns of it later.
                (old, kept), new = balancer.replicas, replica(address)
                wait_until(lambda old=old: serves(old), "load on the old replica")
                old.process.terminate()
                wait_until(lambda old=old: probe(old, "/readyz") == 503, "the replica to turn unready")
                balancer.route(pair, [kept, new])
                assert old.process.wait(60) == 0
                wait_until(lambda new=new: serves(new), "load on the new replica")
        finally:
            done.set()
    assert [reader.exception() for reader in readers] == [None, None]
