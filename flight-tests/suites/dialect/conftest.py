"""Each module shares one server and one DuckDB."""

from collections.abc import Iterator

import pytest

from harness.server import Servers
from suites.dialect.engines import Engines


@pytest.fixture(scope="module")
def engines(serve_module: Servers, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Engines]:
    warehouse = tmp_path_factory.mktemp("warehouse")
    engines = Engines(serve_module(warehouse), warehouse)
    with engines.duckdb:
        yield engines
