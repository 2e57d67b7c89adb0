"""Runs helm on the chart."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness.server import REPOSITORY, environment
from harness.tools import tool

CHART = REPOSITORY / "helm" / "lancegate"
VALUE_SETS = {path.name.removesuffix("-values.yaml"): path for path in sorted(CHART.glob("ci/*-values.yaml"))}
Objects = dict[tuple[str, str], Any]


def helm(
    *args: str | Path, kubeconfig: Path | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Never sees the caller's own cluster."""
    with tempfile.TemporaryDirectory() as home:
        env = environment(Path(home), {"KUBECONFIG": str(kubeconfig or Path(home, "none"))})
        line = [tool("helm", "kubernetes-helm=4.2"), *args]
        return subprocess.run(line, env=env, input=stdin, capture_output=True, text=True, check=False)


def template(base: str | None, values: Mapping[str, Any] | None = None) -> subprocess.CompletedProcess[str]:
    """The release `lancegate` in the namespace `data`, from a value set with `values` laid over it."""
    files = ["--values", str(VALUE_SETS[base])] if base else []
    line = ["template", "lancegate", str(CHART), "--namespace", "data", *files, "--values", "-"]
    return helm(*line, stdin=json.dumps(values or {}))


def render(base: str | None, values: Mapping[str, Any] | None = None) -> Objects:
    """The objects by kind and name."""
    result = template(base, values)
    assert result.returncode == 0, result.stderr
    return {
        (item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(result.stdout) if item
    }


def server_pod(objects: Objects) -> Any:
    return objects["Deployment", "lancegate"]["spec"]["template"]
