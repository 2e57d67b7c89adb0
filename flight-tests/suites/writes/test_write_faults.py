"""Fails the Nth call to storage, for every N and each kind of write. What the client is told must be true."""

import itertools

import adbc_driver_manager
import pytest

from harness.client import Failure
from harness.lake import pairs
from suites.faults.disk import FailingDisk

MERGE = (
    "MERGE INTO {t} t USING (VALUES (1), (9)) s(id) ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET v = t.v + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0)"
)
CATALOG = 'CREATE CATALOG {t.name} PROPERTIES ("lance.catalog.type"="filesystem", "warehouse"="{t.uri}")'


def ingest(mode):
    return lambda sql, table: sql.ingest(table.name, pairs([9]), mode, catalog_name=table.catalog)


def insert_bound_rows(sql, table):
    with sql.connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {table} VALUES (?, ?)", [(8, 8), (9, 9)])


WRITES = {
    "create": "CREATE TABLE {t} AS SELECT 1 AS id",
    "create empty": "CREATE TABLE {t} (id BIGINT)",
    "replace": "CREATE OR REPLACE TABLE {t} AS SELECT 1 AS id",
    "ingest": ingest("append"),
    "create by ingest": ingest("create"),
    "create by appending ingest": ingest("create_append"),
    "replace by ingest": ingest("replace"),
    "insert": "INSERT INTO {t} VALUES (9, 9)",
    "insert bound rows": insert_bound_rows,
    "overwrite": "INSERT OVERWRITE {t} VALUES (9, 9)",
    "update": "UPDATE {t} SET v = v + 1 WHERE id = 1",
    "update on a branch": "UPDATE {t}@branch(dev) SET v = v + 1 WHERE id = 1",
    "delete": "DELETE FROM {t} WHERE id = 1",
    "merge": MERGE,
    "truncate": "TRUNCATE {t}",
    "add column": "ALTER TABLE {t} ADD COLUMN w INT",
    "drop column": "ALTER TABLE {t} DROP COLUMN v",
    "rename column": "ALTER TABLE {t} RENAME COLUMN v TO w",
    "restore": "RESTORE TABLE {t} TO VERSION AS OF 1",
    "optimize": "OPTIMIZE TABLE {t}",
    "tag": "ALTER TABLE {t} CREATE TAG v2",
    "replace tag": "ALTER TABLE {t} CREATE OR REPLACE TAG v2 AS OF VERSION 1",
    "drop tag": "ALTER TABLE {t} DROP TAG v2",
    "branch": "ALTER TABLE {t} CREATE BRANCH dev",
    "drop branch": "ALTER TABLE {t} DROP BRANCH dev",
    "vacuum": "VACUUM {t} RETAIN 0 HOURS",
    "drop": "DROP TABLE {t}",
    "create database": "CREATE DATABASE {t.catalog}.{t.name}",
    "drop database": "DROP DATABASE {t.catalog}.{t.name}",
    "create catalog": CATALOG,
    "drop catalog": "DROP CATALOG {t.name}",
}
# The write that makes what another works on.
NEEDS = {
    "update on a branch": "branch",
    "replace tag": "tag",
    "drop tag": "tag",
    "drop branch": "branch",
    "drop database": "create database",
    "drop catalog": "create catalog",
}
# The other writes make the same calls to a disk as one of these.
ON_DISK = [
    "create",
    "ingest",
    "update",
    "optimize",
    "replace tag",
    "create empty",
    "add column",
    "tag",
    "drop tag",
    "branch",
    "drop branch",
    "vacuum",
    "drop",
    "create database",
    "drop database",
    "create catalog",
    "drop catalog",
]
MANIFEST = r"_versions/.*\.manifest"


def fresh(lake, kind, place="s3"):
    """The table to write to. A database or a catalog borrows the name of one that is not there."""
    if NEEDS.get(kind, kind).startswith("create"):
        return lake.name(place)
    table = lake.table(pairs([1, 2]), place)
    table.write(pairs([3]))
    return table


