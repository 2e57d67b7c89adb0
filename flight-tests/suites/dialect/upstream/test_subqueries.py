"""Subqueries keep their order, their NULLs and their totals, in queries and in writes."""

import pytest

from suites.dialect.engines import Case
from suites.dialect.samples import by_query

LETTERS = ["c", "a", "b"]
COUNTING = "WITH RECURSIVE r AS (SELECT 0 AS n {} SELECT {} FROM r WHERE n < 4)"


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT x FROM t WHERE id IN (SELECT id FROM t ORDER BY x OFFSET 2)", LETTERS, ["c"]),
        Case("WITH q AS (SELECT id, x FROM t ORDER BY x OFFSET 2) SELECT max(id) FROM q", LETTERS, [0]),
        Case("SELECT x FROM (SELECT x FROM t ORDER BY x DESC OFFSET 1) s", LETTERS),
        Case("SELECT (SELECT x FROM t ORDER BY x OFFSET 2)", LETTERS),
        Case("SELECT x FROM (SELECT x FROM t ORDER BY x LIMIT ALL OFFSET 1) s JOIN t USING (x)", LETTERS),
        Case("(SELECT x FROM t ORDER BY x OFFSET 2) UNION ALL SELECT 'z'", LETTERS),
    ],
    ids=str,
)
def test_an_offset_keeps_its_sort(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT id FROM t WHERE id > 0 AND id NOT IN (SELECT x FROM t)", [7, None], []),
        Case("SELECT id FROM t WHERE id = 1 AND id NOT IN (SELECT x FROM t)", [7, None]),
        Case("SELECT id FROM t WHERE id IN (0, 1) AND NOT (id IN (SELECT x FROM t))", [7, None]),
        Case("SELECT * FROM (SELECT id FROM t WHERE id NOT IN (SELECT x FROM t)) WHERE id < 5", [7, None]),
        Case("SELECT id FROM t WHERE id > 0 AND id NOT IN (SELECT x FROM t)", [7, 2, 8]),
        Case("SELECT count(*) FROM t WHERE 7 NOT IN (SELECT x FROM t)", [1, None], [0]),
        Case("SELECT count(*) FROM t WHERE 3 + 4 NOT IN (SELECT x FROM t)", [1, 2]),
        Case("SELECT count(*) FROM t WHERE 'z' NOT IN (SELECT x FROM t)", ["a", None]),
        Case("SELECT id FROM t WHERE NULL NOT IN (SELECT x FROM t)", [3], []),
        Case("SELECT id FROM t WHERE NULL::BIGINT NOT IN (SELECT x FROM t)", [3]),
        Case("SELECT id FROM t WHERE NULL NOT IN (SELECT x FROM t WHERE x < 0)", [3]),
        Case("SELECT id FROM t WHERE id = 0 OR id NOT IN (SELECT x FROM t)", [7, None]),
    ],
    ids=str,
)
def test_not_in_minds_null(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT max(n) FROM (SELECT x, count(*) n FROM t WHERE false GROUP BY ROLLUP (x))", [2], [0]),
        Case("SELECT count(*) FROM (SELECT x FROM t WHERE 1 = 0 GROUP BY CUBE (x, id))", [2]),
        Case("SELECT (SELECT count(*) FROM t WHERE false GROUP BY GROUPING SETS ((x), ()))", [2]),
        Case(
            "SELECT id FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE b.id = a.x GROUP BY CUBE (b.x))",
            [0, 5],
            [0, 1],
        ),
        Case(
            "SELECT id FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.id = a.x GROUP BY ROLLUP (b.x))",
            [0, 5],
            [],
        ),
        Case("SELECT id FROM t a WHERE EXISTS (SELECT count(*) FROM t b WHERE b.id = a.x)", [0, 5]),
    ],
    ids=str,
)
def test_a_grand_total_over_no_rows_is_a_row(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case(f"{COUNTING.format('UNION', 'n + 2')} SELECT count(*) FROM r", right=[3]),
        Case(f"{COUNTING.format('UNION', '(n + 1) % 3')} SELECT 1 FROM r"),
        Case(f"{COUNTING.format('UNION ALL', 'n + 2')} SELECT count(*) FROM r"),
        Case(
            "WITH RECURSIVE r AS (SELECT 0 AS n, 0 AS k UNION SELECT n + 1, 0 FROM r WHERE n < 3)"
            " SELECT k FROM r"
        ),
        Case(f"{COUNTING.format('UNION ALL', 'n + 1')} SELECT n, (SELECT max(n) FROM r) FROM r"),
        Case(
            f"{COUNTING.format('UNION ALL', '(SELECT max(n) FROM r) + 1')} SELECT n FROM r", may_refuse=True
        ),
        Case(f"{COUNTING.format('UNION ALL', 'n + (SELECT count(*) FROM r)')} FROM r", may_refuse=True),
    ],
    ids=str,
)
def test_a_recursive_query(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    ("x", "sql", "ids"),
    [
        (LETTERS, "DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY x OFFSET 2)", [1, 2]),
        (LETTERS, "UPDATE t SET id = 9 WHERE id IN (SELECT id FROM t ORDER BY x OFFSET 2)", [1, 2, 9]),
        (LETTERS, "INSERT INTO t SELECT id + 10, x FROM t ORDER BY x OFFSET 2", [0, 1, 2, 10]),
        ([7, None], "DELETE FROM t WHERE id > 0 AND id NOT IN (SELECT x FROM t)", [0, 1]),
        ([7, None], "UPDATE t SET id = 9 WHERE id > 0 AND id NOT IN (SELECT x FROM t)", [0, 1]),
        ([7, None], "DELETE FROM t WHERE 5 NOT IN (SELECT x FROM t)", [0, 1]),
    ],
)
def test_a_write_acts_on_the_right_rows(engines, x, sql, ids):
    engines.load_numbered(x)
    engines.sql.execute(sql)
    assert engines.sql.column("SELECT id FROM t ORDER BY id") == ids


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM t WHERE id IN (SELECT a.id FROM t a JOIN t b ON b.id = a.id + 1 WHERE b.id = t.id)",
        "SELECT id FROM t WHERE id IN (SELECT a.x AS id FROM t a WHERE a.id = t.x)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM t a, t b WHERE a.id = t.id AND b.id = t.x AND a.x > 0)",
        "SELECT id, (SELECT sum(a.id) FROM t a JOIN t b ON b.id = a.x WHERE b.id = t.id) FROM t",
        "SELECT t.id, z.id FROM t, LATERAL (SELECT a.id FROM t a JOIN t b ON b.id = a.x WHERE b.id = t.id) z",
    ],
)
def test_a_correlation_tests_the_column_that_it_names(engines, sql):
    engines.check(Case(sql, [2, 0, 0, 1]))


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # A correlated `NOT IN`
        ("SELECT id FROM t WHERE id NOT IN (SELECT k FROM u WHERE u.v > t.id) ORDER BY id", [(2,), (3,)]),
        ("SELECT id FROM t WHERE id NOT IN (SELECT k FROM u WHERE u.k = t.id) ORDER BY id", [(3,)]),
        ("SELECT id FROM t WHERE 7 NOT IN (SELECT v FROM u WHERE u.k = t.id) ORDER BY id", [(1,), (3,)]),
        # `NOT IN` over an expression of NOT NULL columns forgets NULL
        ("SELECT a FROM n WHERE nullif(a, 2) NOT IN (SELECT 77) ORDER BY a", [(3,)]),
    ],
    ids=by_query,
)
def test_not_in_minds_null_in_correlations_and_expressions(samples, sql, right):
    samples.check(sql, right)


