"""Each module shares one server and one DuckDB. All share the sample tables."""

from collections.abc import Iterator

import pytest

from harness.server import Servers
from suites.dialect.engines import Engines
from suites.dialect.samples import Samples
from suites.dialect.shops import open_shops


@pytest.fixture(scope="module")
def engines(serve_module: Servers, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Engines]:
    warehouse = tmp_path_factory.mktemp("warehouse")
    engines = Engines(serve_module(warehouse), warehouse)
    with engines.duckdb:
        yield engines


@pytest.fixture(scope="module")
def shops(engines: Engines) -> Engines:
    return open_shops(engines)


@pytest.fixture(scope="session")
def samples(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Samples]:
    warehouse = tmp_path_factory.mktemp("samples")
    with Servers(tmp_path_factory.mktemp("servers")) as servers:
        engines = Engines(servers(warehouse), warehouse)
        with engines.duckdb:
            yield Samples(engines)
