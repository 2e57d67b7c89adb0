"""Vector and text search for the ten best rows of `docs`, returning their id and text."""

import json
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from pyarrow import flight

from tools.bench import data
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import race_requests, timed, turns

CLIENTS = 16
QUERIES_PER_CLIENT = 15
PROBES = 16
COLUMNS = ["id", "body"]


@dataclass(frozen=True)
class Search:
    """One search as each contender takes it, encoded before the clock starts."""

    action: flight.Action
    ticket: flight.Ticket
    scan: dict[str, Any]

    @classmethod
    def of(cls, action: str, arguments: dict[str, Any], scan: dict[str, Any]) -> "Search":
        body = json.dumps({"table": "docs", "columns": COLUMNS, **arguments}).encode()
        return cls(flight.Action(action, body), flight.Ticket(json.dumps({"table": "docs", **scan})), scan)


def _searches(warehouse: Path) -> dict[str, list[Search]]:
    vectors = [
        Search.of(
            "vector_search",
            {"column": "vector", "query_vector": vector, "nprobes": PROBES},
            {
                "columns": [*COLUMNS, "_distance"],
                "nearest": {"column": "vector", "q": vector, "k": 10, "nprobes": PROBES},
            },
        )
        for vector in data.vector_queries(warehouse)[0].tolist()
    ]
    texts = [
        Search.of(
            "full_text_search",
            {"column": "body", "query": words},
            {"columns": [*COLUMNS, "_score"], "full_text_query": words, "limit": 10},
        )
        for words in data.text_queries()
    ]
    return {"Vector": vectors, "Text": texts}


def _ours(client: flight.FlightClient, search: Search) -> pa.Table:
    return pa.ipc.open_stream(
        b"".join(r.body.to_pybytes() for r in client.do_action(search.action))
    ).read_all()


def _homemade(client: flight.FlightClient, search: Search) -> pa.Table:
    return client.do_get(search.ticket).read_all()


def one_client(stage: Stage, report: Report) -> None:
    """Vector top 10 with 16 probes, and text top 10 of two words."""
    warehouse = data.docs_warehouse(stage.scale)
    docs = lance.dataset(warehouse / "docs.lance")
    contenders: dict[str, Callable[[Search], pa.Table]] = {
        **{name: partial(_ours, stage.client(server.uri)) for name, server in stage.both(warehouse).items()},
        "homemade": partial(_homemade, stage.client(stage.peer("homemade", warehouse))),
        "pylance": lambda search: docs.to_table(**search.scan),
    }
    for kind, searches in _searches(warehouse).items():
        seconds, answers = race_requests(contenders, searches, stage.rounds)
        report.row(kind, seconds)
        report.ratio(kind, seconds, "warm", "homemade", 0.6)
        if kind == "Vector":
            recall = {name: _recall(warehouse, tables) for name, tables in answers.items()}
            report.row("Recall against brute force", recall, "share")
            for name, value in recall.items():
                report.check(value >= recall["pylance"] - 0.005, f"{name} has less recall than pylance")
        else:
            for name, tables in answers.items():
                report.check(all(map(_same_scores, tables, answers["pylance"])), f"{name} has other scores")


def _recall(warehouse: Path, tables: list[pa.Table]) -> float:
    nearest = data.vector_queries(warehouse)[1]
    return float(np.mean([np.isin(true, got["id"]) for true, got in zip(nearest, tables, strict=True)]))


def _same_scores(a: pa.Table, b: pa.Table) -> bool:
    """Scores, not ids: which of the tied rows come back is each contender's choice."""
    return a.num_rows == b.num_rows and np.allclose(a["_score"], b["_score"], rtol=1e-4)


def many_clients(stage: Stage, report: Report) -> None:
    """The same searches from 16 clients at once."""
    warehouse = data.docs_warehouse(stage.scale)
    servers = {name: (_ours, server.uri) for name, server in stage.both(warehouse).items()}
    servers["homemade"] = (_homemade, stage.peer("homemade", warehouse))
    crowds: dict[str, list[Callable[[Search], pa.Table]]] = {
        name: [partial(call, stage.client(uri)) for _ in range(CLIENTS)]
        for name, (call, uri) in servers.items()
    }
    pool = stage.enter_context(ThreadPoolExecutor(CLIENTS))

    def rush(name: str, searches: list[Search], each: int) -> list[tuple[float, pa.Table]]:
        def client(number: int) -> list[tuple[float, pa.Table]]:
            return [
                timed(crowds[name][number], searches[(number * each + i) % len(searches)])
                for i in range(each)
            ]

        return [call for calls in pool.map(client, range(CLIENTS)) for call in calls]

    for kind, searches in _searches(warehouse).items():
        for name in crowds:
            rush(name, searches, -(-len(searches) // CLIENTS))
        shares: dict[str, list[float]] = {name: [] for name in crowds}
        latencies: dict[str, list[float]] = {name: [] for name in crowds}
        row_counts = set()
        for name in turns(crowds, stage.rounds):
            seconds, calls = timed(rush, name, searches, QUERIES_PER_CLIENT)
            shares[name].append(seconds / len(calls))
            latencies[name] += [latency for latency, _ in calls]
            row_counts.add(tuple(table.num_rows for _, table in calls))
        report.check(len(row_counts) == 1, f"{kind}: the contenders' row counts differ")
        for label, values, limit in (
            (f"{kind}, per query", {name: statistics.median(s) for name, s in shares.items()}, 0.6),
            (f"{kind}, p99", {name: float(np.percentile(s, 99)) for name, s in latencies.items()}, 1),
        ):
            report.row(label, values)
            report.ratio(label, values, "warm", "homemade", limit)