def test_a_recursive_query_keeps_the_columns_that_it_needs(samples):
    # A recursive CTE of which only some columns are read
    samples.check(
        "WITH RECURSIVE r AS (SELECT 1 i, 5 z UNION ALL SELECT i + 1, z FROM r WHERE i < 3) SELECT z FROM r",
        [(5,), (5,), (5,)],
    )


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        (
            "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM n LEFT JOIN (SELECT * FROM u WHERE u.k = t.id) "
            "z ON z.k = n.a) ORDER BY id",
            [(1,), (2,), (3,)],
        ),
        (
            "SELECT id, (SELECT max(c) FROM (SELECT count(*) c FROM u WHERE u.k = t.id)) FROM t ORDER BY id",
            [(1, 1), (2, 1), (3, 0)],
        ),
        ("SELECT id, (SELECT approx_distinct(v) FROM u WHERE u.k = t.id) FROM t WHERE id = 3", [(3, 0)]),
        (
            "SELECT id, c FROM t, LATERAL (SELECT count(*) c FROM u WHERE u.k = t.id HAVING count(*) > 0)"
            " z ORDER BY id",
            [(1, 1), (2, 1)],
        ),
        (
            "SELECT id, (SELECT count(*) FROM (VALUES (1.2), (1.4)) v(f) WHERE CAST(f AS BIGINT) = t.id) "
            "FROM t ORDER BY id",
            [(1, 2), (2, 0), (3, 0)],
        ),
    ],
    ids=by_query,
)
def test_a_hard_correlation_is_right(samples, sql, right):
    samples.check(sql, right)
