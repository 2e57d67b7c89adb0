"""The TypeScript client gets from lancegate what it gets from embedded tables."""

import json
from pathlib import Path

from harness.credentials import token
from suites.http.node import run_script
from suites.http.outcomes import align
from suites.http.wire import HTTP
from suites.security import world


def test_the_scenario(serve, tmp_path):
    (tmp_path / "warehouse").mkdir()
    server = serve(tmp_path / "warehouse", config=HTTP | world.config())
    script = Path(__file__).with_name("scenario.mts")
    printed = run_script(script, tmp_path, str(tmp_path / "embedded"), server.http_url, token("admin"))
    outcomes = json.loads(printed, parse_int=float)
    embedded, served = outcomes["embedded"], outcomes["served"]
    assert {step: outcome["error"] for step, outcome in embedded.items() if "error" in outcome} == {
        "open a missing table": "not found",
        "create twice": "already exists",
    }
    assert align(served, embedded) == embedded
