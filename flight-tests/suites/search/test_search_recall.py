"""With every default, an indexed search finds the neighbours and gives their true distances."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from harness.corpus import Array, distances, vectors
from harness.lake import Lake, Table
from suites.search.asking import VECTOR, Asker, call, ids

ROWS, DIMENSION, PARTITIONS = 2000, 32, 22
SHAPES = ["clustered", "gaussian"]
OURS = "default"
CENTRES = np.random.default_rng(0).standard_normal((60, DIMENSION))


def draw(shape: str, count: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((count, DIMENSION))
    return (noise if shape == "gaussian" else rng.choice(CENTRES, count) + noise / 2).astype(np.float32)


def rows(shape: str, count: int = ROWS, start: int = 0, seed: int = 1) -> pa.Table:
    return pa.table({"id": np.arange(start, start + count), "vec": vectors(draw(shape, count, seed + start))})


def indexed(lake: Lake, shape: str, kind: str, metric: str = "l2", stable: bool = True) -> Table:
    table = lake.table(rows(shape), stable=stable, max_rows_per_file=700)
    if kind == OURS:
        lake.sql.execute(f"CREATE INDEX ann ON {table} (vec) USING ANN")
    else:
        codes = {"num_sub_vectors": 2, "max_iters": 10} if kind.endswith("PQ") else {}
        partitions = 2 if "HNSW" in kind else PARTITIONS
        table.open().create_index("vec", kind, name="ann", metric=metric, num_partitions=partitions, **codes)
    return table


shared = cache(indexed)


def assert_finds(ask: Asker, table: Table, shape: str, by: str = "l2", **arguments: Any) -> None:
    """Full pages of rows that pass, at true distances, with a recall of 0.95."""
    data = table.open().to_table(filter=arguments.get("filter"))
    matrix, places = np.array(data["vec"].to_pylist()), {id: at for at, id in enumerate(ids(data))}
    queries, k = draw(shape, 30, seed=99), min(10, data.num_rows)
    got = ask(VECTOR, table, query_vectors=queries, **arguments)
    assert got["_query_index"].to_pylist() == np.repeat(range(len(queries)), k).tolist()
    hits = 0
    for i, query in enumerate(queries):
        page, true = got.slice(k * i, k), distances(matrix, query, by)
        found = [places[id] for id in ids(page)]
        assert len(set(found)) == k
        assert page["_distance"].to_pylist() == pytest.approx(true[found], rel=1e-4, abs=1e-4)
        assert page["_distance"].to_pylist() == sorted(page["_distance"].to_pylist())
        hits += np.isin(found, np.argsort(true)[:k]).sum()
    assert hits / got.num_rows >= 0.95


@pytest.mark.parametrize("kind", [OURS, "IVF_PQ"])
@pytest.mark.parametrize("shape", SHAPES)
def test_our_default_index_and_pylances_pq(lake: Lake, ask: Asker, shape: str, kind: str) -> None:
    assert_finds(ask, shared(lake, shape, kind), shape)


@pytest.mark.parametrize("kind", ["IVF_FLAT", "IVF_RQ", "IVF_HNSW_FLAT", "IVF_HNSW_SQ", "IVF_HNSW_PQ"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_other_kinds(lake: Lake, action: Asker, shape: str, kind: str) -> None:
    assert_finds(action, shared(lake, shape, kind), shape)


@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize("kind", ["IVF_SQ", "IVF_PQ"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_other_metrics(lake: Lake, action: Asker, shape: str, kind: str, metric: str) -> None:
    assert_finds(action, shared(lake, shape, kind, metric), shape, metric)


@pytest.mark.parametrize("filter", ["id % 10 <> 3", "id % 10 = 3", "id % 150 = 3", "id < 4"])
@pytest.mark.parametrize(
    ("shape", "kind"),
    [("clustered", OURS), ("gaussian", OURS), ("clustered", "IVF_PQ"), ("clustered", "IVF_HNSW_SQ")],
)
def test_wide_and_narrow_filters(lake: Lake, action: Asker, shape: str, kind: str, filter: str) -> None:
    assert_finds(action, shared(lake, shape, kind), shape, filter=filter)


def test_a_filter_that_keeps_only_far_rows_fills_the_page(lake: Lake, ask: Asker) -> None:
    query = draw("clustered", 1, seed=99)[0]
    far = np.argsort(distances(draw("clustered", ROWS, 1), query, "l2"))[-12:].tolist()
    for tuning in ({}, {"nprobes": 1}):
        table = shared(lake, "clustered", OURS)
        got = ask(VECTOR, table, query_vector=query, filter=f"id IN {tuple(far)}", **tuning)
        assert len(set(ids(got)) & set(far)) == got.num_rows == 10


@pytest.mark.parametrize("kind", [OURS, "IVF_PQ", "IVF_RQ"])
def test_a_row_is_at_no_distance_from_itself(lake: Lake, ask: Asker, kind: str) -> None:
    own = draw("clustered", ROWS, 1)[::400]
    got = ask(VECTOR, shared(lake, "clustered", kind), query_vectors=own, top_k=1)
    assert ids(got) == list(range(0, ROWS, 400))
    assert got["_distance"].to_pylist() == pytest.approx([0] * 5, abs=1e-6)


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("kind", ["IVF_SQ", "IVF_PQ"])
def test_a_table_that_goes_on_changing(lake: Lake, action: Asker, kind: str, stable: bool) -> None:
    table = indexed(lake, "clustered", kind, stable=stable)

    def delete() -> None:
        table.open().delete("id % 3 = 0 OR id >= 1400")

    def append() -> None:
        table.write(rows("clustered", 400, start=3000), max_rows_per_file=100)

    def add_a_segment() -> None:
        table.open().optimize.optimize_indices(num_indices_to_merge=0)
        assert len(table.open().describe_indices()[0].segments) == 2

    def update() -> None:
        moved = rows("clustered", 500, start=200, seed=7)
        table.open().merge_insert("id").when_matched_update_all().execute(moved)
        table.open().delete("id % 7 = 0")

    for change in (delete, append, add_a_segment, update):
        change()
        assert_finds(action, table, "clustered")
    assert_finds(action, table, "clustered", filter="id % 10 = 1")
    table.open().optimize.compact_files()
    assert_finds(action, table, "clustered")


@pytest.mark.parametrize("arguments", [{}, {"filter": "id % 10 = 3"}, {"nprobes": 2}], ids=str)
@pytest.mark.parametrize("kind", [OURS, "IVF_PQ"])
def test_a_batch_equals_single_queries(
    lake: Lake, action: Asker, kind: str, arguments: dict[str, Any]
) -> None:
    table, queries = shared(lake, "gaussian", kind), draw("gaussian", 6, seed=5)
    batch = action(VECTOR, table, query_vectors=queries, **arguments)
    singles = pa.concat_tables(action(VECTOR, table, query_vector=query, **arguments) for query in queries)
    assert ids(batch) == ids(singles)
    assert batch["_distance"].to_pylist() == pytest.approx(singles["_distance"].to_pylist())


def test_the_default_index_serves(lake: Lake) -> None:
    search = call(VECTOR, shared(lake, "clustered", OURS), query_vector=CENTRES[0], filter="id > 5")
    assert "lanceIndex=ann" in lake.sql.explain(f"SELECT id FROM {search}")


def measured(lake: Lake, table: Table, arguments: str = "") -> dict[str, Any]:
    [row] = lake.sql.dicts(f"SELECT * FROM lance_index_recall('{table}', 'ann'{arguments})")
    return row


def test_index_recall_with_every_default(lake: Lake) -> None:
    row = measured(lake, shared(lake, "clustered", OURS))
    assert list(row) == ["index", "queries", "top_k", "recall"]
    assert (row["index"], row["queries"], row["top_k"]) == ("ann", 100, 10)
    assert 0.95 <= row["recall"] <= 1


def test_index_recall_shows_what_tuning_costs(lake: Lake) -> None:
    flat, coded = shared(lake, "gaussian", "IVF_FLAT"), shared(lake, "gaussian", "IVF_PQ")
    every = f", queries => 20, nprobes => {PARTITIONS}"
    assert measured(lake, flat, every)["recall"] == 1
    assert 0 < measured(lake, coded, f"{every}, refine_factor => 1")["recall"] < 0.7
    # A query's own row is always in its first partition, and must not count.
    row = measured(lake, flat, ", queries => 40, top_k => 1, nprobes => 1")
    assert (row["queries"], row["top_k"]) == (40, 1)
    assert 0 < row["recall"] < 0.8


def test_index_recall_of_every_row_is_what_pylance_finds(lake: Lake) -> None:
    table, matrix = lake.table(rows("gaussian", 60)), draw("gaussian", 60, 1)
    dataset = table.open().create_index("vec", "IVF_FLAT", name="ann", num_partitions=3)
    hits = 0
    for query in matrix:
        found = dataset.to_table(
            ["id", "_distance"], nearest={"column": "vec", "q": query, "k": 4, "nprobes": 1}
        )
        hits += np.isin(np.argsort(distances(matrix, query, "l2"))[1:4], ids(found)).sum()
    table.open().drop_index("ann")
    row = measured(lake, table, ", top_k => 3, nprobes => 1, version => 2")
    assert (row["queries"], row["recall"]) == (60, pytest.approx(hits / 180))


def test_index_recall_needs_a_vector_index(lake: Lake) -> None:
    table = lake.table(rows("gaussian", 20))
    table.open().create_scalar_index("id", "BTREE", name="by_id")
    for name in ("by_id", "nothing"):
        refused = lake.sql.fails(f"SELECT * FROM lance_index_recall('{table}', '{name}')")
        assert refused.status in ("INVALID_ARGUMENT", "NOT_FOUND")
        assert name in refused.message
