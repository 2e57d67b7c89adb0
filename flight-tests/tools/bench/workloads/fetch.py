"""Reading whole tables."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import flight

from tools.bench import data, peers
from tools.bench.report import Report
from tools.bench.stage import Stage, peak_memory
from tools.bench.timing import race

SLOW_BYTES_PER_SECOND = 200e6
STALL_SECONDS = 2


def fetch(stage: Stage, report: Report) -> None:
    """Fetch a whole table."""
    _fetch(stage, report, data.tpch_warehouse(stage.scale), "lineitem", "l_partkey")
    _fetch(stage, report, data.docs_warehouse(stage.scale), "docs", "id")


def _fetch(stage: Stage, report: Report, warehouse: Path, table: str, key: str) -> None:
    dataset = lance.dataset(warehouse / f"{table}.lance")
    servers = stage.both(warehouse)
    sql = f"SELECT * FROM {table}"
    contenders: dict[str, Callable[[], pa.Table]] = {
        name: partial(peers.query, stage.client(server.uri), sql) for name, server in servers.items()
    }
    for kind in ("homemade", "wire"):
        contenders[kind] = partial(peers.read, stage.client(stage.peer(kind, warehouse)), table)
    contenders["pylance"] = dataset.to_table
    contenders["warm, ADBC"] = partial(servers["warm"].sql.query, sql)

    wanted = (dataset.count_rows(), dataset.schema.names, pc.sum(dataset.to_table([key])[key]))

    def check(name: str, got: pa.Table) -> None:
        report.check((got.num_rows, got.column_names, pc.sum(got[key])) == wanted, f"{name} misread {table}")

    seconds = race(contenders, stage.rounds, check, warm_up=("warm", "wire"))
    report.row(table, seconds)
    report.ratio(table, seconds, "cold", "homemade", 0.8)
    report.ratio(table, seconds, "warm", "wire", 1.3)


def slow_client(stage: Stage, report: Report) -> None:
    """Stream lineitem to a client that stalls, then reads 200 MB a second."""
    warehouse = data.tpch_warehouse(stage.scale)
    server = stage.cold(warehouse)
    stream = stage.client(server.uri).do_get(flight.Ticket("SELECT * FROM lineitem"))
    time.sleep(STALL_SECONDS)
    rows = size = 0
    for chunk in stream:
        rows += chunk.data.num_rows
        size += chunk.data.nbytes
        time.sleep(chunk.data.nbytes / SLOW_BYTES_PER_SECOND)
    report.check(rows == lance.dataset(warehouse / "lineitem.lance").count_rows(), f"{rows} rows arrived")
    report.row("Sent", {"cold": size}, "bytes")
    report.target("Peak resident memory of the cold server", peak_memory(server), 600e6, "bytes")
