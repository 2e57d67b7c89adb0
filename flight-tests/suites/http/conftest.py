"""One server with `[auth]` and one without for each module, over the tables of `suites.security.world`."""

from pathlib import Path

import lancedb
import pytest

from harness.endless import METRICS
from harness.server import Server, Servers
from suites.http.twins import Twins
from suites.http.wire import HTTP, connect
from suites.security import world


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return world.write_warehouse(tmp_path_factory.mktemp("http") / "warehouse")


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse, config=HTTP | METRICS)


@pytest.fixture(scope="module")
def guarded(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse, config=HTTP | world.config())


@pytest.fixture(scope="module")
def twins(server: Server, tmp_path_factory: pytest.TempPathFactory) -> Twins:
    return Twins(lancedb.connect(tmp_path_factory.mktemp("embedded")), connect(server))
