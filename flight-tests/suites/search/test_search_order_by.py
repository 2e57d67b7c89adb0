"""`ORDER BY` a distance is exact, and reads other columns only for the winners."""

import numpy as np
import pyarrow as pa
import pytest

from harness.corpus import Array, distances, docs, points, vectors
from harness.lake import Lake, Table
from suites.search.asking import QUERY

DATA = docs(600)
MATRIX = points(600, seed=0)
FORMS = {
    "vec <-> {}": "l2",
    "array_distance(vec, {})": "l2",
    "vec <=> {}": "cosine",
    "{} <=> vec": "cosine",
    "cosine_distance(vec, {})": "cosine",
    "vec <#> {}": "dot",
    "-inner_product(vec, {})": "dot",
}
OPERATORS = ["vec <-> {}", "vec <=> {}", "vec <#> {}"]


def values(form: str, matrix: Array = MATRIX) -> Array:
    lances = distances(matrix, QUERY, FORMS[form])
    return np.sqrt(lances) if FORMS[form] == "l2" else lances - (FORMS[form] == "dot")


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    """Its index must play no part."""
    table = module_lake.table(DATA, max_rows_per_file=250)
    table.open().create_index("vec", "IVF_PQ", num_partitions=2, num_sub_vectors=1)
    return table


@pytest.mark.parametrize("bound", [True, False], ids=["parameter", "literal"])
@pytest.mark.parametrize("form", FORMS)
def test_the_ten_nearest(lake: Lake, table: Table, form: str, bound: bool) -> None:
    distance, parameters = (
        (form.format("?"), [QUERY.tolist()]) if bound else (form.format(QUERY.tolist()), None)
    )
    sql = f"SELECT id, body, {distance} AS distance FROM {table} ORDER BY distance LIMIT 10"
    got, best = lake.sql.query(sql, parameters), np.argsort(values(form))[:10]
    assert got.drop_columns("distance").to_pylist() == DATA.select(["id", "body"]).take(best).to_pylist()
    assert got["distance"].to_pylist() == pytest.approx(values(form)[best], abs=1e-5)
    assert "LanceTake" in lake.sql.explain(sql, parameters)


@pytest.mark.parametrize("form", OPERATORS)
def test_filters_offsets_and_the_farthest(lake: Lake, table: Table, form: str) -> None:
    order, select = np.argsort(values(form)).tolist(), f"SELECT id, body FROM {table}"
    by, query = f"ORDER BY {form.format('?')}", [QUERY.tolist()]
    filtered = f"{select} WHERE kind = 2 {by} LIMIT 5 OFFSET 3"
    assert lake.sql.column(filtered, query) == [id for id in order if id % 5 == 2][3:8]
    assert "LanceTake" in lake.sql.explain(filtered, query)
    assert lake.sql.column(f"{select} {by} DESC LIMIT 4", query) == order[:-5:-1]
    limit = values(form)[order[20:22]].mean()
    within = f"{select} WHERE ({form.format('?')}) < {limit} ORDER BY id"
    assert lake.sql.column(within, query) == sorted(order[:21])


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_element_types(lake: Lake, dtype: str) -> None:
    matrix = points(50, 1, dtype)
    table = lake.table(pa.table({"id": range(50), "vec": vectors(matrix)}))
    for form in OPERATORS:
        got = lake.sql.column(f"SELECT {form.format('?')} FROM {table} ORDER BY id", [QUERY.tolist()])
        assert got == pytest.approx(values(form, matrix), abs=1e-4)


@pytest.mark.parametrize("form", OPERATORS)
def test_null_vectors_come_last_and_deleted_rows_never(lake: Lake, form: str) -> None:
    column = pa.array([None, [0, 3], [1, 0], [1, 1]], pa.list_(pa.float32(), 2))
    table = lake.table(pa.table({"id": range(4), "body": list("abcd"), "vec": column}))
    table.open().delete("id = 2")
    distance = form.format("[1.0, 0.0]")
    got = lake.sql.rows(f"SELECT body, ({distance}) IS NULL FROM {table} ORDER BY {distance} LIMIT 9")
    assert got == [("d", False), ("b", False), ("a", True)]


@pytest.mark.parametrize("form", OPERATORS)
def test_a_vector_of_another_length_is_refused(lake: Lake, table: Table, form: str) -> None:
    refused = lake.sql.fails(f"SELECT id FROM {table} ORDER BY {form.format('[1.0, 2.0]')} LIMIT 3")
    assert refused.status == "INVALID_ARGUMENT"
