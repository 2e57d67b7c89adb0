"""What a case is: something that a user does, and the outcomes that it may have."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from harness.client import Failure, Flight
from harness.lake import Row, tuples
from harness.rpc import Reply
from harness.server import Server

ANSWERED = "answered"


@dataclass(frozen=True)
class Setup:
    """A server's settings, and the scale of its TPC-H tables."""

    container_gib: int = 2
    memory_bytes: str | None = None
    scale: int = 1

    @property
    def limits(self) -> dict[str, str]:
        memory = {"memory_bytes": self.memory_bytes} if self.memory_bytes else {}
        return {"container_bytes": f"{self.container_gib}GiB"} | memory

    def __str__(self) -> str:
        return ", ".join(f"limits.{key} = {value}" for key, value in self.limits.items())


@dataclass(frozen=True)
class Scene:
    """What a case acts on. `reference` holds DuckDB's answer to the case's query of that name."""

    server: Server
    client: Flight
    token: str | None = None
    reference: Sequence[Row] = ()


class Refusal(NamedTuple):
    name: str
    says: str  # a pattern
    seconds: float = float("inf")

    def fits(self, message: str) -> bool:
        return message.startswith(f"{self.name}:") and re.search(self.says, message) is not None


# Input is refused within a second. A fixed limit has no key, and is named by its number.
TOO_DEEP = Refusal("ERR_LIMIT_EXCEEDED", r"limits\.nesting|\d\d", 1)
TOO_MANY_NODES = Refusal("ERR_LIMIT_EXCEEDED", r"limits\.plan_nodes", 1)
TOO_MANY_HITS = Refusal("ERR_LIMIT_EXCEEDED", r"limits\.top_k", 1)
TOO_LARGE_A_MESSAGE = Refusal("ERR_LIMIT_EXCEEDED", r"limits\.message_in_bytes", 1)
TOO_MANY_TOKENS = Refusal("ERR_MEMORY_LIMIT", r"memory_bytes", 1)
INVALID = Refusal("ERR_INVALID_ARGUMENT", "", 1)
SYNTAX = Refusal("ERR_SYNTAX", "", 1)
OUT_OF_MEMORY = Refusal("ERR_MEMORY_LIMIT", r"memory_bytes|limits\.container_bytes|limit of 2 GiB")


class Refused(Exception):
    """A failure of a bare gRPC call."""


def accepted(reply: Reply) -> Reply:
    if reply.status != "OK":
        raise Refused(reply.message)
    return reply


class Outcome(NamedTuple):
    name: str  # ANSWERED, or the error's name
    seconds: float
    miss: str | None  # why the case does not allow it, however fast it came
    most_seconds: float = float("inf")


@dataclass(frozen=True)
class Case:
    """`act` says whether its answers were right. With no `refusals`, it must be answered."""

    name: str
    act: Callable[[Scene], bool]
    refusals: Sequence[Refusal] = ()
    timeout: float = 30
    reference: str | None = None  # a query of TPC-H's tables for DuckDB
    setup: Setup = Setup()
    light: bool = False  # needs only `t` and `client`, and costs little even on the unoptimised build

    def attempt(self, scene: Scene) -> Outcome:
        start = time.perf_counter()
        try:
            miss = None if self.act(scene) else "an answer that is wrong, or where a refusal is due"
            return Outcome(ANSWERED, time.perf_counter() - start, miss)
        except (pa.ArrowException, Refused) as error:
            seconds = time.perf_counter() - start
            message = re.sub(r" \(query \S+\)", "", Failure.of(error).message)
        name = message.split(":")[0] if message.startswith("ERR_") else "unnamed error"
        allowed = [refusal.seconds for refusal in self.refusals if refusal.fits(message)]
        return (
            Outcome(name, seconds, None, max(allowed)) if allowed else Outcome(name, seconds, message[:300])
        )


def gives(ticket: str | bytes, *row: object) -> Callable[[Scene], bool]:
    """A statement whose right answer is this one row."""
    return lambda scene: tuples(scene.client.get(ticket)) == [row]


def unanswerable(ticket: str | bytes) -> Callable[[Scene], bool]:
    """A ticket, or a statement of any kind, that has no right answer."""

    def act(scene: Scene) -> bool:
        scene.client.get(ticket if isinstance(ticket, bytes) else scene.client.ticket(ticket))
        return False

    return act
