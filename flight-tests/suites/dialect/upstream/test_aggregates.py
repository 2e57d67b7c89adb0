"""An aggregate honours its `ORDER BY`, `FILTER` and `DISTINCT`, and keeps its NULLs and digits."""

import pytest

from suites.dialect.samples import by_query


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # `ORDER BY` in `array_agg` and `string_agg` comes out backwards
        (
            "SELECT g, array_agg(id ORDER BY id), array_agg(id ORDER BY id DESC)"
            " FROM t GROUP BY g ORDER BY g",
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
        # `ORDER BY` in an aggregate that needs none counts as an argument
        ("SELECT count(id ORDER BY x) FROM t", [(3,)]),
        ("SELECT g, avg(id ORDER BY x) FROM t GROUP BY g ORDER BY g", [(1, 1.5), (2, 3.0)]),
        ("SELECT g, min(id ORDER BY x) FROM t GROUP BY g ORDER BY g", [(1, 1), (2, 3)]),
        ("SELECT g, array_agg(id ORDER BY id, id) FROM t GROUP BY g ORDER BY g", [(1, [1, 2]), (2, [3])]),
    ],
    ids=by_query,
)
def test_an_order_inside_an_aggregate(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # Grouped `first_value` and `last_value` take a NULL `FILTER` for true
        (
            "SELECT g, first_value(id ORDER BY id) FILTER (WHERE x < 5) FROM t GROUP BY g ORDER BY g",
            [(1, None), (2, None)],
        ),
        ("SELECT count(*) FILTER (WHERE NULL) FROM t", [(0,)]),
        # `FILTER` does not guard the argument
        (
            "SELECT g, sum(10 / (id - 1)) FILTER (WHERE id <> 1) FROM t GROUP BY g ORDER BY g",
            [(1, 10), (2, 5)],
        ),
        (
            "SELECT sum(10 / (id - 1)) FILTER (WHERE id <> 1), max(10 / (id - 1)) FILTER (WHERE id <> 1)"
            " FROM t",
            [(15, 10)],
        ),
    ],
    ids=by_query,
)
def test_a_filter_on_an_aggregate(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # `count(DISTINCT)` of a NULL constant is answered from statistics
        ("SELECT count(DISTINCT c), count(*) FROM (SELECT NULL::INT c FROM t)", [(0, 3)]),
        # `DISTINCT` beside another aggregate
        ("SELECT g, bit_xor(DISTINCT x), count(*) FROM t GROUP BY g ORDER BY g", [(1, 10, 2), (2, 30, 1)]),
        ("SELECT percentile_cont(DISTINCT x, 0.5), count(*) FROM t", [(20.0, 3)]),
    ],
    ids=by_query,
)
def test_distinct_in_an_aggregate(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # Grouped `corr` cancels; `percentile_cont` keeps six digits of its fraction
        (
            "SELECT round(corr(a, b), 3) FROM (VALUES (1, 1e9 + 1, 1e9 + 2), (1, 1e9 + 2, 1e9 + 4), (1, "
            "1e9 + 3, 1e9 + 7)) v(k, a, b) GROUP BY k",
            [(0.993,)],
        ),
        (
            "SELECT round(percentile_cont(0.3333333) WITHIN GROUP (ORDER BY z))"
            " FROM (VALUES (0.0), (1e9)) v(z)",
            [(333333300.0,)],
        ),
        # `min` and `max` of structs skip a NULL field
        ("SELECT min(z) FROM (VALUES ({'a': 1, 'b': NULL}), ({'a': 1, 'b': 2})) v(z)", [({"a": 1, "b": 2},)]),
        # Untyped NULL columns
        ("SELECT [z] FROM (VALUES (NULL), (NULL)) v(z)", [([None],), ([None],)]),
        ("SELECT sum(z) FROM (SELECT NULL z UNION ALL SELECT 2)", [(2,)]),
        ("SELECT g, bit_and(NULL) FROM t GROUP BY g ORDER BY g", [(1, None), (2, None)]),
        ("SELECT median(NULL)", [(None,)]),
    ],
    ids=by_query,
)
def test_nulls_and_digits_survive_an_aggregate(samples, sql, right):
    samples.check(sql, right)
