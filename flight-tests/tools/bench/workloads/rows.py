"""Statements that return a few rows of `docs`."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from pyarrow import flight

from tools.bench import data, duck, peers
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import race_requests, timed, turns

TOP = "SELECT * FROM docs ORDER BY rank LIMIT 10"


def random_ids(docs: lance.LanceDataset) -> list[int]:
    return [int(id) for id in np.random.default_rng(4).integers(0, docs.count_rows(), data.QUERIES)]


def row_sql(id: int) -> str:
    return f"SELECT * FROM docs WHERE id = {id}"


def one_row(client: flight.FlightClient, id: int) -> pa.Table:
    return peers.query(client, row_sql(id))


def lookup(stage: Stage, report: Report) -> None:
    """One row of docs by id, all columns."""
    warehouse = data.docs_warehouse(stage.scale)
    docs = lance.dataset(warehouse / "docs.lance")
    servers = stage.both(warehouse)
    homemade = stage.client(stage.peer("homemade", warehouse))
    wire = stage.client(stage.peer("wire", warehouse))
    duckdb = stage.enter_context(duck.on_lance(warehouse))
    contenders: dict[str, Callable[[int], pa.Table]] = {
        **{name: partial(one_row, stage.client(server.uri)) for name, server in servers.items()},
        "homemade": lambda id: peers.read(homemade, "docs", filter=f"id = {id}"),
        "wire": lambda id: peers.read(wire, "docs", row=id),
        "pylance": lambda id: docs.to_table(filter=f"id = {id}"),
        "DuckDB": lambda id: duckdb.execute(row_sql(id)).to_arrow_table(),
        "warm, ADBC": lambda id: servers["warm"].sql.query(row_sql(id)),
    }
    ids = random_ids(docs)
    seconds, answers = race_requests(contenders, ids, stage.rounds)
    wanted = docs.take(ids).to_pylist()
    for name, tables in answers.items():
        report.check(pa.concat_tables(tables).to_pylist() == wanted, f"{name} returned other rows")
    report.row("One row", seconds)
    report.ratio("One row", seconds, "warm", "homemade", 0.4)

    passes: dict[str, list[float]] = {"warm": [], "homemade": []}
    for name in turns(passes, stage.rounds):
        took, tables = _first_pass(name, warehouse, ids)
        passes[name].append(took / len(ids))
        report.check(pa.concat_tables(tables).to_pylist() == wanted, f"{name} returned other rows at first")
    first = {name: statistics.median(means) for name, means in passes.items()}
    report.row("One row, mean of a first pass", first)
    report.ratio("First pass", first, "warm", "homemade", 0.8)


def _first_pass(name: str, warehouse: Path, ids: list[int]) -> tuple[float, list[pa.Table]]:
    """Time all the keys on a new server. As one sum: a median would hide the few that fill a cache."""
    with Stage(scale=1, rounds=1) as stage:
        client = stage.client(stage.warm(warehouse).uri if name == "warm" else stage.peer(name, warehouse))

        def find(id: int) -> pa.Table:
            return one_row(client, id) if name == "warm" else peers.read(client, "docs", filter=f"id = {id}")

        find(-1)  # Connects and opens the table, but reads no row.
        return timed(lambda: [find(id) for id in ids])


def top(stage: Stage, report: Report) -> None:
    """The top 10 of docs by rank, all columns."""
    warehouse = data.docs_warehouse(stage.scale)
    docs = lance.dataset(warehouse / "docs.lance")
    duckdb = stage.enter_context(duck.on_lance(warehouse))
    contenders: dict[str, Callable[[str], pa.Table]] = {
        **{
            name: partial(peers.query, stage.client(server.uri))
            for name, server in stage.both(warehouse).items()
        },
        "DuckDB": lambda sql: duckdb.execute(sql).to_arrow_table(),
    }
    seconds, answers = race_requests(contenders, [TOP] * 3, stage.rounds)
    wanted = docs.take(np.argsort(docs.to_table(["rank"])["rank"].to_numpy())[:10]).to_pylist()
    for name, tables in answers.items():
        report.check(all(table.to_pylist() == wanted for table in tables), f"{name} returned other rows")
    report.row("Top 10", seconds)
    report.ratio("Top 10", seconds, "cold", "DuckDB", 0.1)
    report.ratio("Top 10", seconds, "warm", "DuckDB", 0.05)
