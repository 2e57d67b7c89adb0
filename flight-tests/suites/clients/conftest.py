"""A server on a warehouse with the table of the documented examples."""

from pathlib import Path

import pytest

from harness.items import write_items
from harness.server import Server, Servers


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("clients")
    write_items(folder)
    return folder


@pytest.fixture(scope="module")
def server(serve_module: Servers, warehouse: Path) -> Server:
    return serve_module(warehouse)
