"""Sorts and limits lose no row and leave none out of order."""

from datetime import datetime

import pytest

from suites.dialect.engines import Case
from suites.dialect.samples import by_query

TENS = [10, 20, 30, 40, 50, 60]
PAGE = "(SELECT * FROM t ORDER BY id LIMIT 3 OFFSET 1)"
SORTED = "(SELECT x FROM t ORDER BY x LIMIT 5)"
EVENING_AND_MORNING = [datetime(2024, 3, 9, 18), datetime(2024, 3, 10, 6)]


@pytest.mark.parametrize(
    "case",
    [
        Case(f"SELECT id FROM {PAGE} ORDER BY id, x", TENS, [1, 2, 3]),
        Case(f"SELECT id FROM {PAGE} ORDER BY id, x DESC LIMIT 2 OFFSET 1", TENS),
        Case(f"SELECT id FROM {PAGE} ORDER BY x DESC", TENS),
        Case(f"SELECT id, row_number() OVER (ORDER BY id, x) FROM {PAGE}", TENS),
        Case(f"SELECT id, sum(x) OVER (PARTITION BY id ORDER BY x) FROM {PAGE}", TENS),
    ],
    ids=str,
)
def test_a_sort_above_a_page_keeps_its_rows(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT max(x) OVER (ORDER BY id) m FROM t ORDER BY m NULLS LAST", [None, 1, 6], [1, 6, None]),
        Case("SELECT min(x) OVER (ORDER BY id) m FROM t ORDER BY m DESC NULLS LAST", [None, 6, 1]),
        Case("SELECT count(x) OVER (ORDER BY id ROWS 1 PRECEDING) m FROM t ORDER BY m", [1, 2, None, None]),
        Case("SELECT sum(x) OVER (ORDER BY id) m FROM t ORDER BY m", [None, 5, -9]),
        Case(f"SELECT x::TIME FROM {SORTED} ORDER BY 1", EVENING_AND_MORNING),
        Case(f"SELECT x::TEXT FROM {SORTED} ORDER BY 1", [9, 10, 100]),
        Case(f"SELECT x::BOOLEAN FROM {SORTED} ORDER BY 1", [-1, 0, 1]),
        Case(f"SELECT TRY_CAST(x AS TINYINT) FROM {SORTED} ORDER BY 1", [-500, 1, 500]),
        Case(f"SELECT x::BIGINT FROM {SORTED} ORDER BY 1", ["10", "9", "100"]),
        Case(f"SELECT -x FROM {SORTED} ORDER BY 1 DESC", [1, None, 2]),
        Case(f"SELECT -x FROM {SORTED} ORDER BY 1 DESC NULLS LAST", [1.0, float("nan"), 2.0]),
        Case(f"SELECT x FROM {SORTED} ORDER BY floor(x), x DESC", [1.25, 1.5, 2.0]),
    ],
    ids=str,
)
def test_a_needed_sort_stays(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT id FROM t WHERE (id, x) < (0, 2)", [None, 2], []),
        Case("SELECT (id, x) < (1, 2) FROM t ORDER BY id", [None, None, None], [True, None, False]),
        Case("SELECT (id, x) >= (1, 2) FROM t ORDER BY id", [None, None, None], [False, None, True]),
        Case("SELECT (x, id) > (1, 1) FROM t ORDER BY id", [None, 1, 1, 2], [None, False, True, True]),
        Case("SELECT id FROM t WHERE NOT ((id, x) > (0, 2))", [None, 2], []),
        Case("SELECT (1, 2, NULL) <= (1, 3, 0), (1, NULL, 0) <= (1, 3, 5)", right=[(True, None)]),
        Case("SELECT (1, NULL) = (1, NULL), (1, NULL) <> (2, NULL)", right=[(None, True)]),
        Case("SELECT id FROM t WHERE (id, x) BETWEEN (0, 0) AND (2, 0)", [None, None, None], [1]),
    ],
    ids=str,
)
def test_rows_compare_as_the_standard_says(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT DISTINCT ON (1) g FROM (VALUES (1), (2), (2)) t(g)", right=[1, 2]),
        Case("SELECT DISTINCT ON (2) id, x FROM t ORDER BY 2, 1 DESC", [5, 5, 6]),
        Case("SELECT DISTINCT ON (1, 2) x, id / 2 FROM t", [5, 5, 5, 6]),
        Case(
            "SELECT 0 AS a UNION ALL BY NAME SELECT b FROM (VALUES (9), (1), (5)) t(b) ORDER BY ALL",
            right=[(0, None), (None, 1), (None, 5), (None, 9)],
        ),
        Case("SELECT 0 AS a UNION BY NAME SELECT x, id FROM t ORDER BY ALL DESC", [1, 9, 5]),
        Case("SELECT * FROM t UNION ALL SELECT 0, 0 ORDER BY ALL", [1, 9, 5]),
        Case("SELECT id / 9, * EXCLUDE (id) FROM t ORDER BY ALL", [1, 9, 5]),
    ],
    ids=str,
)
def test_positions_and_all_stand_for_the_result_columns(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # A constant stays constant on the NULL side of an outer join
        (
            "SELECT c, id FROM (SELECT k, 'hit' c FROM u) z RIGHT JOIN t ON k = id - 2 ORDER BY c, id",
            [("hit", 3), (None, 1), (None, 2)],
        ),
        (
            "SELECT c, i FROM big LEFT JOIN (SELECT a, 1 c FROM n) z ON a = i ORDER BY c, i LIMIT 2",
            [(1, 2), (1, 3)],
        ),
        # A filter with `/` or a cast makes its column look constant
        ("SELECT a FROM (VALUES (4), (5)) v(a) WHERE a / 2 = 2 ORDER BY a DESC LIMIT 1", [(5,)]),
        (
            "SELECT a, rank() OVER (ORDER BY a DESC)"
            " FROM (VALUES (4), (5)) v(a) WHERE a / 2 = 2 ORDER BY a + 0",
            [(4, 2), (5, 1)],
        ),
        (
            "SELECT f FROM (VALUES (1.2), (1.4)) v(f) WHERE CAST(f AS INT) = 1 ORDER BY f DESC",
            [(1.4,), (1.2,)],
        ),
        # Grouping sets keep their input's order and constants
        (
            "SELECT g FROM (SELECT *"
            " FROM t ORDER BY g LIMIT 9) GROUP BY GROUPING SETS ((g, id), (g)) ORDER BY g",
            [(1,), (1,), (1,), (2,), (2,)],
        ),
        (
            "SELECT c, count(*) FROM (SELECT 'k' c, id FROM t) GROUP BY ROLLUP (c) ORDER BY c NULLS FIRST",
            [(None, 3), ("k", 3)],
        ),
        # More expressions that are wrongly taken to keep order
        (
            "SELECT z + INTERVAL 1 MONTH FROM (SELECT * FROM (VALUES (TIMESTAMP '2024-01-30 20:00:00'), "
            "(TIMESTAMP '2024-01-31 10:00:00')) v(z) ORDER BY z LIMIT 9) ORDER BY 1",
            [(datetime(2024, 2, 29, 10, 0),), (datetime(2024, 2, 29, 20, 0),)],
        ),
        (
            "SELECT c, a, b FROM (SELECT * FROM (VALUES ('a', 'z', 'az'), ('ab', 'a', 'aba')) v(a, b, c) "
            "ORDER BY c, a, b LIMIT 9) WHERE c = concat(a, b) ORDER BY a, b",
            [("az", "a", "z"), ("aba", "ab", "a")],
        ),
        # `ORDER BY` takes an alias inside an expression before the column
        ("SELECT -id AS id FROM t ORDER BY id + 0", [(-1,), (-2,), (-3,)]),
    ],
    ids=by_query,
)
def test_an_order_is_not_taken_for_granted(samples, sql, right):
    samples.check(sql, right)
