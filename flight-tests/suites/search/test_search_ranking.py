"""Ties keep one order from page to page, and hybrid search fuses by reciprocal rank."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from harness.corpus import docs, nearest, vectors
from harness.lake import Lake, Table
from suites.search.asking import HYBRID, QUERY, SEARCHES, TEXT, VECTOR, Asker, ids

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
