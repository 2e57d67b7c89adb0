"""A shallow clone reads its source's files, so nothing here may remove those while it needs them."""

from dataclasses import replace

import pytest

from harness.client import Failure
from harness.lake import pairs

VACUUM, DROP = "VACUUM {t} RETAIN 0 HOURS", "DROP TABLE {t}"
removals = pytest.mark.parametrize("statement", [VACUUM, DROP], ids=["vacuum", "drop"])
places = pytest.mark.parametrize("place", ["local", "s3"])


def clone_of(source, name, database=None):
    folder = source.uri.rpartition("/")[0] + (f"/{database}" if database else "")
    clone = replace(source, name=name, uri=f"{folder}/{name}.lance")
    source.open().shallow_clone(clone.uri, source.version, storage_options=source.storage)
    return clone


def assert_refused(lake, statement, source, clone):
    versions, rows = source.versions, clone.rows()
    refused = lake.sql.fails(statement.format(t=source))
    assert refused.status == "FAILED_PRECONDITION"
    assert "shallow clone" in refused.message
    assert clone.name in refused.message
    assert (source.versions, clone.rows()) == (versions, rows)


@places
@removals
@pytest.mark.parametrize("database", [None, "copies"])
def test_a_source_is_kept_until_its_clone_is_dropped(lake, place, statement, database):
    source = lake.table(pairs([1, 2]), place)
    clone = clone_of(source, f"copy_of_{source.name}", database)
    name = f"{clone.catalog}.{database or 'default'}.{clone.name}"
    lake.sql.execute(f"INSERT OVERWRITE {source} VALUES (9, 9)")
    assert_refused(lake, statement, source, clone)
    assert lake.sql.column(f"SELECT id FROM {name} ORDER BY id") == [1, 2]

    lake.sql.execute(f"DROP TABLE {name}")
    lake.sql.execute(statement.format(t=source))
    assert source.versions == [2] if statement == VACUUM else not source.exists()


@removals
@pytest.mark.parametrize("change", ["append", "delete", "overwrite"])
def test_a_clone_that_has_moved_on_still_needs_its_source(lake, statement, change):
    source = lake.table(pairs([1, 2]))
    clone = clone_of(source, f"copy_of_{source.name}")
    if change == "delete":
        clone.open().delete("id = 1")
    else:
        clone.write(pairs([3]), change)
    source.write(pairs([9]), "overwrite")
    assert_refused(lake, statement, source, clone)
    assert clone.rows(1) == [(1, 10), (2, 20)]


@removals
def test_a_clone_of_a_clone_needs_the_first_source(lake, statement):
    source = lake.table(pairs([1, 2]))
    middle = clone_of(source, f"copy_of_{source.name}")
    last = clone_of(middle, f"last_of_{source.name}")
    source.write(pairs([9]), "overwrite")
    refused = lake.sql.fails(statement.format(t=source))
    assert middle.name in refused.message or last.name in refused.message
    assert last.ids() == [1, 2]


def test_a_clone_keeps_the_deletions_that_its_source_has_replaced(lake):
    source = lake.table(pairs([1, 2, 3]))
    source.open().delete("id = 1")
    clone = clone_of(source, f"copy_of_{source.name}")
    source.open().delete("id = 2")
    try:
        lake.sql.execute(VACUUM.format(t=source))
    except lake.sql.connection.Error as error:
        assert "shallow clone" in Failure.of(error).message
    assert clone.ids() == [2, 3]


@places
@removals
def test_removing_from_a_clone_leaves_its_source_whole(lake, place, statement):
    source = lake.table(pairs([1, 2, 3]), place)
    source.open().delete("id = 3")
    source.open().create_scalar_index("id", "BTREE")
    clone = clone_of(source, f"copy_of_{source.name}")
    lake.sql.execute(f"INSERT OVERWRITE {clone} VALUES (9, 9)")
    lake.sql.execute(statement.format(t=clone))
    assert len(clone.versions) == 1 if statement == VACUUM else not clone.exists()
    assert (source.versions, source.ids()) == ([1, 2, 3], [1, 2])
    assert source.open().to_table(filter="id = 2")["v"].to_pylist() == [20]


@places
@removals
def test_the_clone_of_a_table_with_a_similar_name_is_no_obstacle(lake, place, statement):
    table = lake.table(pairs([1]), place)
    table.write(pairs([2]), "overwrite")
    other = replace(table, name=f"{table.name}.lance2", uri=f"{table.uri}2.lance")
    other.write(pairs([3]), "create")
    clone = clone_of(other, f"copy_of_{table.name}")
    lake.sql.execute(statement.format(t=table))
    assert clone.ids() == [3]


@removals
def test_a_branch_of_its_own_is_no_clone(lake, statement):
    table = lake.table(pairs([1]))
    table.open().create_branch("dev")
    table.write(pairs([2]), "overwrite")
    lake.sql.execute(statement.format(t=table))
    assert table.on("dev").ids() == [1] if statement == VACUUM else not table.exists()


def test_a_branch_is_kept_while_a_clone_reads_its_files(lake):
    source = lake.table(pairs([1]))
    lake.sql.execute(f"ALTER TABLE {source} CREATE BRANCH dev")
    lake.sql.execute(f"ALTER TABLE {source} CREATE BRANCH other")
    lake.sql.execute(f"INSERT INTO {source}@branch(dev) VALUES (2, 20)")
    clone = replace(
        source,
        name=f"copy_of_{source.name}",
        uri=source.uri.replace(source.name + ".", f"copy_of_{source.name}."),
    )
    source.open().shallow_clone(clone.uri, ("dev", None))
    assert_refused(lake, "ALTER TABLE {t} DROP BRANCH dev", source, clone)
    lake.sql.execute(f"ALTER TABLE {source} DROP BRANCH other")
    assert clone.rows() == [(1, 10), (2, 20)]
