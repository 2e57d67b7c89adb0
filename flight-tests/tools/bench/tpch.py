"""TPC-H from DuckDB's extension: the tables as Lance datasets, the query text and native DuckDB's answers."""

import math
import tempfile
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa

from tools.bench import duck

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")

# The sort columns of the queries whose ORDER BY can leave ties. The others order their rows completely.
PARTIAL_ORDER = {3: (1, 2), 10: (2,), 11: (1,), 18: (4, 3)}

Row = tuple[Any, ...]


def queries() -> dict[int, str]:
    with duck.connect("tpch") as connection:
        return dict(connection.execute("SELECT query_nr, query FROM tpch_queries()").fetchall())


def write(warehouse: Path, scale: float) -> None:
    """Write the eight tables with pylance, and what DuckDB answers from its own copy of them."""
    (warehouse / "_answers").mkdir(parents=True)
    # Lance's default, or less, so that small scales have as many fragments as scale 1.
    per_file = round(2**20 * min(scale, 1))
    with tempfile.TemporaryDirectory(dir=warehouse) as scratch:
        database = ":memory:" if scale <= 1 else f"{scratch}/tpch.duckdb"
        with duck.connect("tpch", database) as connection:
            connection.execute(f"CALL dbgen(sf = {scale})")
            for table in TABLES:
                rows = connection.execute(f"SELECT * FROM {table}").to_arrow_reader(65_536)
                lance.write_dataset(rows, warehouse / f"{table}.lance", max_rows_per_file=per_file)
            for number, sql in queries().items():
                result = connection.execute(sql).to_arrow_table()
                with pa.ipc.new_file(warehouse / "_answers" / f"{number}.arrow", result.schema) as out:
                    out.write_table(result)


def answer(warehouse: Path, number: int) -> pa.Table:
    return pa.ipc.open_file(warehouse / "_answers" / f"{number}.arrow").read_all()


def difference(number: int, got: pa.Table, wanted: pa.Table) -> str | None:
    """Say where two answers to one query differ, if they do."""
    if got.shape != wanted.shape:
        return f"Q{number} has the shape {got.shape}, not {wanted.shape}"
    ours, theirs = _rows(got), _rows(wanted)
    pairs = list(zip(ours, theirs, strict=True))
    if keys := PARTIAL_ORDER.get(number):
        pairs = [(tuple(a[k] for k in keys), tuple(b[k] for k in keys)) for a, b in pairs]
        pairs += zip(sorted(ours), sorted(theirs), strict=True)
    for a, b in pairs:
        if not all(map(_same, a, b)):
            return f"Q{number} has {a} in place of {b}"
    return None


def _rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _same(a: Any, b: Any) -> bool:
    if None not in (a, b) and (isinstance(a, float) or isinstance(b, float)):
        # DuckDB divides decimals as doubles; DataFusion keeps a decimal with six places or more.
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=2e-6)
    return bool(a == b)
