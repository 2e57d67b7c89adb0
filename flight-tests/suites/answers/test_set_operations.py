"""`INTERSECT` and `EXCEPT` keep their NULLs and count their duplicates."""

import pytest


@pytest.mark.parametrize(
    "sql",
    [
        # A join's run-time filter must keep the NULL keys.
        "SELECT k FROM t INTERSECT SELECT k FROM u",
        "SELECT k FROM t EXCEPT SELECT k FROM u",
        "SELECT k FROM t EXCEPT ALL SELECT 2",
        "SELECT k FROM t INTERSECT ALL SELECT 2",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)
