"""Tags, branches, RESTORE, OPTIMIZE and VACUUM."""

import random
from pathlib import Path

import pyarrow as pa
import pytest
from lance.file import LanceFileReader

from harness.lake import PLACES, pairs
from harness.stamps import HOUR, now, restamp


def overwritten(lake, versions, place="local"):
    """A table whose version n holds only the id n."""
    table = lake.table(pairs([1]), place)
    for version in range(2, versions + 1):
        table.write(pairs([version]), "overwrite")
    return table


def size(table):
    return sum(path.stat().st_size for path in Path(table.uri).rglob("*") if path.is_file())


@pytest.mark.parametrize("place", ["local", "s3", "managed"])
def test_tags(lake, place):
    table, sql = overwritten(lake, 2, place), lake.sql
    sql.execute(f"ALTER TABLE {table} CREATE TAG newest")
    sql.execute(f"ALTER TABLE {table} CREATE TAG v1 AS OF VERSION 1")
    assert sql.fails(f"ALTER TABLE {table} CREATE TAG v1").status == "ALREADY_EXISTS"
    assert sql.fails(f"ALTER TABLE {table} CREATE TAG v9 AS OF VERSION 9").status == "NOT_FOUND"
    assert {name: tag["version"] for name, tag in table.open().tags.list().items()} == {"newest": 2, "v1": 1}
    assert sql.value(f"SELECT id FROM {table}@tag(v1)") == 1

    sql.execute(f"ALTER TABLE {table} DROP TAG v1")
    assert list(table.open().tags.list()) == ["newest"]
    assert sql.fails(f"ALTER TABLE {table} DROP TAG v1").status == "NOT_FOUND"
    assert table.versions == [1, 2]


@pytest.mark.parametrize("place", ["local", "s3", "managed"])
def test_branches(lake, place):
    table, sql = overwritten(lake, 2, place), lake.sql
    dev = table.on("dev")
    assert sql.fails(f"INSERT INTO {dev} VALUES (7, 7)").status == "NOT_FOUND"
    sql.execute(f"ALTER TABLE {table} CREATE BRANCH dev AS OF VERSION 1")
    assert sql.fails(f"ALTER TABLE {table} CREATE BRANCH dev").status == "ALREADY_EXISTS"
    sql.execute(f"INSERT INTO {dev} VALUES (7, 7)")
    assert (dev.ids(), table.ids()) == ([1, 7], [2])

    sql.execute(f"ALTER TABLE {table} DROP BRANCH dev")
    assert table.open().branches.list() == {}
    assert sql.fails(f"ALTER TABLE {table} DROP BRANCH dev").status == "NOT_FOUND"
    sql.execute(f"ALTER TABLE {table} CREATE BRANCH dev")
    assert sql.column(f"SELECT id FROM {dev}") == dev.ids() == [2]


@pytest.mark.parametrize("place", PLACES)
def test_restore_is_a_new_version(lake, place):
    table = overwritten(lake, 2, place)
    lake.sql.execute(f"ALTER TABLE {table} DROP COLUMN v")
    assert lake.sql.fails(f"RESTORE TABLE {table} TO VERSION AS OF 9").status == "NOT_FOUND"
    lake.sql.execute(f"RESTORE TABLE {table} TO VERSION AS OF 1")
    assert (table.version, table.rows()) == (4, [(1, 10)])
    lake.sql.execute(f"INSERT INTO {table} VALUES (5, 50)")
    assert lake.sql.rows(f"SELECT * FROM {table} ORDER BY id") == table.rows() == [(1, 10), (5, 50)]


@pytest.mark.parametrize("place", PLACES)
def test_optimize_compacts_and_keeps_the_rows(lake, place):
    table = lake.table(pairs(range(8)), place, max_rows_per_file=2)
    table.open().delete("id = 3")
    before = table.rows()
    [result] = lake.sql.dicts(f"OPTIMIZE TABLE {table}")
    assert result == {"fragments_removed": 4, "fragments_added": 1, "indexes_refreshed": 0}
    assert (table.rows(), len(table.open().get_fragments())) == (before, 1)
    version = table.version
    assert lake.sql.rows(f"OPTIMIZE TABLE {table}") == [(0, 0, 0)]
    assert table.version == version


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("kind", ["BTREE", "BITMAP", "NGRAM", "INVERTED"])
def test_optimize_refreshes_indexes_without_damaging_them(lake, kind, stable):
    table = lake.table(pa.table({"id": range(4), "x": ["oak"] * 4}), stable=stable, max_rows_per_file=2)
    table.open().create_scalar_index("x", kind, name="i")

    def oaks():
        search = {"NGRAM": {"filter": "contains(x, 'oak')"}, "INVERTED": {"full_text_query": "oak"}}
        found = table.open().to_table(**search.get(kind, {"filter": "x = 'oak'"}))
        return sorted(found["id"].to_pylist())

    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    lake.sql.execute(f"DELETE FROM {table} WHERE id = 0")
    lake.sql.execute(f"UPDATE {table} SET x = 'elm' WHERE id = 1")
    lake.sql.execute(f"INSERT INTO {table} VALUES (4, 'oak')")
    assert oaks() == [2, 3, 4]
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    assert oaks() == [2, 3, 4]
    assert table.open().stats.index_stats("i")["num_unindexed_rows"] == 0


