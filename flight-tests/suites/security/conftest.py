"""One guarded server for each module."""

from pathlib import Path

import pytest

from harness.client import Sql
from harness.credentials import token
from harness.server import Server, Servers
from suites.security import world


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return world.write_warehouse(tmp_path_factory.mktemp("guarded") / "warehouse")


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse, config=world.config())


@pytest.fixture(scope="module")
def admin(server: Server) -> Sql:
    return server.connect(token=token("admin", sub="root"))


@pytest.fixture(scope="module")
def reader(server: Server) -> Sql:
    return server.connect(token=token("reader"))
