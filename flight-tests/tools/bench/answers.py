"""Is an answer the one that DuckDB gives? Rows that ORDER BY leaves tied may come in any order.

A LIMIT may cut through tied rows, and then any of them are right.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

Row = tuple[Any, ...]

# DuckDB divides decimals as doubles. Our quotient is a decimal, cut after six places or more.
QUOTIENT_ERROR = 2e-6


@dataclass(frozen=True)
class Answer:
    """The first `count` rows of `ties`, which are the runs of rows that have the same sort key."""

    ties: list[list[Row]]
    count: int
    quotient_error: float

    def difference(self, got: pa.Table) -> str | None:
        """Say where `got` is wrong, if it is."""
        if got.num_rows != self.count:
            return f"has {got.num_rows} rows, not {self.count}"
        runs = iter(self.ties)
        left: list[Row] = []
        for row in rows(got):
            left = left or list(next(runs))
            match = next((i for i, other in enumerate(left) if _same(row, other, self.quotient_error)), None)
            if match is None:
                return f"has {row} in place of {left[0]}"
            del left[match]
        return None


def ask(connection: DuckDBPyConnection, sql: str, quotient_error: float = 0) -> Answer:
    """Run a query in DuckDB, and again without its LIMIT and with its sort keys, to learn which rows tie."""
    plain = connection.execute(sql).to_arrow_table()
    unlimited, keys = _with_sort_keys(connection, sql, plain.column_names)
    batches = connection.execute(unlimited).to_arrow_reader(1_024)
    # Rounding orders two floats that are equal on paper, so the keys after a float decide nothing for sure.
    floats = [i for i, key in enumerate(keys) if pa.types.is_floating(batches.schema.types[key])]
    keys = keys[: floats[0] + 1] if floats else keys
    keyed = (
        (tuple(row[key] for key in keys), row[: plain.num_columns])
        for batch in batches
        for row in rows(batch)
    )
    return Answer(ties(keyed, plain.num_rows), plain.num_rows, quotient_error)


def ties(keyed: Iterable[tuple[Row, Row]], count: int) -> list[list[Row]]:
    """Group sorted pairs of a key and a row by key, as far as the group that holds row number `count`."""
    runs: list[list[Row]] = []
    first: Row = ()
    for seen, (key, row) in enumerate(keyed):
        if not runs or not _same(key, first, 0):
            if seen >= count:
                break
            runs.append([])
            first = key
        runs[-1].append(row)
    return runs


def rows(table: pa.Table | pa.RecordBatch) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _with_sort_keys(connection: DuckDBPyConnection, sql: str, names: list[str]) -> tuple[str, list[int]]:
    """The query without its LIMIT and with every sort key among its columns, and the places of those."""
    tree = json.loads(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    query = tree["statements"][0]["node"]
    query["modifiers"] = [part for part in query["modifiers"] if part["type"] != "LIMIT_MODIFIER"]
    columns: list[str | None] = [name.lower() for name in names]
    keys = []
    for part in query["modifiers"]:
        for key in (order["expression"] for order in part.get("orders", [])):
            name = ".".join(key.get("column_names", [])).lower()
            if key["class"] == "CONSTANT":
                keys.append(key["value"]["value"] - 1)
            elif name in columns:
                keys.append(columns.index(name))
            else:
                keys.append(len(columns))
                columns.append(None)
                query["select_list"].append(key)
    return connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0], keys


def _same(ours: Row, theirs: Row, quotient_error: float) -> bool:
    def same(a: Any, b: Any) -> bool:
        if None not in (a, b) and (isinstance(a, float) or isinstance(b, float)):
            # A sum of floats depends on the order of its terms.
            return math.isclose(a, b, rel_tol=1e-9, abs_tol=quotient_error)
        return bool(a == b)

    return len(ours) == len(theirs) and all(map(same, ours, theirs))
