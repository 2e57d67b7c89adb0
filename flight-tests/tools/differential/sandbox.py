"""Small tables that have the same full names in the server's warehouse and natively in DuckDB."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

import duckdb
import lance
import pyarrow as pa

from tools.differential.answers import Answer, Refusal, Rows, rows_of
from tools.differential.literals import quote
from tools.differential.world import Engines, new_oracle


@dataclass(frozen=True, eq=False)
class Table:
    rows: pa.Table
    fragment_rows: int = 1000

    def describe(self, name: str) -> Iterator[str]:
        """The statements that make it."""
        types = duckdb.from_arrow(self.rows).types
        columns = (f'"{c}" {kind}' for c, kind in zip(self.rows.column_names, types, strict=True))
        name = name.removeprefix("default.")
        yield f"CREATE TABLE {name} ({', '.join(columns)});"
        for batch in self.rows.to_batches(self.fragment_rows):
            if rows := [f"({', '.join(map(_literal, row.values()))})" for row in batch.to_pylist()]:
                yield f"INSERT INTO {name} VALUES {', '.join(rows)};"


Tables = Mapping[str, Table]
"""By `database.table`."""


def _literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case dict():
            return f"{{{', '.join(f'{quote(name)}: {_literal(item)}' for name, item in value.items())}}}"
        case float():
            return f"'{value}'::DOUBLE"
        case str() | date() | datetime():
            return quote(str(value))
        case _:
            return str(value)


class Sandbox:
    """`tables` is what both engines hold. NULL is DuckDB's greatest value here, as it is the server's."""

    def __init__(self, engines: Engines, *, optimized: bool = False) -> None:
        self.engines = engines
        self.tables: dict[str, Table] = {}
        self._commits: dict[str, set[Path]] = {}
        self._is_optimized = optimized
        self._open_oracle()

    def _open_oracle(self) -> None:
        self.oracle = new_oracle()
        self.oracle.execute(
            """ATTACH ':memory:' AS lance; CREATE SCHEMA lance."default"; USE lance."default";
            SET default_null_order = 'NULLS_LAST_ON_ASC_FIRST_ON_DESC'"""
        )
        if self._is_optimized:
            self.oracle.execute("PRAGMA enable_optimizer")
        for name, table in self.tables.items():
            self._put_native(name, table)

    def close(self) -> None:
        for name in self.tables:
            shutil.rmtree(self._path(name))
        self.oracle.close()

    def _path(self, name: str) -> Path:
        return self.engines.warehouse / f"{name.removeprefix('default.').replace('.', '/')}.lance"

    def _manifests(self, name: str) -> set[Path]:
        return set((self._path(name) / "_versions").iterdir())

    def load(self, tables: Tables) -> None:
        """Writes anew those of the tables that the engines do not hold already. Others stay."""
        for name, table in tables.items():
            if self.tables.get(name) is not table:
                self._put(name, table)

    def _put(self, name: str, table: Table) -> None:
        shutil.rmtree(self._path(name), ignore_errors=True)
        lance.write_dataset(
            table.rows, self._path(name), max_rows_per_file=table.fragment_rows, enable_stable_row_ids=True
        )
        self._put_native(name, table)
        self.tables[name], self._commits[name] = table, self._manifests(name)

    def _put_native(self, name: str, table: Table) -> None:
        self.oracle.register("loaded", table.rows)
        self.oracle.execute(
            f"""CREATE SCHEMA IF NOT EXISTS "{name.split(".")[0]}";
            CREATE OR REPLACE TABLE lance.{name} AS FROM loaded"""
        )

    def ask_oracle(self, text: str) -> Answer:
        try:
            return rows_of(self.oracle.execute(text).to_arrow_table())
        except duckdb.Error as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                # After such a fault of its own, DuckDB may refuse every statement.
                self.oracle.close()
                self._open_oracle()
            return Refusal(str(error))

    def stored(self, name: str) -> Rows:
        """The rows in the warehouse, read without the server."""
        return rows_of(lance.dataset(self._path(name)).to_table())

    def native(self, name: str) -> pa.Table:
        rows = self.oracle.execute(f"FROM lance.{name}").to_arrow_table()
        return rows.cast(self.tables[name].rows.schema)

    def written(self) -> list[str]:
        """The tables that the server has committed to since they were loaded or settled."""
        return [name for name in self.tables if self._manifests(name) != self._commits[name]]

    def settle(self, name: str, *, agreed: bool) -> None:
        """After a write, the table is what DuckDB made of it. If the server agreed, its files are kept."""
        table = replace(self.tables[name], rows=self.native(name))
        if agreed:
            self.tables[name], self._commits[name] = table, self._manifests(name)
        else:
            self._put(name, table)
