"""A window function sees the rows of its frame, all of them and no others."""

from decimal import Decimal
from math import inf, nan

import pytest

from suites.dialect.engines import Case
from suites.dialect.samples import by_query

GAPS = [3.0, None, None, 5.0, 9.0]
WIDE_GAP = [1, 2, 3, 4, None, None, None, 8, 9]
PAIR = "ORDER BY id ROWS 1 PRECEDING"
AHEAD = "ORDER BY id ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING"
BEFORE = "ORDER BY x RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING"
EMPTY = "ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING"


def each_row(call, window, x, right=None, limit=""):
    return Case(f"SELECT {call} OVER ({window}) FROM t ORDER BY id {limit}", x, right)


@pytest.mark.parametrize(
    "case",
    [
        each_row("min(x)", "ORDER BY id ROWS 2 PRECEDING", [7, None, None, None], [7, 7, 7, None]),
        each_row("max(x)", PAIR, ["a", None, None, "b"]),
        each_row("var_pop(x)", PAIR, GAPS),
        each_row("stddev(x)", PAIR, GAPS),
        each_row("avg(x)", PAIR, GAPS),
        each_row("median(x)", PAIR, GAPS),
        each_row("sum(DISTINCT x)", PAIR, [3, None, None, 5, 5]),
        each_row("bit_xor(x)", PAIR, [3, None, None, 5]),
        each_row("sum(x)", BEFORE, [1, 3, 20, 22], [None, 1, None, 20]),
        each_row("count(x)", BEFORE, [1, 3, 20, 22]),
        each_row("min(x)", BEFORE, [1, 3, 20, 22]),
        each_row("array_agg(x)", BEFORE, [1, 3, 20, 22]),
        each_row("avg(x)", "ORDER BY x RANGE BETWEEN 1 FOLLOWING AND 3 FOLLOWING", [1, 3, 20, 22]),
        each_row("sum(x)", PAIR, [nan, 1.0, 2.0, 3.0]),
        each_row("sum(x)", PAIR, [1e20, 1.0, 2.0, 3.0], [1e20, 1e20, 3, 5]),
        each_row("avg(x)", PAIR, [inf, 1.0, 2.0, 3.0]),
        each_row("var_pop(x)", PAIR, [1e20, 1.0, 2.0, 4.0]),
        each_row("regr_avgx(id, x)", PAIR, [1e20, 1.0, 2.0, 4.0]),
        each_row("sum(x)", PAIR, [Decimal("1.5"), None, None, Decimal("2.5")]),
    ],
    ids=str,
)
def test_a_sliding_frame_forgets_the_rows_that_left_it(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        each_row("covar_pop(x, id)", PAIR, [2, 4, 9], [0, 0.5, 1.25]),
        each_row("covar_samp(x, id)", PAIR, [2, 4, None, 9, 1]),
        each_row("corr(x, id)", "ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING", [2, 4, 9, 1]),
        each_row("bool_and(x)", PAIR, [False, True, True]),
        each_row("string_agg(x, '-')", PAIR, ["a", "b", "c"]),
        each_row("regr_count(x, id)", EMPTY, [2, 4, 9], [0, 1, 2]),
        each_row("count(DISTINCT x)", EMPTY, [2, 2, 9]),
        each_row("approx_distinct(x)", EMPTY, [2, 4, 9], [0, 1, 2]),
    ],
    ids=str,
)
def test_any_aggregate_slides_and_a_count_of_nothing_is_zero(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        each_row(
            "lead(x IGNORE NULLS)",
            "ORDER BY id ROWS UNBOUNDED PRECEDING",
            [1, None, None, None, 5],
            [5, 5],
            "LIMIT 2",
        ),
        Case(
            f"SELECT sum(n) OVER ({AHEAD}) FROM (SELECT id, sum(x) OVER ({AHEAD}) n FROM t)"
            " ORDER BY id LIMIT 1",
            [1, 2, 3, 4],
            [8],
        ),
        each_row("lag(x, -3)", PAIR, [1, 2, 3, 4, 5], limit="LIMIT 1"),
        each_row("ntile(2)", PAIR, [1, 2, 3, 4, 5, 6], limit="LIMIT 2"),
        each_row("cume_dist()", PAIR, [1, 2, 3, 4], limit="LIMIT 1"),
        Case(
            "SELECT lead(n) OVER (ORDER BY id ROWS CURRENT ROW)"
            " FROM (SELECT id, lead(x) OVER (ORDER BY id ROWS CURRENT ROW) n FROM t) ORDER BY id LIMIT 1",
            [1, 2, 3, 4],
        ),
    ],
    ids=str,
)
def test_a_limit_does_not_cut_what_a_window_looks_ahead_to(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        each_row("lead(x, 2 IGNORE NULLS)", "ORDER BY id", WIDE_GAP, [3, 4, 8, 9, 9, 9, 9, None, None]),
        each_row("lead(x, 3, -1 IGNORE NULLS)", "ORDER BY id", WIDE_GAP),
        each_row("lag(x, 2 IGNORE NULLS)", "ORDER BY id DESC", WIDE_GAP),
        each_row("lag(x, -2 IGNORE NULLS)", "ORDER BY id", WIDE_GAP),
        each_row("nth_value(x, 2 IGNORE NULLS)", "ORDER BY id ROWS 4 PRECEDING", WIDE_GAP),
        each_row("last_value(x IGNORE NULLS)", PAIR, WIDE_GAP),
        each_row("lag(x, 0, 99 IGNORE NULLS)", "ORDER BY id", [1, None], [1, None]),
        each_row("lead(x, 0, 99 IGNORE NULLS)", "ORDER BY id", [None, 1, None]),
    ],
    ids=str,
)
def test_ignore_nulls_crosses_any_gap(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "call", ["array_agg(x)", "string_agg(x::TEXT, '')", "first_value(x)", "nth_value(x, 2)", "lag(x)"]
)
def test_two_windows_in_opposite_orders(engines, call):
    both = f"{call} OVER (ORDER BY id), {call} OVER (ORDER BY id DESC)"
    engines.check(Case(f"SELECT {both} FROM t ORDER BY id", [1, 2, 3]))


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # After `unnest`, ties get a ROWS frame
        (
            "SELECT g, count(*) OVER (ORDER BY g) FROM (SELECT g, unnest([1, 2]) FROM (SELECT g FROM t "
            "GROUP BY g)) ORDER BY 1, 2",
            [(1, 2), (1, 2), (2, 4), (2, 4)],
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
        # `DISTINCT` with a window and `LIMIT`
        ("SELECT DISTINCT g, count(*) OVER (PARTITION BY g) FROM t WHERE g = 1 OR id > 9 LIMIT 30", [(1, 2)]),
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
    ],
    ids=by_query,
)
def test_the_edges_of_a_frame(samples, sql, right):
    samples.check(sql, right)


def test_an_extreme_offset_is_right_or_refused(samples):
    samples.check_unless_refused(
        "SELECT nth_value(x, -9223372036854775808) OVER (ORDER BY id) FROM t", [(None,), (None,), (None,)]
    )
