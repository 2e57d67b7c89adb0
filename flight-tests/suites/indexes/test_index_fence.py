"""One job at a time for each index name, on any replica, and a bound on all jobs."""

from concurrent.futures import as_completed

from harness.corpus import docs
from suites.indexes.rig import (
    BUSY,
    INVALID,
    REJECTED,
    Site,
    await_states,
    create,
    jobs,
    kind,
    replacing,
    segments,
    states,
    unless_present,
)


def test_a_name_is_fenced_on_every_replica_in_any_case(site: Site) -> None:
    owner, other = site.serve(), site.serve()
    running, held = site.building(owner, create(site.table, "Mine"))
    for server in (owner, other):
        assert kind(server.sql.fails(create(site.table, "mINE"))) == BUSY
        assert kind(server.sql.fails(replacing(create(site.table, "mine", "kind")))) == BUSY
    other.sql.execute(create(site.lake.table(docs(5)), "Mine"))
    neighbour = site.start(other, create(site.table, "another", "kind"))
    held.release()
    assert (running.result(), neighbour.result()) == (None, None)
    assert sorted(segments(site.table)) == ["Mine", "another"]
    assert jobs(owner.sql) == jobs(other.sql)
    assert states(other.sql).count("COMMITTED") == 3


def test_two_replicas_racing_for_a_name_have_one_winner(site: Site) -> None:
    servers = site.serve(), site.serve()
    gate, held = site.proxy.on("PUT", "/fences/", times=2).hold(), site.index_files().hold()
    racing = [site.start(server, create(site.table)) for server in servers]
    gate.wait(2)
    gate.release()
    held.wait()
    next(as_completed(racing))
    held.release()
    assert {kind(future.result()) for future in racing} == {None, BUSY}
    assert (site.table.version, states(servers[0].sql).count("COMMITTED")) == (2, 1)


def test_if_clauses_are_decided_again_inside_the_fence(site: Site) -> None:
    slow, quick = site.serve(), site.serve()
    drop = f"DROP INDEX i ON {site.table}"
    for late, early, wanted in (
        (unless_present(create(site.table)), create(site.table), None),
        (f"DROP INDEX IF EXISTS i ON {site.table}", drop, None),
        (create(site.table), create(site.table), INVALID),
    ):
        version = site.table.version
        gate = site.proxy.on("PUT", "/jobs/ids/", times=1).hold()
        waiting = site.start(slow, late)
        gate.wait()
        quick.sql.execute(early)
        gate.release()
        assert (kind(waiting.result()), site.table.version) == (wanted, version + 1), late


def test_a_full_queue_is_busy(site: Site) -> None:
    server = site.serve(running=1, queued=1)
    first, held = site.building(server, create(site.table, "a"))
    second = site.start(server, create(site.table, "b", "kind"))
    await_states(server.sql, "RUNNING", "PENDING")
    refused = server.sql.fails(create(site.table, "c", "body"))
    assert (kind(refused), "index.queued" in refused.message) == (BUSY, True)
    held.release()
    assert (first.result(), second.result()) == (None, None)
    assert sorted(segments(site.table)) == ["a", "b"]


def test_the_time_budget_covers_the_queue(site: Site) -> None:
    server = site.serve(running=1)
    site.building(server, create(site.table, "a"))
    hurried = server.connect(headers={"query-timeout": "2"})
    assert kind(hurried.fails(create(site.table, "b", "kind"))) == REJECTED
    await_states(server.sql, "RUNNING", "NOT_COMMITTED")
