"""A server and native DuckDB that hold the same tables, and the cases that are put to them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import adbc_driver_manager
import duckdb
import lance
import pyarrow as pa

from harness.client import Failure
from harness.lake import tuples
from harness.server import Server
from suites.dialect.refusals import is_clear
from suites.dialect.values import Row, alike, plain_rows, sort_key


@dataclass(frozen=True)
class Case:
    """A query. `x` makes the table `t(id, x)`, whose ids count from 0.

    `right` holds the exact rows, or the bare values of a single column. Without it DuckDB decides,
    and is asked `duck` if it needs another spelling.
    """

    sql: str
    x: Any = None
    right: list[Any] | None = None
    duck: str | None = None
    may_refuse: bool = False

    def __str__(self) -> str:
        return self.sql[:160]

    @property
    def is_ordered(self) -> bool:
        outer, found = self.sql, 1
        while found:
            outer, found = re.subn(r"\([^()]*\)", "", outer)
        return "ORDER BY" in outer


def new_duckdb() -> duckdb.DuckDBPyConnection:
    """With our choices of dialect, where it has a setting for them."""
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET integer_division = true")
    connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    return connection


class Engines:
    def __init__(self, server: Server, warehouse: Path) -> None:
        self.server = server
        self.sql = server.sql
        self.warehouse = warehouse
        self.duckdb = new_duckdb()

    def load(self, name: str, data: pa.Table, **options: Any) -> None:
        """Makes or replaces `table` or `database.table`."""
        path = self.warehouse / f"{name.replace('.', '/')}.lance"
        lance.write_dataset(data, path, mode="overwrite" if path.exists() else "create", **options)
        if "." in name:
            self.duckdb.execute(f"CREATE SCHEMA IF NOT EXISTS {name.split('.')[0]}")
        self.duckdb.register("loaded", data)
        self.duckdb.execute(f"CREATE OR REPLACE TABLE {name} AS FROM loaded")

    def load_numbered(self, x: Any, name: str = "t") -> None:
        self.load(name, pa.table({"id": pa.array(range(len(x)), pa.int64()), "x": x}))

    def attempt(self, sql: str) -> pa.Table | None:
        """The result, or None after a clear refusal."""
        try:
            return self.sql.query(sql)
        except adbc_driver_manager.Error as error:
            failed = Failure.of(error)
        assert is_clear(failed), failed.message
        return None

    def refusal(self, sql: str) -> str:
        """The message of a statement that must be refused clearly."""
        failed = self.sql.fails(sql)
        assert is_clear(failed), failed.message
        return failed.message

    def check(self, case: Case) -> None:
        if case.x is not None:
            self.load_numbered(case.x)
        result = self.attempt(case.sql) if case.may_refuse else self.sql.query(case.sql)
        if result is None:
            return

        def arranged(rows: list[Row]) -> list[Row]:
            return rows if case.is_ordered else sorted(rows, key=sort_key)

        if case.right is None:
            right = plain_rows(self.duckdb.execute(case.duck or case.sql).to_arrow_table())
            got, right = arranged(plain_rows(result)), arranged(right)
            assert alike(got, right), f"got {got}, right {right}"
        else:
            right = [row if isinstance(row, tuple) else (row,) for row in case.right]
            got, right = arranged(tuples(result)), arranged(right)
            assert got == right, f"got {got}, right {right}"
