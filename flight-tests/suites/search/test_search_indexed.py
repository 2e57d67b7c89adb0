"""Indexed vector search finds what pylance finds, at true distances, and EXPLAIN says what served."""

import shutil
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from harness.corpus import distances, docs, nearest, points, vectors
from harness.lake import Lake, Table
from suites.search.asking import VECTOR, Asker, call, ids, scores

DATA = docs(1100)
QUERIES = points(3, seed=99)
QUERY = QUERIES[0]
KINDS = ["IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_FLAT", "IVF_HNSW_SQ", "IVF_HNSW_PQ"]


def indexed(lake: Lake, kind: str = "IVF_FLAT", metric: str = "l2", **options: Any) -> Table:
    table = lake.table(DATA, max_rows_per_file=600, **options)
    codes = {"num_sub_vectors": 4} if kind.endswith("PQ") else {}
    table.open().create_index("vec", kind, name="ann", metric=metric, num_partitions=4, **codes)
    return table


shared = cache(indexed)


def pylance(table: Table, query: Any, scan: dict[str, Any] | None = None, **tuning: Any) -> pa.Table:
    search = {"column": "vec", "q": query, "k": 10, **tuning}
    return table.open().to_table(["id", "_distance"], nearest=search, **(scan or {}))


def assert_same(got: pa.Table, table: Table, query: Any, **tuning: Any) -> None:
    """For an index that holds the vectors themselves."""
    wanted = pylance(table, query, **tuning)
    assert wanted.num_rows
    assert got["_distance"].to_pylist() == pytest.approx(wanted["_distance"].to_pylist(), abs=1e-4)
    # Distances in bits tie, and which of the tied rows take the last places is free.
    sure = sum(distance < wanted["_distance"][-1].as_py() for distance in wanted["_distance"].to_pylist())
    assert set(ids(got)[:sure]) == set(ids(wanted)[:sure])


def assert_probed(
    got: pa.Table, table: Table, query: Any, scan: dict[str, Any] | None = None, **tuning: int
) -> None:
    """Ten rows of the probed partitions at their true distances, and all but one of the best there.

    Where `tuning` cuts the candidates short, pylance's answer with the same sets the mark.
    """
    probed = scores(
        pylance(table, query, scan, k=1100, nprobes=tuning["nprobes"], refine_factor=1), "_distance"
    )
    assert len(set(ids(got))) == got.num_rows == 10
    assert set(ids(got)) <= set(probed)
    assert got["_distance"].to_pylist() == pytest.approx(sorted(probed[id] for id in ids(got)), abs=1e-4)
    assert got["_distance"].to_pylist() == pytest.approx([probed[id] for id in ids(got)], abs=1e-4)
    best = set(list(probed)[:10])
    mark = best if len(tuning) == 1 else best & set(ids(pylance(table, query, scan, **tuning)))
    assert len(best & set(ids(got))) >= len(mark) - 1


