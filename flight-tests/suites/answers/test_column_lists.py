"""A list of columns after an alias renames by position, whatever the old names. DuckDB has the answers."""

import lance
import pyarrow as pa
import pytest

from tools.differential.world import new_oracle

DATA = pa.table({"Id": [1, 2], "Unit Price": [10, 20], "note": ["a", "b"]})

QUERIES = [
    "SELECT * FROM t AS u (x, y, z)",
    "SELECT * FROM t AS u (x)",
    "SELECT u.X, y FROM t AS u (X, Y) WHERE x = 2",
    "SELECT * FROM (SELECT Id, note FROM t) AS u (x, y)",
    "SELECT * FROM (SELECT Id, note FROM t) AS u (x)",
    'SELECT * FROM (SELECT 1 AS "a.b", 2 AS "C") AS u (x, y)',
    "SELECT * FROM (SELECT a.Id, b.Id FROM t a, t b) AS u (x, y)",
    "SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS u (X, Y)",
    "WITH c (x, y) AS (SELECT Id, note FROM t) SELECT * FROM c",
    "WITH c (X) AS (SELECT Id, note FROM t ORDER BY Id DESC LIMIT 1) SELECT x, note FROM c",
    "WITH c (X, Y) AS (SELECT Id, note FROM t) SELECT * FROM c AS u (z)",
    "WITH c (x) AS (SELECT Id FROM t UNION ALL SELECT 7) SELECT * FROM c",
    "WITH RECURSIVE c (N) AS (SELECT Id FROM t UNION ALL SELECT n + 2 FROM c WHERE n < 4) SELECT * FROM c",
    "WITH RECURSIVE c (N, m) AS (VALUES (1, 1) UNION SELECT n + 1, m FROM c WHERE n < 3) SELECT * FROM c",
]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("lists")
    lance.write_dataset(DATA, warehouse / "t.lance")
    lance.write_dataset(pa.table({"A": [1], "a": [2]}), warehouse / "twins.lance")
    return serve_module(warehouse)


def rows(table):
    return sorted(tuple(row.values()) for row in table.to_pylist())


@pytest.mark.parametrize("sql", QUERIES)
def test_a_list_renames_by_position(server, sql):
    with new_oracle() as native:
        native.register("t", DATA)
        wanted = native.execute(sql).to_arrow_table()
    got = server.sql.query(sql)
    assert (got.column_names, rows(got)) == (wanted.column_names, rows(wanted))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM twins AS u (x, y)",
        "SELECT * FROM (SELECT * FROM twins) AS u (x, y)",
        "WITH c (x, y) AS (SELECT * FROM twins) SELECT * FROM c",
    ],
)
def test_columns_that_differ_only_in_case_stay_apart(server, sql):
    assert server.sql.query(sql).to_pylist() == [{"x": 1, "y": 2}]


def test_too_long_a_list_is_refused(server):
    with pytest.raises(pa.ArrowInvalid, match="u has 3 columns, but 4 names are given"):
        server.flight.get("SELECT * FROM t AS u (a, b, c, d)")
