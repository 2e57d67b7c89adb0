"""A commit rests on create-if-absent: stores that ignore it, and stores that ask for another try."""

import pytest

from harness.client import failure
from harness.lake import pairs
from harness.proxy import Proxy

MANIFEST = r"/_versions/.*\.manifest"
COMMITS = [
    "INSERT INTO {t} VALUES (9, 9)",
    "INSERT OVERWRITE {t} VALUES (9, 9)",
    "UPDATE {t} SET v = 0",
    "DELETE FROM {t} WHERE id = 1",
    "MERGE INTO {t} t USING (SELECT 9 AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id, 9)",
    "TRUNCATE {t}",
    "CREATE TABLE {t}_new (id INT)",
    "CREATE TABLE {t}_new AS SELECT 1 AS id",
    "CREATE OR REPLACE TABLE {t} AS SELECT 1 AS id",
    "ALTER TABLE {t} ADD COLUMN w INT",
    "ALTER TABLE {t} DROP COLUMN v",
    "ALTER TABLE {t} RENAME COLUMN v TO w",
    "ALTER TABLE {t} CREATE BRANCH dev",
    "RESTORE TABLE {t} TO VERSION AS OF 1",
    "OPTIMIZE TABLE {t}",
    "CREATE INDEX j ON {t} (v) USING BTREE",
    "DROP INDEX i ON {t}",
]
OTHER_WRITES = ["ALTER TABLE {t} CREATE TAG v2", "VACUUM {t} RETAIN 0 HOURS", "DROP TABLE {t}"]
BUSY_KEY = (
    b"<Error><Code>ConditionalRequestConflict</Code><Message>A conflicting conditional operation is "
    b"currently in progress against this resource. Please try again.</Message></Error>"
)


def short(statement):
    return statement.replace("{t} ", "")[:28]


@pytest.fixture(scope="module")
def careless(module_lake):
    """A proxy before the lake's bucket, through which `If-None-Match` has no effect."""
    minio = module_lake.bucket.minio

    def ignore_the_condition(request, forward):
        # The header is signed, so it cannot be left out. The object that is in the way goes instead.
        while (response := forward(request)).status == 412:
            minio.fs.delete_file(request.path.split("?")[0].lstrip("/"))
        return response

    with Proxy(minio.endpoint) as proxy:
        proxy.on("PUT", when=lambda request: "if-none-match" in request.headers).handle(ignore_the_condition)
        yield proxy


@pytest.fixture(scope="module")
def sql(module_lake, careless):
    """Reaches one warehouse as `s3`, through `careless`, and as `direct`."""
    catalogs = {
        "lance": {"warehouse": module_lake.warehouse},
        "s3": module_lake.bucket.catalog("warehouse", careless.endpoint),
        "direct": module_lake.bucket.catalog("warehouse"),
    }
    return module_lake.serve({"catalogs": catalogs}).sql


def indexed(lake):
    table = lake.table(pairs([1, 2]), "s3", max_rows_per_file=1)
    table.open().create_scalar_index("id", "BTREE", name="i")
    return table


@pytest.mark.parametrize("statement", COMMITS + OTHER_WRITES, ids=short)
def test_a_store_that_ignores_the_condition_takes_no_write(lake, careless, sql, statement):
    table = indexed(lake)
    careless.forget()
    refused = sql.fails(statement.format(t=table))
    assert "create-if-absent" in refused.message
    assert refused.status != "UNKNOWN"
    assert careless.requests("PUT", MANIFEST) == []
    assert (table.versions, table.open().tags.list(), table.open().branches.list()) == ([1, 2], {}, {})
    assert sql.fails(f"SELECT * FROM {table}_new").name == "ERR_TABLE_NOT_FOUND"


@pytest.mark.parametrize("mode", ["create", "append", "replace", "create_append"])
def test_nor_an_ingest(lake, careless, sql, mode):
    table = lake.name("s3") if mode == "create" else lake.table(pairs([1]), "s3")
    careless.forget()
    refused = failure(lambda: sql.ingest(table.name, pairs([9]), mode, catalog_name="s3"))
    assert "create-if-absent" in refused.message
    assert careless.requests("PUT", MANIFEST) == []


def test_such_a_store_is_read_without_a_write(lake, careless, sql):
    table = indexed(lake)
    careless.forget()
    assert sql.rows(f"SELECT * FROM {table} ORDER BY id") == table.rows()
    assert sql.value(f"SELECT count(*) FROM {table}@incr()") == 2
    assert careless.requests("PUT|POST|DELETE") == []


def test_each_store_is_judged_by_itself(lake, sql):
    table = lake.table(pairs([1]), "s3")
    for key in 2, 3:
        sql.execute(f"INSERT INTO direct.default.{table.name} VALUES ({key}, 0)")
        assert "create-if-absent" in sql.fails(f"INSERT INTO {table} VALUES (9, 9)").message
    assert table.ids() == [1, 2, 3]
    assert sql.column("SHOW DATABASES FROM s3") == ["default"]


def test_an_outage_at_the_first_write_is_no_verdict(lake):
    table, sql = lake.table(pairs([1]), "s3"), lake.serve().sql
    outage = lake.proxy.on("PUT", when=lambda request: "/data/" not in request.path).fail(500)
    assert sql.fails(f"INSERT INTO {table} VALUES (2, 2)").name == "ERR_STORAGE"
    outage.release()
    sql.execute(f"INSERT INTO {table} VALUES (3, 3)")
    assert table.ids() == [1, 3]


@pytest.mark.parametrize(
    ("statement", "times"),
    [(COMMITS[0], 2), *((COMMITS[n], 1) for n in (0, 2, 7, 9, 14, 16))],
    ids=lambda value: short(str(value)),
)
def test_a_put_that_the_store_calls_conflicting_is_sent_again(lake, statement, times):
    table, twin = indexed(lake), indexed(lake)
    lake.sql.execute(statement.format(t=twin))
    busy = lake.proxy.on("PUT", MANIFEST, times=times).fail(409, BUSY_KEY)
    lake.sql.execute(statement.format(t=table))
    assert len(busy.hits) == times
    assert (table.rows(), table.versions) == (twin.rows(), twin.versions)
    if "_new" in statement:
        assert lake.sql.rows(f"SELECT * FROM {table}_new") == [(1,)]


def test_the_rival_behind_such_a_conflict_may_land_before_the_next_try(lake):
    table = lake.table(pairs([1]), "s3")

    def overtake(request, forward):
        table.open().update({"v": "v + 100"})
        return forward(request)

    lake.proxy.on("PUT", MANIFEST, times=1).fail(409, BUSY_KEY)
    lake.proxy.on("PUT", MANIFEST, times=1).handle(overtake)
    lake.sql.execute(f"UPDATE {table} SET v = v + 1")
    assert table.rows() == [(1, 111)]
