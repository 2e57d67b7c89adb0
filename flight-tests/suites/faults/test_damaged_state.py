"""A damaged seal or job record gives the old answer or a clear error, never another answer."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import adbc_driver_manager
import pytest

from harness.client import Failure, Sql
from harness.lake import Table, pairs
from harness.server import Server, Servers
from harness.stamps import cut
from harness.wait import wait_until
from harness.windows import between, window
from suites.faults.damage import DAMAGES, flipped

REFUSALS = ("ERR_CORRUPT_DATA", "ERR_INCR_WINDOW_NOT_READY")


def new_table(warehouse: Path, name: str) -> Table:
    table = Table("lance", name, str(warehouse / f"{name}.lance"))
    table.write(pairs([1]), "create")
    return table


def files(folder: Path) -> set[Path]:
    return {path for path in folder.rglob("*") if path.is_file()}


def answer(sql: Sql, statement: str) -> Any:
    """The rows, or the error's name."""
    try:
        return sorted(sql.rows(statement))
    except adbc_driver_manager.Error as error:
        return Failure.of(error).name


def test_no_damage_to_a_seal_changes_a_window(serve: Servers, tmp_path: Path) -> None:
    """One copy of a table for each damage, so that one fresh server meets them all."""
    warehouse, ledger = tmp_path / "warehouse", tmp_path / "state" / "ledger"
    original = new_table(warehouse, "t")
    middle = cut()
    original.write(pairs([2]))
    end = cut()
    sealer = serve(warehouse, config={"state": ledger.parent})

    def windows(sql: Sql, table: Table) -> list[Any]:
        return [
            answer(sql, f"SELECT * FROM {window(table, *bounds)}")
            for bounds in ((middle, end), (None, middle))
        ]

    right = windows(sealer.sql, original)
    assert [[row[0] for row in rows] for rows in right] == [[2], [1]]
    [seal] = files(ledger)
    size = seal.stat().st_size
    ways: dict[str, Callable[[bytes], bytes]] = dict(DAMAGES)
    ways |= {
        f"flip{at}": lambda content, at=at: flipped(content, range(at, at + 1)) for at in range(0, size, 2)
    }
    ways |= {f"cut{at}": lambda content, at=at: content[:at] for at in range(2, size, 7)}
    copies = [
        Table("lance", name, str(shutil.copytree(original.uri, warehouse / f"{name}.lance"))) for name in ways
    ]
    for table in copies:
        before = files(ledger)
        sealer.sql.query(f"SELECT * FROM {window(table, middle, end)}")
        [seal] = files(ledger) - before
        seal.write_bytes(ways[table.name](seal.read_bytes()))

    sql = serve(warehouse, config={"state": ledger.parent}).sql
    got = {table.name: windows(sql, table) for table in copies}
    wrong = {
        name: found
        for name, found in got.items()
        if any(one != due and one not in REFUSALS for one, due in zip(found, right, strict=True))
    }
    assert wrong == {}
    assert got["overwritten"][0] in REFUSALS
    assert windows(sql, original) == right


def test_a_damaged_seal_stops_only_time_windows_and_only_until_it_is_restored(
    serve: Servers, tmp_path: Path
) -> None:
    table = new_table(tmp_path, "t")
    read = f"SELECT id FROM {window(table, None, cut())}"
    assert serve(tmp_path).sql.column(read) == [1]
    [seal] = files(tmp_path / "_lancegate" / "ledger")
    sound = seal.read_bytes()
    seal.write_bytes(DAMAGES["overwritten"](sound))

    sql = serve(tmp_path).sql
    failed = sql.fails(read)
    assert failed.name in REFUSALS
    assert str(tmp_path).lstrip("/") not in failed.message
    sql.execute("INSERT INTO t VALUES (2, 20)")
    assert sorted(sql.column("SELECT id FROM t")) == [1, 2]
    assert sql.column(f"SELECT id FROM {between(table, 1, 2)}") == [2]
    assert files(seal.parent) == {seal}

    seal.write_bytes(sound)
    assert sql.column(read) == [1]


def states(server: Server) -> dict[str, str]:
    return {job["IndexName"]: job["State"] for job in server.sql.dicts("SHOW LANCE INDEX JOBS")}


@pytest.mark.parametrize("record", ["jobs/payloads", "jobs/steps", "jobs/heartbeats", "jobs/ids", "fences"])
def test_a_damaged_job_record_is_kept_and_harms_no_other_job(
    serve: Servers, tmp_path: Path, record: str
) -> None:
    table = new_table(tmp_path, "t")
    first = serve(tmp_path)
    first.sql.execute("CREATE INDEX harmed ON t (id) USING BTREE")
    first.stop()
    damaged = {
        path: DAMAGES["overwritten"](path.read_bytes()) for path in files(tmp_path / "_lancegate" / record)
    }
    assert damaged
    for path, content in damaged.items():
        path.write_bytes(content)

    server = serve(tmp_path)
    server.sql.execute("CREATE INDEX sound ON t (v) USING BTREE")
    assert states(server)["sound"] == "COMMITTED"
    assert states(server).get("harmed") != "NOT_COMMITTED"
    assert len(set(server.sql.column("SHOW LANCE INDEX JOBS"))) == len(states(server))
    assert server.sql.column("SELECT v FROM t WHERE id = 1") == [10]
    assert {index.name for index in table.open().describe_indices()} == {"harmed", "sound"}

    sweeper = serve(tmp_path, config={"index": {"retention": "1ms", "sweep_interval": "50ms"}})
    wait_until(lambda: "sound" not in states(sweeper), "retention to remove the sound job")
    # A heartbeat decides nothing, so it goes with its job.
    if record != "jobs/heartbeats":
        assert {path: path.read_bytes() for path in damaged} == damaged
