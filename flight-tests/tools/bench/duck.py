"""DuckDB with the extensions that its PyPI packages carry, so that nothing is downloaded at run time."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import duckdb


def connect(extension: str, database: str = ":memory:") -> duckdb.DuckDBPyConnection:
    """Open DuckDB with `tpch` or `lance` loaded."""
    package = Path(str(files(f"duckdb_extension_{extension}")))
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    connection.load_extension(str(next(package.rglob(f"{extension}.duckdb_extension"))))
    connection.execute("SET enable_progress_bar = false")
    return connection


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
