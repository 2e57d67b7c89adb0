"""Whatever fails around the commit, the statement and the job list say what really happened."""

import itertools
from collections.abc import Callable

import pytest

from harness.client import Sql
from harness.corpus import docs
from harness.proxy import Request
from harness.server import Server
from harness.wait import wait_until
from suites.indexes.rig import (
    BUSY,
    INDETERMINATE,
    REJECTED,
    Site,
    await_states,
    create,
    jobs,
    kind,
    outcome,
    segments,
    states,
    unless_present,
)

REFRESH_INCOMPLETE = ("INTERNAL", 5105, "ERR_LANCE_INDEX_MUTATION_COMMITTED_REFRESH_INCOMPLETE")
REFRESH_FAILED = ("INTERNAL", 5107, "ERR_LANCE_INDEX_MUTATION_REFRESH_FAILED")


def test_a_lost_reply_is_settled_by_reading_back(site: Site, sql: Sql) -> None:
    lost = site.commits(times=1).fail(500, after=True)
    sql.execute(create(site.table))
    assert (len(lost.hits), site.table.version, states(sql)) == (1, 2, ["COMMITTED"])


def test_a_lost_reply_with_no_way_to_read_back_is_unknown_until_there_is_one(site: Site, sql: Sql) -> None:
    lost = site.commits().reset(after=True)
    site.reads(when=lambda _: bool(lost.hits)).fail(500)
    failure = sql.fails(create(site.table))
    assert (kind(failure), "SHOW" in failure.message) == (INDETERMINATE, True)
    assert states(sql) == ["UNKNOWN"]
    site.proxy.clear()
    await_states(sql, "COMMITTED")
    assert (list(segments(site.table)), site.table.version) == (["i"], 2)


def test_a_commit_that_lands_late_is_found_unasked(site: Site) -> None:
    server = site.serve(sweep_interval="200ms")
    unknown = site.unknown(server.sql)
    assert kind(server.sql.fails(create(site.table))) == BUSY
    site.proxy.forward(unknown.commit)
    wait_until(lambda: server.metric("index_jobs", state="COMMITTED") == 1, "the sweep")
    assert (list(segments(site.table)), states(server.sql)) == (["i"], ["COMMITTED"])


def test_another_commit_at_that_version_proves_failure(site: Site, sql: Sql) -> None:
    unknown = site.unknown(sql)
    site.table.write(docs(1, start=20))
    await_states(sql, "NOT_COMMITTED")
    assert site.proxy.forward(unknown.commit).status == 412
    sql.execute(create(site.table))
    assert site.table.version == 3


def test_a_commit_that_storage_refuses_is_a_confirmed_failure(site: Site, sql: Sql) -> None:
    site.commits().fail(403)
    assert kind(sql.fails(create(site.table))) == REJECTED
    assert (site.table.version, states(sql)) == (1, ["NOT_COMMITTED"])


RIVALS: dict[str, Callable[[Site], object]] = {
    "same name": lambda site: site.table.open().create_scalar_index("id", "BITMAP", name="i"),
    "overwrite": lambda site: site.table.write(docs(3), "overwrite"),
    "column dropped": lambda site: site.table.open().drop_columns(["id"]),
}


@pytest.mark.parametrize("rival", RIVALS)
def test_a_conflict_is_a_confirmed_failure(site: Site, server: Server, rival: str) -> None:
    running, held = site.building(server)
    RIVALS[rival](site)
    held.release()
    assert kind(running.result()) == REJECTED
    assert (site.table.version, states(server.sql)) == (2, ["NOT_COMMITTED"])


def test_appends_and_updates_during_a_build_are_no_conflict(site: Site, server: Server) -> None:
    commit = site.commits(times=1).hold()
    running, held = site.building(server)
    site.table.open().update({"id": "100"}, "id = 3")
    held.release()
    commit.wait()
    site.table.write(docs(2, start=20))
    commit.release()
    assert (running.result(), states(server.sql), site.table.version) == (None, ["COMMITTED"], 4)
    assert server.sql.column(f"SELECT id FROM {site.table} WHERE id IN (3, 4, 21, 100) ORDER BY id") == [
        4,
        21,
        100,
    ]


