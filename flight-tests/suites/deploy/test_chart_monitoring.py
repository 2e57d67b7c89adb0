"""A real Prometheus loads the alerts, and finds each series that they and the dashboard name."""

import json
import re
import urllib.parse
import urllib.request

import pytest

from harness.endless import METRICS
from harness.tools import tool
from harness.wait import free_port
from suites.deploy.chart import render
from suites.deploy.daemon import daemon

OWN = {"namespace": "data", "job": "lancegate-metrics"}


@pytest.fixture(scope="module")
def objects():
    return render("full")


@pytest.fixture(scope="module")
def prometheus(serve_module, tmp_path_factory, objects):
    folder = tmp_path_factory.mktemp("prometheus")
    server = serve_module(tmp_path_factory.mktemp("warehouse"), config=METRICS)
    server.sql.execute("SELECT 1")
    server.sql.fails("SELECT * FROM missing")
    target = {"targets": [urllib.parse.urlsplit(server.metrics_url).netloc], "labels": OWN}
    job = {"job_name": "lancegate", "scrape_interval": "500ms", "static_configs": [target]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job], "rule_files": ["rules.yml"]}))
    (folder / "rules.yml").write_text(json.dumps(objects["PrometheusRule", "lancegate"]["spec"]))
    address = f"127.0.0.1:{free_port()}"

    def ask(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with urllib.request.urlopen(url, timeout=30) as reply:
            return json.load(reply)["data"]["result"]

    line = [tool("prometheus", "prometheus=2.34"), f"--web.listen-address={address}"]
    with daemon(line, folder, lambda: ask("up == 1")):
        yield ask


def expressions(objects):
    [group] = objects["PrometheusRule", "lancegate"]["spec"]["groups"]
    dashboard = json.loads(objects["ConfigMap", "lancegate-dashboard"]["data"]["lancegate.json"])
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    for text in (item["expr"] for item in group["rules"] + targets):
        yield re.sub(r"\$(\w+)", lambda found: (OWN | {"__rate_interval": "1m"})[found[1]], text)


def test_every_named_series_exists(prometheus, objects):
    selectors = set()
    for text in expressions(objects):
        # Raises unless Prometheus can evaluate it.
        prometheus(text)
        selectors |= set(re.findall(r"lancegate_\w+(?:\{.*?\})?", text))
    assert len(selectors) > 20
    # No call has failed through the server's fault, so the alert on those has no series yet.
    selectors = {text.replace("INTERNAL|", "NOT_FOUND|") for text in selectors}
    assert [text for text in sorted(selectors) if not prometheus(text)] == []


def test_the_monitor_selects_the_service_that_the_alerts_name(objects):
    labels = objects["ServiceMonitor", "lancegate"]["spec"]["selector"]["matchLabels"].items()
    services = {name: item for (kind, name), item in objects.items() if kind == "Service"}
    assert [name for name, item in services.items() if labels <= item["metadata"]["labels"].items()] == [
        OWN["job"]
    ]
