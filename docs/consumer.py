"""Follows a table: prints each change as a JSON line, and an offset after each complete commit.

python consumer.py grpc://127.0.0.1:50051 orders [--start OFFSET]
"""

import argparse
import json
import re
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa
from adbc_driver_manager import AdbcStatement, Error

Row = dict[str, Any]
# An error within a stream reaches Python only as text. The gRPC status Unavailable covers a shutdown, a
# lost connection and a fault of storage.
PASSING = re.compile(r"\(Unavailable; |ERR_SCHEMA_CHANGED: |ERR_OVERLOADED: ")


def commits(uri: str, table: str, start: str | None) -> Iterator[tuple[list[Row], str]]:
    """The changes up to each offset, with that offset. With no start, the first are the whole table."""
    resume = "" if start is None else " FROM '" + start.replace("'", "''") + "'"
    # A cursor works too, but it prepares its statement, and then cannot be closed without the server.
    with (
        flight_sql.connect(uri, autocommit=True) as connection,
        AdbcStatement(connection.adbc_connection) as statement,
    ):
        statement.set_sql_query(f"SUBSCRIBE TO {table}{resume}")
        stream, _ = statement.execute_query()
        # Rows count only once their offset has come: after a break, those without one are sent again.
        rows: list[Row] = []
        for batch in pa.RecordBatchReader.from_stream(stream):
            for row in batch.to_pylist():
                if (offset := row.pop("_offset")) is None:
                    rows.append(row)
                else:
                    yield rows, offset
                    rows = []


def follow(uri: str, table: str, start: str | None, interval: float) -> None:
    while True:
        try:
            for rows, offset in commits(uri, table, start):
                for row in rows:
                    print(json.dumps(row, default=str))
                # A real consumer stores the offset in the same transaction as the rows.
                print(json.dumps({"offset": offset}), flush=True)
                start = offset
        except (Error, pa.ArrowException, OSError) as error:
            if not PASSING.search(str(error)):
                raise
            print(f"reconnecting after: {error}", file=sys.stderr)
        time.sleep(interval)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the changes of a table as JSON lines.")
    parser.add_argument("uri")
    parser.add_argument("table", help="as in SQL: orders, lance.shop.orders or orders@branch(dev)")
    parser.add_argument(
        "--start", help="the last offset printed, or a time; without it, the whole table first"
    )
    parser.add_argument("--interval", type=float, default=1.0, help="seconds to wait before reconnecting")
    arguments = parser.parse_args()
    # Python would not see Ctrl-C while the driver waits for a batch.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    follow(arguments.uri, arguments.table, arguments.start, arguments.interval)
