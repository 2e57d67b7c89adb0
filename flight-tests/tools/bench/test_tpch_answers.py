"""The 22 TPC-H queries at scale 0.01, through ADBC, against native DuckDB."""

from pathlib import Path

import pyarrow as pa
import pytest

from harness.server import Server, Servers
from tools.bench import tpch


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("tpch")
    tpch.write(folder, 0.01)
    return folder


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def queries() -> dict[int, str]:
    return tpch.queries()


@pytest.mark.parametrize("number", range(1, 23))
def test_answer_equals_duckdb(server: Server, warehouse: Path, queries: dict[int, str], number: int) -> None:
    assert tpch.difference(number, server.sql.query(queries[number]), tpch.answer(warehouse, number)) is None


@pytest.mark.parametrize("number", [1, 3])
def test_the_comparison_sees_a_lost_row_a_wrong_order_and_a_wrong_value(warehouse: Path, number: int) -> None:
    right = tpch.answer(warehouse, number)
    last = right.num_columns - 1
    off_by_one = right.set_column(last, "x", pa.array([value + 1 for value in right[last].to_pylist()]))
    for wrong in (right.slice(1), right[::-1], off_by_one):
        assert tpch.difference(number, wrong, right) is not None
