"""Short runs of the generators that use a sandbox, and proof that each catches a planted fault."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from random import Random

import pyarrow as pa
import pytest

from harness.server import Servers
from tools.differential.answers import Answer, Refusal
from tools.differential.names.gambles import COINS, Gamble, Gambles
from tools.differential.rounds import GENERATORS, Finding, Round, Statements
from tools.differential.run import Plan, run
from tools.differential.sandbox import Sandbox, Table
from tools.differential.syntax import fill, predicate, sql
from tools.differential.trials import attempt
from tools.differential.wide.oracles import PARTS, ThreeWays
from tools.differential.world import Engines, start_engines


@pytest.fixture(scope="module")
def engines(serve_module: Servers) -> Engines:
    return start_engines(serve_module, "default")


@pytest.mark.parametrize(
    ("generator", "count"), [("names", 100), ("writes", 60), ("wide", 40), ("everyday", 80)]
)
def test_a_short_run_agrees(engines: Engines, generator: str, count: int) -> None:
    report = run(
        engines, Plan(count, seed=1, round_size=10, shrunk_kinds=1, max_kinds=3, generator=generator)
    )
    assert not report.failures, "\n\n".join([*report.examples.values(), report.summary()])
    assert report.with_rows > count / 2
    assert report.undefined < count / 4


def misreading(engines: Engines, change: Callable[[str], str]) -> Engines:
    """A server that runs another statement than it is sent."""
    return replace(
        engines,
        send=lambda text, headers: engines.send(change(text), headers),
        write=lambda text: engines.write(change(text)),
    )


def first_failure(engines: Engines, generator: str, seed: int) -> tuple[str, str]:
    """Its kind and its shrunk statement."""
    plan = Plan(300, seed, shrunk_kinds=1, max_kinds=1, generator=generator)
    [(kind, example)] = run(engines, plan).examples.items()
    [statement] = [line for line in example.splitlines() if re.match(r"[A-Z].*[^;]$", line)]
    return kind, statement


def test_a_join_of_the_wrong_kind_is_found_and_shrunk(engines: Engines) -> None:
    faulty = misreading(engines, lambda text: text.replace("FULL JOIN", "JOIN"))
    kind, statement = first_failure(faulty, "names", seed=1)
    assert kind.startswith("server: wrong rows")
    assert "FULL JOIN" in statement and len(statement) < 250, statement


def test_a_wrong_subquery_is_found_and_shrunk(engines: Engines) -> None:
    faulty = misreading(engines, lambda text: text.replace("NOT EXISTS", "EXISTS"))
    kind, statement = first_failure(faulty, "everyday", seed=1)
    assert "wrong rows" in kind
    assert "NOT EXISTS" in statement and len(statement) < 400, statement


def test_a_run_that_is_ended_early_has_told_its_failures_and_its_count(
    engines: Engines, monkeypatch: pytest.MonkeyPatch
) -> None:
    def five_statements(*_: object) -> Round:
        finding = Finding("planted", lambda _: ["SELECT 1"])
        for found in (finding, None, finding, None, None):
            yield [], found
        raise SystemExit

    monkeypatch.setitem(GENERATORS, "five", Statements("", five_statements, 10))
    said: list[str] = []
    with pytest.raises(SystemExit):
        run(engines, Plan(100, seed=1, generator="five", count_every=4), said.append)
    assert re.findall(r"(\d+) statements.* (\d+) failures.*; (.*)", "\n".join(said)) == [
        ("1", "1", "found planted"),
        ("3", "2", "found planted"),
        ("4", "2", "going on"),
        ("5", "2", "ended early"),
    ]


def test_an_answer_to_a_bad_name_is_found(engines: Engines) -> None:
    def send(text: str, headers: Mapping[str, str]) -> Answer:
        return [] if isinstance(answer := engines.send(text, headers), Refusal) else answer

    kind, _ = first_failure(replace(engines, send=send), "names", seed=1)
    assert "a bad name" in kind


def test_a_write_with_the_right_count_and_wrong_rows_is_found_and_shrunk(engines: Engines) -> None:
    faulty = misreading(engines, lambda text: text.replace("% 6 + 1", "% 6 + 2"))
    kind, statement = first_failure(faulty, "writes", seed=1)
    assert kind.startswith("table: wrong rows")
    assert "% 6 + 1" in statement and len(statement) < 250, statement


def test_a_refused_write_that_commits_is_found(engines: Engines) -> None:
    def write(text: str) -> Answer:
        if isinstance(answer := engines.write(text), Refusal):
            engines.write("INSERT INTO archive.t VALUES (1, 1)")
        return answer

    kind, _ = first_failure(replace(engines, write=write), "writes", seed=1)
    assert kind.startswith(("table: wrong rows", "others: wrong rows"))


def test_a_coin_that_is_tossed_again_is_found(engines: Engines) -> None:
    gambles = Gambles(Random(1))
    gamble = Gamble("DELETE", fill("DELETE FROM m WHERE $coin", coin=COINS[0]), coin=COINS[0])
    faulty = misreading(engines, lambda text: f"{text} AND {COINS[0]} AND {COINS[0]} AND {COINS[0]}")
    for server, wrong in ((engines, ()), (faulty, ("heads",))):
        with closing(Sandbox(server)) as sandbox:
            assert attempt(sandbox, gambles.tables, gamble).verdict.wrong == wrong


@pytest.mark.parametrize(
    ("form", "headers"), [("unrewritten", {"use-rewrites": "false"}), ("parallel", {"partitions": "4"})]
)
def test_a_wrong_order_under_one_setting_is_found_and_shrunk(
    engines: Engines, form: str, headers: dict[str, str]
) -> None:
    def send(text: str, sent: Mapping[str, str]) -> Answer:
        answer = engines.send(text, sent)
        return answer[::-1] if sent == headers and isinstance(answer, list) else answer

    kind, statement = first_failure(replace(engines, send=send), "wide", seed=1)
    assert kind.startswith(f"{form}: wrong rows")
    assert "ORDER BY" in statement and len(statement) < 250, statement


def test_rows_that_no_truth_value_claims_are_found(engines: Engines) -> None:
    table = Table(pa.table({"x": [1, 5, None]}))
    query = ThreeWays("three ways", sql("SELECT x FROM t", " WHERE ", predicate("x > 2")))
    faulty = misreading(engines, lambda text: text.replace("IS NULL", "AND FALSE"))
    for server, wrong in ((engines, ()), (faulty, (PARTS,))):
        with closing(Sandbox(server)) as sandbox:
            assert attempt(sandbox, {"default.t": table}, query).verdict.wrong == wrong
