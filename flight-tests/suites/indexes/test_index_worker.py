"""The worker is a process apart. However it ends, the failure is confirmed and queries go on."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from harness.client import Failure
from harness.minio import SECRET_KEY
from harness.server import Server, binary, environment
from harness.wait import wait_until
from suites.cli.terminal import Terminal
from suites.indexes.rig import (
    REJECTED,
    Site,
    alive,
    await_states,
    create,
    jobs,
    kind,
    segments,
    states,
    workers,
)


def assert_confirmed_failure(site: Site, server: Server, failure: Failure | None, word: str) -> None:
    assert failure is not None
    assert (kind(failure), word in failure.message) == (REJECTED, True), failure.message
    wait_until(lambda: not workers(server), "the worker to end")
    site.proxy.clear()
    [job] = await_states(server.sql, "NOT_COMMITTED")
    assert word in job["Message"]
    assert site.table.version == 1
    assert server.sql.value(f"SELECT sum(id) FROM {site.table}") == 190


def test_a_build_in_progress(site: Site, server: Server) -> None:
    running, held = site.building(server)
    [worker] = workers(server)
    command, environment = (Path(f"/proc/{worker}/{name}").read_text() for name in ("cmdline", "environ"))
    assert command.split("\0")[1] == "index-worker"
    assert SECRET_KEY not in command + environment
    priorities = [os.getpriority(os.PRIO_PROCESS, pid) for pid in (server.pid, worker)]
    assert priorities[1] > priorities[0] or priorities[0] == 19
    await_states(server.sql, "RUNNING")
    wait_until(lambda: jobs(server.sql)[0]["Progress"], "progress")
    assert server.sql.value(f"SELECT kind FROM {site.table} WHERE id = 7") == 2
    held.release()
    assert running.result() is None
    assert (list(segments(site.table)), states(server.sql), workers(server)) == (["i"], ["COMMITTED"], [])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGABRT], ids=["killed", "crashed"])
def test_a_dead_worker_is_not_replaced(site: Site, server: Server, how: signal.Signals) -> None:
    running, _ = site.building(server)
    [worker] = workers(server)
    os.kill(worker, how)
    # A second worker would wait at the proxy for ever.
    assert_confirmed_failure(site, server, running.result(), "worker")
    server.sql.execute(create(site.table))
    assert states(server.sql) == ["NOT_COMMITTED", "COMMITTED"]


def test_the_memory_cap(site: Site) -> None:
    server = site.serve(worker_memory_bytes="1MiB")
    site.index_files().hold()
    assert_confirmed_failure(site, server, server.sql.fails(create(site.table)), "index.worker_memory_bytes")


@pytest.mark.parametrize("setting", ["index.timeout", "query_timeout"])
def test_the_time_budget(site: Site, setting: str) -> None:
    server = site.serve(timeout="2s" if setting == "index.timeout" else "1h")
    sql = server.connect(headers={"query-timeout": "2"} if setting == "query_timeout" else {})
    site.index_files().hold()
    assert_confirmed_failure(site, server, sql.fails(create(site.table)), "time")


def test_storage_that_refuses_index_files(site: Site, server: Server) -> None:
    site.index_files().fail(403)
    failure = server.sql.fails(create(site.table))
    assert site.lake.bucket.name not in failure.message + jobs(server.sql)[0]["Message"]
    assert_confirmed_failure(site, server, failure, "storage denied access")


def test_kill_query_ends_a_build(site: Site, server: Server) -> None:
    running, _ = site.building(server)
    [query] = [row for row in server.sql.dicts("SHOW PROCESSLIST") if "CREATE INDEX" in row["statement"]]
    server.sql.execute(f"KILL QUERY '{query['query_id']}'")
    assert_confirmed_failure(site, server, running.result(), "cancelled")


def test_the_worker_dies_with_its_server(site: Site, server: Server) -> None:
    site.building(server)
    [worker] = workers(server)
    server.kill()
    wait_until(lambda: not alive(worker), "the worker to die", timeout=20)
    site.proxy.clear()
    other = site.impatient()
    await_states(other.sql, "NOT_COMMITTED")
    assert site.table.version == 1
    site.serve().sql.execute(create(site.table))
    assert list(segments(site.table)) == ["i"]


def test_the_shell_shows_progress(site: Site, tmp_path: Path) -> None:
    command = [binary(), "sql", "--uri", site.serve().uri, "-c", create(site.table)]
    held = site.index_files().hold()
    with closing(Terminal(command, environment(tmp_path), columns=100)) as terminal:
        terminal.expect(r"\[[=> ]{30}\] \w+")
        held.release()
        assert terminal.process.wait(60) == 0
    assert list(segments(site.table)) == ["i"]
