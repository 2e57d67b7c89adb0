"""Small tables that a server and native DuckDB both hold. DuckDB gives the right answers."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa

from harness.server import Server
from tools.differential.answers import Rows, agrees, rows_of

LATE = datetime(2025, 12, 31, 17, 30)
TABLES = {
    "a": pa.table({"id": [1, 2, 3, None], "x": [10, 20, 30, 40], "s": ["a_", "b%", "10", "9"]}),
    "b": pa.table({"id": [3, 2, 5], "y": [300, 200, 500]}),
    "c": pa.table({"z": [7, 8, 9], "id": [5, 1, 6]}),
    "f": pa.table({"id": range(4), "v": [0.0, -0.0, math.nan, -math.nan], "l": [[-0.0], [1.0], [], None]}),
    "times": pa.table({"naive": [LATE], "zoned": [LATE.replace(tzinfo=UTC)], "day": [date(2026, 1, 1)]}),
    "wide": pa.table({"k": [1, 1, 1, 2], "d": pa.array([Decimal(6 * 10**37)] * 4, pa.decimal128(38, 0))}),
    "t": pa.table(
        {
            "id": range(4),
            "k": [1, None, 2, 2],
            "big": [3, 2**40, None, -(2**40)],
            "f": [-math.inf, math.inf, math.nan, 1.0],
            "s": [{"v": 1.0}, {"v": None}, {"v": -0.0}, {"v": math.nan}],
            "raw": [b"\xff", b"", None, b"\x0f\x00"],
            "coarse": pa.array([0, 1, 1, None], pa.time32("s")),
            "fine": pa.array([0, 500_000, 10**6, 1], pa.time64("us")),
            "nanos": pa.array([0, -1, None, 9 * 10**18], pa.timestamp("ns")),
        }
    ),
    "u": pa.table({"id": range(7), "k": [1, None, 5, 6, 7, 8, None]}),
}


@dataclass(frozen=True)
class Both:
    server: Server
    oracle: duckdb.DuckDBPyConnection

    def compare(self, got: Rows, sql: str, *, ordered: bool = False) -> None:
        wanted = rows_of(self.oracle.execute(sql).to_arrow_table())
        assert agrees(got, wanted, ordered=ordered, any_rows=None), (got, wanted)

    def check(self, sql: str, same: str | None = None, *, ordered: bool = False) -> None:
        """`same` is the query for DuckDB, where it lacks the form."""
        self.compare(rows_of(self.server.flight.get(sql)), same or sql, ordered=ordered)

    def check_refusal(self, sql: str, cause: str) -> None:
        failed = self.server.sql.fails(sql)
        assert cause in failed.message
        assert failed.name != "ERR_INTERNAL"
