"""What an engine said, what it should have said, and whether the two agree."""

from dataclasses import dataclass
from datetime import date, time
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.flight as flight

from harness.client import Failure, Flight
from suites.dialect.refusals import is_clear
from suites.dialect.values import Row, alike, plain, plain_rows


@dataclass(frozen=True)
class Refusal:
    message: str = "an error"
    is_clear: bool = True

    def __repr__(self) -> str:
        return " ".join(self.message.split(" (query ")[0].split())[:200]


REFUSED = Refusal()


@dataclass(frozen=True)
class OrRefused:
    """The right value, for which a clear refusal may stand."""

    value: Any

    def __repr__(self) -> str:
        return f"{self.value!r} or a clear refusal"


@dataclass(frozen=True)
class Fault:
    sql: str
    form: str
    got: Any
    right: Any

    def __str__(self) -> str:
        return f"{self.sql} ({self.form}): got {self.got!r}, right {self.right!r}"


def agrees(got: Any, right: Any) -> bool:
    if isinstance(got, Refusal):
        return got.is_clear and isinstance(right, Refusal | OrRefused)
    return agrees(got, right.value) if isinstance(right, OrRefused) else alike(got, right)


def ask_server(client: Flight, sql: str) -> list[Row] | Refusal:
    """As a ticket of plain SQL, which is planned only once."""
    try:
        return plain_rows(client.get(sql))
    except (flight.FlightError, pa.ArrowException) as error:
        failed = Failure.of(error, client.received)
        return Refusal(failed.message, is_clear(failed))


def ask_duckdb(connection: duckdb.DuckDBPyConnection, sql: str) -> list[Row] | Refusal:
    """A value that it cannot compute is a refusal. A call that it does not know is a mistake in our table."""
    try:
        return plain_rows(connection.execute(sql).to_arrow_table())
    except (duckdb.CatalogException, duckdb.BinderException, duckdb.ParserException):
        raise
    except duckdb.Error:
        return REFUSED


def plain_value(value: Any) -> Any:
    """A Python value in the terms of `dialect.values`."""
    if isinstance(value, list):
        return [plain_value(item) for item in value]
    return plain(pa.scalar(value)) if isinstance(value, date | time) else value
