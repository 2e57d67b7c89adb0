"""Rows in a MemWAL tier are acknowledged, yet in no version of the table until they are merged."""

import uuid

import pyarrow as pa
import pytest
from lance.mem_wal import CompactedSsTable, ShardWriter

from harness.lake import Lake, Table, pairs

KEY = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
SCHEMA = pa.schema([KEY, ("v", pa.int64())])
SHARD, OTHER_SHARD = str(uuid.UUID(int=1, version=4)), str(uuid.UUID(int=2, version=4))


def keyed(*ids: int) -> pa.Table:
    return pairs(ids).cast(SCHEMA)


def tiered(lake: Lake, place: str = "local") -> Table:
    table = lake.table(keyed(1, 2), place, stable=False)
    table.open().initialize_mem_wal()
    return table


def writer(table: Table, shard: str = SHARD) -> ShardWriter:
    return table.open().mem_wal_writer(shard, durable_write=True, max_wal_flush_interval_ms=5)


def flush(table: Table, key: int, shard: str = SHARD) -> None:
    """Closing a writer makes a generation of its rows."""
    with writer(table, shard) as log:
        log.put(keyed(key))


def merge(table: Table, key: int, generation: int, shard: str = SHARD) -> None:
    upsert = table.open().merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    upsert.mark_sstables_as_compacted([CompactedSsTable(shard, generation)]).execute(keyed(key))


def ids(lake: Lake, table: Table) -> list[int]:
    return lake.sql.column(f"SELECT id FROM {table} ORDER BY id")


def assert_refused(lake: Lake, table: Table) -> None:
    version = table.version
    for statement in (
        f"SELECT * FROM {table}",
        f"SELECT count(*) FROM {table}",
        f"SELECT v FROM {table} WHERE id = 1",
        f"DELETE FROM {table} WHERE id > 0",
        f"UPDATE {table} SET v = 0",
    ):
        assert "MemWAL" in lake.sql.fails(statement).message, statement
    assert table.version == version


@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_table_is_refused_from_a_put_until_its_merge(lake: Lake, place: str) -> None:
    table = tiered(lake, place)
    assert ids(lake, table) == [1, 2]
    with writer(table) as log:
        assert ids(lake, table) == [1, 2]
        log.put(keyed(3))
        assert_refused(lake, table)
    assert_refused(lake, table)
    merge(table, 3, generation=1)
    assert ids(lake, table) == [1, 2, 3]
    assert lake.sql.execute(f"DELETE FROM {table} WHERE id = 1") == 1


def test_a_delete_in_the_tier_counts_too(lake: Lake) -> None:
    table = tiered(lake)
    with writer(table) as log:
        log.delete(keyed(1).select(["id"]))
        assert_refused(lake, table)


def test_the_entry_that_fences_an_earlier_writer_holds_no_rows(lake: Lake) -> None:
    table = tiered(lake)
    flush(table, 3)
    merge(table, 3, generation=1)
    with writer(table) as log:
        assert ids(lake, table) == [1, 2, 3]
        log.put(keyed(4))
        assert_refused(lake, table)


def test_every_generation_of_every_shard_must_be_merged(lake: Lake) -> None:
    table = tiered(lake)
    flush(table, 3)
    flush(table, 4)
    merge(table, 3, generation=1)
    assert_refused(lake, table)
    flush(table, 5, OTHER_SHARD)
    merge(table, 4, generation=2)
    assert_refused(lake, table)
    merge(table, 5, generation=1, shard=OTHER_SHARD)
    assert ids(lake, table) == [1, 2, 3, 4, 5]


def test_a_refused_table_can_be_dropped(lake: Lake) -> None:
    table = tiered(lake)
    flush(table, 3)
    lake.sql.execute(f"DROP TABLE {table}")
    assert not table.exists()
