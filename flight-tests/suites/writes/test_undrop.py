"""A dropped table is kept for `limits.min_vacuum_retention`, and `UNDROP TABLE` brings all of it back."""

import itertools
from concurrent.futures import wait
from contextlib import closing

import pytest

from harness.credentials import SECRET, token
from harness.lake import Lake, pairs
from harness.stamps import cut, millis
from harness.wait import wait_until

KEEPING = {"limits": {"min_vacuum_retention": "24h"}}
places = pytest.mark.parametrize("place", ["local", "s3"])


@pytest.fixture(scope="module")
def sql(module_lake):
    return module_lake.serve(KEEPING).sql


@pytest.fixture(scope="module")
def second(module_lake):
    return module_lake.serve(KEEPING).sql


def drops(sql, table):
    """The ids under which the table is kept, the earliest first."""
    listed = sql.dicts(f"SHOW DROPPED TABLES FROM {table.catalog}.default")
    return sorted(row["id"] for row in listed if row["table_name"] == table.name)


def files(lake, place, folder):
    if place == "s3":
        return lake.bucket.keys(f"warehouse/{folder}")
    return sorted(path for path in (lake.warehouse / folder).rglob("*") if path.is_file())


def content(table):
    dataset = table.open()
    return (
        {version: table.rows(version) for version in table.versions},
        {name: tag["version"] for name, tag in dataset.tags.list().items()},
        {name: table.on(name).rows() for name in dataset.branches.list()},
    )


@places
def test_versions_tags_branches_and_indexes_come_back(lake, sql, second, place):
    table = lake.table(pairs([1, 2]), place)
    table.open().create_scalar_index("id", "BTREE", name="i")
    table.open().delete("id = 1")
    table.open().tags.create("old", 1)
    table.open().create_branch("dev")
    table.on("dev").write(pairs([3]))
    before, stored = content(table), files(lake, place, f"{table.name}.lance")
    start = cut()
    sql.execute(f"DROP TABLE {table}")
    assert (table.exists(), files(lake, place, f"{table.name}.lance")) == (False, [])
    assert second.fails(f"SELECT * FROM {table}").name == "ERR_TABLE_NOT_FOUND"
    assert second.column(f"SHOW DATABASES FROM {table.catalog}") == sql.column("SHOW DATABASES FROM managed")
    [row] = second.dicts(f"SHOW DROPPED TABLES FROM {table.catalog}.default")[:1]
    assert (row["table_name"], start <= millis(row["dropped_at"]) <= cut()) == (table.name, True)

    second.execute(f"UNDROP TABLE {table}")
    assert (content(table), files(lake, place, f"{table.name}.lance")) == (before, stored)
    assert (drops(sql, table), files(lake, place, f".dropped/files/{row['id']}")) == ([], [])
    assert sql.rows(f"SELECT * FROM {table}@tag(old) WHERE id = 1") == [(1, 10)]
    assert sql.column(f"SELECT id FROM {table.on('dev')} ORDER BY id") == [2, 3]
    assert "lanceScalarIndex=i" in sql.explain(f"SELECT * FROM {table} WHERE id = 2")
    sql.execute(f"INSERT INTO {table} VALUES (4, 40)")
    assert (table.ids(), table.version) == ([2, 4], 4)


@places
def test_a_table_whose_first_version_is_gone_comes_back_without_it(lake, sql, place):
    table = lake.table(pairs([1]), place)
    table.write(pairs([2]))
    # Left running, a replica that keeps nothing would empty the trash under the later tests.
    with closing(lake.serve()) as keeping_nothing:
        keeping_nothing.sql.execute(f"VACUUM {table} RETAIN 0 HOURS")
    sql.execute(f"DROP TABLE {table}")
    sql.execute(f"UNDROP TABLE {table}")
    assert (table.versions, table.ids()) == ([2], [1, 2])


@places
def test_the_name_is_free_and_an_id_chooses_among_its_drops(lake, sql, place):
    table = lake.name(place)
    for number in (1, 2, 3):
        table.write(pairs([number]), "create")
        assert sql.column(f"SELECT id FROM {table}") == [number]
        sql.execute(f"DROP TABLE {table}")
    first, middle, _ = drops(sql, table)
    sql.execute(f"UNDROP TABLE {table}")
    assert sql.column(f"SELECT id FROM {table}") == table.ids() == [3]

    assert sql.fails(f"UNDROP TABLE {table} ID {first}").status == "ALREADY_EXISTS"
    assert (table.ids(), drops(sql, table)) == ([3], [first, middle])
    sql.execute(f"DROP TABLE {table} PURGE")
    assert sql.fails(f"UNDROP TABLE {table} ID {first + 1}").name == "ERR_TABLE_NOT_FOUND"
    sql.execute(f"UNDROP TABLE {table} ID {first}")
    assert sql.column(f"SELECT id FROM {table}") == table.ids() == [1]
    assert drops(sql, table) == [middle]


def test_what_pandas_replaced_comes_back(lake, sql):
    table = lake.table(pairs([1]))
    table.open().tags.create("old", 1)
    before = content(table)
    pairs([2]).to_pandas().to_sql(table.name, sql.connection, if_exists="replace", index=False)
    [original] = drops(sql, table)
    sql.execute(f"DROP TABLE {table}")
    sql.execute(f"UNDROP TABLE {table} ID {original}")
    assert content(table) == before


