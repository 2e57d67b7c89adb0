"""Searches with every default that return `id` only, and the recall of their answers."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import flight

from tools.bench import data

Ids = NDArray[np.int64]
Vectors = NDArray[np.float32]
CREATE = "CREATE OR REPLACE INDEX vector_idx ON docs (vector) USING ANN"
TENTH = "rank < 0.1"
RECALL = 0.95


def action(name: str, **arguments: Any) -> flight.Action:
    return flight.Action(name, json.dumps({"table": "docs", "columns": ["id"], **arguments}).encode())


def vector_actions(queries: Vectors, **arguments: Any) -> list[flight.Action]:
    return [action("vector_search", query_vector=query, **arguments) for query in queries.tolist()]


def answer(client: flight.FlightClient, search: flight.Action) -> pa.Table:
    return pa.ipc.open_stream(b"".join(r.body.to_pybytes() for r in client.do_action(search))).read_all()


def found(client: flight.FlightClient, search: flight.Action) -> Ids:
    return np.asarray(answer(client, search)["id"].to_numpy())


def stored(docs: Path, filter: str | None = None) -> tuple[Ids, Vectors]:
    table = lance.dataset(docs).to_table(["id", "vector"], filter=filter)
    values = table["vector"].combine_chunks().flatten().to_numpy()
    return table["id"].to_numpy(), values.reshape(table.num_rows, -1)


def true_nearest(docs: Path, queries: Vectors, filter: str | None = None) -> Ids:
    ids, vectors = stored(docs, filter)
    return ids[data.nearest(vectors, queries)]


def recall(nearest: Ids, answers: Iterable[Ids]) -> float:
    return float(np.mean([np.isin(true, got) for true, got in zip(nearest, answers, strict=True)]))
