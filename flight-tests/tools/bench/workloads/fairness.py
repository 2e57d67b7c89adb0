"""What one user's load costs another."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from harness.bystander import Bystander, write_keys
from harness.client import Flight
from harness.credentials import SECRET, token
from harness.server import DEFAULT_RUNNING
from harness.wait import wait_until
from tools.bench import data, tpch
from tools.bench.report import Report
from tools.bench.stage import Stage

HEAVY_QUERY = 1
PAUSE_SECONDS = 0.005
IDLE_SECONDS, BUSY_SECONDS = 1, 4


def fairness(stage: Stage, report: Report) -> None:
    """A key lookup while another user's heavy queries take every turn."""
    tables, warehouse = data.tpch_warehouse(stage.scale), stage.folder()
    data.link_copy(tables / "lineitem.lance", warehouse / "lineitem.lance")
    write_keys(warehouse)
    auth = {"secret": SECRET, "roles": {"reader": {"read": ["*.*.*"]}}}
    server = stage.warm(warehouse, auth=auth, limits={"running": DEFAULT_RUNNING})
    crowd = [server.connect_flight(token=token("reader", sub="heavy")) for _ in range(DEFAULT_RUNNING)]
    bystander = stage.enter_context(closing(Bystander(server.uri, token("reader"), PAUSE_SECONDS)))
    sql, wanted = tpch.queries()[HEAVY_QUERY], tpch.answer(tables, HEAVY_QUERY)
    stop = threading.Event()
    started: set[Flight] = set()

    def work(client: Flight) -> None:
        while not stop.is_set():
            started.add(client)
            difference = tpch.difference(HEAVY_QUERY, client.get(sql), wanted)
            report.check(difference is None, str(difference))

    def lookups(seconds: float) -> list[float]:
        bystander.take()
        time.sleep(seconds)
        taken = bystander.take()
        report.check(not taken.problems, f"a lookup failed: {taken.problems[:1]}")
        return taken.seconds

    lookups(IDLE_SECONDS)  # Fills the caches.
    samples: dict[str, list[float]] = {"idle": [], "busy": []}
    for _ in range(stage.rounds):
        samples["idle"] += lookups(IDLE_SECONDS)
        stop.clear()
        started.clear()
        with ThreadPoolExecutor(DEFAULT_RUNNING) as pool:
            working = [pool.submit(work, client) for client in crowd]
            try:
                wait_until(lambda: len(started) == DEFAULT_RUNNING, "the heavy clients to start")
                samples["busy"] += lookups(BUSY_SECONDS)
            finally:
                stop.set()
        for client in working:
            client.result()
    median, p99 = ({name: float(np.percentile(s, rank)) for name, s in samples.items()} for rank in (50, 99))
    report.row("Lookups", {name: len(seconds) for name, seconds in samples.items()}, "count")
    report.row("Median", median)
    report.row("p99", p99)
    report.target(
        f"p99 beside {DEFAULT_RUNNING} heavy clients / idle median", p99["busy"] / median["idle"], 10
    )