@pytest.mark.parametrize(("place", "how"), [("local", "PURGE"), ("s3", "PURGE"), ("managed", "")])
def test_a_purge_or_a_namespace_keeps_nothing(lake, sql, place, how):
    table = lake.table(pairs([1]), place)
    kept = files(lake, place, ".dropped")
    sql.execute(f"DROP TABLE {table} {how}")
    assert (table.exists(), drops(sql, table), files(lake, place, ".dropped")) == (False, [], kept)
    assert sql.fails(f"UNDROP TABLE {table}").name == "ERR_TABLE_NOT_FOUND"


def test_any_replica_removes_the_files_when_their_time_is_up(tmp_path, bucket, serve):
    with Lake(tmp_path, bucket, serve) as own:
        dropper = own.serve(KEEPING).sql
        tables = {place: own.table(pairs([1]), place) for place in ("local", "s3")}
        for place, table in tables.items():
            dropper.execute(f"DROP TABLE {table}")
            assert files(own, place, ".dropped/files")
        own.serve({"limits": {"min_vacuum_retention": "1s"}})
        wait_until(lambda: not any(files(own, place, ".dropped") for place in tables), "the files to go")
        for table in tables.values():
            assert dropper.fails(f"UNDROP TABLE {table}").name == "ERR_TABLE_NOT_FOUND"


def test_it_needs_alter_and_the_list_hides_what_the_caller_may_not_see(lake, sql):
    granted, hidden = lake.table(pairs([1])), lake.table(pairs([2]))
    for table in (granted, hidden):
        sql.execute(f"DROP TABLE {table}")
    roles = {right: {right: [str(granted)]} for right in ("read", "write", "alter")}
    server = lake.serve(KEEPING | {"auth": {"secret": SECRET, "roles": roles}})
    user, owner = server.connect(token=token("read", "write")), server.connect(token=token("alter"))
    assert user.column("SHOW DROPPED TABLES") == owner.column("SHOW DROPPED TABLES") == [granted.name]
    assert user.fails(f"UNDROP TABLE {granted}").name == "ERR_PERMISSION_DENIED"
    for choice in ("", f"ID {drops(sql, hidden)[0]}"):
        assert owner.fails(f"UNDROP TABLE {hidden} {choice}").name == "ERR_TABLE_NOT_FOUND"
    assert (granted.exists(), hidden.exists()) == (False, False)
    owner.execute(f"UNDROP TABLE {granted}")
    assert granted.ids() == [1]


def test_a_read_only_catalog_refuses(lake, sql, serve):
    table = lake.table(pairs([1]))
    sql.execute(f"DROP TABLE {table}")
    reader = serve(config={"catalogs": {"lance": {"warehouse": lake.warehouse, "read_only": True}}}).sql
    assert (reader.fails(f"UNDROP TABLE {table}").name, table.exists()) == ("ERR_READ_ONLY", False)


@pytest.mark.parametrize("catalog", ["lance", "s3"])
def test_a_database_can_be_dropped_after_its_tables_and_they_come_back_to_a_new_one(sql, catalog):
    sql.execute(f"CREATE DATABASE {catalog}.shop")
    sql.execute(f"CREATE TABLE {catalog}.shop.orders AS SELECT 7 AS id")
    sql.execute(f"DROP TABLE {catalog}.shop.orders")
    assert "orders" not in sql.column(f"SHOW DROPPED TABLES FROM {catalog}.default")
    sql.execute(f"DROP DATABASE {catalog}.shop")
    assert sql.fails(f"UNDROP TABLE {catalog}.shop.orders").status == "NOT_FOUND"
    sql.execute(f"CREATE DATABASE {catalog}.shop")
    sql.execute(f"UNDROP TABLE {catalog}.shop.orders")
    assert sql.rows(f"SELECT * FROM {catalog}.shop.orders") == [(7,)]
    sql.execute(f"DROP TABLE {catalog}.shop.orders PURGE")
    sql.execute(f"DROP DATABASE {catalog}.shop")


@pytest.mark.parametrize("verb", ["DROP", "UNDROP"])
def test_one_that_loses_its_store_at_any_write_loses_nothing(lake, sql, second, background, verb):
    table = lake.table(pairs([1]), "s3")
    table.open().update_config({"second": "version"})
    table.open().tags.create("old", 1)
    before = content(table)
    for step in itertools.count():
        if verb == "UNDROP":
            sql.execute(f"DROP TABLE {table}")
        rule = lake.proxy.on("PUT|POST|DELETE", skip=step, times=1).fail(500)
        lake.proxy.on(when=lambda _, rule=rule: bool(rule.hits)).fail(500)
        running = background.submit(sql.execute, f"{verb} TABLE {table}")
        wait([running])
        lake.proxy.clear()
        is_there = table.exists() and "lancegate.dropped" not in table.open().metadata
        assert running.exception() or is_there == (verb == "UNDROP"), rule.hits
        if not is_there:
            assert second.fails(f"SELECT * FROM {table}").name == "ERR_TABLE_NOT_FOUND", rule.hits
            second.execute(f"DROP TABLE IF EXISTS {table}")
            second.execute(f"UNDROP TABLE {table}")
        assert content(table) == before, rule.hits
        if not rule.hits:
            assert step > 5
            return
