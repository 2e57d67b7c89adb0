"""Reads and runs sqllogictest files. Records are set apart by blank lines, and `#` begins a comment.

    statement ok                   statement count 3
    statement error REGEX          query error REGEX       searched for in the server's message
    query IT [rowsort]             one letter a column; then the SQL, `----` and the rows

A row's values are joined by one space. `NULL` and `(empty)` stand for themselves.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import adbc_driver_manager
import pyarrow as pa

from harness.client import Failure, Sql
from harness.lake import tuples

LETTERS = {
    "B": [pa.types.is_boolean],
    "D": [pa.types.is_date, pa.types.is_time],
    "I": [pa.types.is_integer],
    "P": [pa.types.is_timestamp],
    "R": [pa.types.is_floating, pa.types.is_decimal],
    "T": [pa.types.is_string, pa.types.is_large_string],
}
HEADER = re.compile(r"statement (ok|count \d+)|(statement|query) error .+|query [BDIPRT?]+( rowsort)?")


@dataclass(frozen=True)
class Record:
    line: int
    header: str
    sql: str
    rows: list[str]


def parse(text: str) -> Iterator[Record]:
    numbered = [(n, line.rstrip()) for n, line in enumerate(text.splitlines(), 1) if not line.startswith("#")]
    for filled, group in itertools.groupby(numbered, key=lambda pair: bool(pair[1])):
        if not filled:
            continue
        (number, header), *rest = group
        body = [line for _, line in rest]
        has_rows = header.startswith("query") and not header.startswith("query error")
        if not HEADER.fullmatch(header) or not body or has_rows != ("----" in body):
            raise ValueError(f"line {number}: not a record: {header}")
        end = body.index("----") if has_rows else len(body)
        yield Record(number, header, "\n".join(body[:end]), body[end + 1 :])


def problem(record: Record, session: Sql) -> str | None:
    """Runs the record, and says what was not as written."""
    _, mode, *rest = record.header.split(" ", 2)
    try:
        result = session.query(record.sql)
    except adbc_driver_manager.Error as error:
        message = Failure.of(error).message
        return None if mode == "error" and re.search(rest[0], message) else f"failed with {message}"
    if mode == "ok":
        return None
    if mode == "error":
        return f"gave {tuples(result)}"
    if mode == "count":
        return None if tuples(result) == [(int(rest[0]),)] else f"gave {tuples(result)}"
    letters = "".join(_letter(column.type) for column in result.schema)
    rows = [" ".join(map(_cell, row)) for row in tuples(result)]
    rows = sorted(rows) if rest else rows
    return None if (letters, rows) == (mode, record.rows) else "\n".join([f"gave {letters}", *rows])


def problems(text: str, session: Sql) -> list[str]:
    return [
        "\n".join([f"line {record.line}: {record.header}", record.sql, *record.rows, f"but {found}"])
        for record in list(parse(text))
        if (found := problem(record, session))
    ]


def _letter(column: pa.DataType) -> str:
    return next((letter for letter, tests in LETTERS.items() if any(test(column) for test in tests)), "?")


def _cell(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case "":
            return "(empty)"
        case bool():
            return str(value).lower()
        case bytes():
            return value.hex()
        case datetime():
            return value.isoformat()
        case list():
            return f"[{', '.join(map(_cell, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {_cell(item)}" for key, item in value.items()) + "}"
        case _:
            return str(value)
