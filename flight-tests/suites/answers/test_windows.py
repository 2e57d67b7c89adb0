"""Named windows, and windows in the order of any type."""

import pytest


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT x, sum(x) OVER (w ORDER BY x) FROM a WINDOW w AS (PARTITION BY x > 20)",
        "SELECT x, sum(x) OVER (W ROWS 1 PRECEDING) FROM a WINDOW w AS (ORDER BY x DESC)",
        "SELECT x, sum(x) OVER v FROM a WINDOW w AS (PARTITION BY x > 20), v AS (w ORDER BY x)",
        "SELECT x, sum(DISTINCT x % 20) OVER (ORDER BY x ROWS 2 PRECEDING) FROM a",
        "SELECT id, rank() OVER (ORDER BY coarse NULLS FIRST) FROM t",
        "SELECT id, rank() OVER (ORDER BY raw NULLS FIRST) FROM t",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)


def test_what_would_be_wrong_is_refused_with_its_cause(both):
    both.check_refusal("SELECT rank() OVER w FROM a", "'w' is not defined")
