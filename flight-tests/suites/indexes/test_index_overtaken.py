"""Maintenance gives an index new segments. A statement that it overtakes acts in full, or not at all."""

from collections import Counter

import pytest

from harness.lake import Lake, Table, pairs
from harness.lake_fixtures import background
from suites.indexes.rig import REJECTED, create, jobs, kind, outcome, replacing, segments

__all__ = ["background"]


def compact(table: Table, **options: bool) -> None:
    table.open().delete("id < 3")
    assert table.open().optimize.compact_files(**options).fragments_removed


RIVALS = {
    "compaction": compact,
    "deferred compaction": lambda table: compact(table, defer_index_remap=True),
    "merged segments": lambda table: table.open().optimize.optimize_indices(num_indices_to_merge=9),
    "added segment": lambda table: table.open().optimize.optimize_indices(num_indices_to_merge=0),
}
cases = pytest.mark.parametrize(
    ("rival", "stable"), [*((rival, False) for rival in RIVALS), ("compaction", True)]
)


def stale(lake: Lake, stable: bool) -> Table:
    """One fragment that the index `i` covers, and one that it does not. Compaction keeps such two apart."""
    table = lake.table(pairs(range(10)), "s3", stable=stable)
    table.open().create_scalar_index("id", "BTREE", name="i")
    table.write(pairs(range(10, 20)))
    return table


def overtaken(lake, background, table, statement, rival, at=r"_versions/\d+[.]manifest") -> bool:
    """Whether the statement was acknowledged. Its job must say the same, and lookups must be right."""
    held = lake.proxy.on("PUT", rf"/{table.name}[.]lance/{at}", times=1).hold()
    running = background.submit(outcome, lake.server.connect(), statement)
    held.wait()
    RIVALS[rival](table)
    theirs = segments(table)
    held.release()
    failed = running.result()
    if failed:
        assert kind(failed) == REJECTED or failed.name == "ERR_WRITE_PARTLY_APPLIED", failed
        assert segments(table) == theirs
    states = [job["State"] for job in jobs(lake.sql) if job["TableName"] == table.name]
    assert states[-1] == ("NOT_COMMITTED" if failed else "COMMITTED")

    wanted = [key for key in table.ids() if key in (1, 5, 15)]
    assert lake.sql.column(f"SELECT id FROM {table} WHERE id IN (1, 5, 15) ORDER BY id") == wanted
    assert sorted(table.open().to_table(filter="id IN (1, 5, 15)")["id"].to_pylist()) == wanted
    return not failed


def assert_no_fragment_is_covered_twice(table: Table) -> None:
    [index] = [index for index in table.open().describe_indices() if index.name == "i"]
    covered = Counter(fragment for segment in index.segments for fragment in segment.fragment_ids)
    assert set(covered.values()) == {1}


@cases
def test_an_acknowledged_drop_leaves_no_index(lake, background, rival, stable):
    table = stale(lake, stable)
    statement = f"DROP INDEX i ON {table}"
    if not overtaken(lake, background, table, statement, rival):
        lake.sql.execute(statement)
    assert "i" not in segments(table)
    assert lake.sql.rows(f"SHOW INDEX FROM {table}") == []


@cases
@pytest.mark.parametrize("at", [r"_versions/\d+[.]manifest", "_indices/"], ids=["commit", "build"])
def test_an_acknowledged_replace_leaves_only_the_new_index(lake, background, rival, stable, at):
    table = stale(lake, stable)
    statement = replacing(create(table, using="BITMAP"))
    if not overtaken(lake, background, table, statement, rival, at):
        lake.sql.execute(statement)
    [index] = [index for index in table.open().describe_indices() if index.name == "i"]
    assert (index.index_type, len(index.segments)) == ("Bitmap", 1)


@cases
def test_a_refresh_leaves_no_segment_that_it_replaced(lake, background, rival, stable):
    table = stale(lake, stable)
    overtaken(lake, background, table, f"OPTIMIZE TABLE {table}", rival)
    assert_no_fragment_is_covered_twice(table)