def content(dataset):
    return dataset.to_table().sort_by("id").to_pylist(), len(dataset.get_fragments())


def state(sql, kind, table):
    """All that a reader can tell, but for the newest version's number: a compaction reserves one first."""
    if kind.endswith("database"):
        return table.name in sql.column(f"SHOW DATABASES FROM {table.catalog}")
    if kind.endswith("catalog"):
        return table.name in sql.column("SHOW CATALOGS")
    if not table.exists():
        return None
    dataset = table.open()
    tags = {name: tag["version"] for name, tag in dataset.tags.list().items()}
    branches = {name: content(table.on(name).open()) for name in dataset.branches.list()}
    return content(dataset), tags, branches, dataset.version_refs()[0]["version"]


def attempt(sql, kind, table):
    """The failure, if the write reports one."""
    try:
        if callable(write := WRITES[kind]):
            write(sql, table)
        else:
            sql.execute(write.format(t=table))
    except adbc_driver_manager.Error as error:
        return Failure.of(error)
    return None


class FailingRequests:
    """Does to the requests through a proxy what `FailingDisk` does to calls."""

    def __init__(self, proxy):
        self.proxy = proxy

    def fail(self, skip, *, after, lasting):
        fault = self.fault = self.proxy.on(skip=skip, times=1).fail(500, after=after)
        if lasting:
            self.proxy.on(when=lambda _: bool(fault.hits)).fail(500)

    def mend(self):
        self.proxy.clear()
        return "".join(f"{hit.method} {hit.path.split('?')[0]}" for hit in self.fault.hits)


def has_effect(call):
    """Whether a reader could tell that the call ran before it failed."""
    return not call.startswith(("GET", "HEAD", "fsync")) and not call.endswith(("/list", "/describe"))


def sweep(lake, sql, storage, kind, place):
    def prepare():
        table = fresh(lake, kind, place)
        if kind in NEEDS:
            assert attempt(sql, NEEDS[kind], table) is None
        return table

    table = prepare()
    before = state(sql, kind, table)
    assert attempt(sql, kind, table) is None
    after = found = state(sql, kind, table)
    assert after != before

    def trial(n, took_effect, lasting):
        nonlocal table, found
        # A table that the last trial left alone also shows that its leftovers are in no write's way.
        # On disk they include folders, and a write that need not make those would shift the count.
        if found != before or place == "local":
            if kind.endswith("database") and place != "local":
                # Finding a database lists the others, so one that stayed would shift the count too.
                sql.execute(f"DROP DATABASE IF EXISTS {table.catalog}.{table.name}")
            table = prepare()
        storage.fail(n, after=took_effect, lasting=lasting)
        try:
            failed = attempt(sql, kind, table)
        finally:
            hit = storage.mend()
        found = state(sql, kind, table)
        story = f"call {n} ({hit}), {took_effect=}, {lasting=}: {failed}"
        assert hit or failed is None, story
        if failed is None:
            assert found == after, story
        elif failed.name == "ERR_WRITE_PARTLY_APPLIED":
            assert kind in ("vacuum", "optimize", "drop", "drop database"), story
            again = attempt(sql, kind, table)
            assert again is None or (kind.startswith("drop") and again.status == "NOT_FOUND"), story
            found = state(sql, kind, table)
            assert found == after, story
        elif failed.name == "ERR_WRITE_OUTCOME_UNKNOWN":
            assert (failed.status, found in (before, after)) == ("UNKNOWN", True), story
            if kind == "branch" and found == before:
                # Its first version may be there without its name.
                sql.execute(f"ALTER TABLE {table} DROP BRANCH IF EXISTS dev")
        else:
            assert failed.name in ("ERR_STORAGE", "ERR_NAMESPACE"), story
            assert found == before, story
        if kind == "create catalog" and found == before:
            # All catalogs share a chain of records, whose next slot would collect leftovers without end.
            assert attempt(sql, kind, table) is None, story
            found = after
        return hit

    for n in itertools.count():
        if not (hit := trial(n, took_effect=False, lasting=False)):
            assert n > 0
            return
        if has_effect(hit):
            trial(n, took_effect=True, lasting=False)
            trial(n, took_effect=True, lasting=True)


