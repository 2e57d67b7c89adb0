"""A writer may choose its files' names, so a name alone tells no cache which file it is."""

import shutil
from collections import Counter
from datetime import timedelta

import lance
import pytest
from lance.file import LanceFileWriter
from lance.fragment import DataFile, FragmentMetadata

from harness.lake import pairs, tuples
from harness.lake_fixtures import lake, module_lake
from harness.windows import between, events

__all__ = ["lake", "module_lake"]

NAME = "part-0.lance"
# Of one size, so that only their content and their time tell the files apart.
FIRST, SECOND = pairs([1, 2, 3]), pairs([7, 8, 9])


def fragment(table, data, base=None):
    """Writes the file `NAME`, into the table's own folder or into one of its bases."""
    dataset = table.open()
    folder = f"{table.uri}-base{base}" if base else f"{table.uri}/data"
    options = {"version": dataset.data_storage_version, "storage_options": table.storage}
    with LanceFileWriter(f"{folder}/{NAME}", data.schema, **options) as writer:
        writer.write_batch(data)
    return FragmentMetadata(0, [DataFile.create(dataset, NAME, base_id=base)], len(data))


def commit(table, operation):
    lance.LanceDataset.commit(table.uri, operation, table.version, storage_options=table.storage)


def append(table, data, base=None):
    commit(table, lance.LanceOperation.Append([fragment(table, data, base)]))


def with_bases(lake, place, stable=True):
    table = lake.name(place)
    bases = [lance.DatasetBasePath(f"{table.uri}-base{n}", name=f"base{n}", id=n) for n in (1, 2)]
    table.write(pairs([]), "create", initial_bases=bases, enable_stable_row_ids=stable)
    return table


def build(lake, table, data):
    """Removes the table behind the server's back, and makes it anew."""
    if table.storage:
        lake.bucket.minio.fs.delete_dir_contents(table.uri.removeprefix("s3://"), missing_dir_ok=True)
    else:
        shutil.rmtree(table.uri, ignore_errors=True)
    table.write(pairs([]), "create")
    append(table, data)


def check(sql, table):
    """Several times, since a cache may take a column only when it is read again."""
    rows = table.rows()
    for _ in range(3):
        assert sql.rows(f"SELECT * FROM {table} ORDER BY id") == rows
        assert sql.rows(f"SELECT * FROM {table} WHERE v > 75 ORDER BY id") == [r for r in rows if r[1] > 75]


@pytest.mark.parametrize("place", ["local", "s3"])
@pytest.mark.parametrize("bases", [(1, 2), (None, 1)], ids=str)
def test_one_name_in_two_bases(lake, place, bases):
    table = with_bases(lake, place)
    for data, base in zip((FIRST, SECOND), bases, strict=True):
        append(table, data, base)
        check(lake.sql, table)
    inserted = events(lake.sql.query(f"SELECT * FROM {between(table, 2, 3)}"))
    assert inserted == Counter((*row, "insert", 3) for row in tuples(SECOND))
    lake.sql.execute(f"UPDATE {table} SET v = v + 1 WHERE id = 8")
    assert table.rows() == [*tuples(FIRST), (7, 70), (8, 81), (9, 90)]


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
@pytest.mark.parametrize("how", ["overwrite", "replace the file"])
def test_a_change_to_the_same_name_in_another_base(lake, how, kind):
    table = with_bases(lake, "local", stable=False)
    append(table, FIRST, 1)
    other = fragment(table, SECOND, 2)
    if how == "overwrite":
        commit(table, lance.LanceOperation.Overwrite(SECOND.schema, [other]))
    else:
        group = lance.LanceOperation.DataReplacementGroup(0, other.files[0])
        commit(table, lance.LanceOperation.DataReplacement([group]))
    assert table.rows() == tuples(SECOND)
    wanted = [(*row, "delete", 3) for row in tuples(FIRST)] + [(*row, "insert", 3) for row in tuples(SECOND)]
    assert events(lake.sql.query(f"SELECT * FROM {between(table, 2, 3, kind)}")) == Counter(wanted)


@pytest.mark.parametrize("place", ["local", "s3"])
@pytest.mark.parametrize("dropped_here", [False, True])
def test_a_table_made_again_with_the_same_names(lake, place, dropped_here):
    table = lake.name(place)
    for data in FIRST, SECOND, pairs(range(20)):
        build(lake, table, data)
        check(lake.sql, table)
        inserted = events(lake.sql.query(f"SELECT * FROM {between(table, 1, 2)}"))
        assert inserted == Counter((*row, "insert", 2) for row in tuples(data))
        if dropped_here:
            lake.sql.execute(f"DROP TABLE {table}")


@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_name_used_again_after_cleanup(lake, place):
    table = lake.table(pairs([]), place)
    for data in FIRST, SECOND:
        append(table, data)
        check(lake.sql, table)
        table.write(pairs([]), "overwrite").cleanup_old_versions(timedelta(0))


@pytest.mark.parametrize("restart", [False, True])
def test_the_disk_cache_does_not_serve_an_earlier_table(lake, tmp_path, restart):
    table = lake.name("s3")
    config = {"cache": {"disk_path": tmp_path, "disk_bytes": "32MiB", "decoded_bytes": 0}}

    build(lake, table, FIRST)
    server = lake.serve(config)
    check(server.sql, table)
    check(server.sql, table)
    if restart:
        assert server.stop() == 0
        server = lake.serve(config)
    build(lake, table, SECOND)
    check(server.sql, table)
    server.close()
