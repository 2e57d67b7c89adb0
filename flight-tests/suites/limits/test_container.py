"""The process keeps within its container, also where no reservation counts the memory."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

from harness.endless import METRICS
from harness.lake import pairs
from harness.wait import wait_until
from tools.hostile.cap import Watchdog

CONTAINER = 512 << 20
CONFIG = METRICS | {"limits": {"container_bytes": CONTAINER}}


def test_the_default_shares_follow_the_container(serve, tmp_path):
    server = serve(tmp_path, config=CONFIG)
    assert server.metric("query_memory_limit_bytes") == pytest.approx(0.35 * CONTAINER, rel=0.01)


def test_the_last_guard_sheds_the_caches_and_fails_the_largest_statement(serve, tmp_path):
    rows = 2_000_000
    lance.write_dataset(pa.table({"id": np.arange(rows)}), tmp_path / "numbers.lance")
    lance.write_dataset(pa.table({"body": ["x" * 55_000]}), tmp_path / "big.lance")
    server = serve(tmp_path, config=CONFIG)
    assert server.sql.value("SELECT sum(id) FROM numbers") == sum(range(rows))
    cached = server.metric("cache_bytes", cache="decoded")
    assert cached > 4 * rows
    small = server.flight.stream("SELECT value FROM generate_series(1, 3000000)")

    # The resident size also has the pages of the unoptimised binary, which a container would drop.
    with closing(Watchdog(server, 2 * CONTAINER)):
        # The join repeats the value 8,192 times in each batch. That passes the guard's mark, and still fits
        # on disk: a larger block would be refused before the guard looks.
        failed = server.sql.fails(
            "SELECT max(body || CAST(value AS TEXT)) FROM big, generate_series(1, 100000)"
        )
    assert (failed.name, "limits.container_bytes" in failed.message) == ("ERR_MEMORY_LIMIT", True)
    wait_until(lambda: server.metric("cache_bytes", cache="decoded") < cached / 2, "the cache to be shed", 10)
    assert small.read_all().num_rows == 3_000_000
    assert server.sql.value("SELECT sum(id) FROM numbers") == sum(range(rows))


def test_threads_fit_under_a_limit_on_data(serve, tmp_path):
    writers = 8
    lance.write_dataset(pairs(range(1000)), tmp_path / "t.lance", max_rows_per_file=50)
    server = serve(tmp_path, wrapper=["prlimit", f"--data={4 << 30}"])
    clients = [server.connect_flight() for _ in range(writers)]
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(lambda client: client.query("INSERT INTO t VALUES (0, 1)"), clients))
    assert server.sql.value("SELECT sum(v) FROM t") == 10 * sum(range(1000)) + writers
    # A stack lies just above its guard page, which tells it from the allocator's mappings.
    maps = Path(f"/proc/{server.pid}/maps").read_text()
    stacks = re.findall(r"^\w+-(\w+) ---p .*\n\1-(\w+) rw-p ", maps, re.MULTILINE)
    assert max(int(end, 16) - int(start, 16) for start, end in stacks) < 255 << 20
