"""TPC-H from DuckDB's extension: the tables as Lance datasets, the query text and native DuckDB's answers."""

import tempfile
from pathlib import Path

import lance
import pyarrow as pa

from tools.bench import answers, duck

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")

# The sort columns of the queries whose ORDER BY can leave ties. The others order their rows completely.
PARTIAL_ORDER = {3: (1, 2), 10: (2,), 11: (1,), 18: (4, 3)}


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


def expected(number: int, wanted: pa.Table) -> answers.Answer:
    rows = answers.rows(wanted)
    keys = PARTIAL_ORDER.get(number, range(wanted.num_columns))
    ties = answers.ties(((tuple(row[key] for key in keys), row) for row in rows), len(rows))
    return answers.Answer(ties, len(rows), answers.QUOTIENT_ERROR)


def difference(number: int, got: pa.Table, wanted: pa.Table) -> str | None:
    """Say where two answers to one query differ, if they do."""
    found = expected(number, wanted).difference(got)
    return found and f"Q{number} {found}"
