"""A capped server with two users, on which cases run one by one. A server that a case ends is replaced."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import NamedTuple

from harness.bystander import Bystander
from harness.client import Flight
from harness.credentials import SECRET, token
from harness.endless import METRICS
from harness.processes import listed
from harness.server import Server
from harness.wait import wait_until
from tools.bench.stage import Stage
from tools.hostile import tables
from tools.hostile.cap import Cgroup, Watchdog
from tools.hostile.case import Case, Outcome, Scene, Setup

ROLES = {"owner": dict.fromkeys(("read", "write", "alter"), ("*.*.*",)), "reader": {"read": ["*.*.*"]}}
BYSTANDER_PAUSE_SECONDS = 0.05
# A step that has begun runs to its end, which takes a while if its gigabytes lie on disk.
TIDYING_SECONDS = 30


class Result(NamedTuple):
    outcome: str
    seconds: float
    peak_bytes: int
    bystander_seconds: float
    misses: list[str]


class Rig:
    def __init__(self, setup: Setup, watchdog_only: bool) -> None:
        self._setup, self._most_bytes = setup, setup.container_gib << 30
        self._cgroup: Cgroup | None = None
        self.capped_by = "a watchdog on resident size"
        with ExitStack() as stack:
            self._stage = stack.enter_context(Stage(setup.scale, rounds=1))
            self._warehouse = self._stage.folder()
            tables.fill(self._warehouse, setup)
            if not watchdog_only:
                try:
                    self._cgroup = stack.enter_context(closing(Cgroup(self._most_bytes)))
                    self.capped_by = f"a memory cgroup (v{self._cgroup.version})"
                except OSError as error:
                    self.capped_by += f" (no cgroup: {error})"
            self._life = stack.enter_context(ExitStack())
            self._start()
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def run(self, case: Case) -> Result:
        if self._server.process.poll() is not None:
            self._life.close()
            self._start()
        reference = tables.reference(case.reference, self._setup.scale) if case.reference else []
        self._bystander.take()
        self._watchdog.take_peak()
        bearer = token("owner", sub="hostile")
        with closing(Flight(self._server.uri, token=bearer)) as client:
            outcome = self._attempt(case, Scene(self._server, client, bearer, reference))
        misses = [outcome.miss] if outcome.miss else []
        if outcome.seconds > outcome.most_seconds:
            misses.append(f"the refusal took over {outcome.most_seconds:g} s")
        lookups = self._bystander.take()
        if (status := self._server.process.poll()) is not None:
            misses.append(f"the server ended with status {status}: {self._server.log[-300:].strip()}")
        else:
            misses += [f"the bystander got: {problem}" for problem in lookups.problems[:1]]
            misses += self._leftovers(bearer)
        if (peak := self._watchdog.take_peak()) > self._most_bytes:
            misses.append("the peak is over the cap")
        return Result(outcome.name, outcome.seconds, peak, max(lookups.seconds), misses)

    def _start(self) -> None:
        folder = self._stage.folder()
        config = METRICS | {
            "auth": {"secret": SECRET, "roles": ROLES},
            # Beside the data: the system's temporary folder may be in memory, which the cap would count.
            "limits": self._setup.limits | {"spill_path": self._stage.folder()},
            "upkeep": {},
        }
        wrapper = self._cgroup.wrapper if self._cgroup else []
        life = self._life
        server = life.enter_context(closing(Server(folder, self._warehouse, config=config, wrapper=wrapper)))
        self._server = server
        self._watchdog = life.enter_context(closing(Watchdog(server, None if wrapper else self._most_bytes)))
        bystander = Bystander(server.uri, token("reader", sub="bystander"), BYSTANDER_PAUSE_SECONDS)
        self._bystander = life.enter_context(closing(bystander))

    def _attempt(self, case: Case, scene: Scene) -> Outcome:
        with ThreadPoolExecutor(1) as pool:
            attempt = pool.submit(case.attempt, scene)
            try:
                if wait([attempt], case.timeout).done:
                    return attempt.result()
            except Exception as error:  # The other cases are still worth their figures.
                return Outcome("broke", 0, f"{type(error).__name__}: {error}")
            finally:
                if not attempt.done():
                    self._server.kill()  # Frees the client.
        return Outcome(
            "no outcome", case.timeout, f"still at work after {case.timeout:g} s, so it was killed"
        )

    def _leftovers(self, bearer: str) -> list[str]:
        """What one case leaves behind would be blamed on the next."""
        session = self._server.connect(token=bearer)
        try:
            wait_until(
                lambda: not listed(session) and self._server.metric("query_memory_bytes") == 0,
                "its statements to end and to return their memory",
                TIDYING_SECONDS,
            )
        except Exception as error:  # Also a server that ends just now.
            self._server.kill()
            return [str(error)]
        return []
