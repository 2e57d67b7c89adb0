"""An UNKNOWN job keeps its fence, its quota and its catalog until an operator releases it."""

from datetime import UTC, datetime

import pytest

from harness.client import Sql
from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.minio import ACCESS_KEY, REGION, SECRET_KEY
from suites.indexes.rig import (
    BUSY,
    INVALID,
    Site,
    await_states,
    create,
    jobs,
    kind,
    release,
    segments,
    states,
)

NOT_FOUND = ("NOT_FOUND", 5103, "ERR_LANCE_INDEX_JOB_NOT_FOUND")
NOT_UNKNOWN = ("FAILED_PRECONDITION", 5104, "ERR_LANCE_INDEX_JOB_NOT_UNKNOWN")
INCOMPLETE = ("ABORTED", 5105, "ERR_LANCE_INDEX_JOB_RESOLUTION_INCOMPLETE")
ROLES = ADMIN_ROLE | {
    "owner": {"read": ["s3.*.*"], "alter": ["s3.*.*"]},
    "reader": {"read": ["s3.*.*"]},
    "stranger": {"read": ["lance.*.*"], "alter": ["lance.*.*"]},
}


def test_a_released_name_is_built_again(site: Site) -> None:
    sql = site.serve(ROLES).connect(token=token("owner"))
    unknown = site.unknown(sql)
    operator = site.serve(ROLES, mutations=False).connect(token=token("owner", sub="olga"))
    assert kind(sql.fails(create(site.table, "I"))) == BUSY
    assert (jobs(operator)[0]["ForceReleased"], jobs(operator)[0]["ForceActor"]) == (False, None)

    before = datetime.now(UTC).replace(microsecond=0)
    [answer] = operator.dicts(release(unknown.job, "it''s gone"))
    [job] = jobs(sql)
    assert "land late" in answer["Warning"]
    assert (job["State"], job["ForceReleased"], job["ForceActor"]) == ("UNKNOWN", True, "olga")
    assert (job["ForceNote"], job["ForceWarning"]) == ("it's gone", answer["Warning"])
    assert before <= job["ForceTime"] <= datetime.now(UTC)

    # A repeat is answered before its note is looked at.
    for note in ("again", ""):
        assert (sql.dicts(release(unknown.job, note)), jobs(sql)) == ([answer], [job])
    sql.execute(create(site.table))
    assert (list(segments(site.table)), states(operator)) == (["i"], ["UNKNOWN", "COMMITTED"])


def test_missing_and_unauthorised_look_the_same(site: Site) -> None:
    server = site.serve(ROLES)
    owner, reader, stranger = (server.connect(token=token(role)) for role in ("owner", "reader", "stranger"))
    job = site.unknown(owner).job
    failures = [
        owner.fails(release(999)),
        owner.fails("SHOW LANCE INDEX JOB 999"),
        reader.fails(release(job, "")),
        stranger.fails(release(job)),
        stranger.fails(f"SHOW LANCE INDEX JOB {job}"),
    ]
    assert {kind(failure) for failure in failures} == {NOT_FOUND}
    assert len({failure.message for failure in failures}) == 1
    assert (jobs(stranger), jobs(reader)) == ([], jobs(owner))
    assert not jobs(owner)[0]["ForceReleased"]
    assert reader.fails(create(site.table, "j")).status == "PERMISSION_DENIED"
    assert stranger.fails(create(site.table, "j")).name == stranger.fails(f"SELECT 1 FROM {site.table}").name
    owner.execute(release(job))
    assert kind(reader.fails(release(job))) == NOT_FOUND


def test_only_unknown_jobs_are_released(site: Site) -> None:
    server = site.serve(running=1)
    server.sql.execute(create(site.table, "a"))
    site.index_files().fail(403)
    server.sql.fails(create(site.table, "b"))
    site.proxy.clear()
    site.building(server, create(site.table, "c"))
    site.start(server, create(site.table, "d"))
    for job in await_states(server.sql, "COMMITTED", "NOT_COMMITTED", "RUNNING", "PENDING"):
        # The state is checked before the note.
        assert kind(server.sql.fails(release(job["JobId"], ""))) == NOT_UNKNOWN


def test_the_note_is_required_and_bounded_in_bytes(site: Site, sql: Sql) -> None:
    job = site.unknown(sql).job
    for note in ("", "  ", "é" * 512 + "x"):
        assert kind(sql.fails(release(job, note))) == INVALID
    sql.execute(release(job, "é" * 512))
    assert jobs(sql)[0]["ForceNote"] == "é" * 512


@pytest.mark.parametrize("status", [500, 403])
def test_a_failed_read_changes_nothing(site: Site, sql: Sql, status: int) -> None:
    job = site.unknown(sql).job
    before = jobs(sql)
    site.reads().fail(status)
    refused = sql.fails(release(job))
    assert (kind(refused), site.lake.bucket.name in refused.message) == (INCOMPLETE, False)
    site.proxy.clear()
    assert (jobs(sql), kind(sql.fails(create(site.table)))) == (before, BUSY)
    sql.execute(release(job))


@pytest.mark.parametrize("gone", ["table", "catalog"])
def test_an_orphan_needs_admin(site: Site, gone: str) -> None:
    server = site.serve(ROLES)
    job = site.unknown(server.connect(token=token("owner"))).job
    if gone == "table":
        site.lake.bucket.minio.fs.delete_dir(site.table.uri.removeprefix("s3://"))
    else:
        config = {"catalogs": {"lance": {"warehouse": site.lake.warehouse}}}
        server = site.lake.serve(config | {"auth": {"secret": SECRET, "roles": ROLES}}, state_on_s3=True)
    assert kind(server.connect(token=token("owner")).fails(release(job))) == NOT_FOUND
    admin = server.connect(token=token("admin"))
    admin.execute(release(job))
    assert jobs(admin)[0]["ForceReleased"]


def test_an_unknown_job_keeps_its_share_of_the_quota(site: Site) -> None:
    job = site.unknown(site.serve().sql).job
    sql = site.serve(max_unresolved=1).sql
    refused = sql.fails(create(site.table, "other"))
    assert (kind(refused), "index.max_unresolved" in refused.message) == (BUSY, True)
    sql.execute(release(job))
    sql.execute(create(site.table, "other"))


def test_an_unknown_job_blocks_drop_catalog(site: Site, sql: Sql) -> None:
    sql.execute(
        f"""CREATE CATALOG made PROPERTIES ("type"="lance", "lance.catalog.type"="filesystem",
        "warehouse"="{site.lake.bucket.uri("warehouse")}", "s3.endpoint"="{site.proxy.endpoint}",
        "s3.region"="{REGION}", "s3.access_key"="{ACCESS_KEY}", "s3.secret_key"="{SECRET_KEY}")"""
    )
    job = site.unknown(sql, create(site.table).replace(" s3.", " made.")).job
    # The fence belongs to the dataset, whichever catalog leads to it.
    assert kind(sql.fails(create(site.table))) == BUSY
    refused = sql.fails("DROP CATALOG made")
    assert (refused.status, "RESOLVE" in refused.message) == ("FAILED_PRECONDITION", True)
    sql.execute(release(job))
    sql.execute("DROP CATALOG made")
    assert "made" not in sql.column("SHOW CATALOGS")
