"""A server under watch: it takes a case's calls, is inspected, and is made as new for the next case."""

import contextlib
import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, Protocol, Self

import grpc
import pyarrow as pa

from harness.flight_sql import command, decode, encode, unpack
from harness.rpc import Reply, Rpc, action, descriptor, finish
from harness.server import Server
from tools.fuzz import faults
from tools.fuzz.streams import framed
from tools.fuzz.tables import PROBE, PROBE_ANSWER, Warehouse

MEMORY_CAP = 2 << 30
# How long after its own timeout the server may take to say so.
GRACE_SECONDS = 8
MOST_RESULT_BYTES = 16 << 20
# Whatever could name a place outside the warehouse. The server's own guard is not relied on.
_OUTSIDE = re.compile(rb"s3|local(?![a-z_])|external|copy|://|\.\.", re.IGNORECASE)


class Unconfined(Exception):
    """A mutant that is not sent."""


def is_confined(data: bytes) -> bool:
    lower = data.lower()
    return not (_OUTSIDE.search(data) or (b"create" in lower and b"catalog" in lower))


@dataclass(frozen=True)
class Case:
    shown: str
    # Gives the reply that says how the case ended.
    play: Callable[[], Reply]


class Target(Protocol):
    def case(self, rng: Random) -> Case: ...


class Rig:
    def __init__(self, folder: Path, timeout: int, memory_cap: int = MEMORY_CAP) -> None:
        self.folder = folder
        self.memory_cap = memory_cap
        self.warehouse = Warehouse(folder)
        self.forbidden_errors = {"ERR_INTERNAL", "ERR_CORRUPT_DATA"}
        self._deadline = timeout + GRACE_SECONDS
        self._config = {
            "state": self.warehouse.state,
            "limits": {"query_timeout": f"{timeout}s", "memory_bytes": "256MiB", "spill_path": folder},
            "cache": {"decoded_bytes": "128MiB", "index_bytes": "128MiB", "metadata_bytes": "64MiB"},
            # Only the statements of a case may read its records, and one unresolved job refuses all builds.
            "index": {"worker_memory_bytes": "512MiB", "sweep_interval": "24h", "max_unresolved": 1},
            "telemetry": {"log_format": "json", "log_level": "warn"},
        }
        self._start()

    def _start(self) -> None:
        self.server = Server(self.folder / "server", self.warehouse.path, config=self._config)
        self._opened = contextlib.ExitStack()
        self._opened.callback(self.server.close)
        self._rpc = self._opened.enter_context(Rpc(self.server.address))
        self._log = self._opened.enter_context((self.server.folder / "stderr").open("rb"))
        self._faults: faults.Faults = {}
        # Faults that explain all others, and after which the server is of no use.
        self._fatal: faults.Faults = {}
        self.may_have_written = False
        done = threading.Event()
        watchdog = threading.Thread(target=self._watch, args=[done], daemon=True)
        watchdog.start()
        self._opened.callback(watchdog.join)
        self._opened.callback(done.set)

    def _watch(self, done: threading.Event) -> None:
        statm = Path(f"/proc/{self.server.pid}/statm")
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            while not done.wait(0.02):
                resident = int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
                if resident > self.memory_cap:
                    self._fatal["the server passed its memory cap"] = f"{resident >> 20} MiB resident"
                    self.server.process.kill()
                    return

    def call(self, method: str, *messages: bytes, **options: Any) -> Reply:
        # An upload's later messages are only Arrow data.
        if not is_confined(b"".join(decode(messages[0])[1]) if method == "DoPut" else messages[0]):
            raise Unconfined
        started, received, size = time.monotonic(), [], 0
        call = self._rpc.start(method, *messages, timeout=self._deadline, **options)
        with contextlib.suppress(grpc.RpcError):
            for message in call:
                received.append(message)
                if (size := size + len(message)) > MOST_RESULT_BYTES:
                    call.cancel()
                    return Reply("OK", "", {}, received)
        reply = replace(finish(call), messages=received)
        # Either side may be the first to see the deadline pass, and each has its own status for it.
        if reply.status != "OK" and time.monotonic() - started > self._deadline - 0.5:
            self._fatal.setdefault(f"no reply to {method} in time", f"waited {self._deadline} s")
        self._faults |= faults.in_reply(reply, self.forbidden_errors)
        return reply

    def get(self, ticket: str | bytes) -> Reply:
        """Reads a ticket, which may be plain SQL."""
        return self.call("DoGet", encode({1: ticket}))

    def table(self, sql: str) -> pa.Table | str:
        """The result, or the error's message."""
        reply = self.get(sql)
        if reply.status != "OK":
            return reply.message
        parts = [(b"".join(data[2]), b"".join(data[1000])) for data in map(decode, reply.messages)]
        return pa.ipc.open_stream(framed(parts)).read_all()

    def query(self, packed: bytes) -> Reply:
        """GetFlightInfo, and DoGet if that gave a ticket."""
        reply = self.call("GetFlightInfo", descriptor(packed))
        endpoints = decode(reply.messages[0])[3] if reply.messages else []
        return self.get(decode(decode(endpoints[0])[1][0])[1][0]) if endpoints else reply

    def prepare(self, sql: str | bytes) -> tuple[Reply, bytes | None]:
        """With the handle, if there is one."""
        request = command("ActionCreatePreparedStatementRequest", {1: sql})
        reply = self.call("DoAction", action("CreatePreparedStatement", request))
        return reply, unpack(decode(reply.messages[0])[1][0])[1][0] if reply.messages else None

    def bind_and_query(self, messages: list[bytes]) -> Reply:
        """Uploads a prepared statement's parameters, and runs it if they were taken."""
        reply = self.call("DoPut", *messages)
        if reply.status != "OK":
            return reply
        return self.query(prepared(decode(decode(reply.messages[0])[1][0])[1][0]))

    def inspect(self) -> faults.Faults:
        """The faults since the last inspection. Afterwards the server and its tables are fit for a case."""
        if not self._fatal:
            answer = self.table(PROBE)
            found = answer if isinstance(answer, str) else answer.to_pydict()
            if found != PROBE_ANSWER:
                # A dying server closes its connections before it can be waited for.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.server.process.wait(5 if isinstance(answer, str) else 0)
                if self.server.process.poll() is None and not self._fatal:
                    self._fatal["a wrong answer to the probe"] = json.dumps(found, default=str)[:400]
        lines = self._log.read().decode(errors="replace").split("\n")
        if not self._fatal and (status := self.server.process.poll()) is not None:
            self._fatal = faults.of_death(status, lines)
        logged = faults.in_log(lines)
        # The log knows the cause of an internal error, which the reply keeps to itself.
        replied = {
            cause: text for cause, text in self._faults.items() if not (logged and "INTERNAL" in cause)
        }
        result = logged | (self._fatal or replied)
        if self._fatal or (self.may_have_written and self.warehouse.has_changed()):
            # A server may remember any version that it has seen, so none outlives a rollback.
            self._opened.close()
            self.warehouse.put_back()
            self._start()
        self._faults, self.may_have_written = {}, False
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def prepared(handle: bytes, use: str = "Query") -> bytes:
    return command(f"CommandPreparedStatement{use}", {1: handle})
