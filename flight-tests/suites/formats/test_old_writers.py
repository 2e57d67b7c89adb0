"""Tables with the gaps and faults that old releases of Lance left, which Lance 14 makes up for."""

import shutil

import pytest

from harness.lake import Lake, Table
from harness.server import REPOSITORY
from suites.formats.oracle import assert_delete_agrees, assert_reads_agree, scanned

FOLDER = REPOSITORY / "fixtures/old-writers"
AMBIGUOUS = {"repeated_field_ids", "repeated_fragment_ids"}
READABLE = sorted({path.stem for path in FOLDER.iterdir()} - AMBIGUOUS)
WRONG_COUNTS = ["no_row_counts", "short_row_count"]


def copy(lake: Lake, name: str) -> Table:
    table = lake.name()
    shutil.copytree(FOLDER / f"{name}.lance", table.uri)
    return table


@pytest.mark.parametrize("name", READABLE)
def test_rows_are_those_that_pylance_reads(lake: Lake, name: str) -> None:
    table = copy(lake, name)
    assert_reads_agree(lake.sql, table)
    assert_delete_agrees(lake.sql, table)


@pytest.mark.parametrize("name", WRONG_COUNTS)
def test_joins_and_orders_reach_the_last_rows(lake: Lake, name: str) -> None:
    table = copy(lake, name)
    ids = [row["id"] for row in scanned(table.open())]
    assert lake.sql.column(f"SELECT id FROM {table} ORDER BY id DESC LIMIT 5") == ids[:-6:-1]
    joined = f"{table} a JOIN {table} b ON a.id = b.id JOIN {table} c ON b.id = c.id"
    assert lake.sql.value(f"SELECT count(*) FROM {joined}") == len(ids)


@pytest.mark.parametrize("name", WRONG_COUNTS)
def test_compaction_keeps_every_row(lake: Lake, name: str) -> None:
    table = copy(lake, name)
    before = scanned(table.open())
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    assert scanned(table.open()) == before


@pytest.mark.parametrize("name", ["short_index_bitmap", "overlapping_index_bitmaps"])
def test_a_vector_search_gives_each_live_row_once(lake: Lake, name: str) -> None:
    table = copy(lake, name)
    ids = [row["id"] for row in scanned(table.open())]
    search = f"SELECT id FROM vector_search(table => '{table}', query_vector => [0, 0], top_k => {len(ids)}"
    assert sorted(lake.sql.column(f"{search})")) == ids
    assert sorted(lake.sql.column(f"{search}, filter => 'id < 270')")) == [i for i in ids if i < 270]
    assert set(lake.sql.column(f"SHOW INDEX FROM {table}"))


def test_an_early_text_index_finds_the_live_rows(lake: Lake) -> None:
    table = copy(lake, "early_text_index")
    found = lake.sql.column(
        f"SELECT id FROM full_text_search(table => '{table}', query => 'oak', top_k => 99) ORDER BY id"
    )
    assert found == [row["id"] for row in scanned(table.open(), "word = 'oak'")]


def test_two_fragments_with_one_id_are_refused(lake: Lake) -> None:
    """Two rows would share an address. Lance takes no commit on such a table."""
    table = copy(lake, "repeated_fragment_ids")
    for statement in (f"SELECT * FROM {table}", f"DELETE FROM {table} WHERE id = 12"):
        assert "fragment id" in lake.sql.fails(statement).message


def test_two_files_with_one_field_id_are_refused_until_a_commit_repairs_them(lake: Lake) -> None:
    """Before that commit, pylance gives the values of the dropped columns whose ids were reused."""
    table = copy(lake, "repeated_field_ids")
    assert "field id" in lake.sql.fails(f"SELECT * FROM {table}").message
    table.open().delete("false")
    assert lake.sql.rows(f"SELECT b, c FROM {table} WHERE id = 2") == [(8, 10)]
    assert_reads_agree(lake.sql, table)
    assert_delete_agrees(lake.sql, table)