def test_a_failed_refresh_after_the_commit_is_no_build_failure(site: Site, sql: Sql) -> None:
    commit = site.commits().delay(0)
    site.reads(when=lambda _: bool(commit.hits)).fail(500)
    assert kind(sql.fails(create(site.table))) == REFRESH_INCOMPLETE
    site.proxy.clear()
    assert (list(segments(site.table)), states(sql)) == (["i"], ["COMMITTED"])


def test_a_no_op_whose_refresh_fails(site: Site) -> None:
    site.table.open().create_scalar_index("id", "BTREE", name="i")
    sql, seen = site.serve().sql, []
    for allowed in itertools.count():
        sql.execute(f"SHOW INDEX FROM {site.table}")
        site.reads(skip=allowed).fail(500)
        failure = outcome(sql, unless_present(create(site.table)))
        site.proxy.clear()
        if failure is None:
            break
        seen.append(kind(failure))
    assert (seen[-1], site.table.version) == (REFRESH_FAILED, 2)


@pytest.mark.parametrize("step", ["/jobs/steps/", "/fences/", "/_indices/"])
def test_a_paused_owner_that_was_given_up_never_commits(site: Site, step: str) -> None:
    held = site.proxy.on("PUT", step, times=1).hold(after=step == "/fences/")
    owner, running = site.paused_at(held)
    await_states(site.impatient().sql, "NOT_COMMITTED")
    held.release()
    owner.resume()
    assert kind(running.result()) == REJECTED
    assert (site.table.version, states(owner.sql)) == (1, ["NOT_COMMITTED"])


def test_an_owner_paused_in_its_commit_is_unknown_until_it_wakes(site: Site) -> None:
    held = site.commits().hold()
    owner, running = site.paused_at(held)
    other = site.impatient()
    await_states(other.sql, "UNKNOWN")
    assert kind(other.sql.fails(create(site.table))) == BUSY
    held.release()
    owner.resume()
    assert (running.result(), states(other.sql)) == (None, ["COMMITTED"])


@pytest.mark.parametrize(
    ("step", "landed", "state"),
    [
        ("/fences/", True, "NOT_COMMITTED"),
        ("/jobs/steps/", False, "NOT_COMMITTED"),
        ("/jobs/steps/", True, "UNKNOWN"),
        ("[.]manifest", False, "UNKNOWN"),
        ("[.]manifest", True, "COMMITTED"),
    ],
)
def test_an_owner_killed_at_each_step(site: Site, step: str, landed: bool, state: str) -> None:
    owner = site.serve()
    held = site.proxy.on("PUT", step, times=1).hold(after=landed)
    site.start(owner, create(site.table))
    request = held.wait()
    wait_until(lambda: request.status or not landed, "the request to land")
    owner.kill()
    await_states(site.impatient().sql, state)
    assert bool(segments(site.table)) == (state == "COMMITTED")


@pytest.mark.parametrize("after", [False, True], ids=["before its effect", "after its effect"])
def test_each_write_of_a_job_fails_in_turn(site: Site, after: bool) -> None:
    def decides(request: Request) -> bool:
        return "/heartbeats/" not in request.path

    sql = site.serve().sql
    sql.execute(create(site.table, "first"))
    for n in itertools.count():
        table = site.lake.table(docs(5), "s3")
        table.open().create_scalar_index("id", "BTREE", name="i")
        fault = site.proxy.on("PUT", times=1, skip=n, when=decides).fail(500, after=after)
        failure = outcome(sql, f"DROP INDEX i ON {table}")
        site.proxy.clear()
        listed = {job["State"] for job in jobs(sql) if job["TableName"] == table.name}
        dropped = not segments(table)
        if kind(failure) != INDETERMINATE:
            assert (kind(failure), dropped) in ((None, True), (REJECTED, False)), fault.hits
        assert ("COMMITTED" in listed) == dropped, fault.hits
        if not fault.hits:
            break
    assert n >= 5
