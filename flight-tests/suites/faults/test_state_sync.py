"""A record that could not be synced may not outlast a power cut, so it is not acknowledged."""

from collections.abc import Callable
from pathlib import Path

import adbc_driver_manager
import pytest

from harness.client import Failure, Sql
from harness.lake import Table, pairs
from harness.server import Servers
from harness.stamps import cut
from harness.windows import window
from suites.faults.disk import FailingDisk


def create_catalog(_: Sql, table: Table, number: int) -> str:
    warehouse = Path(table.uri).parent
    return f'CREATE CATALOG c{number} PROPERTIES ("type" = "lance", "warehouse" = "{warehouse}")'


def drop_catalog(sql: Sql, table: Table, number: int) -> str:
    sql.execute(create_catalog(sql, table, number))
    return f"DROP CATALOG c{number}"


def seal(_: Sql, table: Table, number: int) -> str:
    table.write(pairs([number]))
    return f"SELECT id FROM {window(table, None, cut())}"


@pytest.mark.parametrize("prepare", [create_catalog, drop_catalog, seal])
def test_a_failed_sync_fails_the_statement(
    serve: Servers, tmp_path: Path, prepare: Callable[[Sql, Table, int], str]
) -> None:
    """Each of the statement's calls to the disk is in turn the first that fails."""
    table = Table("lance", "t", str(tmp_path / "warehouse" / "t.lance"))
    table.write(pairs([0]), "create")
    (state := tmp_path / "state").mkdir()
    disk = FailingDisk(state, tmp_path)
    sql = serve(tmp_path / "warehouse", config={"state": state}, env=disk.env).sql
    sql.execute(prepare(sql, table, 1000))
    syncs: list[tuple[str, str | None]] = []
    for skip in range(30):
        statement, error = prepare(sql, table, skip), None
        disk.fail(skip, after=False, lasting=True)
        try:
            sql.execute(statement)
        except adbc_driver_manager.Error as caught:
            error = Failure.of(caught).name
        if not (hit := disk.mend()):
            assert error is None
            break
        if hit.startswith(("fsync", "fdatasync")):
            syncs.append((hit, error))
        # Each staged file that is left would cost the next attempt one more call.
        for staged in state.rglob("*#*"):
            staged.unlink()
    assert not hit
    assert len(syncs) >= 2, "the record and its folder are synced"
    assert [hit for hit, error in syncs if error is None] == []
