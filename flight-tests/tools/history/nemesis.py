"""A seeded series of faults. Each waits for a storage request to strike at, so each one counts."""

import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness.proxy import Request, Rule
from tools.history.replica import LEASE_SECONDS, Replica

WEIGHTS = {
    "reset": 16,
    "503": 16,
    "delay": 14,
    "lost-reply": 16,  # the request takes effect, then the connection is reset
    "503-after-effect": 12,
    "late": 12,  # the connection is reset, and the request takes effect afterwards
    "kill": 5,
    "pause": 6,
    "restart": 3,
}
# Most requests are harmless reads. Aim at those that decide something.
TARGETS = {
    "commit": ("PUT", r"/t[.]lance/.*[.]manifest$"),
    "keyed-commit": ("PUT", r"/k[.]lance/.*[.]manifest$"),
    "life-commit": ("PUT", r"/u[.]lance/(?!data/|_transactions/)"),
    "drop": ("POST|DELETE", r"[?&]delete|/u[.]lance/"),
    "sweep": ("GET", r"^(?!.*delimiter).*prefix=warehouse/u[.]lance/(&|$)"),  # a drop lists what is left
    "trash": ("PUT", r"/[.]dropped/"),
    "seal": ("PUT", r"/ledger/"),
    "job": ("PUT", r"/(jobs/(steps|ids|payloads)|fences)/"),
    "write": ("PUT|POST|DELETE", ""),
    "manifest-read": ("GET|HEAD", r"_versions|_transactions"),
    "any": (".*", ""),
}
TARGET_WEIGHTS = (8, 3, 2, 1, 2, 1, 4, 3, 2, 2, 2)
AT_ONCE = 3
PATIENCE_SECONDS = 3


@dataclass(frozen=True)
class Fault:
    kind: str
    replica: Replica
    target: str
    times: int  # several in a row reach past the storage client's retries
    after: bool  # whether a process is hit after its request took effect
    seconds: float


def unleash(replicas: Sequence[Replica], count: int, seed: int, pace: float) -> Iterator[str]:
    """Delivers `count` faults, about one each `pace` seconds. At the end none is still at work."""
    rng = random.Random(seed)
    plan = [
        Fault(
            kind=rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0],
            replica=rng.choice(replicas),
            target=rng.choices(list(TARGETS), TARGET_WEIGHTS)[0],
            times=rng.choice((1, 1, 1, 2, 4)),
            after=rng.random() < 0.5,
            seconds=rng.uniform(0.1, 0.5) if rng.random() < 0.75 else rng.uniform(1, 2) * LEASE_SECONDS,
        )
        for _ in range(count)
    ]

    def paced(fault: Fault) -> str:
        due = time.monotonic() + pace * AT_ONCE
        target = _deliver(fault)
        time.sleep(max(0, due - time.monotonic()))
        return f"{fault.kind} of {fault.replica.name} at {target}"

    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield from pool.map(paced, plan)


def _deliver(fault: Fault) -> str:
    """Returns the target that was struck."""
    replica = fault.replica
    on_process = fault.kind in ("kill", "pause", "restart")
    with replica.lock if on_process else contextlib.nullcontext():
        target, rule = _strike(fault)
        if fault.kind == "pause":
            replica.server.pause()
            # The held request goes on either now or only as the replica wakes.
            if fault.times == 1:
                rule.release()
            time.sleep(fault.seconds)
            replica.server.resume()
        elif fault.kind == "kill":
            if _destroys_a_manifest(rule.hits[0]):
                rule.release()
            replica.restart(gently=False)
        elif fault.kind == "restart":
            rule.release()
            replica.restart(gently=True)
        elif fault.kind == "late" and _may_land_late(replica, rule.hits[0]):
            time.sleep(fault.seconds)
            replica.proxy.forward(rule.hits[0])
        else:
            time.sleep(fault.seconds if fault.kind == "delay" else 0.3)
        rule.release()
    replica.proxy.forget()
    return target


def _destroys_a_manifest(request: Request) -> bool:
    """A delete, or the copy of an UNDROP, which overwrites whatever has that name."""
    if "x-amz-copy-source" in request.headers:
        return "/u.lance/_versions/" in request.path
    return request.method in ("POST", "DELETE") and b".manifest" in request.path.encode() + request.body


def _may_land_late(replica: Replica, request: Request) -> bool:
    """Not the requests that the manual excepts, which could hit the next table of that name."""
    is_repeated_commit = replica.retries and request.method == "PUT" and "/u.lance/_versions/" in request.path
    return not is_repeated_commit and not _destroys_a_manifest(request)


def _strike(fault: Fault) -> tuple[str, Rule]:
    """Waits for a request of the fault's target, or for any request if none comes soon."""
    for target, patience in ((fault.target, PATIENCE_SECONDS), ("any", 120)):
        rule = _arm(fault, *TARGETS[target])
        with contextlib.suppress(TimeoutError):
            rule.wait(timeout=patience)
        if not rule.hits:
            rule.release()
        if rule.hits:
            return target, rule
    raise TimeoutError(f"replica {fault.replica.name} no longer calls storage")


def _arm(fault: Fault, method: str, path: str) -> Rule:
    proxy = fault.replica.proxy
    if fault.kind in ("reset", "lost-reply"):
        return proxy.on(method, path, times=fault.times).reset(after=fault.kind == "lost-reply")
    if fault.kind in ("503", "503-after-effect"):
        return proxy.on(method, path, times=fault.times).fail(503, after=fault.kind != "503")
    if fault.kind == "late":
        return proxy.on(method, path, times=1).reset()
    return proxy.on(method, path, times=1).hold(after=fault.after)
