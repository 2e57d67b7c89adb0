"""One server on the tables of `native.py`, which no test changes: writes go to a copy."""

from collections.abc import Iterator

import lance
import pytest

from harness.server import Server, Servers
from suites.answers.native import TABLES, Both
from tools.differential.world import new_oracle


@pytest.fixture(scope="session")
def native_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    warehouse = tmp_path_factory.mktemp("native")
    for name, data in TABLES.items():
        lance.write_dataset(data, warehouse / f"{name}.lance")
    with Servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers(warehouse)


@pytest.fixture
def both(native_server: Server) -> Iterator[Both]:
    """That server, and a DuckDB of the test's own."""
    with new_oracle() as oracle:
        for name, data in TABLES.items():
            oracle.from_arrow(data).create(name)
        yield Both(native_server, oracle)
