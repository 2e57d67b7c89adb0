"""The 22 TPC-H queries at scale 0.01 on three replicas, against native DuckDB."""

from pathlib import Path

import lance
import pytest

from harness.minio import Bucket
from suites.cluster import tables
from suites.cluster.trio import Trio
from tools.bench import tpch


@pytest.fixture(scope="module")
def answers(tmp_path_factory: pytest.TempPathFactory, warehouse: Bucket) -> Path:
    folder = tmp_path_factory.mktemp("tpch")
    tpch.write(folder, 0.01)
    for name in tpch.TABLES:
        data = lance.dataset(folder / f"{name}.lance").to_table()
        tables.write(warehouse, name, data, 3 if name in ("nation", "region", "supplier") else 12)
    return folder


@pytest.fixture(scope="module")
def queries() -> dict[int, str]:
    return tpch.queries()


@pytest.mark.parametrize("number", range(1, 23))
def test_the_split_answer_equals_duckdb(
    trio: Trio, answers: Path, queries: dict[int, str], number: int
) -> None:
    got = trio.flight(number % 3).query(queries[number])
    assert tpch.difference(number, got, tpch.answer(answers, number)) is None
    assert sum(map(bool, trio.files_read())) > 1, "one replica read everything"
