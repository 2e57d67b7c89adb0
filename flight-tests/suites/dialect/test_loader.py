"""docs/loader.py: its shards are disjoint, complete, shuffled and the same every time."""

import importlib
import itertools
import json
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

from harness.lake import pairs
from harness.server import REPOSITORY

ROWS, WORKERS = 3000, 4


@pytest.fixture
def loader(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "docs")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module("loader")


@pytest.fixture
def shards(engines, loader):
    engines.load("t", pairs(range(ROWS)), max_rows_per_file=500)
    return loader.Shards(engines.server.uri, "t")


def read(shards):
    return [[row["id"] for row in shards.shard(worker, WORKERS)] for worker in range(WORKERS)]


def test_the_shards_are_disjoint_complete_even_and_shuffled(shards):
    parts = read(shards)
    assert sorted(id for part in parts for id in part) == list(range(ROWS))
    for part in parts:
        assert len(part) == pytest.approx(ROWS / WORKERS, rel=0.2)
        assert sum(a < b for a, b in itertools.pairwise(part)) == pytest.approx(len(part) / 2, rel=0.2)


def test_they_are_the_same_on_another_server_after_a_commit(engines, serve, shards):
    before = read(shards)
    engines.sql.execute("DELETE FROM t WHERE id % 2 = 0")
    shards.uri = serve(engines.warehouse).uri
    assert read(shards) == before


def test_each_epoch_has_other_shards(shards):
    first = read(shards)
    shards.epoch = 1
    assert len({*first[0]} & {*read(shards)[0]}) < len(first[0]) / 2


def test_a_worker_iterates_over_its_own_shard(shards, loader, monkeypatch):
    """A DataLoader pickles the dataset for each worker, and tells it which one it is."""
    assert len(list(shards)) == ROWS
    monkeypatch.setattr(loader, "get_worker_info", lambda: SimpleNamespace(id=2, num_workers=WORKERS))
    assert [row["id"] for row in pickle.loads(pickle.dumps(shards))] == read(shards)[2]


def test_the_program_prints_a_shard(shards, loader):
    command = [sys.executable, loader.__file__, shards.uri, "t", "--worker", "1", "--workers", str(WORKERS)]
    lines = subprocess.run(
        command, capture_output=True, text=True, timeout=60, check=True
    ).stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == read(shards)[1]
