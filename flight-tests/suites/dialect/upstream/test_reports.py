"""Faults from DataFusion's later changelogs and open reports. Right values are DuckDB's, or worked out."""

import datetime
from decimal import Decimal

import pytest

from suites.dialect.engines import Case
from suites.dialect.values import alike, plain_rows, sort_key
from suites.functions.answers import plain_value

SETUP = [
    "CREATE TABLE t (id BIGINT, x BIGINT, g BIGINT)",
    "INSERT INTO t VALUES (1, 10, 1), (2, NULL, 1), (3, 30, 2)",
    "CREATE TABLE u (k BIGINT, v BIGINT)",
    "INSERT INTO u VALUES (1, 1), (2, NULL), (NULL, 2)",
    "CREATE TABLE n (a BIGINT NOT NULL, d DECIMAL(5,2) NOT NULL)",
    "INSERT INTO n VALUES (2, 1.25), (3, 4.00)",
    "CREATE TABLE w (ts TIMESTAMP)",
    "INSERT INTO w VALUES ('2024-01-01 00:30:00.25'), ('1969-12-31 23:59:58.5'), (NULL)",
    "CREATE TABLE big (i BIGINT)",
    "INSERT INTO big SELECT * FROM generate_series(1, 20000)",
]
# Each query with its rows, or with None if it must be refused clearly.
CASES = [
    # Two equal projections become one
    (
        "SELECT x * 2 AS x FROM (SELECT x * 2 AS x FROM (SELECT x * 2 AS x FROM t)) ORDER BY 1",
        [(80,), (240,), (None,)],
    ),
    ("SELECT a AS b, b AS a FROM (SELECT a AS b, b AS a FROM (SELECT 1 a, 2 b))", [(2, 1)]),
    # A filter that names no column sinks below a total
    ("SELECT count(*) FROM t HAVING (SELECT max(k) FROM u) > 99", []),
    ("SELECT count(*) FROM t HAVING count(*) >= 0 AND NULL", []),
    ("SELECT g, count(*) FROM t GROUP BY ROLLUP (g) HAVING (SELECT max(k) FROM u) > 99", []),
    ("SELECT c FROM (SELECT count(*) c FROM t) z JOIN u ON (SELECT max(k) FROM u) > 99", []),
    # `ORDER BY` in `array_agg` and `string_agg` comes out backwards
    (
        "SELECT g, array_agg(id ORDER BY id), array_agg(id ORDER BY id DESC) FROM t GROUP BY g ORDER BY g",
        [(1, [1, 2], [2, 1]), (2, [3], [3])],
    ),
    (
        "SELECT array_agg(DISTINCT id ORDER BY id), array_agg(DISTINCT id ORDER BY id DESC) FROM t",
        [([1, 2, 3], [3, 2, 1])],
    ),
    (
        "SELECT array_agg(z ORDER BY z DESC), string_agg(z::TEXT, ',' ORDER BY z DESC) FROM "
        "generate_series(1, 3) v(z)",
        [([3, 2, 1], "3,2,1")],
    ),
    # Some correlated `NOT IN` slip past our refusal
    ("SELECT id FROM t WHERE id NOT IN (SELECT k FROM u WHERE u.v > t.id) ORDER BY id", [(2,), (3,)]),
    ("SELECT id FROM t WHERE id NOT IN (SELECT k FROM u WHERE u.k = t.id) ORDER BY id", [(3,)]),
    ("SELECT id FROM t WHERE 7 NOT IN (SELECT v FROM u WHERE u.k = t.id) ORDER BY id", [(1,), (3,)]),
    # `NOT IN` over an expression of NOT NULL columns forgets NULL
    ("SELECT a FROM n WHERE nullif(a, 2) NOT IN (SELECT 77) ORDER BY a", [(3,)]),
    # `decimal % 1` is 0 for a NOT NULL value
    ("SELECT a FROM n WHERE d % 1 = 0 ORDER BY a", [(3,)]),
    # A regular expression with a backslash becomes a wrong LIKE
    (
        "SELECT regexp_like(z, '\\\\d'), z ~ '\\\\' FROM (VALUES ('d'), ('\\d')) v(z) ORDER BY length(z)",
        [(False, False), (True, True)],
    ),
    # A cast is taken for its column in functional dependencies
    (
        "SELECT count(*) FROM (SELECT id, max(id) c FROM t GROUP BY id) GROUP BY CAST(id AS BOOLEAN), c",
        [(1,), (1,), (1,)],
    ),
    (
        "SELECT c, id FROM (SELECT id, -max(id) c FROM t GROUP BY id) ORDER BY CAST(id AS BOOLEAN), c",
        [(-3, 3), (-2, 2), (-1, 1)],
    ),
    # After `unnest`, ties get a ROWS frame
    (
        "SELECT g, count(*) OVER (ORDER BY g) FROM (SELECT g, unnest([1, 2]) FROM (SELECT g FROM t "
        "GROUP BY g)) ORDER BY 1, 2",
        [(1, 2), (1, 2), (2, 4), (2, 4)],
    ),
    # `count(DISTINCT)` of a NULL constant is answered from statistics
    ("SELECT count(DISTINCT c), count(*) FROM (SELECT NULL::INT c FROM t)", [(0, 3)]),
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
        "SELECT a, rank() OVER (ORDER BY a DESC) FROM (VALUES (4), (5)) v(a) WHERE a / 2 = 2 ORDER BY a + 0",
        [(4, 2), (5, 1)],
    ),
    ("SELECT f FROM (VALUES (1.2), (1.4)) v(f) WHERE CAST(f AS INT) = 1 ORDER BY f DESC", [(1.4,), (1.2,)]),
    # Grouping sets keep their input's order and constants
    (
        "SELECT g FROM (SELECT * FROM t ORDER BY g LIMIT 9) GROUP BY GROUPING SETS ((g, id), (g)) ORDER BY g",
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
        [(datetime.datetime(2024, 2, 29, 10, 0),), (datetime.datetime(2024, 2, 29, 20, 0),)],
    ),
    (
        "SELECT c, a, b FROM (SELECT * FROM (VALUES ('a', 'z', 'az'), ('ab', 'a', 'aba')) v(a, b, c) "
        "ORDER BY c, a, b LIMIT 9) WHERE c = concat(a, b) ORDER BY a, b",
        [("az", "a", "z"), ("aba", "ab", "a")],
    ),
    # `ORDER BY` takes an alias inside an expression before the column
    ("SELECT -id AS id FROM t ORDER BY id + 0", [(-1,), (-2,), (-3,)]),
    # `ORDER BY` in an aggregate that needs none counts as an argument
    ("SELECT count(id ORDER BY x) FROM t", [(3,)]),
    ("SELECT g, avg(id ORDER BY x) FROM t GROUP BY g ORDER BY g", [(1, 1.5), (2, 3.0)]),
    ("SELECT g, min(id ORDER BY x) FROM t GROUP BY g ORDER BY g", [(1, 1), (2, 3)]),
    ("SELECT g, array_agg(id ORDER BY id, id) FROM t GROUP BY g ORDER BY g", [(1, [1, 2]), (2, [3])]),
    # Grouped `first_value` and `last_value` take a NULL `FILTER` for true
    (
        "SELECT g, first_value(id ORDER BY id) FILTER (WHERE x < 5) FROM t GROUP BY g ORDER BY g",
        [(1, None), (2, None)],
    ),
    ("SELECT count(*) FILTER (WHERE NULL) FROM t", [(0,)]),
    # `FILTER` does not guard the argument
    ("SELECT g, sum(10 / (id - 1)) FILTER (WHERE id <> 1) FROM t GROUP BY g ORDER BY g", [(1, 10), (2, 5)]),
    (
        "SELECT sum(10 / (id - 1)) FILTER (WHERE id <> 1), max(10 / (id - 1)) FILTER (WHERE id <> 1) FROM t",
        [(15, 10)],
    ),
    # A `RANGE … n PRECEDING` end closes the NULL peers at a batch's edge
    (
        "SELECT min(c) FROM (SELECT count(*) OVER (ORDER BY z RANGE BETWEEN UNBOUNDED PRECEDING AND 1"
        " PRECEDING) c FROM (SELECT CASE WHEN i < 0 THEN i END z FROM big))",
        [(20000,)],
    ),
    # `LIMIT` cuts the input of a negative `lag`; a NULL offset is 0; a text key takes an offset
    ("SELECT id, lag(x, -2) OVER (ORDER BY id ROWS CURRENT ROW) FROM t ORDER BY id LIMIT 1", [(1, 30)]),
    ("SELECT lag(x, NULL) OVER (ORDER BY id) FROM t", [(None,), (None,), (None,)]),
    ("SELECT count(*) OVER (ORDER BY z RANGE 1 PRECEDING) FROM (VALUES ('a'), ('c')) v(z)", None),
    # Sliding `bit_xor` of only NULLs
    ("SELECT bit_xor(x) OVER (ORDER BY id ROWS CURRENT ROW) FROM t ORDER BY id", [(10,), (None,), (30,)]),
    # Grouped `corr` cancels; `percentile_cont` keeps six digits of its fraction
    (
        "SELECT round(corr(a, b), 3) FROM (VALUES (1, 1e9 + 1, 1e9 + 2), (1, 1e9 + 2, 1e9 + 4), (1, "
        "1e9 + 3, 1e9 + 7)) v(k, a, b) GROUP BY k",
        [(0.993,)],
    ),
    (
        "SELECT round(percentile_cont(0.3333333) WITHIN GROUP (ORDER BY z)) FROM (VALUES (0.0), (1e9)) v(z)",
        [(333333300.0,)],
    ),
    # `min` and `max` of structs skip a NULL field
    ("SELECT min(z) FROM (VALUES ({'a': 1, 'b': NULL}), ({'a': 1, 'b': 2})) v(z)", [({"a": 1, "b": 2},)]),
    # `BETWEEN`, `coalesce`, a group key, an alias in `HAVING`, and a filter above a join
    ("SELECT count(*) BETWEEN 3500 AND 4500 FROM big WHERE random() BETWEEN 0.4 AND 0.6", [(True,)]),
    ("SELECT count(coalesce(nullif(floor(random() * 2), 0), 5)) FROM big", [(20000,)]),
    ("SELECT k FROM (SELECT random() < 0.5 k, count(*) FROM big GROUP BY 1) WHERE k", [(True,)]),
    ("SELECT count(*) FROM (SELECT i, random() r FROM big GROUP BY i HAVING r < 0.5) WHERE r >= 0.5", [(0,)]),
    ("SELECT count(*) BETWEEN 9000 AND 11000 FROM (SELECT 1) z, big WHERE random() < 0.5", [(True,)]),
    # `power` of a decimal rounds to the base's scale
    ("SELECT power(d, 2), power(d, -1) FROM n ORDER BY a", [(1.5625, 0.8), (16.0, 0.25)]),
    # `log` and `power` simplify outside their domain
    ("SELECT log(x, 1), log(x, x) FROM t WHERE id = 2", [(None, None)]),
    ("SELECT isnan(power(2, log(2, z))) FROM (VALUES (-4.0), (-2.0)) v(z)", [(True,), (True,)]),
    # Integers go through FLOAT; a decimal through DOUBLE
    ("SELECT atan2(a, a + 1) FROM n WHERE a = 2", [(0.5880026035475675,)]),
    ("SELECT nanvl(16777217, 1)", [(16777217,)]),
    (
        "SELECT trunc(CAST('12345678901234567.89' AS DECIMAL(20,2)), 1) = CAST('12345678901234567.8' "
        "AS DECIMAL(20,1)), trunc(CAST('12345678901234567.89' AS DECIMAL(20,2)), 1) = "
        "CAST('12345678901234568' AS DECIMAL(20,1))",
        [(True, False)],
    ),
    # `replace` of the empty text; `nvl2` takes its test's type
    ("SELECT replace('ab', '', '-')", [("ab",)]),
    ("SELECT nvl2('a', 1, 2) + 1", [(2,)]),
    # `to_char` of a constant uses the first row's format
    ("SELECT to_char(DATE '2024-03-05', z) FROM (VALUES ('%Y'), ('%m')) v(z)", [("2024",), ("03",)]),
    # A time plus an interval is an interval
    ("SELECT TIME '23:30:00' + INTERVAL 2 HOUR", [(datetime.time(1, 30),)]),
    # `epoch` drops a duration's fraction, and counts a year as 360 days; times before 1970 round up
    (
        "SELECT extract(epoch FROM ts - TIMESTAMP '2024-01-01 00:00:00') FROM w ORDER BY ts",
        [(-1704067201.5,), (1800.25,), (None,)],
    ),
    ("SELECT extract(epoch FROM INTERVAL '1 year')", [(31557600.0,)]),
    (
        "SELECT date_trunc('millisecond', TIMESTAMP '1969-12-31 23:59:58.5005')",
        [(datetime.datetime(1969, 12, 31, 23, 59, 58, 500000),)],
    ),
    # `date_trunc` and `date_bin` work in nanoseconds
    ("SELECT date_trunc('month', TIMESTAMP '2500-03-04 00:00:00')", [(datetime.datetime(2500, 3, 1, 0, 0),)]),
    (
        "SELECT date_bin(INTERVAL '1 day', TIMESTAMP '2500-01-01 10:00:00')",
        [(datetime.datetime(2500, 1, 1, 0, 0),)],
    ),
    # A computed NULL list shows its old items
    (
        "SELECT array_append(nullif(p, [1, 2]), 9), flatten(array_append([[9]], nullif(p, [1, 2]))) "
        "FROM (VALUES ([1, 2]), ([3])) v(p)",
        [([9], [9]), ([3, 9], [9, 3])],
    ),
    # Lists: ragged `cardinality`, NULL counts, a missing key
    ("SELECT cardinality([[1], [2, 3, 4]])", [(4,)]),
    (
        "SELECT array_replace_n([1], 1, 2, NULL), array_remove_n([1], 1, NULL)",
        [(None, None)],
    ),
    ("SELECT map_extract(MAP {'a': 1}, 'b')", [([],)]),
    # Distances: negative, overflowing, or of the first row of a matrix only
    ("SELECT cosine_distance([1.0, 1.0, 1.0], [1.0, 1.0, 1.0]) >= 0", [(True,)]),
    ("SELECT array_distance([[1, 2], [3, 4]], [[1, 2], [9, 9]])", None),
    # `regexp_count` and `regexp_instr`
    (
        "SELECT regexp_count(NULL::TEXT, 'a'), regexp_instr('abc', ''), regexp_instr('ab ab', "
        "'(a)(b)', 1, 2, '', 2)",
        [(None, 1, 5)],
    ),
    # A recursive CTE of which only some columns are read
    (
        "WITH RECURSIVE r AS (SELECT 1 i, 5 z UNION ALL SELECT i + 1, z FROM r WHERE i < 3) SELECT z FROM r",
        [(5,), (5,), (5,)],
    ),
    # `DISTINCT` with a window and `LIMIT`
    ("SELECT DISTINCT g, count(*) OVER (PARTITION BY g) FROM t WHERE g = 1 OR id > 9 LIMIT 30", [(1, 2)]),
    # A cast has its operand's name
    ("SELECT max(CAST(id AS TEXT)) a, max(id) b FROM t", [("3", 3)]),
    (
        "SELECT CAST(id AS BOOLEAN) a, id, count(*) FROM t GROUP BY 1, 2 ORDER BY 2",
        [(True, 1, 1), (True, 2, 1), (True, 3, 1)],
    ),
    # `DISTINCT` beside another aggregate
    ("SELECT g, bit_xor(DISTINCT x), count(*) FROM t GROUP BY g ORDER BY g", [(1, 10, 2), (2, 30, 1)]),
    ("SELECT percentile_cont(DISTINCT x, 0.5), count(*) FROM t", [(20.0, 3)]),
    # Untyped NULL columns
    ("SELECT [z] FROM (VALUES (NULL), (NULL)) v(z)", [([None],), ([None],)]),
    ("SELECT sum(z) FROM (SELECT NULL z UNION ALL SELECT 2)", [(2,)]),
    ("SELECT g, bit_and(NULL) FROM t GROUP BY g ORDER BY g", [(1, None), (2, None)]),
    ("SELECT median(NULL)", [(None,)]),
    # Window frames
    ("SELECT count(*) OVER (ORDER BY {'a': g}) FROM t ORDER BY id", [(2,), (2,), (3,)]),
    (
        "SELECT sum(DISTINCT d) OVER (ORDER BY a ROWS 1 PRECEDING) FROM n ORDER BY a",
        [(Decimal("1.25"),), (Decimal("5.25"),)],
    ),
    (
        "SELECT count(*) OVER (ORDER BY z RANGE INTERVAL 1 DAY PRECEDING) FROM (VALUES (DATE "
        "'2024-01-01')) v(z)",
        [(1,)],
    ),
    # Ordinary calls that fail
    (
        "SELECT count(*) FROM generate_series(TIMESTAMP '2024-01-01 00:00:00', TIMESTAMP '2024-01-03 "
        "00:00:00', INTERVAL 1 DAY)",
        [(3,)],
    ),
    ("SELECT map(['a'], [id])['a'] FROM t ORDER BY id", [(1,), (2,), (3,)]),
    ("SELECT regexp_replace('ab', 'a', 'x', '')", [("xb",)]),
    (
        "SELECT to_date('2024-03-05', z) FROM (VALUES ('%Y-%m-%d'), (NULL)) v(z)",
        [(datetime.date(2024, 3, 5),), (None,)],
    ),
    # Extreme arguments
    (
        "SELECT sum(x) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 18446744073709551615 FOLLOWING)"
        " FROM t ORDER BY id",
        [(40,), (30,), (30,)],
    ),
    ("SELECT array_position([1], 1, -9223372036854775808)", None),
    ("SELECT array_resize([1], -1)", None),
    ("SELECT array_repeat(1, 9223372036854775807)", None),
    ("SELECT first_value() OVER () FROM t", None),
    ("SELECT date_bin(INTERVAL '-1 day', TIMESTAMP '2024-01-01 10:00:00')", None),
]
# These may be refused instead.
HARD_CASES = [
    (
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM n LEFT JOIN (SELECT * FROM u WHERE u.k = t.id) "
        "z ON z.k = n.a) ORDER BY id",
        [(1,), (2,), (3,)],
    ),
    (
        "SELECT id, (SELECT count(*) FROM (VALUES (1.2), (1.4)) v(f) WHERE CAST(f AS BIGINT) = t.id) "
        "FROM t ORDER BY id",
        [(1, 2), (2, 0), (3, 0)],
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
    ("SELECT count(*) FROM generate_series(9223372036854775806, 9223372036854775807)", [(2,)]),
    ("SELECT nth_value(x, -9223372036854775808) OVER (ORDER BY id) FROM t", [(None,), (None,), (None,)]),
]


@pytest.fixture(scope="module", autouse=True)
def tables(engines):
    for statement in SETUP:
        engines.sql.query(statement)


@pytest.mark.parametrize(("sql", "right"), CASES, ids=[sql[:160] for sql, _ in CASES])
def test_a_reported_fault(engines, sql, right):
    if right is None:
        engines.refusal(sql)
        return
    got, right = plain_rows(engines.sql.query(sql)), [tuple(map(plain_value, row)) for row in right]
    if not Case(sql).is_ordered:
        got, right = sorted(got, key=sort_key), sorted(right, key=sort_key)
    assert alike(got, right), f"got {got}, right {right}"


@pytest.mark.parametrize(("sql", "right"), HARD_CASES, ids=[sql[:160] for sql, _ in HARD_CASES])
def test_a_reported_fault_is_mended_or_refused(engines, sql, right):
    engines.check(Case(sql, right=right, may_refuse=True))
