"""The small tables that cases run on, and the way back to them after a write."""

import os
import shutil
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from harness.corpus import docs, points, vectors
from harness.items import ITEMS
from harness.lake import pairs
from harness.sample import copy_warehouse

# No seed names this table, so no mutant may change it.
PROBE = "SELECT name FROM witness WHERE id > 2 ORDER BY id"
PROBE_ANSWER = {"name": ["yew", "fir"]}


def _write(warehouse: Path) -> None:
    def create(name: str, data: pa.Table) -> lance.LanceDataset:
        return lance.write_dataset(data, warehouse / f"{name}.lance", enable_stable_row_ids=True)

    create("witness", ITEMS)
    create("u", pairs([2, 3, 9]))
    t = create("t", pairs([1, 2, 3]))
    t.insert(pairs([4, 5]))
    t.update({"v": "v + 1"}, "id = 2")
    t.delete("id = 3")
    t.tags.create("v1", 1)
    t.create_branch("dev", 2).insert(pairs([100]))
    t.create_scalar_index("id", "BTREE", name="by_id")

    indexed = create("docs", docs(256))
    indexed.tags.create("v1", 1)
    indexed.create_scalar_index("body", "INVERTED", with_position=True)
    indexed.create_scalar_index("labels", "LABEL_LIST")
    indexed.create_scalar_index("kind", "BITMAP")
    # Given centroids, so that every run has the same partitions.
    indexed.create_index("vec", "IVF_HNSW_SQ", num_partitions=2, ivf_centroids=points(2, seed=1))
    indexed.insert(docs(8, start=256))
    indexed.delete("id = 7")

    several = pa.ListArray.from_arrays(np.arange(0, 17, 2, dtype=np.int32), vectors(points(16, seed=2)))
    kinds = {
        "bits": vectors(points(8, 3, "uint8")),
        "half": vectors(points(8, 4, "float16")),
        "multi": several,
    }
    create("vectors", pa.table({"id": range(8), **kinds}))


class Warehouse:
    """`fixtures/warehouse`, with `t` and `u` for writes and changes, and `docs` and `vectors` for search."""

    def __init__(self, folder: Path) -> None:
        self.path = copy_warehouse(folder)
        self.state = folder / "state"
        _write(self.path)
        self._saved = shutil.copytree(self.path, folder / "saved")
        self._listing = self._list()

    def _list(self) -> set[tuple[str, frozenset[str]]]:
        """Names are enough: Lance changes no file in place."""
        return {(folder, frozenset(names)) for folder, _, names in os.walk(self.path)}

    def has_changed(self) -> bool:
        return self._list() != self._listing

    def put_back(self) -> None:
        for folder in (self.path, self.state):
            if folder.exists():
                shutil.rmtree(folder)
        shutil.copytree(self._saved, self.path, copy_function=os.link)
