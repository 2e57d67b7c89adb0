"""The real binary under the chart's configuration, arguments, environment, mounts and user."""

import lance
import pytest

from harness.credentials import SECRET, Authority, password_hash, token
from harness.lake import pairs
from harness.minio import ACCESS_KEY, REGION, SECRET_KEY
from harness.probes import probe
from harness.wait import free_port, wait_until
from suites.deploy.chart import VALUE_SETS, render, server_pod
from suites.deploy.pod import Pod, terminate
from suites.http.wire import connect

AUTHORITY = Authority()
CERTIFICATE = AUTHORITY.issue()
ROOTS = {"adbc.flight.sql.client_option.tls_root_certs": AUTHORITY.cert}
SECRETS = {
    "lancegate-auth": {"secret": SECRET, "previous": SECRET[::-1], "ada": password_hash("pw") + "\n"},
    "lancegate-storage": {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY},
    "lancegate-tls": {"tls.crt": CERTIFICATE.cert, "tls.key": CERTIFICATE.key, "ca.crt": AUTHORITY.cert},
    "namespace": {"token": "text"},
}


def on_loopback(address="127.0.0.1"):
    port = free_port()
    return {
        "listen": {"address": address, "grpcPort": port, "metricsPort": free_port()},
        "service": {"port": port},
        "test": {"host": address},
        "shutdown": {"delaySeconds": 0},
    }


def on_minio(bucket):
    options = {"aws_endpoint": bucket.minio.endpoint, "aws_region": REGION}
    return {
        "warehouse": bucket.uri("lance"),
        "storage": {"options": options, "existingSecret": "lancegate-storage"},
    }


def pod_of(folder, objects, hosts=""):
    return Pod(folder, server_pod(objects)["spec"], objects, SECRETS, hosts)


def helm_test(folder, objects):
    pod = Pod(folder, objects["Pod", "lancegate-test"]["spec"], objects, SECRETS)
    return pod.run(pod.container["command"])


@pytest.mark.parametrize("name", VALUE_SETS)
def test_each_configuration_is_valid(tmp_path, name):
    pod = pod_of(tmp_path, render(name))
    result = pod.run(["lancegate", "check-config", pod.container["args"][-1]], network=False)
    assert result.returncode == 0, result.stderr


def test_a_pod_with_tls_and_passwords_on_s3(serve, bucket, tmp_path):
    users = {"ada": {"passwordHashKey": "ada", "roles": ["lancegate-admin"]}}
    values = {"auth": {"users": users}, "tls": {"existingSecret": "lancegate-tls"}}
    objects = render("minimal", on_loopback() | on_minio(bucket) | values)
    pod = pod_of(tmp_path / "server", objects)
    assert pod.run(["id", "-u"]).stdout == "65532\n"
    assert pod.run(["touch", "/file"]).returncode != 0
    server = pod.start(serve)

    ports = {port["name"]: port["containerPort"] for port in pod.container["ports"]}
    assert ports["grpc"] == server.port
    for name in ("startupProbe", "livenessProbe", "readinessProbe"):
        target = pod.container[name]["httpGet"]
        assert f":{ports[target['port']]}/" in server.metrics_url
        assert probe(server, target["path"]) == 200

    sql = server.connect(options=ROOTS | {"username": "ada", "password": "pw"})
    sql.ingest("t", pairs(range(100)))
    sql.execute("CREATE INDEX i ON t (id) USING BTREE")
    assert sql.value("SELECT v FROM t WHERE id = 7") == 70
    assert lance.dataset(bucket.uri("lance/t.lance"), storage_options=bucket.storage()).count_rows() == 100
    assert server.metric("query_memory_limit_bytes") == (4 << 30) * 30 // 100

    result = helm_test(tmp_path / "test", objects)
    assert (result.returncode, "default" in result.stdout) == (0, True), result.stderr
    assert terminate(server) == 0
    assert helm_test(tmp_path / "test", objects).returncode != 0


def test_an_open_pod_on_an_empty_volume(serve, tmp_path):
    objects = render("local", on_loopback())
    server = pod_of(tmp_path / "server", objects).start(serve)
    result = helm_test(tmp_path / "test", objects)
    assert result.returncode == 0, result.stderr
    server.sql.ingest("t", pairs([1]))
    assert lance.dataset(tmp_path / "server/warehouse/lance/t.lance").count_rows() == 1


def test_a_pod_with_the_http_port(serve, tmp_path):
    port = free_port()
    objects = render("local", on_loopback() | {"http": {"enabled": True, "port": port}})
    server = pod_of(tmp_path / "server", objects).start(serve)
    assert server.http_url == f"http://127.0.0.1:{port}"
    connect(server).create_table("t", pairs([1]))
    assert lance.dataset(tmp_path / "server/warehouse/lance/t.lance").count_rows() == 1


def test_two_pods_share_a_query_over_tls_through_the_headless_name(serve, bucket, tmp_path):
    uri, storage = bucket.uri("lance/t.lance"), bucket.storage()
    lance.write_dataset(pairs(range(8000)), uri, storage_options=storage, max_rows_per_file=250)
    addresses = ("127.0.0.1", "127.0.0.2")
    hosts = "".join(f"{address} lancegate-cluster.data.svc\n" for address in addresses)
    values = {"cluster": {"enabled": True, "port": free_port()}, "config": {"cluster": {"min_bytes": 0}}}
    values["tls"] = {"existingSecret": "lancegate-tls"}
    first, second = (
        pod_of(tmp_path / at, render("minimal", on_loopback(at) | on_minio(bucket) | values), hosts).start(
            serve
        )
        for at in addresses
    )
    sql = first.connect(token=token("lancegate-reader"), options=ROOTS)

    def shared():
        assert sql.rows("SELECT id % 2, sum(v) FROM t GROUP BY 1 ORDER BY 1") == [
            (rest, 10 * sum(range(rest, 8000, 2))) for rest in (0, 1)
        ]
        return second.metric("cache_misses_total", cache="disk") > 0

    wait_until(shared, "the other pod to read data")
