"""GetPrimaryKeys reports the key that a Lance schema declares and does not enforce."""

import lance
import pyarrow as pa
import pytest

from harness.credentials import SECRET, token
from harness.flight_sql import command

KEY = "lance-schema:unenforced-primary-key"


def column(name, position=None):
    marks = {KEY: "true"} | ({f"{KEY}:position": str(position)} if position else {})
    return pa.field(name, pa.int64(), nullable=False, metadata=marks)


PLAIN = pa.field("v", pa.int64())
TABLES = {
    "single": [PLAIN, column("id")],
    "composite": [column("day", 3), column("region", 1), PLAIN, column("shop", 2)],
    "unnumbered": [column("b"), PLAIN, column("a")],
    "keyless": [PLAIN],
    "one_two": [column("underscore")],
    "one-two": [column("hyphen")],
    "sales/single": [column("order_id")],
}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    for name, fields in TABLES.items():
        lance.write_dataset(
            pa.table([[1]] * len(fields), schema=pa.schema(fields)), warehouse / f"{name}.lance"
        )
    roles = {
        "reader": {"read": ["*.*.*"]},
        "writer": {"write": ["lance.default.single"]},
        "outsider": {"read": ["lance.default.keyless"]},
    }
    return serve_module(warehouse, config={"auth": {"secret": SECRET, "roles": roles}})


def keys(server, table, database="default", catalog="lance", role="reader"):
    request = command("CommandGetPrimaryKeys", {1: catalog, 2: database, 3: table})
    return server.connect_flight(token=token(role)).query(request).to_pylist()


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("single", ["id"]),
        ("composite", ["region", "shop", "day"]),
        ("unnumbered", ["b", "a"]),
        ("one_two", ["underscore"]),
        ("keyless", []),
        ("missing", []),
    ],
)
def test_columns_come_in_the_keys_order(server, table, columns):
    found = keys(server, table)
    assert [(row["key_sequence"], row["column_name"]) for row in found] == list(enumerate(columns, 1))
    for row in found:
        assert (row["catalog_name"], row["db_schema_name"], row["table_name"]) == ("lance", "default", table)


@pytest.mark.parametrize(
    ("catalog", "database", "columns"),
    [("lance", "sales", ["order_id"]), (None, None, ["id", "order_id"]), ("nowhere", None, [])],
)
def test_catalog_and_database_narrow_the_search(server, catalog, database, columns):
    assert [row["column_name"] for row in keys(server, "single", database, catalog)] == columns


def test_a_key_shows_only_with_a_grant_on_its_table(server):
    assert keys(server, "single", role="outsider") == []
    assert [row["column_name"] for row in keys(server, "single", role="writer")] == ["id"]
