"""Times keep their digits, and print as their pattern says."""

from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest

from suites.dialect.engines import Case

NEW_YEAR = date(2026, 1, 1)
FINE = "TIMESTAMP '2024-03-01 10:00:00.123456789'"
FINE_NANOSECONDS = 1_709_287_200_123_456_789
AFTERNOON = datetime(2025, 3, 4, 15, 6, 7, 89_123)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "SELECT i + DATE '2026-01-01' FROM (VALUES (INTERVAL 1 HOUR)) v(i)",
            right=[datetime(2026, 1, 1, 1)],
        ),
        Case("SELECT x + i, x - i FROM t, (VALUES (INTERVAL 90 MINUTE), (INTERVAL 2 DAY)) v(i)", [NEW_YEAR]),
        Case("SELECT DATE '2026-01-01' + x, x + DATE '2026-01-01' FROM t", [timedelta(hours=25), None]),
        Case("SELECT x + (TIMESTAMP '2020-01-01 06:00' - TIMESTAMP '2020-01-01') FROM t", [NEW_YEAR]),
        Case("SELECT x + CASE WHEN id = 0 THEN INTERVAL 1 SECOND END FROM t", [NEW_YEAR, NEW_YEAR]),
        Case("SELECT INTERVAL 1 HOUR + x, x + (INTERVAL 1 DAY + INTERVAL 1 HOUR) FROM t", [NEW_YEAR]),
        Case("SELECT id FROM t, (VALUES (INTERVAL 1 HOUR)) v(i) WHERE i + x > x", [NEW_YEAR]),
    ],
    ids=str,
)
def test_a_date_plus_hours_is_a_timestamp(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "sql",
    [
        f"INSERT INTO fine VALUES (1, {FINE})",
        f"INSERT INTO fine SELECT 1, {FINE}",
        f"INSERT INTO fine VALUES (1, {FINE}), (2, TIMESTAMP '2024-03-01 10:00:00')",
        "INSERT INTO fine VALUES (1, '2024-03-01 10:00:00.123456789')",
        "INSERT INTO fine VALUES (1, TIMESTAMP '2024-03-01 09:00:00.123456789' + INTERVAL 1 HOUR)",
        f"UPDATE fine SET id = 1, ts = {FINE}",
        f"MERGE INTO fine USING (SELECT 1 AS k) u ON id = k WHEN NOT MATCHED THEN INSERT VALUES (k, {FINE})",
    ],
)
def test_a_timestamp_literal_is_stored_with_its_nanoseconds(engines, sql):
    engines.sql.execute("CREATE OR REPLACE TABLE fine (id BIGINT, ts TIMESTAMP(9))")
    engines.sql.execute("INSERT INTO fine VALUES (0, NULL)")
    engines.sql.execute(sql)
    found = engines.sql.query(f"SELECT ts FROM fine WHERE id = 1 AND ts = {FINE}")
    assert found["ts"].cast(pa.int64()).to_pylist() == [FINE_NANOSECONDS]


def test_a_timestamp_literal_is_returned_with_its_nanoseconds(engines):
    assert engines.sql.query(f"SELECT {FINE}").column(0)[0].value == FINE_NANOSECONDS
    assert engines.sql.value(f"SELECT {FINE} > TIMESTAMP '2024-03-01 10:00:00.123456788'") is True


def test_nanoseconds_do_not_fit_a_coarser_column(engines):
    engines.sql.execute("CREATE OR REPLACE TABLE coarse (ts TIMESTAMP(6))")
    engines.refusal(f"INSERT INTO coarse VALUES ({FINE})")


def test_a_timestamp_literal_may_lie_beyond_the_range_of_nanoseconds(engines):
    assert engines.sql.value("SELECT TIMESTAMP '9999-12-31 10:00:00'") == datetime(9999, 12, 31, 10)


def test_a_date_takes_a_pattern(engines):
    assert engines.sql.value("SELECT to_char(DATE '2025-03-04', 'YYYY-MM')") == "2025-03"


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("YYYY-MM-DD HH24:MI:SS", "2025-03-04 15:06:07"),
        ("yyyymmdd", "20250304"),
        ("DD/MM/YY HH12:MI AM", "04/03/25 03:06 PM"),
        ("Dy, DD Mon YYYY", "Tue, 04 Mar 2025"),
        ("FMMonth FMDD", "March 4"),
        ("SS.MS SS.US", "07.089 07.089123"),
        ('YYYY "Q"Q', "2025 Q1"),
        ("%Y-%m", "2025-03"),
        ("%d %b %Y %H:%M:%S", "04 Mar 2025 15:06:07"),
        ("Day %d", "Day 04"),
    ],
)
def test_to_char_takes_both_kinds_of_pattern(engines, pattern, text):
    engines.load("stamps", pa.table({"ts": [AFTERNOON], "pattern": [pattern]}))
    calls = f"to_char(TIMESTAMP '{AFTERNOON}', '{pattern}'), to_char(ts, '{pattern}'), to_char(ts, pattern)"
    assert engines.sql.rows(f"SELECT {calls} FROM stamps") == [(text, text, text)]


@pytest.mark.parametrize("suffix", ["", "_seconds", "_millis", "_micros", "_nanos"])
def test_a_count_since_1970_is_one_instant_in_every_zone(engines, suffix):
    client = engines.server.connect(headers={"time-zone": "+05:00"})
    assert client.value(f"SELECT to_unixtime(to_timestamp{suffix}(0))") == 0
