"""What a server has in hand: its list of statements, their turns and their spills."""

from typing import Any

import pyarrow as pa

from harness.client import Sql
from harness.server import Server
from harness.wait import wait_until


def listed(sql: Sql) -> list[dict[str, Any]]:
    """The statements that this session may see, with or without a turn, but for the one that asks."""
    return [row for row in sql.dicts("SHOW PROCESSLIST") if "PROCESSLIST" not in row["statement"]]


def settle(server: Server, **wanted: int) -> None:
    """Waits until so many statements are `running` and `queued`."""
    wait_until(lambda: all(server.metric(f"statements_{k}") == n for k, n in wanted.items()), str(wanted))


def spills(server: Server, sql: str) -> pa.Table:
    """The result of a query that must spill."""
    before = server.metric("spilled_bytes_total")
    result = server.flight.get(sql)
    wait_until(lambda: server.metric("spilled_bytes_total") > before, "the spill to be counted")
    return result
