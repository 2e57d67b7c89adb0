"""A cast gives the value that its input stands for, and `TRY_CAST` gives NULL just where `CAST` fails."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from suites.dialect.engines import Case


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT TRY_CAST(x AS TIMESTAMP(9)) FROM t", [date(2900, 1, 1)], [None]),
        Case("SELECT TRY_CAST(x AS TIMESTAMP(9)) FROM t", [datetime(1500, 1, 1)], [None]),
        Case("SELECT TRY_CAST(DATE '2900-01-01' AS TIMESTAMP(9))", right=[None]),
        Case("SELECT TRY_CAST(x AS TIMESTAMP) FROM t", [date(2900, 1, 1)]),
        Case("SELECT TRY_CAST('2024-03-01 10:00' AS TIMESTAMP)", right=[datetime(2024, 3, 1, 10)]),
        Case("SELECT TRY_CAST(x AS TIMESTAMP) FROM t", ["2024-03-01 10:00", "2024-03-01T10:00", "soon"]),
        Case("SELECT CAST(x AS TIMESTAMP), CAST(x AS TIMESTAMPTZ) FROM t", ["2024-03-01 10:00"]),
        Case("SELECT TRY_CAST('2024/03/01' AS DATE)", right=[date(2024, 3, 1)]),
        Case("SELECT CAST(x AS DATE) FROM t", ["2024/03/01", "2024-3-1"]),
        Case("SELECT '2024-03-01 10:00:00+02'::TIMESTAMP", right=[datetime(2024, 3, 1, 10)]),
        Case("SELECT x::TIMESTAMP, x::TIMESTAMPTZ FROM t", ["2024-03-01 10:00:00+02"]),
        Case("SELECT TIMESTAMP '2024-03-01 10:00:00'::TEXT", right=["2024-03-01 10:00:00"]),
        Case("SELECT CAST(x AS TEXT), 'at ' || x FROM t", [datetime(2024, 3, 1, 10)]),
    ],
    ids=str,
)
def test_a_cast_of_a_time(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT to_date(x, '%d.%m.%Y %H:%M') FROM t", ["05.06.1961 09:30"], [date(1961, 6, 5)]),
        Case("SELECT to_date('31.12.1969 23:59', '%d.%m.%Y %H:%M')", right=[date(1969, 12, 31)]),
        Case("SELECT to_date(x) FROM t", [datetime(1961, 6, 5, 9, 30)], [date(1961, 6, 5)]),
        Case("SELECT to_timestamp(10000000000.0)"),
        Case("SELECT to_timestamp(x) FROM t", [1e10, -1e10, 1.5]),
        Case("SELECT to_timestamp(x) FROM t", [10**10]),
    ],
    ids=str,
)
def test_a_time_far_from_1970(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT CAST(99999999999999999999.99998 AS DOUBLE)", right=[1e20]),
        Case("SELECT CAST(x AS DOUBLE) FROM t", [Decimal("99999999999999999999.99998")], [1e20]),
        Case("SELECT CAST(x AS DOUBLE) FROM t", [Decimal("0.1" + "0" * 29)], [0.1]),
        Case("SELECT CAST(x AS DOUBLE) FROM t", [Decimal("123456789.123456789")], [123456789.123456789]),
        Case("SELECT CAST(1.23456 AS DECIMAL)", right=[Decimal("1.23456")]),
        Case("SELECT '[a, b]'::TEXT[]", right=[["a", "b"]]),
        Case("SELECT x::TEXT[] FROM t", ["[a, b]", "[]", "['a, b', NULL]", None]),
        Case("SELECT '[1, 2]'::INT[], '[[1], [2, 3]]'::INT[][]"),
        Case("SELECT TRY_CAST(x AS INT[]) FROM t", ["[1, 2]", "3"]),
        Case(r"SELECT '\x41'::BLOB", right=[b"A"]),
        Case("SELECT x::BYTEA FROM t", [r"\x00", "ab"]),
    ],
    ids=str,
)
def test_a_cast_of_a_number_or_of_text(engines, case):
    engines.check(case)
