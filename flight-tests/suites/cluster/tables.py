"""The tables that the cluster reads."""

import numpy as np
import pyarrow as pa

from harness.lake import Table, pairs
from harness.minio import Bucket

# Workers' ports differ from run to run, and so do their shares. With so many, each gets some.
FRAGMENTS = 32
ROWS = FRAGMENTS * 1500
# Random, so that the files are as large as the values.
WIDE = pa.table({"id": np.arange(ROWS), "v": np.random.default_rng(1).integers(0, 2**40, ROWS)})
TOTALS = "SELECT count(*), sum(id), sum(v) FROM wide"
RIGHT_TOTALS = [(ROWS, int(WIDE["id"].to_numpy().sum()), int(WIDE["v"].to_numpy().sum()))]


def write(bucket: Bucket, name: str, data: pa.Table, fragments: int, *, stable: bool = True) -> Table:
    table = Table("lance", name, bucket.uri(f"{name}.lance"), bucket.storage())
    table.write(data, "create", max_rows_per_file=-(-len(data) // fragments), enable_stable_row_ids=stable)
    return table


def write_all(bucket: Bucket) -> None:
    write(bucket, "wide", WIDE, FRAGMENTS)
    write(bucket, "small", pairs(range(12)), 6)