@pytest.fixture(scope="module")
def all_on_s3(module_lake):
    """A client of a replica whose state, which holds catalogs and seals, is behind the proxy too."""
    return module_lake.serve(state_on_s3=True).sql


@pytest.fixture(scope="module")
def disk(module_lake, tmp_path_factory):
    return FailingDisk(module_lake.warehouse, tmp_path_factory.mktemp("disk"))


@pytest.fixture(scope="module")
def on_disk(module_lake, disk):
    return module_lake.serve(env=disk.env).sql


@pytest.mark.parametrize("kind", WRITES)
def test_each_storage_call_fails(lake, all_on_s3, kind):
    sweep(lake, all_on_s3, FailingRequests(lake.proxy), kind, "s3")


@pytest.mark.parametrize("kind", ON_DISK)
def test_each_disk_call_fails(lake, on_disk, disk, kind):
    sweep(lake, on_disk, disk, kind, "local")


@pytest.mark.parametrize("kind", ["create", "insert", "update", "drop", "create database", "drop database"])
def test_each_namespace_call_fails(lake, kind):
    sweep(lake, lake.sql, FailingRequests(lake.namespace_proxy), kind, "managed")


@pytest.mark.parametrize("kind", ["create", "ingest", "update"])
def test_a_lost_reply_is_settled_by_the_commit_id(lake, kind):
    table = fresh(lake, kind)

    def land_and_get_buried(request, forward):
        forward(request)
        table.open().update_config({"written": "later"})

    lake.proxy.on("PUT", MANIFEST, times=1).handle(land_and_get_buried)
    assert attempt(lake.sql, kind, table) is None
    assert table.version == (2 if kind == "create" else 4)


def test_a_storage_client_that_repeats_the_commit_does_not_apply_it_twice(lake):
    table = fresh(lake, "update")

    def twice(request, forward):
        forward(request)
        return forward(request)

    lake.proxy.on("PUT", MANIFEST, times=1).handle(twice)
    assert attempt(lake.sql, "update", table) is None
    assert table.rows() == [(1, 11), (2, 20), (3, 30)]


def test_a_commit_that_may_still_land_is_never_reported_as_failed(lake):
    table = fresh(lake, "update")
    lost = lake.proxy.on("PUT", MANIFEST).reset()
    failed = attempt(lake.sql, "update", table)
    assert (failed.status, failed.name) == ("UNKNOWN", "ERR_WRITE_OUTCOME_UNKNOWN")
    assert table.version == 2
    for request in lost.hits:
        lake.proxy.forward(request)
    assert lake.sql.rows(f"SELECT * FROM {table} ORDER BY id") == [(1, 11), (2, 20), (3, 30)]


def test_a_lost_commit_whose_version_another_took_is_run_again(lake):
    table = fresh(lake, "update")

    def lose_to_a_rival(request, forward):
        table.open().update({"v": "v + 100"}, "id = 1")

    lake.proxy.on("PUT", MANIFEST, times=1).handle(lose_to_a_rival)
    assert attempt(lake.sql, "update", table) is None
    assert table.rows() == [(1, 111), (2, 20), (3, 30)]


def test_a_denied_commit_is_a_definite_failure(lake):
    table = fresh(lake, "update")
    lake.proxy.on("PUT", MANIFEST).fail(403)
    assert attempt(lake.sql, "update", table).name == "ERR_STORAGE_ACCESS_DENIED"
    assert table.version == 2
