"""Rows that are written while the table's columns change never land in another column."""

import pyarrow as pa
import pytest

from harness.client import Failure

ROW = pa.table({"id": [1], "a": ["secret"]})
WRITES = {
    "ingest": lambda sql, table: sql.ingest(table.name, ROW, "append", catalog_name="s3"),
    "insert": lambda sql, table: sql.execute(f"INSERT INTO {table} (id, a) VALUES (1, 'secret')"),
}
MOMENTS = {"file": "data/", "manifest": r"_versions/.*\.manifest"}


def overlap(lake, background, table, write, moment, changes):
    """Changes the columns while the write is held. Returns the write's failure, if any."""
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/{MOMENTS[moment]}", times=1).hold()
    ours = background.submit(WRITES[write], lake.server.connect(), table)
    held.wait()
    for change in changes:
        lake.sql.execute(f"ALTER TABLE {table} {change}")
    held.release()
    return Failure.of(error) if (error := ours.exception()) else None


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize(
    ("write", "column"),
    [
        ("ingest", "b TEXT"),
        ("ingest", "b BIGINT"),
        ("ingest", "a TEXT"),
        ("ingest", "a BIGINT"),
        ("insert", "b TEXT"),
        ("insert", "b BIGINT"),
        ("insert", "a BIGINT"),
    ],
)
def test_a_column_that_takes_a_dropped_id_gets_no_values(lake, background, write, column, moment):
    table = lake.table(ROW.slice(0, 0), "s3")
    failed = overlap(lake, background, table, write, moment, ["DROP COLUMN a", f"ADD COLUMN {column}"])
    assert lake.sql.rows(f"SELECT * FROM {table}") == table.rows() == ([] if failed else [(1, None)])
    if failed:
        # An INSERT runs again after a conflict, and then no longer fits the table.
        again = (
            lake.sql.fails(f"INSERT INTO {table} (id, a) VALUES (1, 'secret')") if write == "insert" else None
        )
        assert failed.name in ("ERR_WRITE_CONFLICT", again and again.name), failed


@pytest.mark.parametrize("write", WRITES)
def test_the_id_of_a_column_that_no_file_holds_is_reused_too(lake, background, write):
    table = lake.table(pa.table({"id": [0]}), "s3")
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN a TEXT")
    failed = overlap(lake, background, table, write, "file", ["DROP COLUMN a", "ADD COLUMN b TEXT"])
    assert table.rows() == ([(0, None)] if failed else [(0, None), (1, None)])


@pytest.mark.parametrize("write", WRITES)
def test_a_column_that_is_added_later_gets_no_values(lake, background, write):
    table = lake.table(ROW.slice(0, 0), "s3")
    failed = overlap(lake, background, table, write, "file", ["DROP COLUMN a"])
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN b TEXT")
    assert lake.sql.rows(f"SELECT * FROM {table}") == table.rows() == ([] if failed else [(1, None)])


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(
    ("changes", "row"),
    [
        (["ADD COLUMN b TEXT"], {"id": 1, "a": "secret", "b": None}),
        (["RENAME COLUMN a TO b"], {"id": 1, "b": "secret"}),
        (["RENAME COLUMN a TO b", "ADD COLUMN c TEXT"], {"id": 1, "b": "secret", "c": None}),
    ],
    ids=["add", "rename", "rename and add"],
)
def test_adding_and_renaming_are_no_conflict(lake, background, write, moment, changes, row):
    table = lake.table(ROW.slice(0, 0), "s3")
    assert overlap(lake, background, table, write, moment, changes) is None
    assert lake.sql.dicts(f"SELECT * FROM {table}") == table.open().to_table().to_pylist() == [row]
