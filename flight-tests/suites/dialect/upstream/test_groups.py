"""Grouping and DISTINCT give each group once, and only the groups that exist."""

import pytest

from suites.dialect.engines import Case
from suites.dialect.samples import by_query

KEYS = "(SELECT x FROM t GROUP BY x)"
UNNESTED = "(SELECT x, unnest(l) e FROM (SELECT x, [max(id) + 9, 2, 5] l FROM t GROUP BY x))"


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "SELECT id, max(x) FROM t GROUP BY id ORDER BY max(x) DESC NULLS LAST LIMIT 10",
            [4, None],
            [(0, 4), (1, None)],
        ),
        Case("SELECT id, min(x) FROM t GROUP BY id ORDER BY min(x) LIMIT 10", [4, None, 1]),
        Case("SELECT id, min(x) m FROM t GROUP BY id ORDER BY m NULLS FIRST LIMIT 1", [4, None, 1]),
        Case("SELECT id, max(x) m FROM t GROUP BY id ORDER BY m DESC LIMIT 2", ["a", None, "b"]),
        Case("SELECT DISTINCT x FROM t ORDER BY x DESC LIMIT 2", [4, None, 1, 4]),
    ],
    ids=str,
)
def test_the_top_groups_include_null(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case(f"SELECT DISTINCT g.x FROM {KEYS} g LEFT JOIN t ON t.x = g.x", [3, 3], [3]),
        Case(f"SELECT DISTINCT g.x FROM t RIGHT JOIN {KEYS} g ON t.x = g.x", [3, 3]),
        Case(f"SELECT DISTINCT g.x FROM {KEYS} g, t", [3, 3]),
        Case(f"SELECT DISTINCT g.x FROM t LEFT JOIN {KEYS} g ON t.id = g.x", [7, 8]),
        Case(f"SELECT g.x, count(*) FROM {KEYS} g JOIN t ON t.x = g.x GROUP BY g.x, t.id", [3, 3]),
        Case(f"SELECT x, count(*) FROM {UNNESTED} GROUP BY x, e", [3], [(3, 1)] * 3),
        Case(f"SELECT e FROM {UNNESTED} ORDER BY x, e", [3]),
        Case(f"SELECT DISTINCT x FROM {UNNESTED}", [3]),
        Case("SELECT DISTINCT x FROM (SELECT x FROM t GROUP BY ROLLUP (x))", [3, None]),
        Case(f"SELECT DISTINCT x FROM ({KEYS} UNION ALL {KEYS})", [3]),
    ],
    ids=str,
)
def test_a_key_is_unique_only_while_nothing_repeats_it(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT 'late' AS k, count(*) FROM t WHERE x < 0 GROUP BY k", [2], []),
        Case("SELECT 'late', 1 + 1, sum(x) FROM t WHERE x < 0 GROUP BY 1, 2", [2]),
        Case("SELECT k, count(*) FROM (SELECT 5 AS k FROM t WHERE x < 0) GROUP BY k", [2]),
        Case("SELECT 'late' AS k, count(*) FROM t GROUP BY k", [2]),
    ],
    ids=str,
)
def test_a_constant_group_needs_a_row(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT regr_count(DISTINCT x, x), count(*) FROM t", [2, 2, 5], [(2, 3)]),
        Case("SELECT corr(DISTINCT x, x) FROM t", [2, 2, 5]),
        Case("SELECT covar_pop(DISTINCT x, x + 1), sum(x) FROM t", [2, 2, 5]),
        Case("SELECT regr_avgx(DISTINCT x, id / 2), count(*) FROM t GROUP BY id / 9", [2, 2, 5, 6]),
        Case("SELECT regr_sxx(DISTINCT x, x), count(DISTINCT id) FROM t", [2, 2, 5, None]),
    ],
    ids=str,
)
def test_distinct_applies_to_pairs(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # A filter that names no column sinks below a total
        ("SELECT count(*) FROM t HAVING (SELECT max(k) FROM u) > 99", []),
        ("SELECT count(*) FROM t HAVING count(*) >= 0 AND NULL", []),
        ("SELECT g, count(*) FROM t GROUP BY ROLLUP (g) HAVING (SELECT max(k) FROM u) > 99", []),
        ("SELECT c FROM (SELECT count(*) c FROM t) z JOIN u ON (SELECT max(k) FROM u) > 99", []),
        # A cast is taken for its column in functional dependencies
        (
            "SELECT count(*) FROM (SELECT id, max(id) c FROM t GROUP BY id) GROUP BY CAST(id AS BOOLEAN), c",
            [(1,), (1,), (1,)],
        ),
        (
            "SELECT c, id FROM (SELECT id, -max(id) c FROM t GROUP BY id) ORDER BY CAST(id AS BOOLEAN), c",
            [(-3, 3), (-2, 2), (-1, 1)],
        ),
        # A cast has its operand's name
        ("SELECT max(CAST(id AS TEXT)) a, max(id) b FROM t", [("3", 3)]),
        (
            "SELECT CAST(id AS BOOLEAN) a, id, count(*) FROM t GROUP BY 1, 2 ORDER BY 2",
            [(True, 1, 1), (True, 2, 1), (True, 3, 1)],
        ),
    ],
    ids=by_query,
)
def test_a_rewrite_keeps_the_groups(samples, sql, right):
    samples.check(sql, right)
