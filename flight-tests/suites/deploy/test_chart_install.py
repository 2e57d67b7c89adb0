"""A real API server accepts every object, in a namespace that enforces the restricted pod standard."""

import json

import pytest

from suites.deploy import kubernetes
from suites.deploy.chart import CHART, VALUE_SETS, helm, render


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes.cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.define("monitoring.coreos.com", "ServiceMonitor")
        cluster.define("monitoring.coreos.com", "PrometheusRule")
        cluster.define("gateway.networking.k8s.io", "GRPCRoute")
        cluster.define("gateway.envoyproxy.io", "BackendTrafficPolicy", "v1alpha1")
        yield cluster


@pytest.mark.parametrize("name", VALUE_SETS)
def test_install_upgrade_and_uninstall(cluster, name):
    def release(*args):
        result = helm(*args, "--namespace", name, kubeconfig=cluster.kubeconfig)
        assert (result.returncode, result.stderr) == (0, "")

    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.request("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    release("install", "lancegate", CHART, "--values", VALUE_SETS[name])
    release("upgrade", "lancegate", CHART, "--reuse-values", "--set", "log.level=debug")

    deployment = json.loads(cluster.request(f"/apis/apps/v1/namespaces/{name}/deployments/lancegate"))
    assert deployment["metadata"]["generation"] == 2
    tests = [item for (kind, _), item in render(name).items() if kind == "Pod"]
    for pod in (deployment["spec"]["template"], *tests):
        body = {"metadata": {"name": "pod"}, "spec": pod["spec"]}
        cluster.request(f"/api/v1/namespaces/{name}/pods?dryRun=All&fieldValidation=Strict", body)

    release("uninstall", "lancegate")
    claims = json.loads(cluster.request(f"/api/v1/namespaces/{name}/persistentvolumeclaims"))["items"]
    assert [claim["metadata"].get("deletionTimestamp") for claim in claims] == [None] * (name == "local")


def test_envoy_gateway_is_found_in_the_cluster(cluster):
    values = ["--values", VALUE_SETS["full"], "--set", "grpcRoute.gateway="]
    result = helm("install", "lancegate", CHART, *values, "--dry-run=server", kubeconfig=cluster.kubeconfig)
    assert "kind: BackendTrafficPolicy" in result.stdout, result.stderr
