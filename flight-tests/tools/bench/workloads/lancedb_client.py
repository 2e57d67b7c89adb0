"""The stock `lancedb` client's vector search: through the HTTP port, and embedded on the same local table."""

from functools import partial
from typing import Any

import lancedb
import numpy as np
import pyarrow as pa

from tools.bench import data
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import race_requests
from tools.bench.workloads.search import COLUMNS, PROBES


def _search(table: Any, vector: list[float]) -> pa.Table:
    return table.search(vector).nprobes(PROBES).select([*COLUMNS, "_distance"]).limit(10).to_arrow()


def vector_search(stage: Stage, report: Report) -> None:
    """Vector top 10 with 16 probes, through the `lancedb` client."""
    warehouse = data.docs_warehouse(stage.scale)
    queries, nearest = data.vector_queries(warehouse)
    server = stage.warm(warehouse, http={"listen": "127.0.0.1:0"})
    addresses: dict[str, Any] = {"host_override": server.http_url, "sql_host_override": server.uri}
    connections = {
        "warm": lancedb.connect("db://lance", api_key="none", **addresses),
        "embedded": lancedb.connect(warehouse),
    }
    contenders = {name: partial(_search, db.open_table("docs")) for name, db in connections.items()}
    seconds, answers = race_requests(contenders, queries.tolist(), stage.rounds)
    recall = {
        name: float(np.mean([np.isin(true, got["id"]) for true, got in zip(nearest, tables, strict=True)]))
        for name, tables in answers.items()
    }
    report.row("Vector", seconds)
    report.row("Recall against brute force", recall, "share")
    report.ratio("Vector", seconds, "warm", "embedded", 1.0)
    report.check(
        recall["warm"] >= recall["embedded"] - 0.005, "lancegate has less recall than embedded lancedb"
    )
