"""Which folders of a warehouse are databases and tables, on local disk and on S3."""

from dataclasses import dataclass

import lance
import pytest

from harness.client import Sql
from harness.lake import pairs
from harness.namespace import Namespace


@dataclass
class Warehouse:
    uri: str
    storage: dict[str, str] | None
    sql: Sql

    def write(self, path: str, rows: int, mode: str = "create") -> None:
        lance.write_dataset(pairs(range(rows)), f"{self.uri}/{path}", mode=mode, storage_options=self.storage)

    def count(self, table: str) -> int:
        return self.sql.value(f"SELECT count(*) FROM {table}")


@pytest.fixture(scope="module", params=["local", "s3"])
def warehouse(request, serve_module, tmp_path_factory):
    if request.param == "local":
        folder = tmp_path_factory.mktemp("a warehouse é")
        return Warehouse(str(folder), None, serve_module(folder).sql)
    bucket = request.getfixturevalue("minio").bucket()
    server = serve_module(config={"catalogs": {"lance": bucket.catalog("deep/prefix")}})
    return Warehouse(bucket.uri("deep/prefix"), bucket.storage(), server.sql)


def test_new_tables_and_commits_are_seen_by_the_next_statement(warehouse):
    assert warehouse.sql.fails("SELECT * FROM a.b.fresh").status == "NOT_FOUND"
    warehouse.write("a/b/Fresh.lance", 2)
    assert warehouse.count("a.b.fresh") == 2
    warehouse.write("a/b/Fresh.lance", 3, "append")
    assert warehouse.count('lance."a.b"."Fresh"') == 5
    assert {"a", "a.b", "default"} <= set(warehouse.sql.column("SHOW DATABASES"))
    assert warehouse.sql.column("SHOW TABLES FROM a.b") == ["Fresh"]


def test_folders_that_begin_with_an_underscore_or_a_dot_are_hidden(warehouse):
    for path in ("_private/t.lance", ".trash/t.lance", "_t.lance"):
        warehouse.write(path, 1)
    names = warehouse.sql.column("SHOW DATABASES") + warehouse.sql.column("SHOW TABLES")
    assert [name for name in names if name[0] in "._"] == []
    for table in ("_private.t", '".trash".t', "_t"):
        assert warehouse.sql.fails(f"SELECT * FROM {table}").status == "NOT_FOUND"


@pytest.mark.parametrize("name", ["with space", "naïve-表", "dotted.name", "o'clock", "a+b=c", "select"])
def test_unusual_table_names(warehouse, name):
    warehouse.write(f"odd/{name}.lance", 4)
    assert name in warehouse.sql.column("SHOW TABLES FROM odd")
    assert warehouse.sql.value(f'SELECT sum(id) FROM odd."{name}"') == 6


def test_tables_that_the_directory_namespace_lists_are_served(warehouse):
    with Namespace(warehouse.uri, storage=warehouse.storage) as namespace:
        namespace.create_namespace("listed")
        namespace.create_namespace("listed.vacant")
        namespace.write("listed.first", pairs(range(3)))
        assert warehouse.count("listed.first") == 3
        namespace.write("listed.Second", pairs(range(4)))
    assert warehouse.count("listed.second") == 4
    assert warehouse.sql.column("SHOW TABLES FROM listed") == ["Second", "first"]
    databases = warehouse.sql.column("SHOW DATABASES")
    assert [name for name in databases if "listed" in name] == ["listed", "listed.vacant"]


def test_names_that_differ_only_in_case(serve, bucket):
    for rows, name in enumerate(["Twin", "TWIN"], 1):
        lance.write_dataset(pairs(range(rows)), bucket.uri(f"{name}.lance"), storage_options=bucket.storage())
    sql = serve(config={"catalogs": {"lance": bucket.catalog()}}).sql
    assert sql.rows('SELECT (SELECT count(*) FROM "Twin"), (SELECT count(*) FROM "TWIN")') == [(1, 2)]
    assert "ambiguous" in sql.fails("SELECT * FROM twin").message


def test_reading_writes_nothing(serve, tmp_path):
    lance.write_dataset(pairs([1]), tmp_path / "t.lance")
    before = sorted(tmp_path.rglob("*"))
    sql = serve(tmp_path).sql
    for text in ("SELECT * FROM t FOR TIME AS OF '2100-01-01'", "SHOW CATALOGS", "SHOW TABLES"):
        assert sql.rows(text)
    assert sorted(tmp_path.rglob("*")) == before
