"""One search request, sent as an action or written as a table function."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from harness.client import Failure, failure
from harness.corpus import points
from harness.lake import Table
from harness.server import Server

VECTOR, TEXT, HYBRID = "vector_search", "full_text_search", "hybrid_search"
QUERY = points(1, seed=99)[0]
SEARCHES: dict[str, dict[str, Any]] = {
    VECTOR: {"query_vector": QUERY},
    TEXT: {"query": "oak elm"},
    HYBRID: {"query_vector": QUERY, "query": "oak elm"},
}


def request(table: Table | str, **arguments: Any) -> dict[str, Any]:
    plain = {
        key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in arguments.items()
    }
    if isinstance(table, Table) and table.branch:
        return {"table": str(table.on(None)), "branch": table.branch} | plain
    return {"table": str(table)} | plain


def call(name: str, table: Table | str, **arguments: Any) -> str:
    """The search as a table function."""
    pairs = (f"{key} => {_literal(value)}" for key, value in request(table, **arguments).items())
    return f"{name}({', '.join(pairs)})"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        value = json.dumps(value)
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else json.dumps(value)


def ids(result: pa.Table) -> list[int]:
    return list(result["id"].to_pylist())


def scores(result: pa.Table, column: str = "_score") -> dict[int, float]:
    return dict(zip(ids(result), result[column].to_pylist(), strict=True))


@dataclass(frozen=True)
class Asker:
    server: Server
    in_sql: bool

    def __call__(self, name: str, table: Table | str, **arguments: Any) -> pa.Table:
        """The result, best row first."""
        if not self.in_sql:
            return self.server.flight.search(name, request(table, **arguments))
        order = "_distance" if name == VECTOR else "_score DESC"
        batch = "_query_index, " if "query_vectors" in arguments else ""
        return self.server.sql.query(
            f"SELECT * FROM {call(name, table, **arguments)} ORDER BY {batch}{order}"
        )

    def fails(self, name: str, table: Table | str, **arguments: Any) -> Failure:
        fails = failure if self.in_sql else self.server.flight.fails
        return fails(lambda: self(name, table, **arguments))
