"""The stock client's `execute_query`, which goes to the Flight port, and what else only a server offers."""

import asyncio

import lance
import lancedb
import pyarrow as pa
import pytest
from lancedb.remote.errors import HttpError, SqlError

from harness.lake import pairs
from suites.http.wire import HTTP, connect, settings


@pytest.fixture(scope="module")
def db(server):
    return connect(server)


def rows(db, sql, **options):
    return db.execute_query(sql, **options).read_all().to_pylist()


def test_a_query(db):
    sql = "SELECT n.id, s.body FROM notes n JOIN payroll.salaries s USING (id) WHERE n.id = 2"
    assert rows(db, sql) == [{"id": 2, "body": "blue whale"}]
    assert db.execute_query("SELECT id FROM notes WHERE false").read_all().schema.names == ["id"]


def test_parameters(db):
    sql = "SELECT id FROM notes WHERE id > $1 AND body <> $2"
    assert rows(db, sql, parameters=[1, "red kite"]) == [{"id": 2}]
    assert rows(db, "SELECT $1 AS text", parameters=["'; --"]) == [{"text": "'; --"}]
    search = "SELECT id FROM vector_search('notes', query_vector => $1, top_k => 1)"
    assert rows(db, search, parameters=[[0.0, 1.0]]) == [{"id": 2}]


def test_named_parameters(db):
    sql = "SELECT id FROM notes WHERE id BETWEEN $low AND $high AND id <> $low"
    assert rows(db, sql, parameters={"high": 2, "low": 1}) == [{"id": 2}]


def test_a_write_runs_once(db, warehouse):
    rows(db, "CREATE TABLE counter AS SELECT 1 AS v")
    rows(db, "UPDATE counter SET v = v + 1")
    rows(db, "UPDATE counter SET v = v + $1", parameters=[10])
    assert lance.dataset(warehouse / "counter.lance").to_table().to_pylist() == [{"v": 12}]


def test_a_failure(db):
    with pytest.raises(SqlError, match="ERR_SYNTAX"):
        rows(db, "SELEC 1")


def test_the_asynchronous_client(server):
    async def count():
        db = await lancedb.connect_async("db://lance", **settings(server))
        reader = await db.execute_query("SELECT count(*) AS n FROM notes WHERE id > $1", parameters=[1])
        return [batch async for batch in reader]

    assert pa.Table.from_batches(asyncio.run(count())).to_pylist() == [{"n": 2}]


def test_the_database_is_a_catalog_and_a_namespace_is_a_database(serve, tmp_path):
    lance.write_dataset(pairs([1]), tmp_path / "first/t.lance")
    lance.write_dataset(pairs([2]), tmp_path / "second/t.lance")
    lance.write_dataset(pairs([3]), tmp_path / "second/a/b/t.lance")
    catalogs = {name: {"warehouse": tmp_path / name} for name in ("first", "second")}
    server = serve(config=HTTP | {"catalogs": catalogs})
    db = connect(server, catalog="second")
    for path, expected in (([], [{"id": 2}]), (["a", "b"], [{"id": 3}])):
        assert rows(db, "SELECT id FROM t", default_namespace_path=path) == expected
        assert db.open_table("t", namespace_path=path).search().select(["id"]).to_list() == expected
    with pytest.raises(HttpError, match="ERR_CATALOG_NOT_FOUND"):
        list(connect(server, catalog="third").list_tables())


@pytest.mark.parametrize("options", [None, {"target_rows_per_fragment": 1000}])
def test_optimize_compacts(db, warehouse, options):
    table = db.create_table("pieces", pairs([1]), mode="overwrite", namespace_path=["work"])
    table.add(pairs([2]))
    table.optimize(compaction_options=options)
    assert len(lance.dataset(warehouse / "work/pieces.lance").get_fragments()) == 1


def test_rename(db, warehouse):
    db.create_table("old", pairs([1]))
    db.rename_table("old", "new")
    assert not db.table_exists(["old"])
    assert lance.dataset(warehouse / "new.lance").count_rows() == 1


def test_a_long_listing_comes_in_pages(db, warehouse):
    names = [f"t{number:03}" for number in range(120)]
    for name in names:
        lance.write_dataset(pairs([]), warehouse / "many" / f"{name}.lance")
    assert list(db.list_tables(["many"])) == names
