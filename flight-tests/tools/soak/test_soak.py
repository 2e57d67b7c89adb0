"""A few seconds of the soak, and proof that its verdict sees a leak."""

from collections import Counter

from harness.server import Servers
from tools.soak.run import run
from tools.soak.verdict import RIGHT, SHED, WITHSTOOD, Sample, Soak

IDLE = Sample(50, 12)


def test_a_short_soak_gives_right_answers_and_clear_errors_and_leaves_no_file_open(serve: Servers) -> None:
    soak = run(serve, clients=64, seconds=4, seed=1, lasting_calls=200)
    assert soak.problems() == []
    assert soak.lasting_results == 200


def test_warming_up_is_no_leak() -> None:
    assert Soak(IDLE, IDLE, [Sample(min(50 + 10 * n, 300), 270 + n % 9) for n in range(100)]).growth() == []


def test_a_leak_is_seen() -> None:
    leaking = Soak(IDLE, IDLE, [Sample(200 + n, 270 + n) for n in range(100)])
    assert [problem.split()[0] for problem in leaking.growth()] == ["memory_mib", "files"]


def test_an_unclear_error_and_files_left_open_are_seen() -> None:
    outcomes = Counter([RIGHT, WITHSTOOD, SHED, "lookup: Socket closed"])
    assert Soak(IDLE, Sample(50, 99), outcomes=outcomes).problems() == [
        "1 times: lookup: Socket closed",
        "99 files are still open, where 12 were",
    ]
