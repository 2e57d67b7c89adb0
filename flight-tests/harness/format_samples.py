"""The setting in which `fixtures/format-1` was written, and in which tests read it again."""

from pathlib import Path

from harness.client import Sql
from harness.minio import Bucket, Minio
from harness.sample import FIXTURES
from harness.server import Server, Servers

SAMPLES = FIXTURES / "format-1"
# A state of its own, with an UNKNOWN index job and a released one.
UNKNOWN_JOBS = SAMPLES / "unknown-jobs"
# The folder `stores` of a state, with the claim of `time_travel`.
CLAIMS = SAMPLES / "stores"
# What a drop of `people` that was cut short has added to its `_versions`.
TOMBSTONE = SAMPLES / "tombstone"
# A table with a column that the model `small` fills from `body`.
FILLED = SAMPLES / "filled.lance"
# A warehouse whose `kept` has every property, a report and a watch, and whose `gone` was dropped.
UPKEPT = SAMPLES / "upkeep"
# The state `state` with two views, a ticket that reads one, and a table with a key, defaults and comments.
DEFINITIONS = SAMPLES / "definitions"
# A state in which the tokens of `ada` are revoked.
REVOKED = SAMPLES / "revoked"
# The `[limits]` under which that drop can still be undone.
KEEPING = {"min_vacuum_retention": "36500d"}
WINDOW = """time_travel@incr("startTimestamp"="2026-09-19 13:06:08", "endTimestamp"="2026-09-19 13:06:10")"""


def serve_samples(servers: Servers, minio: Minio, state: Path, endpoint: str | None = None) -> Server:
    """Records name a table by its location, so the tables lie in a bucket whose name never changes.

    Each call puts the tables back as they were. `endpoint` may be a proxy's.
    """
    minio.fs.create_dir("format-1")
    minio.fs.delete_dir_contents("format-1")
    bucket = Bucket(minio, "format-1")
    for table in ("time_travel.lance", "people.lance"):
        bucket.upload(FIXTURES / "warehouse" / table, table)
    config = {
        "state": state,
        "catalogs": {"lance": bucket.catalog("", endpoint, client_max_retries="0")},
        "allowed_locations": [bucket.uri(), "http://127.0.0.1:1"],
        "auth": {
            "secret": "the secret of the samples, which guards nothing",
            "allow_anonymous": True,
            "roles": {"anonymous": {"admin": True}},
        },
        "index": {"retention": "36500d"},
    }
    return servers(config=config, env=minio.wrong_keys())


def jobs(sql: Sql) -> list[tuple[int, str, str]]:
    return sorted(
        (job["JobId"], job["IndexName"], job["State"]) for job in sql.dicts("SHOW LANCE INDEX JOBS")
    )
