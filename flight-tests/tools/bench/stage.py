"""What one workload runs with: the settings, a scratch folder, and servers and clients that end with it."""

import re
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pyarrow import flight

from harness.server import Server
from tools.bench import data, peers


class Stage(ExitStack):
    def __init__(self, scale: float, rounds: int) -> None:
        super().__init__()
        self.scale = scale
        self.rounds = rounds
        data.root().mkdir(parents=True, exist_ok=True)
        # Beside the data: the system's temporary folder may be in memory.
        self._scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=data.root()))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def warm(self, warehouse: Path | None, **config: Any) -> Server:
        """lancegate as it comes, but for its state, which stays out of the cached data."""
        folder = self.folder()
        config = {"state": folder / "state", "upkeep": {}} | config
        return self.enter_context(closing(Server(folder, warehouse, config=config)))

    def cold(self, warehouse: Path | None, **config: Any) -> Server:
        """lancegate with no cache of decoded columns."""
        config["cache"] = {"decoded_bytes": 0, **config.get("cache", {})}
        return self.warm(warehouse, **config)

    def both(self, warehouse: Path) -> dict[str, Server]:
        return {"cold": self.cold(warehouse), "warm": self.warm(warehouse)}

    def peer(self, kind: str, warehouse: Path) -> str:
        """The address of a new `homemade` or `wire` server."""
        return self.enter_context(peers.running(kind, warehouse))

    def client(self, uri: str) -> flight.FlightClient:
        """A plain pyarrow client on a connection of its own."""
        client = flight.FlightClient(uri, generic_options=[("grpc.use_local_subchannel_pool", 1)])
        return self.enter_context(closing(client))


def peak_memory(server: Server) -> int:
    """The most resident memory that the server has had, in bytes."""
    return 1024 * _counter(server, "status", "VmHWM")


def read_calls(server: Server) -> int:
    """How many `read` system calls the server has made."""
    return _counter(server, "io", "syscr")


def read_bytes(server: Server) -> int:
    """How many bytes the server has read from files, cached by the system or not."""
    return _counter(server, "io", "rchar")


def _counter(server: Server, file: str, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{server.pid}/{file}").read_text(), re.MULTILINE)
    assert found, f"/proc has no {name}"
    return int(found[1])
