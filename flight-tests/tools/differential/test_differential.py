"""Short runs of the differential tester, and proof that it catches and shrinks a wrong answer."""

from dataclasses import replace

import pytest

from harness.server import Servers
from tools.differential.answers import Answer
from tools.differential.run import Plan, run
from tools.differential.world import start_engines


@pytest.mark.parametrize(("caches", "seed"), [("default", 1), ("tiny", 2)])
def test_a_short_run_agrees(serve: Servers, caches: str, seed: int) -> None:
    report = run(start_engines(serve, caches), Plan(queries=200, seed=seed, round_size=50, shrunk_kinds=1))
    assert not report.failures, "\n\n".join([*report.examples.values(), report.summary()])
    assert report.with_rows > 100
    assert report.undefined < 10


def test_a_planted_fault_is_found_and_shrunk(serve: Servers) -> None:
    engines = start_engines(serve, "default")

    def ask(sql: str, use_index: bool) -> Answer:
        return engines.ask(sql.replace(" IS NULL", " IS NOT NULL") if use_index else sql, use_index)

    plan = Plan(queries=200, seed=3, shrunk_kinds=1, max_kinds=1)
    [(kind, example)] = run(replace(engines, ask=ask), plan).examples.items()
    assert kind.startswith("indexed: wrong rows")
    [query] = [line for line in example.splitlines() if line.startswith("SELECT")]
    assert "IS NULL" in query and len(query) < 80, example
    assert len(example.splitlines()) < 12, example
