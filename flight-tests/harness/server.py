"""The real binary, from `$LANCEGATE_BIN`: run a command, or start a server and connect to it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from harness.client import Flight, Sql
from harness.wait import wait_until

REPOSITORY = Path(__file__).resolve().parents[2]
DEFAULT_RUNNING = 8 * len(os.sched_getaffinity(0))  # `limits.running`, where none is set


def binary() -> str:
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    path = Path(os.environ.get("LANCEGATE_BIN", target / "debug" / "lancegate")).absolute()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: run `make test`, or set LANCEGATE_BIN")
    return str(path)


def environment(home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """An environment with none of the caller's settings, credentials or proxies."""
    kept = {name: os.environ[name] for name in ("PATH", "TMPDIR", "LLVM_PROFILE_FILE") if name in os.environ}
    return kept | {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"} | dict(extra or {})


def to_toml(config: Mapping[str, Any]) -> str:
    """Keeps the order of keys, which decides the default catalog."""
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in config.items())


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


def run(
    *args: str | Path, home: Path, env: Mapping[str, str] | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself, in the folder `home`."""
    return subprocess.run(
        [binary(), *map(str, args)],
        env=environment(home, env),
        cwd=home,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=90,
        check=False,
    )


class Server:
    """A running `lancegate serve`. `server.sql` and `server.flight` are ready-made anonymous clients.

    `listen=None` leaves the address to the configuration. `wrapper` is a command to run it under.
    Upkeep makes versions at times of its own, so it is off unless `config` has an `upkeep` table.
    """

    def __init__(
        self,
        folder: Path,
        warehouse: Path | str | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        args: Sequence[str | Path] = (),
        listen: str | None = "127.0.0.1:0",
        command: str = "serve",
        wrapper: Sequence[str] = (),
        home: Path | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config_path = folder / "lancegate.toml"
        self._clients: list[Sql | Flight] = []
        line = [*wrapper, binary(), command, *map(str, args)]
        if warehouse is not None:
            line.append(str(warehouse))
        if config is not None:
            self.config_path.write_text(to_toml(config))
            line += ["--config", str(self.config_path)]
        if listen is not None:
            line += ["--listen", listen]
        if "upkeep" not in (config or {}):
            env = {"LANCEGATE_UPKEEP__ENABLED": "false"} | dict(env or {})
        with (folder / "stdout").open("wb") as out, (folder / "stderr").open("wb") as err:
            self.process = subprocess.Popen(
                line,
                env=environment(home or folder, env),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        try:
            self.uri = self._announced(r"\Alistening on (\S+)\n")
        except BaseException:
            self.kill()
            raise
        self.address = self.uri.split("://")[1]
        self.port = int(self.address.rsplit(":", 1)[1])

    def _announced(self, pattern: str) -> str:
        def found() -> re.Match[str] | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"the server ended with status {self.process.returncode}:\n{self.log}")
            return re.search(pattern, self.output)

        return wait_until(found, f"the server to print {pattern}")[1]

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def output(self) -> str:
        """Standard output so far."""
        return (self.folder / "stdout").read_text(errors="replace")

    @property
    def log(self) -> str:
        """Standard error so far."""
        return (self.folder / "stderr").read_text(errors="replace")

    def connect(self, **options: Any) -> Sql:
        """A new ADBC session, closed with the server. Takes `token`, `headers` and `options`."""
        self._clients.append(client := Sql(self.uri, **options))
        return client

    def connect_flight(self, **options: Any) -> Flight:
        """A new pyarrow.flight client, closed with the server. Takes `token`, `headers` and pyarrow's own."""
        self._clients.append(client := Flight(self.uri, **options))
        return client

    @cached_property
    def sql(self) -> Sql:
        return self.connect()

    @cached_property
    def flight(self) -> Flight:
        return self.connect_flight()

    @cached_property
    def http_url(self) -> str:
        """Needs `http.listen = "127.0.0.1:0"`."""
        return self._announced(r"http on (\S+)\n")

    @cached_property
    def metrics_url(self) -> str:
        """Needs `telemetry.metrics_listen = "127.0.0.1:0"`."""
        return self._announced(r"metrics on (\S+)\n")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series of `lancegate_<name>` that have these labels."""
        with urllib.request.urlopen(self.metrics_url, timeout=30) as reply:
            series = re.findall(rf"^lancegate_{name}(\{{.*\}})? (\S+)$", reply.read().decode(), re.MULTILINE)
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return sum(float(value) for found, value in series if all(label in found for label in wanted))

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def stop(self, timeout: float = 60) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.resume()
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        """Ends the server and its clients."""
        self.kill()
        while self._clients:
            # A client may object to a server that is gone, or to cursors that a failed test left open.
            with contextlib.suppress(Exception):
                self._clients.pop().close()


class Servers:
    """Starts servers with `Server`'s arguments, and ends them all. They share a home folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.started: list[Server] = []
        self._attempts = 0

    def __call__(self, warehouse: Path | str | None = None, **options: Any) -> Server:
        self._attempts += 1
        options.setdefault("home", self.folder)
        server = Server(self.folder / f"server-{self._attempts}", warehouse, **options)
        self.started.append(server)
        return server

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for server in self.started:
            server.close()
            # pytest shows this only beside a failure.
            print(f"--- the end of {server.folder}/stderr ---\n{server.log[-2000:]}")
