"""One soak: a replica with room for half of the clients, and a thread for each client."""

import os
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa

from harness.client import Failure, Flight
from harness.server import Server, Servers
from harness.wait import wait_until
from tools.hostile.case import Scene, Setup
from tools.hostile.cases import light_cases
from tools.soak import work
from tools.soak.verdict import CLEAR_ERRORS, FILES_LEFT, RIGHT, SHED, WITHSTOOD, Sample, Soak

SAMPLES = 120
CALLS_PER_CONNECTION = 50
BACK_OFF_SECONDS = 1
HOSTILE_PAUSE_SECONDS = 0.2
SLOWEST_CALLS_PER_SECOND = 100


def run(servers: Servers, clients: int, seconds: float, seed: int, lasting_calls: int) -> Soak:
    """One more client keeps its connection for `lasting_calls` results, past `seconds` if need be.

    Another sends hostile statements.
    """
    warehouse = servers.folder / "warehouse"
    work.write_warehouse(warehouse)
    config = {
        # The hostile statements are made for a container of this size.
        "limits": Setup().limits | {"running": max(1, clients // 16), "queued": max(1, clients * 7 // 16)},
        # Small, so that they are full early and growth means a leak.
        "cache": {"index_bytes": "16MiB", "metadata_bytes": "8MiB", "decoded_bytes": "16MiB"},
        "telemetry": {"metrics_listen": "127.0.0.1:0", "log_level": "warn"},
        "upkeep": {"quiet": "1s"},
    }
    server = servers(warehouse, config=config)
    soak = Soak(_sample(server), _sample(server))
    stop = threading.Event()
    with ThreadPoolExecutor(clients + 2) as pool:
        try:
            running = [
                pool.submit(_client, server, random.Random(f"{seed} {n}"), stop) for n in range(clients)
            ]
            running.append(pool.submit(_hostile_client, server, random.Random(f"{seed} hostile"), stop))
            lasting = pool.submit(_lasting_client, server, lasting_calls, stop)
            for _ in range(SAMPLES):
                time.sleep(seconds / SAMPLES)
                soak.samples.append(_sample(server))
            stop.set()
            soak.outcomes = sum((client.result(timeout=120) for client in running), Counter[str]())
            kept = lasting.result(timeout=120 + lasting_calls / SLOWEST_CALLS_PER_SECOND)
            soak.lasting_results = kept[RIGHT]
            soak.outcomes += kept
        except BaseException:
            # Frees the clients that wait for an answer.
            stop.set()
            server.kill()
            raise
    for gauge in ("upkeep_backlog", "statements_running", "statements_queued", "query_memory_bytes"):
        _wait_for_zero(server, gauge)
    with suppress(TimeoutError):
        wait_until(lambda: _sample(server).files <= soak.before.files + FILES_LEFT, timeout=30)
    soak.after = _sample(server)
    for outcome in ("done", "yielded", "failed"):
        soak.upkeep_steps[outcome] = int(server.metric("upkeep_steps_total", outcome=outcome))
    return soak


def _wait_for_zero(server: Server, gauge: str) -> None:
    wait_until(lambda: server.metric(gauge) == 0, f"{gauge} to fall to 0")


def _client(server: Server, rng: random.Random, stop: threading.Event) -> Counter[str]:
    outcomes = Counter[str]()
    while not stop.is_set():
        with closing(_connect(server)) as client:
            for call in rng.choices(list(work.CALLS), list(work.CALLS.values()), k=CALLS_PER_CONNECTION):
                try:
                    outcomes[RIGHT if call(client, rng) else f"a wrong answer to {call.__name__}"] += 1
                except pa.ArrowException as error:
                    outcomes[_outcome(call.__name__, error)] += 1
                    stop.wait(rng.uniform(0, 2 * BACK_OFF_SECONDS))
                if stop.is_set():
                    break
    return outcomes


def _hostile_client(server: Server, rng: random.Random, stop: threading.Event) -> Counter[str]:
    """Goes on until one statement at least has got past the queue. Under overload, no time is judged."""
    outcomes, cases = Counter[str](), light_cases()
    with closing(_connect(server)) as client:
        while not stop.wait(HOSTILE_PAUSE_SECONDS) or outcomes.keys() <= {SHED}:
            case = rng.choice(cases)
            outcome = case.attempt(Scene(server, client))
            if outcome.name == SHED:
                outcomes[SHED] += 1
            else:
                outcomes[f"{case.name}: {outcome.miss}" if outcome.miss else WITHSTOOD] += 1
    return outcomes


def _lasting_client(server: Server, calls: int, stop: threading.Event) -> Counter[str]:
    """gRPC counts some frames against a connection for as long as it lives. Ends at an unclear error."""
    outcomes = Counter[str]()
    with closing(_connect(server)) as client:
        while outcomes[RIGHT] < calls and outcomes.keys() <= {RIGHT, SHED}:
            try:
                number = outcomes[RIGHT]
                is_right = client.get(f"SELECT {number} AS n")["n"].to_pylist() == [number]
                outcomes[RIGHT if is_right else "a wrong answer on the lasting connection"] += 1
            except pa.ArrowException as error:
                outcomes[_outcome(f"call {outcomes.total() + 1} of the lasting connection", error)] += 1
                stop.wait(BACK_OFF_SECONDS / 10)
    return outcomes


def _connect(server: Server) -> Flight:
    # Without this option, all of a process's clients share one connection.
    return Flight(server.uri, generic_options=[("grpc.use_local_subchannel_pool", 1)])


def _outcome(call: str, error: Exception) -> str:
    message = re.sub(r" \(query \S+\)", "", Failure.of(error).message)
    name = message.split(":")[0]
    return name if name in CLEAR_ERRORS else f"{call}: {message}"


def _sample(server: Server) -> Sample:
    if server.process.poll() is not None:
        raise RuntimeError(f"the server ended:\n{server.log[-2000:]}")
    process = Path(f"/proc/{server.pid}")
    _, resident, shared, *_ = map(int, (process / "statm").read_text().split())
    # Shared pages are the binary's own, which the kernel drops and reads again as it likes.
    return Sample((resident - shared) * os.sysconf("SC_PAGE_SIZE") / 2**20, len(os.listdir(process / "fd")))
