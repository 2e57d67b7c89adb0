"""Proof that the tool sees a miss, and that its watchdog bites."""

import signal
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pytest

from harness.server import Servers
from harness.wait import wait_until
from tools.hostile.cap import Watchdog
from tools.hostile.case import (
    ANSWERED,
    INVALID,
    SYNTAX,
    TOO_DEEP,
    TOO_MANY_NODES,
    Case,
    Refusal,
    Scene,
    gives,
    unanswerable,
)
from tools.hostile.cases import all_cases
from tools.hostile.texts import DEEP


@pytest.fixture(scope="module")
def scene(serve_module: Servers, tmp_path_factory: pytest.TempPathFactory) -> Scene:
    server = serve_module(tmp_path_factory.mktemp("empty"))
    return Scene(server, server.flight)


@pytest.mark.parametrize(
    ("act", "refusals", "name", "is_miss"),
    [
        (gives("SELECT 1", 1), [], ANSWERED, False),
        (gives("SELECT 1", 2), [SYNTAX], ANSWERED, True),
        (unanswerable("SELECT 1"), [SYNTAX], ANSWERED, True),
        (unanswerable("SELECT ("), [SYNTAX], "ERR_SYNTAX", False),
        (unanswerable("SELECT ("), [INVALID], "ERR_SYNTAX", True),
        (unanswerable(DEEP["parentheses"](300)), [TOO_DEEP], "ERR_LIMIT_EXCEEDED", False),
        (unanswerable(DEEP["parentheses"](300)), [TOO_MANY_NODES], "ERR_LIMIT_EXCEEDED", True),
    ],
)
def test_only_the_named_outcomes_pass(
    scene: Scene, act: Callable[[Scene], bool], refusals: list[Refusal], name: str, is_miss: bool
) -> None:
    outcome = Case("case", act, refusals).attempt(scene)
    assert (outcome.name, outcome.miss is not None) == (name, is_miss)


def test_the_watchdog_ends_a_server_past_its_cap(serve: Servers, tmp_path: Path) -> None:
    server = serve(tmp_path)
    with closing(Watchdog(server, 1 << 20)) as watchdog:
        assert wait_until(server.process.poll, "the server to end") == -signal.SIGKILL
        assert watchdog.take_peak() > 1 << 20


def test_each_case_has_a_name_of_its_own() -> None:
    names = [case.name for case in all_cases(large=True)]
    assert len(set(names)) == len(names)
