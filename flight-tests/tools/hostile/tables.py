"""The tables that the cases read, and DuckDB's answers. Both are kept with the benchmark's data."""

import hashlib
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from harness.bystander import write_keys
from harness.lake import Row, tuples
from tools.bench import data, duck
from tools.hostile.case import Setup

WIDE_COLUMNS, WIDE_ROWS = 1000, 400_000
PACKED_ROWS = 1000
POINTS = 1_000_000
MIB = 1 << 20


def wide_value(id: int) -> int:
    """Of every column of `wide` but `id`. Small, so that the files are."""
    return id % 16


def packed_bytes(id: int) -> int:
    """The length of a row's `body` in `packed`."""
    return (1 + id % 4) * MIB


def fill(warehouse: Path, setup: Setup) -> None:
    """With copies, which the cases may change."""
    for source in (data.tpch_warehouse(setup.scale), data.cached("hostile", 1, _write)):
        for table in source.glob("*.lance"):
            data.link_copy(table, warehouse / table.name)


def reference(sql: str, scale: int) -> list[Row]:
    def write(folder: Path, _: float) -> None:
        with duck.on_lance(data.tpch_warehouse(scale)) as connection:
            connection.execute(f"SET memory_limit = '4GiB'; SET temp_directory = '{folder}/spill'")
            answer = connection.execute(sql).to_arrow_table()
        with pa.ipc.new_file(folder / "answer.arrow", answer.schema) as out:
            out.write_table(answer)

    folder = data.cached(f"hostile-answers/{hashlib.sha256(sql.encode()).hexdigest()[:16]}", scale, write)
    return tuples(pa.ipc.open_file(folder / "answer.arrow").read_all())


def _write(warehouse: Path, _: float) -> None:
    write_keys(warehouse)

    # The columns share one array, so this takes little memory.
    values = pa.array(np.fromiter(map(wide_value, range(WIDE_ROWS)), np.int64))
    wide = pa.table({"id": np.arange(WIDE_ROWS)} | {f"c{i}": values for i in range(1, WIDE_COLUMNS)})
    lance.write_dataset(wide.to_reader(8192), warehouse / "wide.lance").create_scalar_index("id", "BTREE")

    # Its files say little of its size: 2.6 GB in a few hundred KB.
    body = pa.field("body", pa.string(), metadata={"lance-encoding:compression": "zstd"})
    schema = pa.schema([("id", pa.int64()), body])
    rows = (
        pa.record_batch([[id], [f"{id:04}".ljust(packed_bytes(id), "x")]], schema)
        for id in range(PACKED_ROWS)
    )
    lance.write_dataset(rows, warehouse / "packed.lance", schema, max_rows_per_file=PACKED_ROWS // 4)

    points = np.stack([np.arange(POINTS), np.zeros(POINTS)], axis=1).astype(np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(points.ravel(), 2)
    lance.write_dataset(pa.table({"id": np.arange(POINTS), "vec": vectors}), warehouse / "points.lance")
