"""Functions keep their digits, and take ordinary and extreme arguments."""

from datetime import date, datetime, time

import pytest

from suites.dialect.samples import by_query


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # `power` of a decimal rounds to the base's scale
        ("SELECT power(d, 2), power(d, -1) FROM n ORDER BY a", [(1.5625, 0.8), (16.0, 0.25)]),
        # Integers go through FLOAT; a decimal through DOUBLE
        ("SELECT atan2(a, a + 1) FROM n WHERE a = 2", [(0.5880026035475675,)]),
        ("SELECT nanvl(16777217, 1)", [(16777217,)]),
        (
            "SELECT trunc(CAST('12345678901234567.89' AS DECIMAL(20,2)), 1) = CAST('12345678901234567.8' "
            "AS DECIMAL(20,1)), trunc(CAST('12345678901234567.89' AS DECIMAL(20,2)), 1) = "
            "CAST('12345678901234568' AS DECIMAL(20,1))",
            [(True, False)],
        ),
    ],
    ids=by_query,
)
def test_a_function_of_numbers(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # `replace` of the empty text; `nvl2` takes its test's type
        ("SELECT replace('ab', '', '-')", [("ab",)]),
        ("SELECT nvl2('a', 1, 2) + 1", [(2,)]),
        # `regexp_count` and `regexp_instr`
        (
            "SELECT regexp_count(NULL::TEXT, 'a'), regexp_instr('abc', ''), regexp_instr('ab ab', "
            "'(a)(b)', 1, 2, '', 2)",
            [(None, 1, 5)],
        ),
    ],
    ids=by_query,
)
def test_a_function_of_text(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # `to_char` of a constant uses the first row's format
        ("SELECT to_char(DATE '2024-03-05', z) FROM (VALUES ('%Y'), ('%m')) v(z)", [("2024",), ("03",)]),
        # A time plus an interval is an interval
        ("SELECT TIME '23:30:00' + INTERVAL 2 HOUR", [(time(1, 30),)]),
        # `epoch` drops a duration's fraction, and counts a year as 360 days; times before 1970 round up
        (
            "SELECT extract(epoch FROM ts - TIMESTAMP '2024-01-01 00:00:00') FROM w ORDER BY ts",
            [(-1704067201.5,), (1800.25,), (None,)],
        ),
        ("SELECT extract(epoch FROM INTERVAL '1 year')", [(31557600.0,)]),
        (
            "SELECT date_trunc('millisecond', TIMESTAMP '1969-12-31 23:59:58.5005')",
            [(datetime(1969, 12, 31, 23, 59, 58, 500000),)],
        ),
        # `date_trunc` and `date_bin` work in nanoseconds
        ("SELECT date_trunc('month', TIMESTAMP '2500-03-04 00:00:00')", [(datetime(2500, 3, 1, 0, 0),)]),
        (
            "SELECT date_bin(INTERVAL '1 day', TIMESTAMP '2500-01-01 10:00:00')",
            [(datetime(2500, 1, 1, 0, 0),)],
        ),
    ],
    ids=by_query,
)
def test_a_function_of_times(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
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
            [(date(2024, 3, 5),), (None,)],
        ),
    ],
    ids=by_query,
)
def test_an_ordinary_call_is_answered(samples, sql, right):
    samples.check(sql, right)


@pytest.mark.parametrize(
    ("sql", "right"),
    [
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
    ],
    ids=by_query,
)
def test_an_extreme_argument(samples, sql, right):
    samples.check(sql, right)


def test_a_series_to_the_greatest_integer_is_right_or_refused(samples):
    samples.check_unless_refused(
        "SELECT count(*) FROM generate_series(9223372036854775806, 9223372036854775807)", [(2,)]
    )
