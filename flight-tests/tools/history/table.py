"""The table `t`, which lasts for the whole run. A row's other columns follow from its id."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import lance
import pyarrow as pa

from harness.flight_sql import encode
from tools.history.record import Row, Version

SHARED = range(1, 9)  # the rows that updates compete for; they are never deleted
FIRST_ROWS = range(1, 41)
WORDS = 7
NEIGHBOURS = 5
SPAN = 200
# A property of the transaction within a manifest. pylance cannot read a transaction that rewrites an index.
BY_UPKEEP = encode({1: "lancegate.author", 2: "upkeep"})


def word(id: int) -> str:
    return f"w{id % WORDS}x"


def data(ids: Iterable[int]) -> pa.Table:
    ids = list(ids)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "marks": [""] * len(ids),
            "body": [word(id) for id in ids],
            "vec": pa.array([[id, 0] for id in ids], pa.list_(pa.float32(), 2)),
        }
    )


def values(id: int) -> str:
    return f"({id}, '', '{word(id)}', [{id}.0, 0.0])"


def rows(found: pa.Table) -> list[Row]:
    return list(map(Row, found["id"].to_pylist(), found["marks"].to_pylist()))


def query_vector(argument: int) -> list[float]:
    """Off centre, so that no two rows are equally near."""
    return [argument + 0.25, 0]


def search(kind: str, argument: int, ids: Sequence[int]) -> tuple[int, ...]:
    """By brute force."""
    if kind == "vector":
        return tuple(sorted(ids, key=lambda id: abs(id - query_vector(argument)[0]))[:NEIGHBOURS])
    if kind == "text":
        return tuple(sorted(id for id in ids if word(id) == word(argument)))
    return tuple(sorted(id for id in ids if argument <= id < argument + SPAN))


def create(uri: str, storage: dict[str, str]) -> int:
    """Writes the table, and returns its version."""
    dataset = lance.write_dataset(data(FIRST_ROWS), uri, storage_options=storage, enable_stable_row_ids=True)
    dataset.create_scalar_index("body", "INVERTED", name="words")
    return int(dataset.version)


def versions(copy: Path) -> dict[int, Version]:
    """Every version, from a copy of the table on local disk."""
    latest = lance.dataset(copy)
    known: dict[Row, Row] = {}  # most rows are in most versions: keep each once
    found = {0: Version((), frozenset())}
    for number in range(1, latest.version + 1):
        dataset = latest.checkout_version(number)
        held = sorted(known.setdefault(row, row) for row in rows(dataset.to_table(columns=["id", "marks"])))
        names = (index.name for index in dataset.describe_indices())
        indexes = frozenset(name for name in names if not name.startswith("__"))
        manifest = copy / "_versions" / f"{2**64 - 1 - number}.manifest"
        found[number] = Version(tuple(held), indexes, BY_UPKEEP in manifest.read_bytes())
    return found
