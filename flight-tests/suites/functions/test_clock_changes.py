"""Functions of times in a session whose zone changes its clock."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from suites.dialect.engines import Case

# Oslo's clocks skipped an hour at 01:00 UTC on 31 March 2024, and repeated one at 01:00 UTC on 27 October.
INSTANTS = [
    datetime(2023, 12, 31, 23, 30),
    datetime(2024, 2, 29, 23, 15),
    datetime(2024, 3, 30, 11),
    datetime(2024, 3, 31, 0, 59, 59),
    datetime(2024, 3, 31, 1),
    datetime(2024, 3, 31, 10),
    datetime(2024, 3, 31, 22),
    datetime(2024, 10, 26, 10),
    datetime(2024, 10, 27, 10, 30),
]
OF_ONE = [
    "year(x), quarter(x), month(x), day(x), hour(x), dayofweek(x), dayofyear(x), yearweek(x)",
    "dayname(x), monthname(x), last_day(x), days_in_month(x), date(x)",
    "epoch(x), epoch_ms(x), epoch_us(x)",
    "julian(x)",
    "strftime(x, '%Y-%m-%d %H:%M %z')",
    "strftime(x, '%Z')",
    "strptime(strftime(x, '%Y-%m-%d %H:%M:%S%z'), '%Y-%m-%d %H:%M:%S%z')",
    "hour(strptime('2024-07-01 12:00+00', '%Y-%m-%d %H:%M%z'))",
    # In one query, DuckDB takes these two for the same expression.
    "date_add(x, INTERVAL '1 day')",
    "date_add(x, INTERVAL '24 hours')",
    "x + INTERVAL (id) DAY, x - id * INTERVAL '1 month', x + to_hours(id)",
    "date_trunc('days', x), date_part('hours', x)",
    "time_bucket(INTERVAL '30 minutes', x), time_bucket(INTERVAL '1 day', x)",
    "make_timestamptz(2024, 3, 31, 3 + id, 30, 0)",
    "date_diff('hour', TIMESTAMP '2024-03-31 00:00:00', x), date_diff('day', DATE '2024-03-31', x)",
    "format('{}', x)",
    "localtimestamp = CAST(now() AS TIMESTAMP)",
]
OF_TWO = [
    *(
        f"{name}('{part}', a.x, b.x)"
        for name in ["date_diff", "date_sub"]
        for part in ["year", "month", "week", "day", "hour", "minute"]
    ),
    "age(a.x, b.x)",
]

# DuckDB miscounts within the repeated hour. These are 45 minutes apart, and the later shows the earlier time.
SUMMER, WINTER = "TIMESTAMPTZ '2024-10-27 02:30:00+02:00'", "TIMESTAMPTZ '2024-10-27 02:15:00+01:00'"
IN_THE_REPEATED_HOUR = {
    f"date_diff('hour', {SUMMER}, {WINTER})": 1,
    f"date_diff('day', {SUMMER}, {WINTER})": 0,
    f"date_sub('minute', {SUMMER}, {WINTER})": 45,
    f"date_sub('month', {SUMMER}, {WINTER})": 0,
    f"strftime({SUMMER}, '%H:%M%z ') || strftime({WINTER}, '%H:%M%z')": "02:30+02 02:15+01",
}


@pytest.fixture(scope="module")
def oslo(engines):
    engines.load_numbered(pa.array([at.replace(tzinfo=UTC) for at in INSTANTS], pa.timestamp("us", "UTC")))
    engines.sql.execute("SET time_zone = 'Europe/Oslo'")
    engines.duckdb.execute("SET TimeZone = 'Europe/Oslo'")
    return engines


@pytest.mark.parametrize("calls", OF_ONE)
def test_functions_of_one_time(oslo, calls):
    oslo.check(Case(f"SELECT id, {calls} FROM t"))


@pytest.mark.parametrize("call", OF_TWO)
def test_distances_between_times(oslo, call):
    oslo.check(Case(f"SELECT a.id, b.id, {call} FROM t a, t b"))


@pytest.mark.parametrize("call", IN_THE_REPEATED_HOUR)
def test_the_repeated_hour(oslo, call):
    assert oslo.sql.value(f"SELECT {call}") == IN_THE_REPEATED_HOUR[call]


@pytest.mark.parametrize("day", ["3, 31", "10, 27"])
def test_a_time_that_is_skipped_or_repeated_is_refused(oslo, day):
    assert "clock change" in oslo.refusal(f"SELECT make_timestamptz(2024, {day}, 2, 30, 0)")
