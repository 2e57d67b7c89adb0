"""The Flight servers that lancegate is measured against: `python -m tools.bench.peers KIND WAREHOUSE`.

A ticket is a JSON object: `table`, and the arguments of pylance's `scanner`.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from pyarrow import flight


class Homemade(flight.FlightServerBase):
    """pylance behind pyarrow.flight with its datasets kept open: what a team writes today."""

    def __init__(self, warehouse: str) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.dataset = cache(lambda table: lance.dataset(f"{warehouse}/{table}.lance"))

    def do_get(self, context: Any, ticket: flight.Ticket) -> flight.RecordBatchStream:
        request = json.loads(ticket.ticket)
        scanner = self.dataset(request.pop("table")).scanner(**request)
        # A whole table is streamed; for a few rows, collecting them first is the faster way.
        return flight.RecordBatchStream(scanner.to_table() if request else scanner.to_reader())


class Wire(flight.FlightServerBase):
    """Tables already decoded in memory: the ceiling for a fetch."""

    def __init__(self, warehouse: str) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.table = cache(lambda table: lance.dataset(f"{warehouse}/{table}.lance").to_table())

    def do_get(self, context: Any, ticket: flight.Ticket) -> flight.RecordBatchStream:
        request = json.loads(ticket.ticket)
        table = self.table(request["table"])
        return flight.RecordBatchStream(table.slice(request["row"], 1) if "row" in request else table)


@contextmanager
def running(kind: str, warehouse: Path) -> Iterator[str]:
    """Start a peer in a process of its own and yield its address."""
    command = [sys.executable, "-m", "tools.bench.peers", kind, str(warehouse)]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout is not None
            yield f"grpc://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def query(client: flight.FlightClient, sql: str) -> pa.Table:
    """lancegate's counterpart of `read`: the statement is the ticket."""
    return client.do_get(flight.Ticket(sql)).read_all()


def read(client: flight.FlightClient, table: str, **scan: Any) -> pa.Table:
    return client.do_get(flight.Ticket(json.dumps({"table": table, **scan}))).read_all()


if __name__ == "__main__":
    server = Wire(sys.argv[2]) if sys.argv[1] == "wire" else Homemade(sys.argv[2])
    print(server.port, flush=True)
    sys.stdin.read()  # Ends when the benchmark does, however that happens.
