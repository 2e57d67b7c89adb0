"""Seeing a table's indexes needs `read`, and dropping them needs `alter`, by whatever statement."""

import itertools

import lance
import pytest

from harness.client import failure
from harness.credentials import token
from suites.security import world

NUMBERS = itertools.count(1)
OVERWRITES = [
    "INSERT OVERWRITE work.{} (id, body) VALUES (9, 'grey owl')",
    "INSERT OVERWRITE work.{} (id, body) SELECT 9, 'grey owl'",
]


@pytest.fixture
def table(warehouse):
    name = f"t{next(NUMBERS)}"
    world.copy_table(warehouse, f"work/{name}")
    return name


@pytest.fixture
def dataset(warehouse, table):
    return lambda: lance.dataset(warehouse / "work" / f"{table}.lance")


@pytest.mark.parametrize(
    "listing", ["SHOW INDEX FROM work.{}", """SELECT * FROM lance_index_entries("table" = "work.{}")"""]
)
def test_listing_indexes_needs_read(server, table, listing):
    text = listing.format(table)
    assert len(server.connect(token=token("read")).rows(text)) == 1
    for roles in (["write"], ["alter"]):
        assert server.connect(token=token(*roles)).fails(text).name == "ERR_PERMISSION_DENIED"
    assert server.connect(token=token("reader")).fails(text).status == "NOT_FOUND"


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_an_overwrite_that_drops_indexes_needs_alter(server, table, dataset, overwrite):
    version = dataset().version
    refused = server.connect(token=token("read", "write")).fails(overwrite.format(table))
    assert refused.name == "ERR_PERMISSION_DENIED"
    assert "alter" in refused.message
    assert dataset().version == version
    server.connect(token=token("write", "alter")).execute(overwrite.format(table))
    assert (dataset().count_rows(), dataset().describe_indices()) == (1, [])


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_an_overwrite_of_a_table_without_indexes_needs_only_write(server, table, dataset, overwrite):
    dataset().drop_index("words")
    server.connect(token=token("write")).execute(overwrite.format(table))
    assert dataset().count_rows() == 1


def test_write_alone_leaves_the_indexes(server, table, dataset):
    sql = server.connect(token=token("write"))
    replace = failure(lambda: sql.ingest(table, world.ROWS, "replace", db_schema_name="work"))
    assert replace.name == "ERR_PERMISSION_DENIED"
    sql.execute(f"TRUNCATE TABLE work.{table}")
    assert [index.name for index in dataset().describe_indices()] == ["words"]
