"""Both zeros are one value, and so are all NaNs, which are the greatest."""

import pytest


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM (SELECT DISTINCT ON (v) id FROM f)",
        "SELECT count(*) FROM f GROUP BY ROLLUP (v)",
        "SELECT count(DISTINCT v) OVER () FROM f",
        "SELECT id FROM f WHERE array_has(l, 0.0::double)",
        "SELECT id FROM f WHERE (id, v) IN ((1, 0.0), (2, 1.0))",
        # Grouped extremes of floats start from no value, and NaN is the greatest.
        "SELECT k, min(f), max(f) FROM t GROUP BY k",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)
