"""Joins, aggregates and windows over TPC-H's tables that outgrow query memory, against DuckDB."""

from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from harness.lake import tuples
from tools.bench import data, tpch
from tools.hostile.case import OUT_OF_MEMORY, Case, Refusal, Scene, Setup

COLUMNS = (
    "partkey suppkey quantity extendedprice discount tax returnflag linestatus shipdate commitdate"
    " receiptdate shipinstruct shipmode comment"
)
# Each aggregate needs a column of both sides, so the build side holds all of them, whichever it is.
SELF_JOIN = (
    f"SELECT count(*), {', '.join(f'max(least(a.l_{name}, b.l_{name}))' for name in COLUMNS.split())}"
    " FROM lineitem a JOIN lineitem b ON a.l_orderkey = b.l_orderkey AND a.l_linenumber = b.l_linenumber"
)
TENFOLD = "(SELECT repeat(l_comment, 10) AS l_comment FROM lineitem)"


def cases() -> list[Case]:
    frame = "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"
    last = f"last_value(l_partkey) OVER (ORDER BY l_orderkey, l_linenumber {frame})"
    return [
        _compared("self-join", SELF_JOIN),
        _compared(
            "two-distinct", "SELECT count(DISTINCT l_comment), count(DISTINCT l_orderkey) FROM lineitem"
        ),
        _compared(
            "array-agg-of-comments", "SELECT array_length(array_agg(l_comment)) FROM lineitem", OUT_OF_MEMORY
        ),
        _compared("string-agg", "SELECT length(string_agg(l_comment, ',')) FROM lineitem", OUT_OF_MEMORY),
        replace(
            _compared(
                "string-agg-tenfold",
                f"SELECT length(string_agg(l_comment, ',')) FROM {TENFOLD}",
                OUT_OF_MEMORY,
            ),
            # DuckDB has no memory for that text either.
            reference=f"SELECT CAST(sum(length(l_comment) + 1) - 1 AS BIGINT) FROM {TENFOLD}",
        ),
        _compared(
            "window-to-the-end",
            f"SELECT sum(x), max(l_comment) FROM (SELECT l_comment, {last} x FROM lineitem)",
        ),
        Case(
            "window-beside-all-columns",
            _window,
            timeout=90,
            reference="SELECT count(*), sum(l_quantity) FROM lineitem",
        ),
        *(
            Case(
                f"tpch-{number}", partial(_tpch, number, sql), timeout=90, setup=Setup(memory_bytes="256MiB")
            )
            for number, sql in tpch.queries().items()
        ),
    ]


def large_cases() -> list[Case]:
    return [replace(_compared("self-join-scale-10", SELF_JOIN), timeout=1200, setup=Setup(4, scale=10))]


def _compared(name: str, sql: str, *refusals: Refusal) -> Case:
    return Case(name, lambda scene: tuples(scene.client.get(sql)) == scene.reference, refusals, 90, sql)


def _window(scene: Scene) -> bool:
    rows, totals = 0, set()
    for chunk in scene.client.stream("SELECT *, sum(l_quantity) OVER () AS total FROM lineitem"):
        rows += chunk.data.num_rows
        totals |= set(pc.unique(chunk.data["total"]).to_pylist())
    return [(rows, *totals)] == scene.reference


def _tpch(number: int, sql: str, scene: Scene) -> bool:
    return tpch.difference(number, scene.client.get(sql), tpch.answer(data.tpch_warehouse(1), number)) is None
