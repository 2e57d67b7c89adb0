"""A full disk costs the statement that needed it a clear error, and nothing else."""

from pathlib import Path

import adbc_driver_manager
import lance
import numpy as np
import pyarrow as pa
import pytest

from harness.client import Failure
from harness.lake import Table, pairs, tuples
from harness.server import Servers
from harness.stamps import cut
from harness.wait import wait_until
from harness.windows import window
from suites.faults.cached import CachedTable
from suites.faults.disk import PLENTY, Disk


def assert_says_full(failed: Failure, disk: Disk) -> None:
    assert (failed.name, failed.status) == ("ERR_LIMIT_EXCEEDED", "RESOURCE_EXHAUSTED"), failed
    assert "disk is full" in failed.message
    assert str(disk.folder).lstrip("/") not in failed.message


def test_a_full_spill_disk_fails_the_sort_and_frees_what_it_took(
    serve: Servers, disk: Disk, tmp_path: Path
) -> None:
    keys = np.random.default_rng(1).integers(0, 2**62, 100_000)
    data = pa.table({"k": keys, "pad": pa.array([f"{key:0400}" for key in keys])})
    lance.write_dataset(data, tmp_path / "warehouse" / "big.lance")
    config = {
        "limits": {"memory_bytes": "32MiB", "spill_path": disk.folder},
        "telemetry": {"metrics_listen": "127.0.0.1:0"},
    }
    server = serve(tmp_path / "warehouse", config=config, env=disk.env)
    sort = "SELECT k, pad FROM big ORDER BY k"
    for room in (0, 2**20):
        disk.leave(room)
        failed = server.sql.fails(sort)
        assert_says_full(failed, disk)
        assert "limits.spill_path" in failed.message
        assert server.sql.value("SELECT max(k) FROM big") == keys.max()
        wait_until(lambda: not disk.files(), "the spill files to go")
        wait_until(lambda: server.metric("query_memory_bytes") + server.metric("spill_bytes") == 0)
    disk.leave(PLENTY)
    assert server.sql.query(sort)["k"].to_pylist() == sorted(keys)


@pytest.mark.parametrize("room", [0, 300_000])
def test_a_full_cache_disk_changes_no_answer(
    serve: Servers, disk: Disk, cached: CachedTable, room: int
) -> None:
    disk.leave(room)
    server = cached.serve(serve, disk.folder, env=disk.env)
    wait_until(lambda: cached.read(server) >= 0 and disk.refusals, "the cache to meet the full disk")
    cached.read(server)
    disk.leave(PLENTY)
    cached.read(server)
    assert server.stop() == 0
    cached.warm(cached.serve(serve, disk.folder))


OLD = [(0, 0), (1, 10), (2, 20)]
WRITES = {
    "INSERT INTO t VALUES (3, 30), (4, 40)": [*OLD, (3, 30), (4, 40)],
    "UPDATE t SET v = v + 1 WHERE id > 0": [(0, 0), (1, 11), (2, 21)],
    "DELETE FROM t WHERE id = 1": [(0, 0), (2, 20)],
    "INSERT OVERWRITE t VALUES (5, 50)": [(5, 50)],
    "OPTIMIZE TABLE t": OLD,
}


@pytest.mark.parametrize("statement", WRITES, ids=lambda statement: " ".join(statement.split()[:2]))
def test_a_write_that_finds_the_warehouse_full_changes_nothing(
    serve: Servers, disk: Disk, statement: str
) -> None:
    """The room grows in small steps, so each file of the write is in turn the one that is cut short."""
    table = Table("lance", "t", str(disk.folder / "t.lance"))
    table.write(pairs(range(3)), "create", enable_stable_row_ids=True, max_rows_per_file=2)
    server = serve(disk.folder, env=disk.env)
    for room in range(0, 20_000, 200):
        disk.leave(room)
        try:
            server.sql.execute(statement)
            break
        except adbc_driver_manager.Error as error:
            assert_says_full(Failure.of(error), disk)
        assert table.rows() == sorted(server.sql.rows("SELECT * FROM t")) == OLD
    assert 0 < room < 19_800
    assert table.rows() == sorted(server.sql.rows("SELECT * FROM t")) == WRITES[statement]


def test_a_table_that_found_no_room_does_not_exist_and_can_be_made_later(serve: Servers, disk: Disk) -> None:
    server = serve(disk.folder, env=disk.env)
    rows = pairs(range(50_000))
    for room in (0, 10_000):
        disk.leave(room)
        with pytest.raises(adbc_driver_manager.Error) as caught:
            server.sql.ingest("t", rows)
        assert_says_full(Failure.of(caught.value), disk)
        assert server.sql.fails("SELECT * FROM t").name == "ERR_TABLE_NOT_FOUND"
    disk.leave(PLENTY)
    server.sql.ingest("t", rows)
    assert tuples(lance.dataset(disk.folder / "t.lance").to_table()) == tuples(rows)


def test_full_state_refuses_new_windows_and_builds_until_there_is_room(
    serve: Servers, disk: Disk, tmp_path: Path
) -> None:
    table = Table("lance", "t", str(tmp_path / "warehouse" / "t.lance"))
    table.write(pairs([1]), "create")
    server = serve(tmp_path / "warehouse", config={"state": disk.folder}, env=disk.env)
    middle = cut()
    sealed = f"SELECT id FROM {window(table, None, middle)}"
    assert server.sql.column(sealed) == [1]
    table.write(pairs([2]))
    unsealed = f"SELECT id FROM {window(table, middle, cut())}"

    disk.leave(10)
    refused = server.sql.fails(unsealed)
    assert (refused.name, refused.code) == ("ERR_INCR_WINDOW_NOT_READY", 5100)
    assert "reason=TSO_RECOVERING" in refused.message
    assert "disk is full" in server.sql.fails("CREATE INDEX i ON t (id) USING BTREE").message
    assert server.sql.column(sealed) == [1]

    disk.leave(PLENTY)
    assert server.sql.column(unsealed) == [2]
    server.sql.execute("CREATE INDEX i ON t (id) USING BTREE")
    assert [index.name for index in table.open().describe_indices()] == ["i"]
