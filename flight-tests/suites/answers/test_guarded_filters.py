"""Filters on NULLs, NaNs, zeros and inexact literals are right in scans, indexes, searches and deletes."""

import math
from dataclasses import dataclass, field
from decimal import Decimal

import lance
import pyarrow as pa
import pytest
from lance.indices import IndexConfig

from tools.differential.world import without_pushdown

NAN, NEGATIVE_NAN = math.nan, math.copysign(math.nan, -1)
WIDE = "12345678901234567890.01"


@dataclass
class Case:
    x: pa.Array
    filters: dict[str, list[int]]
    indexes: tuple = ("BTREE",)
    others: dict[str, pa.Array] = field(default_factory=dict)


CASES = {
    "truth_tests": Case(
        pa.array([True, False, None]),
        {
            "NOT (x IS TRUE)": [1, 2],
            "NOT (x IS FALSE)": [0, 2],
            "x IS NOT TRUE": [1, 2],
            "NOT (x IS TRUE OR id = 1)": [2],
            "(x = TRUE) IS NOT TRUE": [1, 2],
            "x IS DISTINCT FROM TRUE": [1, 2],
            "NOT x": [1],
        },
        ("BTREE", "BITMAP"),
    ),
    "nan_in_zone_maps": Case(
        pa.array([NAN]),
        {"x > 1.0": [0], "x >= 1.0": [0], "x <> 1.0": [0], "x < 1.0": [], "x = CAST('NaN' AS DOUBLE)": [0]},
        ("ZONEMAP",),
    ),
    "nested_json_path": Case(
        pa.array(['{"a":{"b":1}}', '{"a":{"b":2}}'], pa.json_()),
        {"json_get_int(json_get(x, 'a'), 'b') = 1": [0], "json_extract(x, '$.a.b') = '2'": [1]},
        (IndexConfig("json", {"target_index_type": "btree", "path": "$.a.b"}),),
    ),
    "literal_finer_than_the_column": Case(
        pa.array([0, 1], pa.timestamp("s")),
        {
            "x >= TIMESTAMP '1970-01-01 00:00:00.5'": [1],
            "x < '1970-01-01 00:00:00.5'": [0],
            "x = TIMESTAMP '1970-01-01 00:00:00.5'": [],
            "x IN (TIMESTAMP '1970-01-01 00:00:00.5', TIMESTAMP '1970-01-01 00:00:01')": [1],
            "x BETWEEN '1970-01-01 00:00:00.5' AND '1970-01-01 00:00:01.5'": [1],
        },
    ),
    "offset_of_a_literal": Case(
        pa.array([0, 5 * 3600 * 10**6], pa.timestamp("us", "America/New_York")),
        {
            "x = TIMESTAMPTZ '1970-01-01 00:00:00+00:00'": [0],
            "x = TIMESTAMPTZ '1970-01-01 00:00:00-05:00'": [1],
            "x = '1970-01-01T00:00:00Z'": [0],
            "x = TIMESTAMP '1970-01-01 00:00:00'": [0],
        },
    ),
    "null_in_list_algebra": Case(
        pa.array([1, None, 9]),
        {
            "x NOT IN (1,2,3,4) OR x NOT IN (5,6,7,8)": [0, 2],
            "NOT (x IN (1,2,3,4) AND x IN (5,6,7,8))": [0, 2],
            "x IN (1,2,3,9) AND x NOT IN (1,5,6,NULL)": [],
            "NOT (x = 1 AND x = 9)": [0, 2],
        },
        ("BTREE", "BITMAP"),
    ),
    "wide_literals": Case(
        pa.array([Decimal(WIDE), Decimal("12345678901234567890.02")], pa.decimal128(38, 2)),
        {
            f"x = {WIDE}": [0],
            f"x = CAST({WIDE} AS DECIMAL(38, 2))": [0],
            f"x > {WIDE}": [1],
            f"x IN ({WIDE}, 1)": [0],
        },
    ),
    "signed_nan": Case(
        pa.array([NEGATIVE_NAN, NAN, -4.0]),
        {"x < 0.0": [2], "x > 0.0": [0, 1], "x = CAST('NaN' AS DOUBLE)": [0, 1], "NOT (x >= 0.0)": [2]},
        ("BTREE", "BITMAP", "ZONEMAP"),
    ),
    "signed_zero": Case(
        pa.array([-0.0, 3.0]),
        {
            "x = y": [0, 1],
            "x < y": [],
            "x = 0": [0],
            "x < 0": [],
            "x >= 0.0": [0, 1],
            "x IN (0, 1, 2, 4)": [0],
        },
        ("BTREE", "BITMAP", "BLOOMFILTER"),
        {"y": pa.array([0.0, 3.0])},
    ),
    "quoted_column": Case(
        pa.array([0, 1]), {"\"Team\" <> 'a'": [1], "`Team` = 'a'": [0]}, others={"Team": pa.array(["a", "b"])}
    ),
    "literal_past_float32": Case(
        pa.array([math.inf, 1.0], pa.float32()), {"x = 1e40": [], "x > 1e40": [0], "x < 1e40": [1]}
    ),
    "fraction_on_a_decimal": Case(
        pa.array([Decimal("2.00"), Decimal("2.01")], pa.decimal128(5, 2)), {"x > 2.00": [1], "x < 2.005": [0]}
    ),
    "fraction_on_an_integer": Case(pa.array([1, 2]), {"x > 1.5": [1], "x = 1.5": [], "x <> 1.5": [0, 1]}),
}
FILTERS = [(name, text, ids) for name, case in CASES.items() for text, ids in case.filters.items()]
each_filter = pytest.mark.parametrize(
    ("name", "text", "ids"), FILTERS, ids=[f"{n}: {t}" for n, t, _ in FILTERS]
)


