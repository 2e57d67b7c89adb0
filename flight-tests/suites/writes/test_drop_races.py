"""`DROP TABLE` on an object store takes many requests. Whatever comes between them, no table is left half."""

import itertools
from concurrent.futures import wait

import pytest

from harness.client import Failure
from harness.lake import pairs
from harness.wait import wait_until

WRITES = {
    "insert": "INSERT INTO {t} VALUES (9, 9)",
    "update": "UPDATE {t} SET v = 0",
    "add column": "ALTER TABLE {t} ADD COLUMN w INT",
    "optimize": "OPTIMIZE TABLE {t}",
}
RETRYABLE = ("ABORTED", "UNAVAILABLE")
# A statement may wait for the one that is held. It is given this long to finish first.
PATIENCE = 1


@pytest.fixture(scope="module")
def second(module_lake):
    return module_lake.serve()


def two_versions(lake):
    table = lake.table(pairs([1]), "s3")
    table.write(pairs([2]))
    return table


def failed(future):
    return Failure.of(error) if (error := future.exception()) else None


def is_listed(sql, table):
    return table.name in sql.column("SHOW TABLES FROM s3.default")


def create(table):
    return f"CREATE TABLE {table} AS SELECT 7 AS id"


def assert_is_new(sql, table):
    """The table is the one of `create`, has nothing of an earlier one, and takes writes."""
    assert sql.rows(f"SELECT * FROM {table}") == table.rows() == [(7,)]
    assert table.open().tags.list() == {}
    assert all(table.rows(version) == [(7,)] for version in table.versions)
    sql.execute(f"INSERT INTO {table} VALUES (8)")
    assert table.ids() == [7, 8]


def hold_write(lake, background, table, write):
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    writing = background.submit(lake.server.connect().execute, WRITES[write].format(t=table))
    held.wait()
    return held, writing


@pytest.mark.parametrize(
    ("write", "elsewhere"), [("insert", False), *((write, True) for write in WRITES)], ids=str
)
def test_a_held_commit_does_not_bring_a_dropped_table_back(lake, second, background, write, elsewhere):
    table, sql = two_versions(lake), second.sql if elsewhere else lake.sql
    held, writing = hold_write(lake, background, table, write)
    dropping = background.submit(sql.execute, f"DROP TABLE {table}")
    wait([dropping], PATIENCE)
    held.release()
    wait([writing])
    if refused := failed(dropping):
        assert (refused.status in RETRYABLE, failed(writing)) == (True, None)
        assert sql.column(f"SELECT id FROM {table} ORDER BY id") == table.ids()
        sql.execute(f"DROP TABLE {table}")
    assert (table.exists(), is_listed(sql, table)) == (False, False)
    assert sql.fails(f"SELECT * FROM {table}").name == "ERR_TABLE_NOT_FOUND"
    sql.execute(create(table))
    assert_is_new(sql, table)


@pytest.mark.parametrize("versions", [1, 2])
def test_a_held_commit_does_not_land_in_the_next_table_of_that_name(lake, second, background, versions):
    table = lake.table(pairs([1]), "s3") if versions == 1 else two_versions(lake)
    held, writing = hold_write(lake, background, table, "update")

    def start_anew():
        second.sql.execute(f"DROP TABLE {table}")
        second.sql.execute(f"CREATE TABLE {table} AS SELECT 7 AS id, 0 AS v")

    renewing = background.submit(start_anew)
    wait([renewing], PATIENCE)
    held.release()
    wait([writing])
    if refused := failed(renewing):
        assert refused.status in RETRYABLE
        second.sql.execute(f"DROP TABLE IF EXISTS {table}")
        second.sql.execute(f"CREATE TABLE {table} AS SELECT 7 AS id, 0 AS v")
    assert second.sql.rows(f"SELECT * FROM {table}") == table.rows() == [(7, 0)]


def from_the_first_write():
    methods = set()

    def matches(request):
        methods.add(request.method)
        return not methods <= {"GET", "HEAD"}

    return matches


def steps(lake):
    """For each request of a drop, from its first write on: a new table, and a rule to catch the request."""
    for step in itertools.count():
        table = two_versions(lake)
        table.open().tags.create("old", 1)
        rule = lake.proxy.on(when=from_the_first_write(), skip=step, times=1)
        yield table, rule
        lake.proxy.clear()
        if not rule.hits:
            assert step > 1
            return


def until_caught(rule, statement):
    wait_until(lambda: rule.hits or statement.done(), "the drop to go on")


def test_a_table_created_during_a_drop_is_refused_or_stays_whole(lake, second, background):
    for table, rule in steps(lake):
        rule.hold()
        dropping = background.submit(lake.sql.execute, f"DROP TABLE {table}")
        until_caught(rule, dropping)
        if not rule.hits:
            rule.release()
        creating = background.submit(second.sql.execute, create(table))
        wait([creating], PATIENCE)
        rule.release()
        assert failed(dropping) is None, rule.hits
        if refused := failed(creating):
            assert refused.status in ("ALREADY_EXISTS", *RETRYABLE), (rule.hits, refused)
            assert not table.exists(), rule.hits
            second.sql.execute(create(table))
        assert table.exists(), rule.hits
        assert_is_new(second.sql, table)


def test_a_creation_that_began_before_a_drop_is_refused_or_stays_whole(lake, second, background):
    table = lake.name("s3")
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    creating = background.submit(lake.sql.execute, create(table))
    held.wait()
    table.write(pairs([1]), "create")
    dropping = background.submit(second.sql.execute, f"DROP TABLE {table}")
    wait([dropping], PATIENCE)
    held.release()
    assert failed(dropping) is None
    if failed(creating):
        assert not table.exists()
        second.sql.execute(create(table))
    assert_is_new(second.sql, table)


def assert_whole_or_gone(sql, table, where):
    """Dropping it again is all that it takes to free the name."""
    if table.exists() and "lancegate.dropped" not in table.open().metadata:
        assert sql.column(f"SELECT id FROM {table} ORDER BY id") == [1, 2], where
    else:
        assert sql.fails(f"SELECT * FROM {table}").name == "ERR_TABLE_NOT_FOUND", where
    sql.execute(f"DROP TABLE IF EXISTS {table}")
    sql.execute(create(table))
    assert_is_new(sql, table)


def test_a_drop_that_loses_its_store_leaves_the_table_whole_or_gone(lake, second, background):
    for table, rule in steps(lake):
        rule.fail(500)
        lake.proxy.on(when=lambda _, rule=rule: bool(rule.hits)).fail(500)
        wait([background.submit(lake.sql.execute, f"DROP TABLE {table}")])
        lake.proxy.clear()
        assert_whole_or_gone(second.sql, table, rule.hits)


@pytest.mark.parametrize("deleting", ["_versions/", "data/"])
def test_a_drop_whose_replica_dies_leaves_the_table_whole_or_gone(lake, second, background, deleting):
    table, doomed = two_versions(lake), lake.serve()

    def die(request, forward):
        doomed.kill()

    key = f"{table.name}.lance/{deleting}"
    rule = lake.proxy.on("POST|DELETE", when=lambda r: key in r.path + r.body.decode(), times=1).handle(die)
    # Not ADBC, whose cursors cannot be closed once their server is dead.
    assert background.submit(doomed.flight.info, f"DROP TABLE {table}").exception()
    assert_whole_or_gone(second.sql, table, rule.wait())
