"""Times of different units and zones compare, and are read in the session's zone."""

import pytest
from pyarrow import flight

from tools.differential.answers import rows_of


@pytest.mark.parametrize(
    "sql",
    [
        # Times of different units compare.
        "SELECT id, coarse < TIME '00:00:00.5', coarse = fine FROM t",
        "SELECT id FROM t WHERE fine IN (SELECT coarse FROM t)",
        "SELECT id, coarse IS DISTINCT FROM fine, coarse IS NOT DISTINCT FROM TIME '00:00:01' FROM t",
        # Simplification must not overflow a bound.
        "SELECT id FROM t WHERE EXTRACT(YEAR FROM nanos) < 9999",
        "SELECT id FROM t WHERE EXTRACT(YEAR FROM nanos) > 1",
        # A date takes an interval finer than a day.
        "SELECT day + INTERVAL 36 HOUR, day - INTERVAL 1 MINUTE FROM times",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT extract(hour FROM zoned), extract(day FROM zoned), zoned::date FROM times",
        "SELECT date_trunc('day', zoned), date_trunc('day', zoned)::date FROM times",
        "SELECT left(zoned::varchar, 10) FROM times",
        "SELECT extract(hour FROM zoned AT TIME ZONE 'America/New_York') FROM times",
        "SELECT (zoned AT TIME ZONE 'America/New_York')::date FROM times",
        "SELECT coalesce(naive, zoned), least(naive, zoned), zoned - naive > INTERVAL 8 HOUR FROM times",
        "SELECT CASE WHEN day > DATE '2000-01-01' THEN naive ELSE zoned END FROM times",
        "SELECT naive FROM times UNION SELECT zoned FROM times",
    ],
)
def test_times_are_read_in_the_sessions_zone(both, sql):
    both.oracle.execute("SET TimeZone = 'Asia/Tokyo'")
    options = flight.FlightCallOptions(headers=[(b"time-zone", b"Asia/Tokyo")])
    both.compare(rows_of(both.server.flight.client.do_get(flight.Ticket(sql), options).read_all()), sql)


def test_what_would_be_wrong_is_refused_with_its_cause(both):
    both.check_refusal("SELECT day + 9223372036854775807 FROM times", "9223372036854775807")