def test_vacuum_leaves_managed_versions_to_their_namespace(lake):
    table = overwritten(lake, 2, "managed")
    assert lake.sql.fails(f"VACUUM {table} RETAIN 0 HOURS").status == "UNIMPLEMENTED"
    assert table.versions == [1, 2]


@pytest.mark.parametrize("place", ["local", "s3", "branch"])
def test_vacuum_removes_replaced_versions(lake, place):
    table = overwritten(lake, 3, place)
    [planned] = lake.sql.dicts(f"VACUUM {table} RETAIN 0 HOURS DRY RUN")
    assert (planned["versions_removed"], planned["dry_run"], table.versions) == (2, True, [1, 2, 3])
    assert lake.sql.dicts(f"VACUUM {table} RETAIN 0 HOURS") == [planned | {"dry_run": False}]
    assert (table.versions, table.ids()) == ([3], [3])
    if place == "branch":
        assert table.on(None).ids() == [1]


def test_vacuum_keeps_what_tags_and_branches_need(lake):
    table = overwritten(lake, 5)
    table.open().tags.create("kept", 2)
    table.open().create_branch("dev", 3)
    table.on("dev").write(pairs([7]))
    before = size(table)
    [result] = lake.sql.dicts(f"VACUUM {table} RETAIN 0 HOURS")
    assert result["bytes_removed"] == before - size(table) > 0
    assert not {1, 4} & set(table.versions)
    assert (table.rows(2), table.on("dev").ids(), table.ids()) == ([(2, 20)], [3, 7], [5])


def test_retention_counts_from_when_a_version_was_replaced(lake):
    table = overwritten(lake, 4)
    for version, age in (1, 900), (2, 800), (3, 100), (4, 2):
        restamp(table, version, now() - age * HOUR)
    for retain, left in ("", [2, 3, 4]), ("RETAIN 3 HOURS", [3, 4]), ("RETAIN 1 HOURS", [4]):
        lake.sql.execute(f"VACUUM {table} {retain}")
        assert table.versions == left


def test_a_short_retention_is_refused_by_default(lake):
    table = overwritten(lake, 2)
    refused = lake.serve({"limits": {}}).sql.fails(f"VACUUM {table} RETAIN 23 HOURS")
    assert "min_vacuum_retention" in refused.message
    assert table.versions == [1, 2]


def test_a_ticket_whose_version_was_vacuumed_fails_clearly(lake):
    table, client = lake.table(pairs([1])), lake.server.flight
    ticket = client.ticket(f"SELECT * FROM {table}")
    table.write(pairs([2]), "overwrite")
    lake.sql.execute(f"VACUUM {table} RETAIN 0 HOURS")
    refused = client.fails(lambda: client.get(ticket))
    assert (refused.status, refused.name) == ("NOT_FOUND", "ERR_SNAPSHOT_NOT_FOUND")
    assert "version 1" in refused.message


def test_no_large_row_gets_a_page_of_its_own(lake):
    """A reader loads all such pages at once, so OPTIMIZE would need the memory of the whole fragment."""
    noise = random.Random(1)
    values = [noise.randbytes(9 << 20) for _ in range(6)]
    table = lake.name()
    rows = [pa.record_batch({"id": [id], "b": [value]}) for id, value in enumerate(values)]
    lake.sql.ingest(table.name, pa.RecordBatchReader.from_batches(rows[0].schema, rows), "create")
    lake.sql.execute(f"UPDATE {table} SET id = id + 10 WHERE id < 4")
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    files = list(Path(table.uri, "data").iterdir())
    pages = [page for file in files for page in LanceFileReader(str(file)).metadata().columns[1].pages]
    assert (len(files), ["ConstantLayout" in page.encoding for page in pages].count(True)) == (3, 0)
    assert table.rows() == sorted((id + 10 * (id < 4), value) for id, value in enumerate(values))
