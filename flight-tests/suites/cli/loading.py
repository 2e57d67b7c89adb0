"""`lancegate load` and `lancegate sql` in a folder of a test's own, with a table of its own."""

import subprocess
import uuid
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.server import Server, Servers, run


class Desk:
    def __init__(self, server: Server, warehouse: Path, folder: Path) -> None:
        self.server, self.folder = server, folder
        self.table = f"t_{uuid.uuid4().hex}"
        self.location = warehouse / f"{self.table}.lance"

    def save(self, name: str, content: str | bytes | pa.Table) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, command: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return run(command, "--uri", self.server.uri, *arguments, home=self.folder)

    def load(self, *arguments: str) -> list[dict[str, Any]]:
        """The table's rows afterwards."""
        result = self.run("load", self.table, *arguments)
        assert result.returncode == 0, result.stderr
        return self.rows()

    def refusal(self, *arguments: str) -> str:
        """The message of a load that must fail and commit nothing."""
        before = self.version()
        result = self.run("load", self.table, *arguments)
        assert (result.returncode, self.version()) == (1, before), result.stderr
        return result.stderr

    def version(self) -> int:
        """0 where there is no table."""
        return int(lance.dataset(self.location).version) if any(self.location.glob("_versions/*")) else 0

    def rows(self) -> list[dict[str, Any]]:
        return list(lance.dataset(self.location).to_table().to_pylist())

    def types(self) -> list[str]:
        return [row[1] for row in self.server.sql.rows(f"DESCRIBE {self.table}")]


@pytest.fixture(scope="module")
def own_warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="module")
def own_server(serve_module: Servers, own_warehouse: Path) -> Server:
    return serve_module(own_warehouse, config={"telemetry": {"metrics_listen": "127.0.0.1:0"}})


@pytest.fixture
def desk(own_server: Server, own_warehouse: Path, tmp_path: Path) -> Desk:
    return Desk(own_server, own_warehouse, tmp_path)
