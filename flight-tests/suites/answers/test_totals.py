"""`sum` and `avg` never wrap around. Python's integers, or DuckDB, give the right answers."""

import random
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

DAY = 86_400 * 10**9
ROWS = 3_000
RANDOM = random.Random(1)
# Each is an ordinary span of time. Together they pass 2**63 nanoseconds, which is 292 years, several times.
SPANS = [RANDOM.randrange(400 * DAY) if row % 11 else None for row in range(ROWS)]
CENTS = [RANDOM.randrange(-(10**20), 10**20) if row % 7 else None for row in range(ROWS)]
COLUMNS = {"span": (SPANS, 1), "price": (CENTS, 10**4)}
HUGE = "(VALUES (1, 1, 9223372036854775807), (2, 1, 5), (3, 1, -7), (4, 2, NULL)) v(id, k, x)"


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("totals")
    prices = [None if cents is None else Decimal(cents).scaleb(-2) for cents in CENTS]
    rows = {
        "id": range(ROWS),
        "span": pa.array(SPANS, pa.duration("ns")),
        "began": pa.array([0] * ROWS, pa.timestamp("ns")),
        "ended": pa.array(SPANS, pa.timestamp("ns")),
        "price": pa.array(prices, pa.decimal128(38, 2)),
    }
    lance.write_dataset(pa.table(rows), warehouse / "t.lance", max_rows_per_file=700)
    # Four of them add up to 2**128, which wraps to 0.
    lance.write_dataset(
        pa.table({"d": pa.array([Decimal(2**126)] * 4, pa.decimal128(38, 0))}), warehouse / "huge.lance"
    )
    return serve_module(warehouse)


def units(column):
    """Nanoseconds, or multiples of a decimal's last place."""
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64()).to_pylist()
    return [None if value is None else int(value.scaleb(column.type.scale)) for value in column.to_pylist()]


def mean(values, factor):
    values = [value for value in values if value is not None]
    if not values:
        return None
    total = sum(values) * factor
    return abs(total) // len(values) * (1 if total > 0 else -1)


@pytest.mark.parametrize("column", COLUMNS)
def test_a_mean_is_exact_whatever_its_total(server, column):
    values, factor = COLUMNS[column]
    got = server.flight.get(
        f"SELECT avg({column}), avg(DISTINCT {column}), avg({column}) FILTER (WHERE id < 2000), "
        f"avg({column}) FILTER (WHERE id < 0) FROM t"
    )
    wanted = [mean(some, factor) for some in (values, set(values), values[:2000], [])]
    assert [units(answer)[0] for answer in got.columns] == wanted


@pytest.mark.parametrize("groups", [2, 77, ROWS])
@pytest.mark.parametrize("column", COLUMNS)
def test_the_mean_of_each_group(server, column, groups):
    values, factor = COLUMNS[column]
    got = server.flight.get(f"SELECT id % {groups} AS k, avg({column}) AS m FROM t GROUP BY k ORDER BY k")
    assert units(got["m"]) == [mean(values[k::groups], factor) for k in range(groups)]


@pytest.mark.parametrize("column", COLUMNS)
def test_a_moving_mean(server, column):
    values, factor = COLUMNS[column]
    got = server.flight.get(
        f"SELECT avg({column}) OVER (ORDER BY id ROWS 999 PRECEDING) AS m FROM t ORDER BY id"
    )
    assert units(got["m"]) == [mean(values[max(0, row - 999) : row + 1], factor) for row in range(ROWS)]


def test_differences_of_timestamps(server):
    got = server.flight.get("SELECT avg(ended - began), sum(ended - began) FILTER (WHERE id < 50) FROM t")
    assert [str(field.type) for field in got.schema] == ["duration[ns]"] * 2
    assert [units(answer)[0] for answer in got.columns] == [mean(SPANS, 1), sum(filter(None, SPANS[:50]))]


def test_the_cure_that_the_error_names_works(server):
    assert "date_part('epoch'" in server.sql.fails("SELECT sum(span) FROM t").message
    got = server.flight.get("SELECT sum(date_part('epoch', span)) FROM t")
    assert got[0][0].as_py() == pytest.approx(sum(filter(None, SPANS)) / 1e9)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(ended - began) FROM t",
        "SELECT id % 2 AS k, sum(span) FROM t GROUP BY k",
        "SELECT sum(span) OVER (ORDER BY id) FROM t",
        "SELECT avg(d) FROM huge",
        "SELECT d, avg(d) FROM huge GROUP BY d",
        "SELECT mean(d) OVER () FROM huge",
    ],
)
def test_a_total_that_does_not_fit_fails(server, sql):
    assert "a sum does not fit" in server.sql.fails(sql).message


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, sum(d), sum(DISTINCT d) FROM wide WHERE k = 2 GROUP BY k",
        "SELECT sum(DISTINCT d) FROM wide",
    ],
)
def test_a_sum_of_wide_decimals(both, sql):
    both.check(sql)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT sum(x), sum(DISTINCT x), sum(x) FILTER (WHERE id > 1) FROM {HUGE}",
        f"SELECT k, sum(x), sum(DISTINCT x), count(*) FROM {HUGE} GROUP BY k",
        f"SELECT id, sum(x) OVER (PARTITION BY k) FROM {HUGE}",
        f"SELECT id, sum(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM {HUGE} WHERE id > 1",
    ],
)
def test_a_sum_that_fits_is_exact_whatever_it_passes_on_the_way(both, sql):
    got = both.server.flight.get(sql)
    assert {str(field.type) for field in got.schema} == {"int64"}
    rows = zip(*(column.to_pylist() for column in got.columns), strict=True)
    assert set(rows) == set(both.oracle.execute(sql).fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT sum(DISTINCT x) FROM {HUGE} WHERE x > 0",
        f"SELECT k, sum(x) FROM {HUGE} WHERE x > 0 GROUP BY k",
        f"SELECT sum(x) OVER (ORDER BY id) FROM {HUGE}",
        f"SELECT sum(CAST(18446744073709551615 AS BIGINT UNSIGNED)) FROM {HUGE}",
        "SELECT sum(d) FROM wide",
        "SELECT k, sum(d) FROM wide GROUP BY k",
        "SELECT sum(DISTINCT 9223372036854775807 - x) OVER () FROM a",
    ],
)
def test_a_sum_that_does_not_fit_fails(both, sql):
    both.check_refusal(sql, "a sum does not fit")
