"""A time that is written without an offset is on the clock of the column's zone, as in an embedded table."""

from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from lancedb.expr import col, lit

from suites.http.twins import matching

START = datetime(2024, 1, 1, tzinfo=UTC)
AWARE = datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
CONDITIONS = [
    "at < timestamp '2024-01-01 10:00:00'",
    "at = timestamp '2024-01-01 10:00:00'",
    "at > timestamp '2024-01-01T10:00:00.5'",
    "at >= timestamp '2024-01-02'",
    "at >= date '2024-01-02'",
    "at < timestamp(3) '2024-01-01 10:00:00'",
    "timestamp '2024-01-01 10:00:00' > at",
    "(at) < (timestamp '2024-01-01 10:00:00')",
    "at IN (timestamp '2024-01-01 10:00:00', timestamp '2024-01-01 15:00:00')",
    "at NOT IN (timestamp '2024-01-01 10:00:00', timestamp '2024-01-01T15:00:00Z')",
    "at BETWEEN timestamp '2024-01-01 10:00:00' AND timestamp '2024-01-01 15:00:00'",
    "at NOT BETWEEN timestamp '2024-01-01 10:00:00' AND timestamp '2024-01-01 15:00:00'",
    "m.at < timestamp '2024-01-01 10:00:00'",
    "CAST(at AS date) = date '2024-01-01'",
    "at::date = '2024-01-01'",
    "at < timestamp '2024-01-01T10:00:00Z'",
    "at < timestamp '2024-01-01 12:00:00+02:00'",
]


@pytest.fixture(params=[("us", "Asia/Tokyo"), ("s", "America/New_York"), ("ns", "+02:00")], ids=" ".join)
def hours(request):
    times = pa.array([START + timedelta(hours=hour) for hour in range(48)], pa.timestamp(*request.param))
    return pa.table({"id": range(48), "at": times, "m": pa.StructArray.from_arrays([times], ["at"])})


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_filter(twins, hours, condition):
    assert 0 < len(twins.agree(hours, lambda table: matching(table, condition))) < 48


def test_bare_text_is_read_as_a_timestamp_is(twins, hours):
    """An embedded table refuses it."""
    table = twins.served.create_table("bare", hours, mode="overwrite")
    for condition in CONDITIONS:
        assert matching(table, condition.replace("timestamp '", "'")) == matching(table, condition), condition


def test_a_delete(twins, hours):
    twins.agree_after(hours, lambda table: table.delete(CONDITIONS[0]))


def test_the_conditions_of_a_merge(twins, hours):
    def merge(table):
        builder = table.merge_insert("id").when_matched_update_all(where=f"target.{CONDITIONS[0]}")
        builder = builder.when_not_matched_by_source_delete("at > timestamp '2024-01-02 10:00:00'")
        builder.execute(hours.slice(24).set_column(0, "id", [range(24)]))

    twins.agree_after(hours, merge)


@pytest.mark.parametrize("moment", [AWARE, AWARE.astimezone(UTC)], ids=str)
def test_an_aware_datetime_in_an_expression_keeps_its_instant(twins, hours, moment):
    """The client sends a CAST of the time in UTC, which an embedded table misreads on the column's clock."""
    table = twins.served.create_table("aware", hours, mode="overwrite")
    assert matching(table, col("at") < lit(moment)) == list(range(10))
    assert matching(table, col("at") == lit(moment)) == [10]
    assert matching(table, col("at").isin([moment])) == [10]


@pytest.mark.parametrize("moment", [datetime(2024, 7, 5, 10), AWARE], ids=str)
def test_an_update_to_a_datetime(twins, hours, moment):
    twins.agree_after(hours.slice(0, 2), lambda table: table.update("id = 1", {"at": moment}))


@pytest.mark.parametrize("value", ["timestamp '2024-07-05 10:00:00'", "('2024-07-05')"])
def test_an_update_to_a_written_time(twins, hours, value):
    twins.agree_after(hours.slice(0, 2), lambda table: table.update(values_sql={"at": value}))


def test_a_new_column_of_dates(twins, hours):
    twins.agree_after(hours, lambda table: table.add_columns({"day": "CAST(at AS date)"}))
