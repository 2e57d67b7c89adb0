"""DuckDB with the extensions that its PyPI packages carry, so that nothing is downloaded at run time."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import duckdb
import lance


def connect(extension: str, database: str = ":memory:") -> duckdb.DuckDBPyConnection:
    """Open DuckDB with `tpch`, `tpcds` or `lance` loaded."""
    package = Path(str(files(f"duckdb_extension_{extension}")))
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    connection.load_extension(str(next(package.rglob(f"{extension}.duckdb_extension"))))
    connection.execute("SET enable_progress_bar = false")
    return connection


def native(file: Path) -> duckdb.DuckDBPyConnection:
    """Open a file in DuckDB's own format, to read."""
    connection = duckdb.connect(file, read_only=True, config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def copy_tables(warehouse: Path, file: Path) -> None:
    """Copy each Lance dataset of a folder into a new DuckDB file, with its rows in the same order."""
    with duckdb.connect(file, config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        for path in sorted(warehouse.glob("*.lance")):
            connection.from_arrow(lance.dataset(path).scanner().to_reader()).create(path.stem)


def on_lance(warehouse: Path) -> duckdb.DuckDBPyConnection:
    """Open DuckDB with a folder of Lance datasets as its default database."""
    connection = connect("lance")
    connection.execute(f"ATTACH '{warehouse}' AS warehouse (TYPE lance)")
    connection.execute("USE warehouse")
    return connection


def on_remote_lance(warehouse: str, tables: Iterable[str]) -> duckdb.DuckDBPyConnection:
    """The same through views, since attaching an S3 folder needs one more extension."""
    connection = connect("lance")
    for table in tables:
        connection.execute(f"CREATE VIEW {table} AS FROM __lance_scan('{warehouse}/{table}.lance')")
    return connection
