"""A server on a warehouse with the table of the documented examples."""

import tomllib
from pathlib import Path

import pytest
from sqlalchemy.dialects import registry

from harness.items import write_items
from harness.server import REPOSITORY, Server, Servers

# What `pip install` would do for the dialect, whose folder is on pytest's path.
PACKAGE = tomllib.loads((REPOSITORY / "clients/sqlalchemy/pyproject.toml").read_text())
for scheme, target in PACKAGE["project"]["entry-points"]["sqlalchemy.dialects"].items():
    registry.register(scheme, *target.split(":"))


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("clients")
    write_items(folder)
    return folder


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse)
