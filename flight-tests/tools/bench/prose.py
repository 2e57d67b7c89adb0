"""Real embeddings of real English: paragraphs from the docstrings of Python's standard library."""

import ast
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from harness.minilm import DIMENSION, MiniLm
from tools.bench import data

ROWS = 10_000
# Not every installation has these folders.
OPTIONAL = {"site-packages", "dist-packages", "test", "tests", "idle_test", "__pycache__"}


def warehouse() -> Path:
    """`docs`: an id, a random rank, a paragraph and its vector, with no index. Queries are held out."""
    return data.cached("prose", 1, _write)


def _write(folder: Path, _: float) -> None:
    rng = np.random.default_rng(4)
    distinct = sorted({text.lower(): text for text in _paragraphs()}.values())
    texts = [distinct[i] for i in rng.permutation(len(distinct))[: data.QUERIES + ROWS]]
    queries, vectors = np.split(MiniLm()(texts), [data.QUERIES])
    table = pa.table(
        {
            "id": np.arange(len(vectors)),
            "rank": rng.random(len(vectors)),
            "body": texts[data.QUERIES :],
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION),
        }
    )
    lance.write_dataset(table, folder / "docs.lance")
    np.savez(folder / "_queries.npz", vectors=queries, nearest=data.nearest(vectors, queries))


def _paragraphs() -> Iterator[str]:
    library = Path(sysconfig.get_path("stdlib"))
    for file in sorted(library.rglob("*.py")):
        if OPTIONAL.isdisjoint(file.relative_to(library).parts):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                    parts = re.split(r"\n\s*\n", ast.get_docstring(node) or "")
                    yield from filter(_is_prose, (" ".join(part.split()) for part in parts))


def _is_prose(text: str) -> bool:
    words = re.findall(r"[A-Za-z]{2,}", text)
    return len(words) >= 5 and sum(map(len, words)) > 0.6 * len(text) and ">>>" not in text
