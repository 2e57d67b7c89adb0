"""Runs from the command line, each in a temporary folder with a server of its own."""

import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import pyarrow as pa

from harness.server import Servers
from tools.differential.run import Plan, Report, run
from tools.differential.world import start_engines

ROUNDS_PER_JOB = 1_000_000


def run_job(plan: Plan, caches: str) -> Report:
    # Unwinding prints the count, ends the server and removes the folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Otherwise pyarrow swaps the handlers twice for each answer that it reads.
    pa.enable_signal_handlers(False)
    with tempfile.TemporaryDirectory() as name:
        servers = Servers(Path(name))
        try:
            return run(start_engines(servers, caches), plan, lambda text: print(text, flush=True))
        finally:
            for server in servers.started:
                server.close()


def run_jobs(plan: Plan, caches: str, count: int) -> Report:
    """Each job has a server and rounds of its own."""
    share = replace(plan, queries=-(-plan.queries // count))
    plans = [replace(share, first_round=plan.first_round + n * ROUNDS_PER_JOB) for n in range(count)]
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        return sum(pool.map(run_job, plans, [caches] * count), Report())
