"""Resolved jobs are removed after a while. Others never are, and no id or decision is undone."""

from harness.client import Sql
from harness.server import Server
from harness.wait import wait_until
from suites.indexes.rig import BUSY, REJECTED, Site, await_states, create, jobs, kind, release, states


def sweeping(site: Site) -> Server:
    return site.serve(retention="1s", sweep_interval="200ms")


def test_only_resolved_jobs_are_removed_and_ids_go_on(site: Site, sql: Sql) -> None:
    sql.execute(create(site.table, "done"))
    unknown = site.unknown(sql).job
    site.index_files().fail(403)
    sql.fails(create(site.table, "failed"))
    site.proxy.clear()
    assert states(sql) == ["COMMITTED", "UNKNOWN", "NOT_COMMITTED"]
    last = jobs(sql)[-1]["JobId"]

    sweeper = sweeping(site)
    await_states(sql, "UNKNOWN")
    assert sql.fails(f"SHOW LANCE INDEX JOB {last}").code == 5103
    assert kind(sql.fails(create(site.table))) == BUSY
    sql.execute(release(unknown))
    wait_until(lambda: not jobs(sql), "the released job to be removed")
    sweeper.kill()
    fresh = site.serve().sql
    fresh.execute(create(site.table))
    assert [job["JobId"] > last for job in jobs(fresh)] == [True]


def test_an_owner_that_wakes_after_its_job_was_removed_still_cannot_commit(site: Site) -> None:
    held = site.proxy.on("PUT", "/jobs/steps/", times=1).hold()
    owner, running = site.paused_at(held)
    sql = site.impatient().sql
    await_states(sql, "NOT_COMMITTED")
    sweeping(site)
    wait_until(lambda: not jobs(sql), "the job to be removed")
    held.release()
    owner.resume()
    assert (kind(running.result()), site.table.version) == (REJECTED, 1)


def test_an_unreadable_record_stays_and_harms_no_other_job(site: Site) -> None:
    sql, bucket = site.serve().sql, site.lake.bucket
    sql.execute(create(site.table, "a"))
    [damaged] = bucket.keys("state/jobs/payloads")
    with bucket.minio.fs.open_output_stream(f"{bucket.name}/{damaged}") as out:
        out.write(b"\xff" * 9)
    sql = site.serve().sql
    sql.execute(create(site.table, "b", "kind"))
    assert jobs(sql)[-1]["IndexName"] == "b"
    sweeping(site)
    wait_until(lambda: len(bucket.keys("state/jobs/payloads")) < 2, "the sweep")
    assert bucket.keys("state/jobs/payloads") == [damaged]
