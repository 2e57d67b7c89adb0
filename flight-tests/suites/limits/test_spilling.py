"""Joins, DISTINCT aggregates and windows of more than query memory spill, and answer as DuckDB does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness.endless import METRICS
from harness.processes import spills
from harness.wait import wait_until
from suites.dialect.engines import Engines

LIMIT = 8 << 20  # A sort needs room for a few batches of 8,192 rows.
ROWS, WIDTH = 50_000, 240


def table(seed, hot_rows):
    """`k` has repeats, NULLs and values that the other table lacks. `hot` is 0 in `hot_rows` rows."""
    rng, ids = np.random.default_rng(seed), np.arange(ROWS)
    pad = pc.utf8_rpad(pa.array(rng.integers(0, 2 * ROWS, ROWS)).cast(pa.string()), WIDTH, "x")
    return pa.table(
        {
            "id": rng.permutation(ids),
            "k": pa.array(rng.integers(0, ROWS, ROWS), mask=ids % 1000 == 0),
            "hot": np.where(ids < hot_rows, 0, ids),
            "pad": pad,
            "gappy": pc.if_else(pa.array(ids == ROWS - 1), None, pad),
        }
    )


@pytest.fixture(scope="module")
def engines(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("spilling")
    engines = Engines(
        serve_module(warehouse, config=METRICS | {"limits": {"memory_bytes": LIMIT}}), warehouse
    )
    engines.load("a", table(1, hot_rows=ROWS * 9 // 10), max_rows_per_file=ROWS // 2)
    engines.load("b", table(2, hot_rows=2), max_rows_per_file=ROWS // 2)
    return engines


def check(engines, sql):
    server = engines.server
    got, wanted = spills(server, sql), engines.duckdb.execute(sql).to_arrow_table()
    names = [f"c{i}" for i in range(got.num_columns)]
    got = got.rename_columns(names)
    wanted = wanted.rename_columns(names).cast(pa.schema((field.name, field.type) for field in got.schema))
    order = [(name, "ascending") for name in names]
    assert got.sort_by(order).columns == wanted.sort_by(order).columns
    wait_until(lambda: server.metric("query_memory_bytes") + server.metric("spill_bytes") == 0, "the tidying")


# The comparison needs `pad` of both sides, so the build side is too large whichever it is.
PAIRS = "SELECT a.id, b.id AS other, a.pad < b.pad AS less FROM"
EXISTS = "EXISTS (SELECT 1 FROM b WHERE a.k = b.k AND a.pad < b.pad)"
# Two rows that the planner takes for more than all of `a`, so that it builds on `a`.
FEW = "(SELECT unnest(CASE WHEN id < 1 THEN [id] END) AS id, pad FROM (FROM b UNION ALL FROM b)) b"
JOINS = {
    **{kind: f"{PAIRS} a {kind} JOIN b ON a.k = b.k" for kind in ("inner", "left", "right", "full")},
    **{
        f"{kind} with a condition": f"{PAIRS} a {kind} JOIN b ON a.k = b.k AND a.pad > b.pad"
        for kind in ("inner", "left", "right", "full")
    },
    "two keys": f"{PAIRS} a JOIN b ON a.k = b.k AND a.id % 2 = b.id % 2",
    "NULLs that match": f"{PAIRS} a JOIN b ON a.k IS NOT DISTINCT FROM b.k",
    "skew on the left": f"{PAIRS} a FULL JOIN b ON a.hot = b.hot",
    "skew on the right": f"{PAIRS} b FULL JOIN a ON a.hot = b.hot",
    "semi": f"SELECT id FROM a WHERE {EXISTS}",
    "anti": f"SELECT id FROM a WHERE NOT {EXISTS}",
    "mark": f"SELECT id FROM a WHERE id % 3 = 0 OR {EXISTS}",
    "not in": "SELECT id FROM a WHERE gappy NOT IN (SELECT pad FROM b)",
    "not in with a NULL": "SELECT count(*) FROM a WHERE pad NOT IN (SELECT gappy FROM b)",
    "intersect": "SELECT gappy FROM a INTERSECT SELECT gappy FROM b",
    "under a limit": f"SELECT count(less) FROM ({PAIRS} a JOIN b ON a.id = b.id LIMIT 100)",
    "under a top": f"{PAIRS} a JOIN b ON a.k = b.k ORDER BY less, 1, 2 LIMIT 100",
    "sorted side": f"{PAIRS} a JOIN (SELECT * FROM b ORDER BY id LIMIT {ROWS - 5}) b ON a.k = b.k",
    "cross": f"{PAIRS} a, {FEW}",
    # The planner would build any other kind of loop on the two rows.
    "nested loop": f"{PAIRS} a FULL JOIN {FEW} ON a.id % 1000 > b.id % 997",
}
DISTINCT = {
    "grouped": "SELECT k % 3, count(DISTINCT pad), sum(DISTINCT k), min(id) FROM a GROUP BY 1",
    "several": "SELECT count(DISTINCT gappy), sum(DISTINCT k), avg(DISTINCT hot) FROM a",
    "mixed": "SELECT count(DISTINCT pad), count(*), count(k), sum(id), max(pad), avg(id) FROM a",
    "filtered": "SELECT count(DISTINCT pad) FILTER (WHERE id % 9 > 0), count(DISTINCT k) FROM a",
}
TO_THE_END = "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"
RANKS = (
    "row_number() OVER w, rank() OVER w, dense_rank() OVER w, lag(k) OVER w, lead(k, 2) OVER w, sum(k) OVER w"
)
NEED_THE_END = (
    "ntile(7) OVER w, cume_dist() OVER w, percent_rank() OVER w, nth_value(k, 2) OVER w,"
    f" first_value(k) OVER w, last_value(k) OVER (w {TO_THE_END}), sum(k) OVER (w {TO_THE_END})"
)
TOTALS = "count(*) OVER w, sum(k) OVER w, min(k) OVER w, max(pad) OVER w, avg(id) OVER w"
WINDOWS = {
    "many partitions": (f"{RANKS}, {NEED_THE_END}", "PARTITION BY k % 500 ORDER BY id"),
    "totals of many partitions": (TOTALS, "PARTITION BY k % 500"),
    "totals of everything": (TOTALS, ""),
    "totals of a huge partition among small ones": (TOTALS, "PARTITION BY hot"),
    "one huge partition": (NEED_THE_END, "ORDER BY id"),
    "a huge partition among small ones": (NEED_THE_END, "PARTITION BY hot ORDER BY id"),
}


@pytest.mark.parametrize("case", JOINS)
def test_a_join(engines, case):
    check(engines, JOINS[case])


@pytest.mark.parametrize("case", DISTINCT)
def test_a_distinct_aggregate(engines, case):
    check(engines, DISTINCT[case])


def test_a_single_distinct_aggregate(engines):
    """It becomes a GROUP BY, which is lent memory, so whether it spills depends on timing."""
    sql = "SELECT count(DISTINCT repeat(pad, 8)) FROM a"
    assert engines.server.sql.rows(sql) == engines.duckdb.execute(sql).fetchall()


@pytest.mark.parametrize("case", WINDOWS)
def test_a_window(engines, case):
    functions, window = WINDOWS[case]
    check(engines, f"SELECT id, pad, {functions} FROM a WINDOW w AS ({window})")


def test_a_top_of_many_rows(engines):
    check(engines, f"SELECT id, pad FROM a ORDER BY pad, id LIMIT {ROWS - 20} OFFSET 10")


@pytest.mark.parametrize("partitions", [2, 4])
@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_a_join_below_an_empty_partition_of_another_ends(engines, kind, partitions):
    """The upper join has one row to build on, so its other partitions never read the lower one."""
    p, x, y = (f"(SELECT unnest([id]) AS id FROM a WHERE id < {rows})" for rows in (1, 50, 60))
    lower = f"(SELECT x.id FROM {x} x JOIN {y} y ON x.id = y.id)"
    sql = f"SELECT p.id, q.id FROM {p} p {kind} JOIN {lower} q ON p.id = q.id"
    session = engines.server.connect()
    session.execute(f"SET partitions = {partitions}")
    session.execute("SET query_timeout = 20")
    assert session.explain(sql).count("mode=Partitioned") == 2
    assert session.rows(sql) == [(0, 0)]
