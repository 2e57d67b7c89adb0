"""The benchmark's datasets, written by pylance on first use and kept in the cache folder."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from harness.tools import cache_dir
from tools.bench import duck, tpcds, tpch, web

DIMENSION = 384
VOCABULARY = 20_000
QUERIES = 100
DOCS_SEED = 1


def root() -> Path:
    return cache_dir() / "bench"


def tpch_warehouse(scale: float) -> Path:
    """The eight TPC-H tables."""
    return cached("tpch", scale, tpch.write)


def tpcds_warehouse(scale: float) -> Path:
    """The 24 TPC-DS tables."""
    return cached("tpcds", scale, tpcds.write)


def web_warehouse(scale: float) -> Path:
    """`hits`, a log of page views."""
    return cached("web", scale, web.write)


def native_copy(warehouse: Path) -> Path:
    """A file in DuckDB's own format with the same tables and rows, kept in the warehouse's folder."""
    done = warehouse / "_native.duckdb"
    if not done.exists():
        print(f"writing {done}", file=sys.stderr, flush=True)
        partial = done.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        duck.copy_tables(warehouse, partial)
        partial.rename(done)
    return done


def docs_warehouse(scale: float) -> Path:
    """`docs`: an id (BTREE), a random rank, 40 Zipf words (INVERTED) and a clustered vector (IVF_SQ)."""
    return cached("docs", scale, _write_docs)


def changes_warehouse(scale: float) -> Path:
    """`small` and `large`, ten times its size. In both, versions 2 to 4 change the same 1,000 rows."""
    return cached("changes", scale, _write_changes)


def catalog_warehouse(scale: float) -> Path:
    """10,000 tables of one row."""
    return cached("catalog", scale, _write_catalog)


def partitions(scale: float) -> int:
    return max(4, round(256 * scale**0.5))


def vector_queries(warehouse: Path) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Query vectors, and the ids of the true ten nearest rows of each."""
    saved = np.load(warehouse / "_queries.npz")
    return saved["vectors"], saved["nearest"]


def more_vectors(scale: float, count: int, seed: int) -> NDArray[np.float32]:
    """New vectors in the clusters of `docs`."""
    return _around(_centres(np.random.default_rng(DOCS_SEED), scale), np.random.default_rng(seed), count)


def nearest(vectors: NDArray[np.float32], queries: NDArray[np.float32]) -> NDArray[np.int64]:
    """The positions of the ten vectors that are nearest to each query, by brute force."""
    squares = np.einsum("ij,ij->i", vectors, vectors)
    found = []
    for at in range(0, len(queries), QUERIES):
        distances = squares - 2 * queries[at : at + QUERIES] @ vectors.T
        best = np.argpartition(distances, 10, axis=1)[:, :10]
        found.append(np.take_along_axis(best, np.take_along_axis(distances, best, 1).argsort(axis=1), 1))
    return np.concatenate(found)


def text_queries() -> list[str]:
    """Pairs of words that are neither the commonest nor rare."""
    ranks = np.random.default_rng(3).integers(20, 2_000, (QUERIES, 2))
    return [" ".join(map(_word, pair)) for pair in ranks]


def link_copy(source: Path, target: Path) -> None:
    """Copy a dataset cheaply. Lance never changes a data file, so those may be shared."""

    def copy(old: str, new: str) -> None:
        if old.endswith(".lance") and os.stat(old).st_dev == os.stat(os.path.dirname(new)).st_dev:
            os.link(old, new)
        else:
            shutil.copyfile(old, new)

    shutil.copytree(source, target, copy_function=copy)


def cached(name: str, scale: float, write: Callable[[Path, float], None]) -> Path:
    """A folder that `write` fills on first use."""
    done = root() / f"{name}-{scale:g}"
    if not done.exists():
        print(f"writing {done}", file=sys.stderr, flush=True)
        partial = done.with_name(f"{done.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial, scale)
        partial.rename(done)
    return done


def _word(rank: int) -> str:
    return f"w{rank}x"


def _rows(scale: float) -> int:
    return max(2_000, round(200_000 * scale))


def _centres(rng: np.random.Generator, scale: float) -> NDArray[np.float32]:
    return rng.standard_normal((_rows(scale) // 200, DIMENSION), dtype=np.float32)


def _around(centres: NDArray[np.float32], rng: np.random.Generator, count: int) -> NDArray[np.float32]:
    noise = rng.standard_normal((count, DIMENSION), dtype=np.float32)
    return (centres[rng.integers(0, len(centres), count)] + noise / 2).astype(np.float32, copy=False)


def _write_docs(warehouse: Path, scale: float) -> None:
    rng = np.random.default_rng(DOCS_SEED)
    rows, centres = _rows(scale), _centres(rng, scale)
    vectors, queries = _around(centres, rng, rows), _around(centres, rng, QUERIES)
    weights = 1 / np.arange(1, VOCABULARY + 1)
    words = np.array([_word(rank) for rank in range(VOCABULARY)], dtype=object)
    table = pa.table(
        {
            "id": np.arange(rows),
            "rank": rng.random(rows),
            "body": [" ".join(row) for row in rng.choice(words, (rows, 40), p=weights / weights.sum())],
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION),
        }
    )
    docs = lance.write_dataset(table, warehouse / "docs.lance", max_rows_per_file=-(-rows // 4))
    docs.create_scalar_index("id", "BTREE")
    docs.create_scalar_index("body", "INVERTED")
    docs.create_index("vector", "IVF_SQ", num_partitions=partitions(scale))
    np.savez(warehouse / "_queries.npz", vectors=queries, nearest=nearest(vectors, queries))


def _write_changes(warehouse: Path, scale: float) -> None:
    def rows(start: int, count: int) -> pa.Table:
        ids = pa.array(np.arange(start, start + count))
        return pa.table(
            {"id": ids, "amount": np.random.default_rng(2).random(count), "note": ids.cast(pa.string())}
        )

    small = max(2_000, round(500_000 * scale))
    for name, count in (("small", small), ("large", 10 * small)):
        path = warehouse / f"{name}.lance"
        lance.write_dataset(rows(0, count), path, enable_stable_row_ids=True)
        table = lance.write_dataset(rows(count, 400), path, mode="append")
        table.delete("id < 300")
        table.update({"amount": "amount + 1"}, "id >= 1000 AND id < 1300")


def _write_catalog(warehouse: Path, scale: float) -> None:
    lance.write_dataset(pa.table({"id": [0]}), warehouse / "t0.lance")
    for number in range(1, max(500, round(10_000 * scale))):
        link_copy(warehouse / "t0.lance", warehouse / f"t{number}.lance")
