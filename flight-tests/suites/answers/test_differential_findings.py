"""Small cases of what the differential tester has found. Native DuckDB gives the right answers."""

import math

import lance
import pyarrow as pa
import pytest

from tools.differential.answers import Refusal, agrees, rows_of
from tools.differential.world import asker, new_oracle

TABLES = {
    "t": pa.table(
        {
            "id": range(4),
            "k": [1, None, 2, 2],
            "big": [3, 2**40, None, -(2**40)],
            "f": [-math.inf, math.inf, math.nan, 1.0],
            "s": [{"v": 1.0}, {"v": None}, {"v": -0.0}, {"v": math.nan}],
            "raw": [b"\xff", b"", None, b"\x0f\x00"],
            "coarse": pa.array([0, 1, 1, None], pa.time32("s")),
            "fine": pa.array([0, 500_000, 10**6, 1], pa.time64("us")),
            "nanos": pa.array([0, -1, None, 9 * 10**18], pa.timestamp("ns")),
        }
    ),
    "u": pa.table({"id": range(7), "k": [1, None, 5, 6, 7, 8, None]}),
}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("findings")
    for name, data in TABLES.items():
        lance.write_dataset(data, warehouse / f"{name}.lance")
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def oracle():
    with new_oracle() as connection:
        for name, data in TABLES.items():
            connection.from_arrow(data).create(name)
        yield connection


@pytest.mark.parametrize(
    "sql",
    [
        # A join's run-time filter must keep the NULL keys that matter.
        "SELECT t.id, u.id AS other FROM t JOIN u ON t.k IS NOT DISTINCT FROM u.k",
        "SELECT k FROM t INTERSECT SELECT k FROM u",
        "SELECT k FROM t EXCEPT SELECT k FROM u",
        "SELECT id FROM t WHERE k NOT IN (SELECT k FROM u)",
        # Grouped extremes of floats start from no value, and NaN is the greatest.
        "SELECT k, min(f), max(f) FROM t GROUP BY k",
        # Simplification must not drop a cast that narrows, nor overflow a bound.
        "SELECT id FROM t WHERE TRY_CAST(big AS INT) >= 3",
        "SELECT id FROM t WHERE EXTRACT(YEAR FROM nanos) < 9999",
        "SELECT id FROM t WHERE EXTRACT(YEAR FROM nanos) > 1",
        # Times of different units compare, and order a window.
        "SELECT id, coarse < TIME '00:00:00.5', coarse = fine FROM t",
        "SELECT id FROM t WHERE fine IN (SELECT coarse FROM t)",
        "SELECT id, rank() OVER (ORDER BY coarse NULLS FIRST) FROM t",
        "SELECT id, rank() OVER (ORDER BY raw NULLS FIRST) FROM t",
        "SELECT id, coarse IS DISTINCT FROM fine, coarse IS NOT DISTINCT FROM TIME '00:00:01' FROM t",
        # A float in a struct is a join key like any other.
        "SELECT a.id, b.id AS other FROM t a LEFT JOIN t b ON a.f = b.s.v",
    ],
)
def test_the_answer_is_duckdbs(server, oracle, sql):
    got, wanted = rows_of(server.flight.get(sql)), rows_of(oracle.execute(sql).to_arrow_table())
    assert agrees(got, wanted, ordered=False, any_rows=None), (got, wanted)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k FROM t EXCEPT ALL SELECT 2",
        "SELECT k FROM t INTERSECT ALL SELECT 2",
        "SELECT id FROM t WHERE k NOT IN (SELECT k FROM u) OR id = 0",
    ],
)
def test_what_datafusion_misplans_is_right_or_refused(server, oracle, sql):
    got, wanted = asker(server)(sql, True), rows_of(oracle.execute(sql).to_arrow_table())
    if isinstance(got, Refusal):
        assert got.message.startswith("ERR_NOT_SUPPORTED")
    else:
        assert agrees(got, wanted, ordered=False, any_rows=None), (got, wanted)


HUGE = "(VALUES (1, 1, 9223372036854775807), (2, 1, 5), (3, 1, -7), (4, 2, NULL)) v(id, k, x)"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT sum(x), sum(DISTINCT x), sum(x) FILTER (WHERE id > 1) FROM {HUGE}",
        f"SELECT k, sum(x), sum(DISTINCT x), count(*) FROM {HUGE} GROUP BY k",
        f"SELECT id, sum(x) OVER (PARTITION BY k) FROM {HUGE}",
        f"SELECT id, sum(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM {HUGE} WHERE id > 1",
    ],
)
def test_a_sum_that_fits_is_exact_whatever_it_passes_on_the_way(server, oracle, sql):
    got = server.flight.get(sql)
    assert {str(field.type) for field in got.schema} == {"int64"}
    rows = zip(*(column.to_pylist() for column in got.columns), strict=True)
    assert set(rows) == set(oracle.execute(sql).fetchall())


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT sum(DISTINCT x) FROM {HUGE} WHERE x > 0",
        f"SELECT k, sum(x) FROM {HUGE} WHERE x > 0 GROUP BY k",
        f"SELECT sum(x) OVER (ORDER BY id) FROM {HUGE}",
        f"SELECT sum(CAST(18446744073709551615 AS BIGINT UNSIGNED)) FROM {HUGE}",
    ],
)
def test_a_sum_that_does_not_fit_fails(server, sql):
    assert "a sum does not fit" in server.sql.fails(sql).message
