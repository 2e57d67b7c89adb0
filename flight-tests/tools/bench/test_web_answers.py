"""The web-analytics queries on 100,000 rows, through ADBC, against native DuckDB."""

from pathlib import Path

import pytest

from harness.server import Server, Servers
from tools.bench import suites, web, web_queries


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("web")
    web.write(folder, 0.01)
    return folder


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def suite(warehouse: Path) -> suites.Suite:
    return suites.of_web(warehouse)


@pytest.mark.parametrize("name", web_queries.QUERIES)
def test_answer_equals_duckdb(server: Server, suite: suites.Suite, name: str) -> None:
    # The second run finds in the cache what the first one decoded.
    for _ in range(2):
        got = server.sql.query(suite[name].sql)
        assert got.num_rows > 0
        assert suite[name].difference(got) is None
