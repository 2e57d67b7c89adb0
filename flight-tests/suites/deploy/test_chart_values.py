"""What the chart renders from its values, and which values it refuses."""

import json
import re
import tomllib

import pytest
import yaml

from harness.server import REPOSITORY
from suites.deploy.chart import CHART, VALUE_SETS, helm, render, server_pod, template


def settings(objects):
    return tomllib.loads(objects["ConfigMap", "lancegate"]["data"]["lancegate.toml"])


@pytest.mark.parametrize("name", VALUE_SETS)
def test_lint(name):
    result = helm("lint", "--strict", CHART, "--values", VALUE_SETS[name])
    assert result.returncode == 0, result.stdout


def test_the_least_install():
    objects = render("minimal")
    kinds = {"ConfigMap", "Deployment", "Pod", "PodDisruptionBudget", "Service", "ServiceAccount"}
    assert {kind for kind, _ in objects} == kinds
    assert objects["Deployment", "lancegate"]["spec"]["replicas"] == 2
    pod = server_pod(objects)["spec"]
    assert pod["terminationGracePeriodSeconds"] > 5 + 30
    assert "kubernetes.io/hostname" in [rule["topologyKey"] for rule in pod["topologySpreadConstraints"]]
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]["version"]
    assert pod["containers"][0]["image"] == f"lancegate:{version}"
    assert "cluster" not in settings(objects)
    assert "http" not in settings(objects)


def test_the_full_value_set_uses_every_template():
    used = template("full").stdout + template("local").stdout
    assert [path.name for path in CHART.glob("templates/**/*.yaml") if f"/{path.name}\n" not in used] == []


@pytest.mark.parametrize(("limit", "size"), [("4Gi", 4 << 30), ("1.5G", 15 * 10**8), (2**36, 2**36)])
def test_memory_follows_the_pods_limit(limit, size):
    config = settings(render("minimal", {"resources": {"limits": {"memory": limit}}}))
    assert config["limits"]["memory_bytes"] == size * 30 // 100
    caches = sum(config["cache"][f"{name}_bytes"] for name in ("index", "metadata", "decoded"))
    assert (
        config["limits"]["memory_bytes"] + caches + 2 * config["index"]["worker_memory_bytes"] <= 0.9 * size
    )


def test_without_a_limit_the_server_decides():
    assert "memory_bytes" not in settings(render("minimal", {"resources": {"limits": None}}))["limits"]


def test_only_a_new_configuration_changes_the_checksum():
    def checksum(values):
        return server_pod(render("minimal", values))["metadata"]["annotations"]["checksum/config"]

    assert checksum({}) == checksum({"replicaCount": 5}) != checksum({"config": {"limits": {"queued": 1}}})


def test_replicas_find_and_may_reach_each_other():
    objects = render("full")
    service, pod = objects["Service", "lancegate-cluster"]["spec"], server_pod(objects)
    assert service["clusterIP"] == "None"
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert settings(objects)["cluster"]["dns"] == "lancegate-cluster.data.svc:50052"
    assert {"name": "cluster", "containerPort": 50052} in pod["spec"]["containers"][0]["ports"]
    policy = objects["NetworkPolicy", "lancegate"]["spec"]
    peers = [{"podSelector": {"matchLabels": service["selector"]}}]
    assert {"ports": [{"port": "cluster"}], "from": peers} in policy["ingress"]
    assert {"ports": [{"port": "cluster"}], "to": peers} in policy["egress"]


def test_policies_and_claims_reach_the_configuration():
    auth = settings(render("full"))["auth"]
    assert auth["users"]["ada@example.com"]["claims"] == {"tenant": "acme"}
    assert auth["roles"]["tenant"]["rows"] == {"archive.default.docs": "tenant = claim('tenant')"}
    assert auth["roles"]["tenant"]["hide"] == {"archive.default.docs": ["email"]}


def test_clients_may_reach_the_http_port():
    objects = render("full")
    assert settings(objects)["http"] == {"listen": "0.0.0.0:10024"}
    assert {"name": "http", "containerPort": 10024} in server_pod(objects)["spec"]["containers"][0]["ports"]
    port = {"name": "http", "port": 10024, "targetPort": "http", "appProtocol": "https"}
    assert port in objects["Service", "lancegate"]["spec"]["ports"]
    assert {"port": "http"} in objects["NetworkPolicy", "lancegate"]["spec"]["ingress"][0]["ports"]


def test_the_tests_pod_gets_no_traffic():
    objects = render("minimal")
    labels = objects["Pod", "lancegate-test"]["metadata"]["labels"]
    assert not objects["Service", "lancegate"]["spec"]["selector"].items() <= labels.items()


REFUSED = [
    ({"auth": {"existingSecret": ""}}, "auth.existingSecret.*auth.allowAnonymous"),
    ({"warehouse": ""}, "set warehouse"),
    ({"warehouse": "/data"}, "persistence.enabled"),
    ({"replicas": 3}, "replicas"),
    ({"auth": {"secret": "text"}}, "secret"),
    ({"replicaCount": "two"}, "replicaCount"),
    ({"storage": {"options": {"aws_secret_access_key": "text"}}}, "is a secret"),
    ({"config": {"auth": {"secret": "text"}}}, "is a secret"),
    ({"config": {"listen": "0.0.0.0:1"}}, "listen.grpcPort"),
    ({"auth": {"users": {"a": {"passwordHashKey": "a", "roles": ["none"]}}}}, "does not define"),
    (
        {"auth": {"existingSecret": "", "allowAnonymous": True}, "cluster": {"enabled": True}},
        "cluster.enabled",
    ),
    ({"cluster": {"enabled": True, "port": 9090}}, "must differ"),
    ({"http": {"enabled": True, "port": 9090}}, "http.port must differ"),
    ({"http": {"enabled": True}, "service": {"port": 10024}}, "both on the Service"),
    ({"config": {"http": {"listen": "0.0.0.0:1"}}}, "http.enabled"),
    ({"persistence": {"enabled": True, "accessMode": "ReadWriteOnce"}}, "ReadWriteMany"),
    ({"memory": {"query": 60}}, "more than 90"),
    ({"scratch": {"diskCache": "20Gi"}}, "scratch.sizeLimit"),
    ({"ingress": {"enabled": True}}, "ingress.host"),
]


@pytest.mark.parametrize(("values", "said"), REFUSED, ids=[said for _, said in REFUSED])
def test_values_that_cannot_work_are_refused(values, said):
    result = template("minimal", values)
    assert result.returncode != 0
    assert re.search(said, result.stderr), result.stderr


def test_every_value_has_a_comment_and_a_schema():
    text = (CHART / "values.yaml").read_text()
    lines = text.splitlines()
    keys = [at for at, line in enumerate(lines) if re.match(r" *[\w-]+:", line)]
    assert [lines[at] for at in keys if not lines[at - 1].lstrip().startswith("#")] == []
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert set(schema["properties"]) - {"global"} == set(yaml.safe_load(text))
