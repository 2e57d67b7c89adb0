"""Simplifying an expression keeps its NULLs, its type and its guards."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from suites.dialect.engines import Case
from suites.dialect.samples import by_query


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT power(x, 0) FROM t ORDER BY id", [2.0, None], [1, None]),
        Case("SELECT x ^ x FROM t ORDER BY id", [2, None], [0, None]),
        Case("SELECT (x ^ id) ^ x FROM t ORDER BY id", [2, None], [0, None]),
        Case("SELECT log(x, 1), log(x, x), log(x, power(x, 3)) FROM t", [2.0, None]),
        Case("SELECT power(x, log(x, 8)), power(1, x) FROM t", [2.0, None]),
        Case("SELECT x * 0, x % 1, x & 0, x - x, x = x FROM t", [2, None]),
        Case("SELECT x LIKE '%', x ~ '.*', x !~ '.*', starts_with(x, '') FROM t", ["a", None]),
        Case("SELECT x IN (1, 2) AND x IN (3, 4), x NOT IN (1, 2) OR x NOT IN (3, 4) FROM t", [2, None]),
    ],
    ids=str,
)
def test_null_survives_a_simplification(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT id FROM t WHERE x <> 0 AND 10 / x > 2", [0, 5, 2], [2]),
        Case("SELECT id FROM t WHERE x = 0 OR 10 / x > 2", [0, 5, 2], [0, 2]),
        Case("SELECT x <> 0 AND 10 % x = 0 FROM t ORDER BY id", [0, 5, 3, None], [False, True, False, None]),
        Case("SELECT id FROM t WHERE x <> 'none' AND x::INT > 2", ["none", "5", "2"], [1]),
        Case("SELECT id FROM t WHERE x < 100 AND x * x > 4", [2**62, 5, 2], [1]),
        Case("SELECT id FROM (SELECT * FROM t WHERE x <> 0) WHERE 10 / x > 2", [0, 5, 2], [2]),
        Case("SELECT id FROM t WHERE x <> 0 AND 10 / x > 2 AND 10 / x < 9", [0, 5, 2, 1], [2]),
        Case("SELECT x FROM t GROUP BY x HAVING sum(x) <> 0 AND 10 / sum(x) > 2", [0, 5, 2], [2]),
        Case("SELECT b.id FROM t a JOIN t b ON a.id = b.id AND a.x <> 0 AND b.x / a.x = 1", [0, 5], [1]),
    ],
    ids=str,
)
def test_a_condition_guards_what_follows_it(engines, case):
    engines.check(case)


def test_a_condition_guards_a_delete(engines):
    engines.load_numbered([0, 5, 2])
    assert engines.sql.value("DELETE FROM t WHERE x <> 0 AND 10 / x > 2") == 1


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT floor(x) FROM t", [Decimal("-9.25")], [-10]),
        Case("SELECT ceil(x), round(x), round(x, 1) FROM t", [Decimal("9.99")], [(10, 10, 10)]),
        Case("SELECT floor(x), ceil(x) FROM t", pa.array([Decimal("-0.25")], pa.decimal128(2, 2)), [(-1, 0)]),
        Case("SELECT ceil(CAST(99.5 AS DECIMAL(3, 1)))", right=[100]),
        Case("SELECT round(61, 23), round(1.5, 400)", right=[(61, 1.5)]),
        Case("SELECT round(x, 23), round(x, 400), round(x, -400) FROM t", [61.0], [(61, 61, 0)]),
        Case("SELECT round(x, 10), trunc(x, 400) FROM t", [1e300], [(1e300, 1e300)]),
    ],
    ids=str,
)
def test_rounding_has_room_for_its_result(engines, case):
    engines.check(case)


@pytest.mark.parametrize("name", ["ifnull", "nvl", "coalesce"])
def test_a_fallback_for_null_keeps_the_type(engines, name):
    engines.check(Case(f"SELECT {name}(CAST('0.10' AS DECIMAL(10,2)), 0) * 3", right=[Decimal("0.30")]))
    days = [date(2024, 3, 1), date(2000, 1, 1)]
    engines.check(Case(f"SELECT {name}(x, DATE '2000-01-01') FROM t", [days[0], None], days))
    engines.check(Case(f"SELECT {name}(x, [9]) FROM t", [[1], None], [[1], [9]]))


@pytest.mark.parametrize(
    "item",
    [
        "* REPLACE (amt * 2 AS amount)",
        '* REPLACE (amt * 2 AS "AMT")',
        "s.* REPLACE (amt * 2 AS amount)",
        "* EXCLUDE (amt) REPLACE (1 AS amt)",
        "* REPLACE (1 AS amt, 2 AS amt)",
        "* EXCLUDE (amount)",
    ],
)
def test_a_star_changes_only_columns_that_it_has(engines, item):
    engines.refusal(f"SELECT {item} FROM (SELECT 1 AS id, 5 AS amt) s")


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT * FROM (SELECT 7 AS v, 1 AS k) a JOIN (SELECT 1 AS k) b USING (k)", right=[(1, 7)]),
        Case("SELECT substr('lancegate', -4)", right=["lancegate"]),
        Case("SELECT 'banana' ~ 'nan'", right=[True]),
        Case("SELECT sha256('a')", duck="SELECT unhex(sha256('a'))"),
    ],
    ids=str,
)
def test_where_duckdb_and_postgresql_differ_we_follow_postgresql(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # Two equal projections become one
        (
            "SELECT x * 2 AS x FROM (SELECT x * 2 AS x FROM (SELECT x * 2 AS x FROM t)) ORDER BY 1",
            [(80,), (240,), (None,)],
        ),
        ("SELECT a AS b, b AS a FROM (SELECT a AS b, b AS a FROM (SELECT 1 a, 2 b))", [(2, 1)]),
        # `decimal % 1` is 0 for a NOT NULL value
        ("SELECT a FROM n WHERE d % 1 = 0 ORDER BY a", [(3,)]),
        # A regular expression with a backslash becomes a wrong LIKE
        (
            "SELECT regexp_like(z, '\\\\d'), z ~ '\\\\' FROM (VALUES ('d'), ('\\d')) v(z) ORDER BY length(z)",
            [(False, False), (True, True)],
        ),
        # `log` and `power` simplify outside their domain
        ("SELECT log(x, 1), log(x, x) FROM t WHERE id = 2", [(None, None)]),
        ("SELECT isnan(power(2, log(2, z))) FROM (VALUES (-4.0), (-2.0)) v(z)", [(True,), (True,)]),
    ],
    ids=by_query,
)
def test_a_rewrite_keeps_the_value(samples, sql, right):
    samples.check(sql, right)
