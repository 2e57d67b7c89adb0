"""Tables with a primary key, and the calls on them that `Sql` lacks."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from harness.client import Failure, Flight, Sql
from harness.flight_sql import command, decode, put
from harness.lake import Lake, Table

KEY = "lance-schema:unenforced-primary-key"
DUPLICATE = ("ALREADY_EXISTS", "ERR_DUPLICATE_KEY")
# What Flight SQL does if the table is missing, and if it exists.
MODES = {"create": (1, 1), "append": (2, 2), "create_append": (1, 2), "replace": (1, 3)}


def kind(failure: Failure) -> tuple[str, str | None]:
    return failure.status, failure.name


def keyed(
    lake: Lake, data: pa.Table, place: str = "local", key: Sequence[str] = ("id",), **options: Any
) -> Table:
    """A table that pylance has written with this key, and with no index."""
    marks = {name: {KEY: "true", f"{KEY}:position": str(place)} for place, name in enumerate(key, 1)}
    fields = [pa.field(f.name, f.type, False, marks[f.name]) if f.name in key else f for f in data.schema]
    return lake.table(data.cast(pa.schema(fields)), place, **options)


def key_of(table: Table) -> list[str]:
    """As pylance reads it."""
    fields = [field for field in table.open().lance_schema.fields() if field.is_unenforced_primary_key()]
    return [field.name() for field in sorted(fields, key=lambda f: f.unenforced_primary_key_position() or 0)]


def indexes(table: Table) -> dict[str, tuple[str, list[str]]]:
    return {index.name: (index.index_type, index.field_names) for index in table.open().describe_indices()}


def ingest(client: Flight, table: Table, data: pa.Table, mode: str = "append", **options: str) -> int:
    """An ingest with options, which ADBC's driver has no way to send."""
    missing, present = MODES[mode]
    entries = [{1: name, 2: value} for name, value in options.items()]
    fields = {1: {1: missing, 2: present}, 2: table.name, 4: table.catalog, 1000: entries}
    return sum(decode(put(client, command("CommandStatementIngest", fields), data))[1])


def many(sql: Sql, statement: str, rows: Any) -> int:
    with sql.connection.cursor() as cursor:
        cursor.executemany(statement, rows)
        return int(cursor.rowcount)
