"""Statements that last as long as a test needs, whatever the machine's speed."""

from pathlib import Path
from typing import Any

import lance
import pytest

from harness.lake import pairs
from harness.rpc import Rpc
from harness.server import Server
from harness.wait import wait_until

ROWS = 5000
METRICS = {"telemetry": {"metrics_listen": "127.0.0.1:0"}}
# For `hold`: a schema leaves only with the first batch, which may be an empty one.
HOLDABLE = METRICS | {"server": {"keepalive": "200ms"}}
# More rows than anyone reads. Unread, it costs no time.
ENDLESS_RESULT = "SELECT a.id, b.id AS b, c.id AS c FROM t a, t b, t c"
# Keeps the cores busy and returns nothing.
ENDLESS_WORK = "SELECT sum(a.id * b.id % (c.id + 1)) FROM t a, t b, t c"


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("warehouse")
    lance.write_dataset(pairs(range(ROWS)), folder / "t.lance")
    return folder


def stall(rpc: Rpc, sql: str = ENDLESS_RESULT) -> Any:
    """Starts a read, takes its schema and one batch, and leaves the rest unread. It soon holds no turn."""
    call = rpc.stream(sql, timeout=150)
    next(call)
    next(call)
    return call


def hold(server: Server, rpc: Rpc, turns: int = 1) -> list[Any]:
    """Takes turns of an idle `HOLDABLE` server. Each is held until its call is cancelled or dropped."""
    calls = [rpc.stream(ENDLESS_WORK, timeout=150) for _ in range(turns)]
    for call in calls:
        next(call)  # The schema: planning is over.
    wait_until(lambda: server.metric("statements_running") == turns, f"{turns} statements to run")
    return calls