def write(path, case: Case, index=None) -> None:
    count = len(case.x)
    vectors = pa.array([[n] for n in range(count)], pa.list_(pa.float32(), 1))
    dataset = lance.write_dataset(
        pa.table({"id": range(count), "x": case.x, **case.others, "vec": vectors}), path
    )
    if index:
        dataset.create_scalar_index("x", index)


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    """`NAME` has no index, and `NAME_0`, `NAME_1`, ... each have one."""
    folder = tmp_path_factory.mktemp("answers")
    for name, case in CASES.items():
        write(folder / f"{name}.lance", case)
        for number, index in enumerate(case.indexes):
            write(folder / f"{name}_{number}.lance", case, index)
    return folder


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@each_filter
def test_a_query(server, name, text, ids):
    sources = [name, without_pushdown(name), *(f"{name}_{n}" for n in range(len(CASES[name].indexes)))]
    for source in sources:
        found = server.flight.get(f"SELECT id FROM {source} WHERE {text}")["id"].to_pylist()
        assert sorted(found) == ids, source


@each_filter
def test_a_search_filter(server, name, text, ids):
    request = {"table": f"{name}_0", "column": "vec", "query_vector": [0], "filter": text, "columns": ["id"]}
    assert server.flight.search("vector_search", request)["id"].to_pylist() == ids


@pytest.mark.parametrize("name", CASES)
def test_a_delete(server, warehouse, name):
    case, path = CASES[name], warehouse / f"{name}_changed.lance"
    text, ids = next(iter(case.filters.items()))
    write(path, case, case.indexes[0])
    assert server.sql.execute(f"DELETE FROM {name}_changed WHERE {text}") == len(ids)
    left = lance.dataset(path).to_table(columns=["id"])["id"].to_pylist()
    assert left == [n for n in range(len(case.x)) if n not in ids]


def test_a_json_index_changes_no_answer(server):
    def ids(table):
        return server.sql.column(f"SELECT id FROM {table} WHERE json_get_int(x, '$.a.b') = 1")

    assert ids("nested_json_path_0") == ids("nested_json_path")


def test_a_mistyped_filter_is_never_cut_short(server, warehouse):
    table, text = "fraction_on_an_integer", "x > 0 ADN x < 2"
    request = {"table": table, "query_vector": [0], "filter": text}
    for failed in (
        server.sql.fails(f"SELECT id FROM {table} WHERE {text}"),
        server.sql.fails(f"DELETE FROM {table} WHERE {text}"),
        server.flight.fails(lambda: server.flight.search("vector_search", request)),
    ):
        assert failed.name == "ERR_SYNTAX"
        assert "ADN" in failed.message
    assert lance.dataset(warehouse / f"{table}.lance").version == 1


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT count(DISTINCT x) FROM signed_nan", [(2,)]),
        ("SELECT min(x), isnan(max(x)) FROM signed_nan", [(-4.0, True)]),
        ("SELECT id FROM signed_nan ORDER BY x, id", [(2,), (0,), (1,)]),
        ("SELECT id FROM signed_nan ORDER BY x LIMIT 1", [(2,)]),
        ("SELECT count(*) FROM signed_nan GROUP BY x ORDER BY 1", [(1,), (2,)]),
        ("SELECT count(*) FROM signed_zero a JOIN signed_zero b ON a.x = b.y", [(2,)]),
        ("SELECT count(*) FROM (SELECT x FROM signed_zero UNION SELECT y FROM signed_zero)", [(2,)]),
    ],
)
def test_floats_group_sort_and_join_as_they_compare(server, sql, rows):
    assert server.sql.rows(sql) == rows
