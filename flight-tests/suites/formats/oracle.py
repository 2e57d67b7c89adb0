"""Holds a server's answers about a table to pylance's."""

from typing import Any

import lance
import pyarrow as pa

from harness.client import Sql
from harness.lake import Table

FILTERS = ("id IN (0, 3, 7, 11, 99, 101)", "word = 'elm'")


def in_order(data: pa.Table) -> list[dict[str, Any]]:
    return sorted(data.to_pylist(), key=lambda row: (row["id"], repr(row)))


def scanned(dataset: lance.LanceDataset, condition: str | None = None) -> list[dict[str, Any]]:
    return in_order(dataset.to_table(filter=condition, blob_handling="all_binary", use_scalar_index=False))


def assert_reads_agree(sql: Sql, table: Table, *conditions: str) -> None:
    """The table needs the columns `id` and `word`."""
    dataset = table.open()
    expected = scanned(dataset)
    assert in_order(sql.query(f"SELECT * FROM {table}")) == expected
    assert sql.value(f"SELECT count(*) FROM {table}") == len(expected)
    for condition in (*FILTERS, *conditions):
        found = in_order(sql.query(f"SELECT * FROM {table} WHERE {condition}"))
        assert found == scanned(dataset, condition), condition


def assert_delete_agrees(sql: Sql, table: Table) -> None:
    before = scanned(table.open())
    kept = [row for row in before if row["id"] % 2 == 0]
    assert sql.execute(f"DELETE FROM {table} WHERE id % 2 = 1") == len(before) - len(kept)
    assert scanned(table.open()) == kept
    assert table.open().count_rows() == len(kept)
    table.open().validate()
    assert in_order(sql.query(f"SELECT * FROM {table}")) == kept
