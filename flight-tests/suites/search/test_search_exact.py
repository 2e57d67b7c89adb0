"""Vector search with no index equals brute force."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness.corpus import DIMENSION, distances, docs, nearest, points, vectors
from harness.lake import Lake, Table
from suites.search.asking import QUERY, VECTOR, Asker, ids

DATA = docs(300)
METRICS = ["l2", "cosine", "dot"]


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    return module_lake.table(DATA, max_rows_per_file=100)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats(lake: Lake, ask: Asker, dtype: str, metric: str) -> None:
    rows, query = points(200, 1, dtype), points(1, 2, dtype)[0]
    data = pa.table({"id": range(200), "vec": vectors(rows)})
    got = ask(VECTOR, lake.table(data, max_rows_per_file=70), query_vector=query, metric=metric)
    assert ids(got) == nearest(data, query, metric=metric)
    wanted = np.sort(distances(rows, query, metric))[:10]
    assert got["_distance"].to_pylist() == pytest.approx(wanted, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("metric", [{}, {"metric": "hamming"}])
def test_bytes(lake: Lake, ask: Asker, metric: dict[str, str]) -> None:
    rows, query = points(200, 1, "uint8"), points(1, 2, "uint8")[0]
    got = ask(
        VECTOR, lake.table(pa.table({"id": range(200), "vec": vectors(rows)})), query_vector=query, **metric
    )
    wanted = distances(rows, query, "hamming")
    assert got["_distance"].to_pylist() == sorted(wanted)[:10] == list(wanted[ids(got)])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("parts", [1, 3])
def test_multi_vectors_sum_each_query_vectors_best_match(
    lake: Lake, ask: Asker, metric: str, parts: int
) -> None:
    rows, query = [points(1 + i % 4, seed=i) for i in range(60)], points(parts, 77)
    column = pa.array([row.tolist() for row in rows], pa.list_(pa.list_(pa.float32(), DIMENSION)))
    table = lake.table(pa.table({"id": range(60), "vec": column}))
    wanted = np.array([sum(distances(row, part, metric).min() for part in query) for row in rows])
    got = ask(VECTOR, table, query_vector=query, metric=metric)
    assert ids(got) == list(np.argsort(wanted)[:10])
    assert got["_distance"].to_pylist() == pytest.approx(np.sort(wanted)[:10], abs=1e-3)


def test_the_defaults_are_ten_whole_rows_by_l2(ask: Asker, table: Table) -> None:
    got = ask(VECTOR, table, query_vector=QUERY)
    assert got.column_names == [*DATA.column_names, "_distance"]
    assert got.drop_columns("_distance").to_pylist() == DATA.take(nearest(DATA, QUERY)).to_pylist()


@pytest.mark.parametrize(("top_k", "offset"), [(1, 0), (7, 5), (10, 295), (10, 300), (5000, 0)])
def test_pages(ask: Asker, table: Table, top_k: int, offset: int) -> None:
    got = ask(VECTOR, table, query_vector=QUERY, top_k=top_k, offset=offset)
    assert ids(got) == nearest(DATA, QUERY, top_k + offset)[offset:]


@pytest.mark.parametrize("count", [1, 4])
def test_each_query_of_a_batch_gets_its_own_page(ask: Asker, table: Table, count: int) -> None:
    queries = points(count, 5)
    got = ask(VECTOR, table, query_vectors=queries, top_k=3, offset=2)
    wanted = [(i, id) for i, query in enumerate(queries) for id in nearest(DATA, query, 5)[2:]]
    assert list(zip(got["_query_index"].to_pylist(), ids(got), strict=True)) == wanted


def test_a_row_may_win_for_several_queries(ask: Asker, table: Table) -> None:
    assert ids(ask(VECTOR, table, query_vectors=np.stack([QUERY] * 2))) == nearest(DATA, QUERY) * 2


@pytest.mark.parametrize(
    ("sql", "keep"),
    [
        ("kind = 2", pc.field("kind") == 2),
        ('"kind" <> 2', pc.field("kind") != 2),
        ("`kind` > 1.5 AND KIND > 0", pc.field("kind") >= 2),
        (
            "id % 5 = 1 AND upper(body) LIKE 'OAK%'",
            (pc.field("kind") == 1) & pc.starts_with(pc.field("body"), "oak"),
        ),
        ("CASE WHEN id < 100 THEN kind = 0 END", (pc.field("id") < 100) & (pc.field("kind") == 0)),
        ("false", pc.scalar(False)),
        ("NULL", pc.scalar(False)),
        ("true", pc.scalar(True)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_filter_is_sql_and_applies_before_or_after(
    ask: Asker, table: Table, sql: str, keep: pc.Expression
) -> None:
    kept = DATA.filter(keep)
    before = nearest(kept, QUERY) if kept.num_rows else []
    assert ids(ask(VECTOR, table, query_vector=QUERY, filter=sql)) == before
    after = [id for id in nearest(DATA, QUERY) if id in ids(kept)]
    assert ids(ask(VECTOR, table, query_vector=QUERY, filter=sql, prefilter=False)) == after


def test_the_lower_bound_is_inclusive_and_the_upper_exclusive(lake: Lake, ask: Asker) -> None:
    line = vectors(np.array([[i, 0] for i in range(6)], np.float32))
    table = lake.table(pa.table({"id": range(6), "vec": line}))
    assert ids(ask(VECTOR, table, query_vector=[0, 0], distance_lower_bound=1, distance_upper_bound=9)) == [
        1,
        2,
    ]
    assert ids(ask(VECTOR, table, query_vector=[0, 0], distance_lower_bound=4, top_k=2)) == [2, 3]
    assert ids(ask(VECTOR, table, query_vector=[0, 0], distance_upper_bound=4)) == [0, 1]


@pytest.mark.parametrize("stable", [False, True])
def test_deleted_rows_and_null_vectors_are_never_found(lake: Lake, action: Asker, stable: bool) -> None:
    column = pa.array([[0, 0], None, [2, 0], [3, 0]], pa.list_(pa.float32(), 2))
    table = lake.table(pa.table({"id": range(4), "vec": column}), stable=stable)
    table.open().delete("id = 2")
    assert ids(action(VECTOR, table, query_vector=[0, 0])) == [0, 3]


def test_an_empty_table_gives_the_schema_and_no_rows(lake: Lake, ask: Asker) -> None:
    got = ask(VECTOR, lake.table(DATA.slice(0, 0)), query_vector=QUERY)
    assert (got.num_rows, got.column_names) == (0, [*DATA.column_names, "_distance"])


def test_names_match_in_any_case_and_may_need_quotes(lake: Lake, ask: Asker) -> None:
    data = pa.table({"id": DATA["id"], "My Vec": DATA["vec"], "other": vectors(points(300, 8))})
    got = ask(VECTOR, lake.table(data).name.upper(), column="my vec", query_vector=QUERY)
    assert (ids(got), got.column_names[1]) == (nearest(DATA, QUERY), "My Vec")
