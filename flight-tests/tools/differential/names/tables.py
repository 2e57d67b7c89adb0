"""Tables of one name in several databases. Every value is a small integer, so any two can be compared."""

from random import Random
from typing import Any

import pyarrow as pa

from tools.differential.sandbox import Table, Tables

Columns = dict[str, tuple[str, ...]]
"""Each column, with its fields if it is a struct."""

LAYOUTS: dict[str, Columns] = {
    "default.t": {"id": (), "v": (), "x": (), "s": ("v", "id"), "t": ("t", "v")},
    "staging.t": {"v": (), "id": (), "w": ()},
    "archive.t": {"id": (), "v": ()},
    "default.u": {"w": (), "id": (), "Qty": ()},
    "staging.u": {"id": (), "w": ()},
}


def namesakes(random: Random) -> Tables:
    return {name: _table(random, columns) for name, columns in LAYOUTS.items()}


def _table(random: Random, columns: Columns) -> Table:
    def value(fields: tuple[str, ...]) -> Any:
        if random.random() < 0.12:
            return None
        return {field: random.randint(1, 4) for field in fields} or random.randint(1, 4)

    ids: list[int | None] = [*random.sample(range(1, 7), random.randint(3, 5))]
    ids += random.choice(([], [], [], [None], ids[:1]))
    rows = [{name: value(fields) for name, fields in columns.items()} | {"id": n} for n in ids]
    schema = pa.schema(
        (name, pa.struct((field, pa.int64()) for field in fields) if fields else pa.int64())
        for name, fields in columns.items()
    )
    return Table(pa.Table.from_pylist(rows, schema), random.choice((3, 1000, 1000)))
