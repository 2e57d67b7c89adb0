"""Azure with a hierarchical namespace keeps a folder after its last file has gone."""

import lance
import pytest

from harness.folder_store import HierarchicalStore
from harness.lake import pairs


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("account") / "warehouse"
    folder.mkdir()
    return folder


@pytest.fixture(scope="module")
def sql(serve_module, tmp_path_factory, warehouse):
    with HierarchicalStore(warehouse.parent) as store:
        catalogs = {"cloud": store.catalog("az", warehouse.name)}
        yield serve_module(config={"catalogs": catalogs, "state": tmp_path_factory.mktemp("state")}).sql


def with_every_folder(sql, warehouse, database):
    """Makes the table `t` with deletions, an index, a tag and a branch."""
    sql.execute(f"CREATE DATABASE {database}")
    dataset = lance.write_dataset(pairs([1, 2]), warehouse / database / "t.lance")
    dataset.delete("id = 1")
    dataset.create_scalar_index("id", "BTREE")
    dataset.tags.create("first", 1)
    dataset.create_branch("dev")
    assert sql.column(f"SHOW TABLES FROM {database}") == ["t"]


def test_a_dropped_table_is_not_listed(sql, warehouse):
    with_every_folder(sql, warehouse, "listed")
    sql.execute("DROP TABLE listed.t")
    assert sql.column("SHOW TABLES FROM listed") == []
    assert sql.fails("SELECT * FROM listed.t").name == "ERR_TABLE_NOT_FOUND"
    assert sql.fails("DROP TABLE listed.t").name == "ERR_TABLE_NOT_FOUND"


def test_its_name_is_free(sql, warehouse):
    with_every_folder(sql, warehouse, "reused")
    sql.execute("DROP TABLE reused.t")
    sql.execute("CREATE TABLE reused.t AS SELECT 7 AS id")
    assert sql.rows("SELECT * FROM reused.t") == [(7,)]
    assert lance.dataset(warehouse / "reused" / "t.lance").to_table().to_pylist() == [{"id": 7}]


def test_it_can_be_brought_back(sql, warehouse):
    with_every_folder(sql, warehouse, "undone")
    sql.execute("DROP TABLE undone.t")
    sql.execute("UNDROP TABLE undone.t")
    assert sql.column("SELECT id FROM undone.t@tag(first) ORDER BY id") == [1, 2]
    assert sql.column("SELECT id FROM undone.t") == [2]
    assert sql.column("SELECT name FROM lance_branches('undone.t')") == ["dev"]
    assert sql.rows("SHOW DROPPED TABLES FROM undone") == []


@pytest.mark.parametrize("dropped", ["here", "elsewhere"])
def test_its_database_can_be_dropped(sql, warehouse, dropped):
    with_every_folder(sql, warehouse, dropped)
    assert sql.fails(f"DROP DATABASE {dropped}").status == "FAILED_PRECONDITION"
    if dropped == "here":
        sql.execute("DROP TABLE here.t")
    else:
        for file in [path for path in (warehouse / dropped / "t.lance").rglob("*") if path.is_file()]:
            file.unlink()
    sql.execute(f"DROP DATABASE {dropped}")
    assert dropped not in sql.column("SHOW DATABASES")


def test_a_dropped_database_leaves_its_parent_empty(sql):
    for statement in "CREATE DATABASE up", "CREATE DATABASE `up.down`", "DROP DATABASE `up.down`":
        sql.execute(statement)
    assert "up.down" not in sql.column("SHOW DATABASES")
    sql.execute("DROP DATABASE up")
    assert "up" not in sql.column("SHOW DATABASES")