@pytest.mark.parametrize("tuning", [{"nprobes": 1}, {"nprobes": 3, "refine_factor": 4}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_index(lake: Lake, action: Asker, kind: str, tuning: dict[str, int]) -> None:
    table = shared(lake, kind)
    check = assert_same if kind == "IVF_FLAT" else assert_probed
    for query in QUERIES:
        check(action(VECTOR, table, query_vector=query, **tuning), table, query, **tuning)


@pytest.mark.parametrize("ef", [10, 200])
def test_ef(lake: Lake, ask: Asker, ef: int) -> None:
    table = shared(lake, "IVF_HNSW_SQ")
    assert_probed(ask(VECTOR, table, query_vector=QUERY, ef=ef, nprobes=2), table, QUERY, ef=ef, nprobes=2)


@pytest.mark.parametrize("kind", ["IVF_SQ", "IVF_HNSW_FLAT"])
def test_filters(lake: Lake, action: Asker, kind: str) -> None:
    table, search = shared(lake, kind), {"query_vector": QUERY, "nprobes": 2}
    scan = {"filter": "kind < 3", "prefilter": True}
    assert_probed(action(VECTOR, table, **search, **scan), table, QUERY, scan, nprobes=2)
    after = action(VECTOR, table, **search, filter="kind < 3", prefilter=False)
    assert ids(after) == [id for id in ids(action(VECTOR, table, **search)) if id % 5 < 3]


def test_a_batch(lake: Lake, action: Asker) -> None:
    table = shared(lake, "IVF_SQ")
    got = action(VECTOR, table, query_vectors=QUERIES, nprobes=2)
    assert got["_query_index"].to_pylist() == [0] * 10 + [1] * 10 + [2] * 10
    for i, query in enumerate(QUERIES):
        assert_probed(got.slice(10 * i, 10), table, query, nprobes=2)


@pytest.mark.parametrize("kind", ["IVF_SQ", "IVF_PQ"])
def test_bounds_are_on_the_true_distance(lake: Lake, action: Asker, kind: str) -> None:
    true = distances(points(1100, seed=0), QUERY, "l2")
    lower, upper = np.sort(true)[[4, 24]] + 1e-3
    bounds = {"distance_lower_bound": lower, "distance_upper_bound": upper}
    got = action(VECTOR, shared(lake, kind), query_vector=QUERY, **bounds)
    assert got.num_rows == 10
    assert got["_distance"].to_pylist() == pytest.approx(true[ids(got)], abs=1e-4)
    assert all(lower <= distance < upper for distance in true[ids(got)])


def test_distance_bounds(lake: Lake, action: Asker) -> None:
    table = shared(lake, "IVF_FLAT")
    got = action(
        VECTOR, table, query_vector=QUERY, nprobes=4, distance_lower_bound=15, distance_upper_bound=20
    )
    assert_same(got, table, QUERY, nprobes=4, distance_range=(15, 20))


@pytest.mark.parametrize(("dtype", "metric"), [("float16", "l2"), ("float64", "dot"), ("uint8", "hamming")])
def test_other_element_types(lake: Lake, action: Asker, dtype: str, metric: str) -> None:
    table = lake.table(pa.table({"id": range(600), "vec": vectors(points(600, 1, dtype))}))
    table.open().create_index("vec", "IVF_FLAT", metric=metric, num_partitions=2)
    query = points(1, 2, dtype)[0]
    assert_same(action(VECTOR, table, query_vector=query, nprobes=1), table, query, nprobes=1)


def test_multi_vectors(lake: Lake, action: Asker) -> None:
    column = pa.ListArray.from_arrays(np.arange(0, 601, 2, dtype=np.int32), vectors(points(600, 1)))
    table = lake.table(pa.table({"id": range(300), "vec": column}))
    table.open().create_index("vec", "IVF_FLAT", metric="cosine", num_partitions=2)
    true = sum(distances(points(600, 1), query, "cosine").reshape(300, 2).min(axis=1) for query in QUERIES)
    got = action(VECTOR, table, query_vector=QUERIES, nprobes=2)
    assert got["_distance"].to_pylist() == pytest.approx(true[ids(got)], abs=1e-4)
    assert len(set(ids(got)) & set(np.argsort(true)[:10])) >= 9
    pages = [action(VECTOR, table, query_vector=QUERIES, top_k=70, offset=at) for at in range(0, 300, 70)]
    assert sorted(id for page in pages for id in ids(page)) == list(range(300))


def test_use_index_false_is_exact(lake: Lake, ask: Asker) -> None:
    assert ids(ask(VECTOR, shared(lake, "IVF_PQ"), query_vector=QUERY, use_index=False)) == nearest(
        DATA, QUERY
    )


@pytest.mark.parametrize("use_index", [True, False])
def test_the_default_metric_is_the_indexs(lake: Lake, action: Asker, use_index: bool) -> None:
    tuning = {"nprobes": 4} if use_index else {"use_index": False}
    got = action(VECTOR, shared(lake, "IVF_FLAT", "dot"), query_vector=QUERY, **tuning)
    assert ids(got) == nearest(DATA, QUERY, metric="dot")


@pytest.mark.parametrize("stable", [False, True])
def test_rows_added_changed_and_deleted_since_the_build(lake: Lake, action: Asker, stable: bool) -> None:
    table = indexed(lake, stable=stable)
    first, second, third = nearest(DATA, QUERY, 3)
    table.write(docs(400, start=2000), max_rows_per_file=200)
    assert "lanceUnindexedFragments=2" in lake.sql.explain(
        f"SELECT id FROM {call(VECTOR, table, query_vector=QUERY)}"
    )
    table.open().delete(f"id = {first}")
    table.open().update({"kind": "9"}, f"id = {second}")
    far = DATA.slice(third, 1).set_column(4, "vec", vectors(QUERY[None] + 50))
    table.open().merge_insert("id").when_matched_update_all().execute(far)
    got = action(VECTOR, table, query_vector=QUERY, nprobes=4, top_k=30)
    assert ids(got) == nearest(table.open().to_table(), QUERY, 30)
    assert max(ids(got)) >= 2000


def test_the_index_with_the_right_metric_serves(lake: Lake, action: Asker) -> None:
    table = indexed(lake)
    table.open().create_index("vec", "IVF_FLAT", name="angles", metric="cosine", num_partitions=4)
    for metric, name in (("l2", "ann"), ("cosine", "angles")):
        search = {"query_vector": QUERY, "metric": metric, "nprobes": 4}
        plan = lake.sql.explain(f"SELECT id FROM {call(VECTOR, table, **search)}")
        assert f"lanceIndex={name}" in plan
        assert "lanceUnindexedFragments=0" in plan
        assert ids(action(VECTOR, table, **search)) == nearest(DATA, QUERY, metric=metric)
        # One probe of four misses rows, which shows that the index really served.
        probed = action(VECTOR, table, query_vector=QUERY, metric=metric, nprobes=1, top_k=100)
        assert ids(probed) != nearest(DATA, QUERY, 100, metric)
    assert ids(action(VECTOR, table, query_vector=QUERY, metric="dot")) == nearest(DATA, QUERY, metric="dot")


def test_explain_says_why_no_index_served(lake: Lake) -> None:
    def reason(table: Table, **arguments: Any) -> str:
        plan = lake.sql.explain(f"SELECT id FROM {call(VECTOR, table, query_vector=QUERY, **arguments)}")
        assert "lanceIndex=ann" not in plan
        return plan.split("lanceNoIndexReason=")[1].splitlines()[0]

    assert "use_index" in reason(shared(lake, "IVF_FLAT"), use_index=False)
    assert "metric" in reason(shared(lake, "IVF_FLAT"), metric="dot")
    assert "no " in reason(lake.table(DATA))


def test_a_table_dropped_and_made_again_is_searched_afresh(lake: Lake, action: Asker) -> None:
    table = lake.name()
    for count in (4, 8):
        shutil.rmtree(table.uri, ignore_errors=True)
        data = docs(count).set_column(3, "body", pa.array(["oak"] * count))
        dataset = table.write(data, "create", enable_stable_row_ids=True)
        dataset.create_index("vec", "IVF_FLAT", num_partitions=1)
        dataset.create_scalar_index("body", "INVERTED")
        dataset.delete("id = 0")
        assert sorted(ids(action(VECTOR, table, query_vector=QUERY))) == list(range(1, count))
        assert sorted(ids(action("full_text_search", table, query="oak"))) == list(range(1, count))


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_a_whole_index_hides_deleted_rows(lake: Lake, action: Asker, metric: str, stable: bool) -> None:
    table = indexed(lake, "IVF_SQ", metric, stable=stable)
    best = ids(action(VECTOR, table, query_vector=QUERY, nprobes=2))[:4]
    for gone in (f"id IN {tuple(best)}", "id >= 600"):
        table.open().delete(gone)
        assert_probed(action(VECTOR, table, query_vector=QUERY, nprobes=2), table, QUERY, nprobes=2)
