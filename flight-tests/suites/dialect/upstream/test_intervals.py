"""Intervals compare, sort, group and join by their length."""

from datetime import datetime, timedelta

import pytest

from suites.dialect.engines import Case

OLD = [datetime(2020, 1, 1)]
STAMPS = [datetime(2025, 1, 1, 5), datetime(2025, 1, 2), datetime(2025, 1, 2, 12), datetime(2025, 3, 1), None]
SINCE = "x - TIMESTAMP '2025-01-01'"
LENGTHS = ["1 day", "36 hours", "24 hours", "1 month", "30 days", "40 days", "2 hours", "-1 month"]
SPANS = "(VALUES " + ", ".join(f"({n}, INTERVAL '{length}')" for n, length in enumerate(LENGTHS)) + ")"


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT now() - x > INTERVAL '30 days' FROM t", OLD, [True]),
        Case("SELECT INTERVAL '36 hours' > INTERVAL '1 day' FROM t", OLD, [True]),
        Case("SELECT INTERVAL '24 hours' = INTERVAL '1 day', INTERVAL '1 month' < INTERVAL '31 days'"),
        Case(f"SELECT id FROM t WHERE {SINCE} >= INTERVAL '1 day'", STAMPS),
        Case(f"SELECT id FROM t WHERE {SINCE} BETWEEN INTERVAL '1 day' AND INTERVAL '1 month'", STAMPS),
        Case(f"SELECT id FROM t WHERE {SINCE} IN (INTERVAL '1 day', INTERVAL '59 days')", STAMPS),
        Case("SELECT id FROM t WHERE x > INTERVAL '1 day'", [timedelta(hours=5), timedelta(hours=25)]),
        Case(f"SELECT n FROM {SPANS} v(n, i) WHERE i IS NOT DISTINCT FROM INTERVAL '720 hours'"),
        Case(f"SELECT n, CASE i WHEN INTERVAL '1 day' THEN 1 END FROM {SPANS} v(n, i)"),
        Case(f"SELECT n, nullif(i, INTERVAL '1 day') FROM {SPANS} v(n, i)"),
        # DuckDB's `greatest` takes one day for more than 25 hours, against its own comparison.
        Case(
            f"SELECT n, greatest(i, INTERVAL '25 hours') FROM {SPANS} v(n, i)",
            duck=f"SELECT n, if(i > INTERVAL '25 hours', i, INTERVAL '25 hours') FROM {SPANS} v(n, i)",
        ),
        Case(f"SELECT n FROM {SPANS} v(n, i) ORDER BY i, n"),
        Case(f"SELECT n FROM {SPANS} v(n, i) ORDER BY i DESC LIMIT 1"),
        Case(f"SELECT min(i), max(i), count(DISTINCT i) FROM {SPANS} v(n, i)"),
        Case(f"SELECT i, count(*) FROM {SPANS} v(n, i) GROUP BY i"),
        Case(f"SELECT DISTINCT i FROM {SPANS} v(n, i)"),
        Case(f"SELECT n, rank() OVER (ORDER BY i), count(*) OVER (PARTITION BY i) FROM {SPANS} v(n, i)"),
        Case(f"SELECT a.n, b.n FROM {SPANS} a(n, i) JOIN {SPANS} b(n, i) ON a.i = b.i"),
        Case(f"SELECT n FROM {SPANS} v(n, i) WHERE i IN (SELECT INTERVAL '24 hours')"),
        Case("SELECT count(*) FROM (SELECT INTERVAL '1 day' UNION SELECT INTERVAL '24 hours')"),
        Case("SELECT count(*) FROM (SELECT INTERVAL '1 day' EXCEPT SELECT INTERVAL '24 hours')"),
    ],
    ids=str,
)
def test_an_interval_goes_by_its_length(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT extract(hour FROM TIMESTAMP '2025-01-10' - TIMESTAMP '2025-01-01')", right=[0]),
        Case(f"SELECT extract(day FROM {SINCE}), extract(hour FROM {SINCE}) FROM t", STAMPS),
        Case(f"SELECT date_part('minute', {SINCE}), extract(epoch FROM {SINCE}) FROM t", STAMPS),
        Case("SELECT extract(hour FROM TIMESTAMP '2025-01-01' - x) FROM t", STAMPS),
    ],
    ids=str,
)
def test_a_difference_of_times_has_days_and_hours(engines, case):
    engines.check(case)


def test_a_delete_by_age_keeps_the_old_rows(engines):
    engines.load_numbered([*OLD, datetime.now()])
    engines.sql.execute("DELETE FROM t WHERE now() - x < INTERVAL '1 day'")
    assert engines.sql.column("SELECT id FROM t") == [0]


def test_parts_of_two_signs_count_by_their_sum(engines):
    spans = "(INTERVAL '-1 day' + INTERVAL '12 hours'), (INTERVAL '-12 hours')"
    engines.check(Case(f"SELECT count(DISTINCT x) FROM (VALUES {spans}) v(x)", right=[1]))


def test_a_constant_null_can_be_negated(engines):
    values = "-CAST(NULL AS INTERVAL), -CAST(NULL AS DECIMAL(9, 2)), -(now() - CAST(NULL AS TIMESTAMPTZ))"
    engines.check(Case(f"SELECT {values}", right=[(None, None, None)]))


def test_an_interval_is_the_default_for_a_difference_of_times(engines):
    value = "lag(x - TIMESTAMP '2024-01-01', 1, INTERVAL '1 month') OVER (ORDER BY id)"
    times = [datetime(2024, 1, 3), datetime(2024, 1, 5)]
    engines.check(Case(f"SELECT id, TIMESTAMP '2024-02-01' + {value}, {value} FROM t", times))


@pytest.mark.parametrize(
    "value",
    [
        "CAST({span} AS INTERVAL)",
        "CASE WHEN id = 0 THEN {span} + INTERVAL '12 hours' ELSE {span} END",
        "INTERVAL '12 hours' - {span}",
        "coalesce({span}, INTERVAL '1 day')",
        "lag({span}, 1, INTERVAL '1 day') OVER (ORDER BY id)",
    ],
)
def test_a_difference_of_centuries_becomes_an_interval(engines, value):
    span = value.format(span="(x - TIMESTAMP '2024-01-01')")
    times = [datetime(2900, 1, 1, 6), datetime(1500, 1, 1, 6)]
    engines.check(Case(f"SELECT id, TIMESTAMP '2024-01-01' + ({span}) FROM t", times))
