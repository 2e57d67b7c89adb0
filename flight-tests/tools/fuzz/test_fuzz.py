"""A short seeded run of each fuzzer, and checks that the rig sees the faults that it is there to see."""

from collections.abc import Iterator

import pytest

from harness.flight_sql import statement
from harness.wait import wait_until
from tools.fuzz import faults
from tools.fuzz.report import ANSWERED
from tools.fuzz.rig import MEMORY_CAP, Rig, Unconfined
from tools.fuzz.run import Plan, run_job
from tools.fuzz.targets import TARGETS

CASES = {"sql": 50, "tickets": 60, "ipc": 80, "search": 50, "state": 30}
# Long enough for the unoptimised build on a busy machine.
TIMEOUT = 30


@pytest.fixture(scope="module")
def rig(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    with Rig(tmp_path_factory.mktemp("fuzz"), TIMEOUT) as rig:
        yield rig


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_run_finds_nothing(target: str) -> None:
    report = run_job(Plan(target, seed=1, numbers=range(CASES[target]), timeout=TIMEOUT))
    assert not report.findings, report.summary()
    assert report.outcomes[ANSWERED], report.summary()
    assert any(outcome.startswith("ERR_") for outcome in report.outcomes), report.summary()


def test_a_dead_server_is_seen_and_replaced(rig: Rig) -> None:
    rig.server.kill()
    assert list(rig.inspect()) == ["the server died with status -9: "]
    assert rig.inspect() == {}


def test_a_server_past_its_memory_cap_is_ended(rig: Rig) -> None:
    rig.memory_cap = 1
    wait_until(rig.server.process.poll, "the watchdog")
    rig.memory_cap = MEMORY_CAP
    assert list(rig.inspect()) == ["the server passed its memory cap"]


def test_a_wrong_answer_to_the_probe_is_seen(rig: Rig) -> None:
    assert rig.query(statement("DELETE FROM witness WHERE id = 3")).status == "OK"
    assert list(rig.inspect()) == ["a wrong answer to the probe"]
    assert rig.inspect() == {}


def test_a_written_table_is_put_back(rig: Rig) -> None:
    rig.may_have_written = True
    assert rig.query(statement("DROP TABLE u")).status == "OK"
    assert rig.inspect() == {}
    assert rig.get("SELECT * FROM u").status == "OK"


def test_a_panic_is_named_by_its_place() -> None:
    lines = [
        '{"message":"a task failed","panic":"panicked at src/a.rs:1:2:\\nindex 7 is out of range"}',
        '{"message":"a call failed","error":"ERR_INTERNAL","cause":"a statement panicked"}',
    ]
    assert list(faults.in_log(lines)) == ["a panic at src/a.rs:1:2"]
    assert list(faults.in_log(lines[1:])) == ["ERR_INTERNAL: a statement panicked"]


@pytest.mark.parametrize("sql", ["SELECT * FROM S3 ()", "SELECT * FROM local()", "CREATE /**/ catalog c"])
def test_what_could_leave_the_warehouse_is_not_sent(rig: Rig, sql: str) -> None:
    with pytest.raises(Unconfined):
        rig.query(statement(sql))
