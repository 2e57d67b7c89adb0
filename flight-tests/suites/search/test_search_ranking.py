"""Ties keep one order across pages, hybrid search fuses by reciprocal rank, and groups keep their best."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from harness.corpus import distances, docs, nearest, points, vectors
from harness.lake import Lake, Table
from suites.search.asking import HYBRID, QUERY, SEARCHES, TEXT, VECTOR, Asker, ids, scores

DATA = docs(80)


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    table = module_lake.table(DATA, max_rows_per_file=30)
    table.open().create_scalar_index("body", "INVERTED")
    return table


@pytest.fixture(scope="module", params=["indexed", "partly indexed", "moved rows"])
def tied(module_lake: Lake, request: pytest.FixtureRequest) -> Table:
    """60 rows with the same text and vector."""
    data = pa.table({"id": range(60), "body": ["oak"] * 60, "vec": vectors(np.tile(QUERY + 1, (60, 1)))})
    indexed = 35 if request.param == "partly indexed" else 60
    table = module_lake.table(data[:indexed], stable=request.param == "moved rows", max_rows_per_file=20)
    if request.param == "moved rows":
        table.open().update({"body": "'oak'"}, "id % 3 = 0")
    table.open().create_scalar_index("body", "INVERTED")
    table.open().create_index("vec", "IVF_FLAT", num_partitions=1)
    if indexed < 60:
        table.write(data[indexed:], max_rows_per_file=10)
    return table


@pytest.mark.parametrize("name", SEARCHES)
def test_paging_through_ties_reaches_every_row_once(action: Asker, tied: Table, name: str) -> None:
    pages = [action(name, tied, top_k=5, offset=at, **SEARCHES[name]) for at in range(0, 65, 5)]
    paged = [id for page in pages for id in ids(page)]
    assert sorted(paged) == list(range(60))
    assert paged == ids(action(name, tied, top_k=60, **SEARCHES[name]))


@pytest.mark.parametrize("name", SEARCHES)
def test_pages_of_a_mixed_ranking_join(action: Asker, table: Table, name: str) -> None:
    pages = [action(name, table, top_k=9, offset=at, **SEARCHES[name]) for at in range(0, 81, 9)]
    assert [id for page in pages for id in ids(page)] == ids(action(name, table, top_k=80, **SEARCHES[name]))


@pytest.mark.parametrize("options", [{}, {"rrf_k": 1}, {"filter": "kind < 2"}], ids=str)
def test_hybrid_scores(ask: Asker, action: Asker, table: Table, options: dict[str, Any]) -> None:
    common = {"top_k": 80, "filter": options.get("filter", "true")}
    wanted: dict[int, float] = defaultdict(float)
    for name in (VECTOR, TEXT):
        for rank, id in enumerate(ids(action(name, table, **common, **SEARCHES[name])), 1):
            wanted[id] += 1 / (options.get("rrf_k", 60) + rank)
    got = ask(HYBRID, table, vector_column="vec", text_column="body", **SEARCHES[HYBRID], **common | options)
    assert dict(zip(ids(got), got["_score"].to_pylist(), strict=True)) == pytest.approx(wanted)
    assert got["_score"].to_pylist() == sorted(got["_score"].to_pylist(), reverse=True)
    assert got.drop_columns("_score").to_pylist() == DATA.take(ids(got)).to_pylist()


def test_hybrid_with_no_text_match_is_the_vector_ranking(ask: Asker, table: Table) -> None:
    got = ask(HYBRID, table, query_vector=QUERY, query="baobab", metric="cosine")
    assert ids(got) == nearest(DATA, QUERY, metric="cosine")


def test_hybrid_filters_afterwards_on_request(action: Asker, table: Table) -> None:
    ranking = ids(action(HYBRID, table, **SEARCHES[HYBRID]))
    got = action(HYBRID, table, filter="kind < 2", prefilter=False, **SEARCHES[HYBRID])
    assert ids(got) == [id for id in ranking if id % 5 < 2]


@pytest.mark.parametrize(("vector", "text"), [(3, 1), (0.25, 2)])
def test_hybrid_weights(ask: Asker, action: Asker, table: Table, vector: float, text: float) -> None:
    wanted: dict[int, float] = defaultdict(float)
    for name, weight in ((VECTOR, vector), (TEXT, text)):
        for rank, id in enumerate(ids(action(name, table, top_k=80, **SEARCHES[name])), 1):
            wanted[id] += weight / (60 + rank)
    got = ask(HYBRID, table, top_k=80, vector_weight=vector, text_weight=text, **SEARCHES[HYBRID])
    assert scores(got) == pytest.approx(wanted)


def test_hybrid_gives_both_scores_on_request(ask: Asker, table: Table) -> None:
    true = distances(points(80, seed=0), QUERY, "l2")
    bound = np.sort(true)[39:41].mean()
    near = {id: true[id] for id in np.flatnonzero(true < bound)}
    oaks = scores(table.open().to_table(["id", "_score"], full_text_query="oak"))
    assert set(near) - set(oaks) and set(oaks) - set(near)
    search = {"query_vector": QUERY, "query": "oak", "top_k": 80, "distance_upper_bound": bound}
    got = ask(HYBRID, table, with_scores=True, **search)
    assert sorted(got.column_names) == sorted([*DATA.column_names, "_score", "_distance", "_text_score"])
    assert scores(got) == scores(ask(HYBRID, table, **search))
    for column, wanted in (("_distance", near), ("_text_score", oaks)):
        found = {id: score for id, score in scores(got, column).items() if score is not None}
        assert found == pytest.approx(wanted, rel=1e-4)
    assert set(ids(got)) == set(near | oaks)


def test_hybrid_takes_any_text_query_and_needs_no_index(lake: Lake, ask: Asker) -> None:
    search = {"query": "oak -elm", "query_type": "web", "with_scores": True, "top_k": 80}
    got = scores(ask(HYBRID, lake.table(DATA), query_vector=QUERY, **search), "_text_score")
    wanted = {row["id"] for row in DATA.to_pylist() if "oak" in row["body"] and "elm" not in row["body"]}
    assert {id for id, score in got.items() if score is not None} == wanted != set()


def document(id: int) -> str | None:
    return f"d{id % 9}" if id % 9 else None


@pytest.fixture(scope="module")
def chunks(module_lake: Lake) -> Table:
    table = module_lake.table(DATA.append_column("doc", [[document(id) for id in range(80)]]))
    table.open().create_scalar_index("body", "INVERTED")
    return table


def first_of_each(ranking: list[int], size: int) -> list[int]:
    return [id for at, id in enumerate(ranking) if [*map(document, ranking[:at])].count(document(id)) < size]


@pytest.mark.parametrize("size", [{}, {"group_size": 2}], ids=str)
@pytest.mark.parametrize("name", SEARCHES)
def test_the_best_rows_of_each_group(
    ask: Asker, action: Asker, chunks: Table, name: str, size: dict[str, int]
) -> None:
    kept = first_of_each(ids(action(name, chunks, top_k=80, **SEARCHES[name])), size.get("group_size", 1))
    assert len(kept) == 9 * size.get("group_size", 1)
    order = sorted if ask.in_sql else list  # SQL leaves ties in any order.
    for top_k, offset in ((80, 0), (4, 0), (4, 3)):
        got = ask(name, chunks, group_by="doc", top_k=top_k, offset=offset, **size, **SEARCHES[name])
        assert order(ids(got)) == order(kept[offset : offset + top_k])


def test_each_query_of_a_batch_has_its_own_groups(action: Asker, chunks: Table) -> None:
    queries = points(3, seed=5)
    got = action(VECTOR, chunks, query_vectors=queries, group_by="doc", filter="kind > 0", columns=["id"])
    rankings = [[id for id in nearest(DATA, query, 80) if id % 5] for query in queries]
    assert ids(got) == [id for ranking in rankings for id in first_of_each(ranking, 1)]
    assert "doc" not in got.column_names


def test_one_large_group_does_not_crowd_out_the_others(lake: Lake, action: Asker) -> None:
    line = vectors(np.array([[i, 0] for i in range(1000)], np.float32))
    table = lake.table(pa.table({"id": range(1000), "doc": [0] * 997 + [1, 1, 2], "vec": line}))
    table.open().create_index("vec", "IVF_FLAT", num_partitions=8)
    assert ids(action(VECTOR, table, query_vector=[0, 0], group_by="doc", top_k=3)) == [0, 997, 999]
