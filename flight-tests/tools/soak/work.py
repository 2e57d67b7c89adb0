"""The soak's tables, and the calls that its clients choose from. Each call checks its answer."""

import random
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from harness.client import Flight
from harness.flight_sql import bind, prepare
from harness.lake import pairs
from harness.stamps import iso, now

ROWS = 20_000
GROUPS = 50


def write_warehouse(folder: Path) -> None:
    ids = np.arange(ROWS)
    points = np.stack([ids, ids * 0], axis=1).astype(np.float32)
    data = pairs(range(ROWS)).append_column("vec", pa.FixedSizeListArray.from_arrays(points.ravel(), 2))
    table = lance.write_dataset(data, folder / "t.lance", max_rows_per_file=ROWS // 4)
    table.create_scalar_index("id", "BTREE")
    for name in ("current", "quiet", "log"):
        lance.write_dataset(pairs(range(10)), folder / f"{name}.lance", enable_stable_row_ids=True)


def lookup(client: Flight, rng: random.Random) -> bool:
    id = rng.randrange(ROWS)
    return bool(client.query(f"SELECT v FROM t WHERE id = {id}")["v"].to_pylist() == [10 * id])


def prepared(client: Flight, rng: random.Random) -> bool:
    """Never closed, as with a client that crashes."""
    id = rng.randrange(ROWS)
    statement = bind(client, prepare(client, "SELECT v FROM t WHERE id = ?"), pa.table({"id": [id]}))
    return bool(client.query(statement.command)["v"].to_pylist() == [10 * id])


def aggregate(client: Flight, rng: random.Random) -> bool:
    found = client.get(f"SELECT count(*) AS n FROM t GROUP BY id % {GROUPS}")
    return bool(found["n"].to_pylist() == [ROWS // GROUPS] * GROUPS)


def sort(client: Flight, rng: random.Random) -> bool:
    end = rng.randrange(1, ROWS)
    found = client.query(f"SELECT id FROM t WHERE id < {end} ORDER BY v DESC")
    return np.array_equal(found["id"].to_numpy(), np.arange(end)[::-1])


def search(client: Flight, rng: random.Random) -> bool:
    id = rng.randrange(ROWS)
    found = client.search(
        "vector_search", {"table": "t", "column": "vec", "query_vector": [id, 0], "top_k": 1}
    )
    return bool(found["id"].to_pylist() == [id])


def abandon(client: Flight, rng: random.Random) -> bool:
    stream = client.stream("SELECT a.id, b.v FROM t a, t b")
    first = stream.read_chunk().data
    stream.cancel()
    return bool(first.schema.names == ["id", "v"])


def window(client: Flight, rng: random.Random) -> bool:
    return bool(client.query(f'SELECT id FROM quiet@incr("endTimestamp"="{iso(now())}")').num_rows == 10)


def overwrite(client: Flight, rng: random.Random) -> bool:
    found = client.query(f"INSERT OVERWRITE current SELECT id, v FROM t WHERE id = {rng.randrange(ROWS)}")
    return bool(found["count"].to_pylist() == [1])


def append(client: Flight, rng: random.Random) -> bool:
    """Gives upkeep its work."""
    id = rng.randrange(ROWS)
    return bool(client.query(f"INSERT INTO log VALUES ({id}, {10 * id})")["count"].to_pylist() == [1])


CALLS: dict[Callable[[Flight, random.Random], bool], float] = {
    lookup: 40,
    prepared: 10,
    aggregate: 10,
    sort: 10,
    search: 10,
    abandon: 5,
    window: 3,
    append: 2,
    overwrite: 0.5,
}
