"""The chart's route does not cut a long call, and its values ask for volumes on which commits work."""

import pytest

from suites.deploy.chart import CHART, render, template

ROUTE = {"enabled": True, "parentRefs": [{"name": "public"}]}


def spec_of(kind, objects):
    [spec] = [item["spec"] for (found, _), item in objects.items() if found == kind]
    return spec


def test_envoy_gateway_gets_a_policy_that_lifts_its_timeout():
    objects = render("minimal", {"fullnameOverride": "lake", "grpcRoute": ROUTE | {"gateway": "envoy"}})
    assert ("GRPCRoute", "lake") in objects
    assert spec_of("BackendTrafficPolicy", objects) == {
        "targetRefs": [{"group": "gateway.networking.k8s.io", "kind": "GRPCRoute", "name": "lake"}],
        "timeout": {"http": {"requestTimeout": "0s"}},
    }


def test_more_settings_join_the_policy():
    more = {"timeout": {"http": {"streamIdleTimeout": "2h"}}, "loadBalancer": {"type": "RoundRobin"}}
    spec = spec_of("BackendTrafficPolicy", render("full", {"grpcRoute": {"envoyPolicy": more}}))
    assert spec["timeout"] == {"http": {"requestTimeout": "0s", "streamIdleTimeout": "2h"}}
    assert spec["loadBalancer"] == more["loadBalancer"]


@pytest.mark.parametrize("route", [{"gateway": "other"}, {"gateway": ""}, {"enabled": False}])
def test_no_policy_without_a_route_on_envoy_gateway(route):
    assert ("BackendTrafficPolicy", "lancegate") not in render("full", {"grpcRoute": route})


def test_a_misspelt_gateway_is_refused():
    result = template("minimal", {"grpcRoute": ROUTE | {"gateway": "envoi"}})
    assert result.returncode != 0
    assert "gateway" in result.stderr


def test_no_advice_on_shared_volumes_leaves_out_hard_links():
    lines = (CHART / "values.yaml").read_text().splitlines()
    advice = [line for line in lines if "#" in line and "ReadWriteMany" in line]
    advice.append(template("local", {"replicaCount": 2}).stderr)
    assert [text for text in advice if "hard links" not in text] == []
