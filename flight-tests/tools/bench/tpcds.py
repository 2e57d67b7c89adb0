"""TPC-DS from DuckDB's extension: the 24 tables as Lance datasets, and the text of the 99 queries."""

from pathlib import Path

import lance

from tools.bench import answers, duck

# These multiply a quotient of decimals by 100, and with it what was cut off.
PERCENTAGES = {"Q58"}


def queries() -> dict[str, str]:
    with duck.connect("tpcds") as connection:
        rows = connection.execute("SELECT query_nr, query FROM tpcds_queries()").fetchall()
    return {f"Q{number}": sql for number, sql in rows}


def quotient_error(query: str) -> float:
    return answers.QUOTIENT_ERROR * (100 if query in PERCENTAGES else 1)


def write(warehouse: Path, scale: float) -> None:
    # Lance's default, or less, so that small scales have as many fragments as scale 1.
    per_file = round(2**20 * min(scale, 1))
    with duck.connect("tpcds") as connection:
        connection.execute(f"CALL dsdgen(sf = {scale})")
        for (table,) in connection.execute("SHOW TABLES").fetchall():
            rows = connection.execute(f"SELECT * FROM {table}").to_arrow_reader(65_536)
            lance.write_dataset(rows, warehouse / f"{table}.lance", max_rows_per_file=per_file)
