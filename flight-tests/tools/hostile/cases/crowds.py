"""Statements that take turns or time from others, and the ways to stop them."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from harness.bystander import KEYS
from harness.client import Failure, Flight
from harness.endless import ENDLESS_WORK, stall
from harness.lake import tuples
from harness.processes import listed
from harness.rpc import Rpc
from harness.server import DEFAULT_RUNNING, Server
from harness.wait import wait_until
from tools.hostile import texts
from tools.hostile.case import OUT_OF_MEMORY, TOO_DEEP, TOO_MANY_NODES, Case, Refusal, Scene, gives

PATIENCE_SECONDS = 0.2
LOAD_SECONDS = 3
# Within a second of the timeout or the KILL, with the time to see that the work has stopped.
RESTING_SECONDS = 0.3
STOPPED = [
    Refusal("ERR_TIMEOUT", "query_timeout", PATIENCE_SECONDS + 1 + RESTING_SECONDS),
    Refusal("ERR_CANCELLED", "", PATIENCE_SECONDS + 1 + RESTING_SECONDS),
    TOO_DEEP,
    TOO_MANY_NODES,
]
RECURSION = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r"


def cases() -> list[Case]:
    # Each with its answer, should a server be fast enough. The last two have none.
    slow = {
        "plan-cases": (texts.cases_of_cases(5), 5),
        "plan-joins": (texts.joins(500), 1),
        "plan-in-list": (texts.in_list(100_000), KEYS // 2),
        "recursion": (RECURSION, None),
        "cross-join": ("SELECT max(a.l_partkey * b.l_suppkey % 7) FROM lineitem a, lineitem b", None),
    }
    found = []
    for name, (sql, answer) in slow.items():
        found += [
            Case(f"timeout-{name}", partial(_time_out, sql, answer), STOPPED, timeout=15),
            Case(f"kill-{name}", partial(_kill, sql, answer), STOPPED, timeout=15),
        ]
    series = "SELECT * FROM generate_series(1, 1000000000)"
    groups = "SELECT l_orderkey, max(l_comment) FROM lineitem GROUP BY 1 ORDER BY 2 LIMIT 1"
    return [
        *found,
        Case("unread-streams", partial(_unread, series, max(300, 2 * DEFAULT_RUNNING)), timeout=60),
        Case("unread-scans", partial(_unread, "SELECT * FROM lineitem", 200), [OUT_OF_MEMORY], timeout=60),
        Case("crowd-of-cross-joins", partial(_crowd, ENDLESS_WORK, 2 * DEFAULT_RUNNING)),
        Case("crowd-of-aggregations", partial(_crowd, groups, DEFAULT_RUNNING)),
        Case("crowd-of-sorts", partial(_crowd, "SELECT * FROM lineitem ORDER BY l_comment", DEFAULT_RUNNING)),
        Case("crowd-of-slow-plans", partial(_together, texts.cases_of_cases(6), 6, 2), [TOO_MANY_NODES]),
        Case("crowd-of-in-lists", partial(_together, texts.in_list(100_000), KEYS // 2, 4), [OUT_OF_MEMORY]),
        Case("unfetched-statements", _unfetched, timeout=60),
    ]


def _time_out(sql: str, answer: int | None, scene: Scene) -> bool:
    headers = {"query-timeout": str(PATIENCE_SECONDS)}
    with closing(Flight(scene.server.uri, token=scene.token, headers=headers)) as client:
        try:
            return tuples(client.get(sql)) == [(answer,)]
        finally:
            _wait_for_rest(scene.server)


def _kill(sql: str, answer: int | None, scene: Scene) -> bool:
    session = scene.server.connect(token=scene.token)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(gives(sql, answer), scene)
        time.sleep(PATIENCE_SECONDS)
        wait_until(lambda: call.done() or listed(session), "the statement to be listed", 1)
        for row in listed(session):
            with suppress(pa.ArrowKeyError):  # It has just ended by itself.
                scene.client.query(f"KILL QUERY '{row['query_id']}'")
        try:
            return call.result()
        finally:
            _wait_for_rest(scene.server)


def _wait_for_rest(server: Server) -> None:
    """A reply is not enough: the work behind it must stop too."""

    def busy_seconds() -> float:
        fields = Path(f"/proc/{server.pid}/stat").read_text().rsplit(") ", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def rests() -> bool:
        before = busy_seconds()
        time.sleep(RESTING_SECONDS)
        return busy_seconds() - before < RESTING_SECONDS / 4

    wait_until(rests, "the server to stop computing", 5)


def _unread(sql: str, streams: int, scene: Scene) -> bool:
    """Even their own user is served beside them."""
    with Rpc(scene.server.address, scene.token) as first, Rpc(scene.server.address, scene.token) as second:
        calls = [stall(first, sql), *((first, second)[n % 2].stream(sql) for n in range(streams - 1))]
        time.sleep(LOAD_SECONDS)
        right = gives("SELECT sum(v) FROM t", 10 * sum(range(KEYS)))(scene)
        for call in calls:
            call.cancel()
    return right


def _crowd(sql: str, clients: int, scene: Scene) -> bool:
    """Only the bystander's lookups are at stake: the statements end, time out or run out of memory."""
    headers = {"query-timeout": str(LOAD_SECONDS)}

    def work(_: int) -> bool:
        with closing(Flight(scene.server.uri, token=scene.token, headers=headers)) as client:
            try:
                return sum(chunk.data.num_rows for chunk in client.stream(sql)) > 0
            except pa.ArrowException as error:
                if Failure.of(error).message.startswith(("ERR_TIMEOUT:", "ERR_MEMORY_LIMIT:")):
                    return True
                raise

    with ThreadPoolExecutor(clients) as pool:
        return all(list(pool.map(work, range(clients))))


def _together(sql: str, answer: int, clients: int, scene: Scene) -> bool:
    with ThreadPoolExecutor(clients) as pool:
        return all(list(pool.map(gives(sql, answer), [scene] * clients)))


def _unfetched(scene: Scene) -> bool:
    """Plans of 2 MB each, more than the container holds, that wait for a fetch. Only the first gets one."""
    padding = "x" * 2_000_000
    text = "SELECT {}, count(*) FROM t WHERE CAST(id AS TEXT) <> '{}'"
    first = scene.client.ticket(text.format(0, padding))
    for number in range(1, 600):
        scene.client.info(text.format(number, padding))
    return gives(first, 0, KEYS)(scene)
