"""Pages join up, though the search is not exact."""

from functools import cache
from itertools import pairwise
from typing import Any

import pytest

from harness.corpus import docs
from harness.lake import Lake, Table
from suites.search.asking import HYBRID, QUERY, SEARCHES, TEXT, VECTOR, Asker, ids

ROWS = 700
KINDS = ["IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_FLAT", "IVF_HNSW_SQ", "IVF_HNSW_PQ"]
# Pages of many sizes, which end within stages and at their ends.
EDGES = [0, 3, 10, 17, 40, 41, 95, 105, 170, 400, 650, ROWS + 10]


@cache
def indexed(lake: Lake, kind: str) -> Table:
    """The last 50 rows are not in the indexes."""
    table = lake.table(docs(ROWS)[:-50], max_rows_per_file=300)
    codes = {"num_sub_vectors": 2} if kind.endswith("PQ") else {}
    table.open().create_index("vec", kind, num_partitions=2 if "HNSW" in kind else 8, **codes)
    table.open().create_scalar_index("body", "INVERTED")
    table.write(docs(ROWS)[-50:])
    return table


def paged(ask: Asker, name: str, table: Table, **arguments: Any) -> list[int]:
    pages = [ask(name, table, offset=at, top_k=end - at, **arguments) for at, end in pairwise(EDGES)]
    return [id for page in pages for id in ids(page)]


@pytest.mark.parametrize("tuning", [{}, {"refine_factor": 2}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_index(lake: Lake, action: Asker, kind: str, tuning: dict[str, int]) -> None:
    table = indexed(lake, kind)
    got = paged(action, VECTOR, table, query_vector=QUERY, **tuning)
    assert sorted(got) == list(range(ROWS))
    assert set(got[:95]) == set(ids(action(VECTOR, table, query_vector=QUERY, top_k=95, **tuning)))


def test_with_a_filter(lake: Lake, ask: Asker) -> None:
    got = paged(ask, VECTOR, indexed(lake, "IVF_PQ"), query_vector=QUERY, filter="kind < 2", refine_factor=1)
    assert sorted(got) == [id for id in range(ROWS) if id % 5 < 2]


@pytest.mark.parametrize(
    ("kind", "tuning"), [("IVF_PQ", {"nprobes": 2}), ("IVF_HNSW_SQ", {"ef": 12})], ids=str
)
def test_a_narrowed_search(lake: Lake, action: Asker, kind: str, tuning: dict[str, int]) -> None:
    table = indexed(lake, kind)
    whole = ids(action(VECTOR, table, query_vector=QUERY, top_k=EDGES[-1], **tuning))
    assert len(set(whole)) == len(whole) > 100
    assert sorted(paged(action, VECTOR, table, query_vector=QUERY, **tuning)) == sorted(whole)


@pytest.mark.parametrize("kind", ["IVF_SQ", "IVF_PQ"])
def test_hybrid_past_row_100(lake: Lake, ask: Asker, kind: str) -> None:
    table = indexed(lake, kind)
    got = paged(ask, HYBRID, table, **SEARCHES[HYBRID])
    assert sorted(got) == list(range(ROWS))
    assert set(got[:170]) == set(ids(ask(HYBRID, table, top_k=170, **SEARCHES[HYBRID])))


def test_text_with_unindexed_rows(lake: Lake, action: Asker) -> None:
    got = paged(action, TEXT, indexed(lake, "IVF_SQ"), query="oak")
    assert sorted(got) == [row["id"] for row in docs(ROWS).to_pylist() if "oak" in row["body"]]


@pytest.mark.parametrize("name", [VECTOR, HYBRID])
def test_groups(lake: Lake, action: Asker, name: str) -> None:
    got = paged(action, name, indexed(lake, "IVF_PQ"), group_by="kind", group_size=30, **SEARCHES[name])
    assert len(set(got)) == len(got)
    assert sorted(id % 5 for id in got) == sorted(list(range(5)) * 30)
