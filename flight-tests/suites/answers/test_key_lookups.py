"""A lookup by key skips the planner. Its rows are native DuckDB's, and its columns the planner's."""

import lance
import pyarrow as pa
import pytest

from harness.lake import tuples
from tools.differential.world import new_oracle

NUMBERS = [None, *range(300), 7, 7]
DATA = pa.table(
    {
        "id": pa.array([n and n - 5 for n in NUMBERS], pa.int64()),
        "Small": pa.array([n and n % 3 for n in NUMBERS], pa.int32()),
        "unsigned": pa.array([n and 2**64 - n for n in NUMBERS], pa.uint64()),
        "count": pa.array(NUMBERS, pa.uint32()),
        "name": pa.array([(n and f"it's {n}") or None for n in NUMBERS]),
        "long": pa.array([(n and str(n % 10)) or None for n in NUMBERS], pa.large_string()),
        "ratio": pa.array([n and n / 2 for n in NUMBERS], pa.float64()),
    },
    metadata={"owner": "tests"},
).append_column(pa.field("a b", pa.int64(), False, {"unit": "m"}), [range(len(NUMBERS))])

LOOKUPS = [
    "SELECT * FROM t WHERE id = 2",
    "SELECT * FROM t WHERE id = -4",
    "SELECT * FROM t WHERE id = 1000",
    'SELECT "a b", NAME, small FROM t WHERE ID = 2',
    "SELECT name FROM t WHERE id IN (250, 2, 3, 2, -1, 9000)",
    "SELECT id FROM t WHERE small = 1 AND long IN ('1', '7') AND count IN (1, 7, 11, 31)",
    "SELECT id FROM t WHERE id = 2 AND id = 3",
    "SELECT id FROM t WHERE name = 'it''s 7'",
    "SELECT id FROM t WHERE unsigned = 0",
    'SELECT id FROM t WHERE "a b" = 0',
]
OTHERS = [
    "SELECT id FROM t WHERE small = 4294967297",
    "SELECT id FROM t WHERE count = -1",
    "SELECT id FROM t WHERE unsigned = 18446744073709551615",
    "SELECT id FROM t WHERE id = 2.5",
    "SELECT id FROM t WHERE id = '2'",
    "SELECT id FROM t WHERE ratio = 2",
    "SELECT id FROM t WHERE id = NULL",
    "SELECT id FROM t WHERE id IN (2, NULL)",
    "SELECT id FROM t WHERE id NOT IN (2, 3)",
    "SELECT id FROM t WHERE id = 2 OR id = 3",
    "SELECT id FROM t WHERE id = count",
    "SELECT id, id FROM t WHERE id = 2",
    "SELECT DISTINCT id FROM t WHERE id = 2",
    "SELECT * EXCLUDE (name) FROM t WHERE id = 2",
    "SELECT id FROM t WHERE id = 2 LIMIT 1",
    "SELECT id FROM t WHERE id = 2 GROUP BY id",
    "SELECT id FROM t WHERE id = 2 GROUP BY ALL",
    "SELECT id FROM t AS u (first, id) WHERE id = 2",
    "WITH t AS (SELECT id + 1 AS id FROM t) SELECT id FROM t WHERE id = 3",
]


@pytest.fixture(scope="module", params=["plain", "indexed"])
def server(request, serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("keys")
    table = lance.write_dataset(DATA, warehouse / "t.lance", max_rows_per_file=100)
    if request.param == "indexed":
        for column, kind in (("id", "BTREE"), ("name", "BTREE"), ("count", "BITMAP")):
            table.create_scalar_index(column, kind)
    table.delete("id = 250")
    return serve_module(warehouse)


def native(sql, parameters=()):
    with new_oracle() as oracle:
        oracle.from_arrow(DATA).filter("id IS DISTINCT FROM 250").create("t")
        return oracle.execute(sql, parameters).fetchall()


def skips_the_planner(server, sql, parameters=None):
    plans = dict(server.sql.rows(f"EXPLAIN VERBOSE {sql}", parameters))
    return plans["logical_plan"].startswith("TableScan")


@pytest.mark.parametrize("sql", LOOKUPS)
def test_a_lookup(server, sql):
    got = server.flight.get(sql)
    assert tuples(got) == native(sql)
    assert got.schema.equals(server.flight.get(f"{sql} AND true").schema, check_metadata=True)
    assert skips_the_planner(server, sql)


@pytest.mark.parametrize("sql", OTHERS)
def test_what_only_looks_like_one(server, sql):
    assert sorted(tuples(server.flight.get(sql))) == sorted(native(sql))
    assert not skips_the_planner(server, sql)


@pytest.mark.parametrize(
    ("parameters", "is_lookup"), [([2, "it's 7"], True), ([None, "it's 7"], False), ([2.0, "it's 7"], False)]
)
def test_bound_keys(server, parameters, is_lookup):
    sql = "SELECT * FROM t WHERE id = ? AND name = ?"
    assert server.sql.rows(sql, parameters) == native(sql, parameters)
    assert skips_the_planner(server, sql, parameters) == is_lookup


def test_a_lookup_in_an_earlier_version(server):
    assert server.sql.column("SELECT count FROM t FOR VERSION AS OF 1 WHERE id = 250") == [255]


@pytest.mark.parametrize("sql", ["SELECT nmae FROM t WHERE id = 1", "SELECT id FROM t WHERE nmae = 'x'"])
def test_an_unknown_column_is_named(server, sql):
    assert "nmae" in server.flight.fails(lambda: server.flight.get(sql)).message
