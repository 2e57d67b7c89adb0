"""Today's binary opens the UNKNOWN and the released index job that an earlier one wrote."""

import shutil
from datetime import date

import pytest

from harness.format_samples import UNKNOWN_JOBS, jobs, serve_samples


@pytest.fixture
def sql(serve, minio, tmp_path):
    return serve_samples(serve, minio, shutil.copytree(UNKNOWN_JOBS, tmp_path / "state")).sql


def build(name):
    return f"CREATE INDEX {name} ON time_travel (row_id) USING BTREE"


def test_an_unknown_job_holds_its_fence_until_it_is_released(sql):
    [job] = sql.dicts("SHOW LANCE INDEX JOB 1")
    assert (job["IndexName"], job["State"], job["ForceReleased"]) == ("unknown", "UNKNOWN", False)
    assert sql.fails(build("unknown")).name == "ERR_LANCE_INDEX_MUTATION_BUSY"
    sql.execute("RESOLVE LANCE INDEX JOB 1 AS FORCE_RELEASE COMMENT 'checked'")
    sql.execute(build("unknown"))
    assert jobs(sql) == [(1, "unknown", "UNKNOWN"), (2, "released", "UNKNOWN"), (3, "unknown", "COMMITTED")]


def test_a_released_job_keeps_its_note_and_frees_its_name(sql):
    [job] = sql.dicts("SHOW LANCE INDEX JOB 2")
    assert (job["State"], job["ForceReleased"]) == ("UNKNOWN", True)
    assert (job["ForceActor"], job["ForceNote"]) == ("anonymous", "its commit was lost")
    assert job["ForceTime"].date() == date(2026, 12, 25)
    sql.execute(build("released"))
    # That build took the version which the first job had tried to write, and so settled it.
    assert jobs(sql) == [
        (1, "unknown", "NOT_COMMITTED"),
        (2, "released", "UNKNOWN"),
        (3, "released", "COMMITTED"),
    ]
