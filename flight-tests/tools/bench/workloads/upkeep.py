"""What upkeep costs a reader of the table that it works on."""

import itertools
import random
import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tools.bench import data, peers
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.stores import Store

APPENDS = 8
ROWS_PER_APPEND = 2_500
PAUSE_SECONDS = 0.002
POLL_SECONDS = 0.1
CALM_SECONDS = 1
IDLE_SECONDS = 3
PATIENCE_SECONDS = 300


class Span(NamedTuple):
    began: float  # seconds since 1970, as the server's times are
    ended: float


class _Table:
    """`kept`: an id (BTREE) and a vector (ANN)."""

    def __init__(self, stage: Stage, report: Report, store: Store) -> None:
        self._report, self._server = report, store.server
        self._client = stage.client(store.server.uri)
        self._rng = random.Random(1)
        self._rows = 0
        sql = store.server.sql
        sql.execute(f"CREATE TABLE kept (id BIGINT, vector FLOAT[{data.DIMENSION}])")
        self._rows_per_append = max(100, round(ROWS_PER_APPEND * stage.scale))
        self.append(APPENDS)
        sql.execute("CREATE INDEX id_idx ON kept (id) USING BTREE")
        sql.execute("CREATE INDEX vector_idx ON kept (vector) USING ANN")

    def append(self, shares: int = 1) -> None:
        count = shares * self._rows_per_append
        vectors = pa.FixedSizeListArray.from_arrays(
            data.more_vectors(1, count, self._rows).ravel(), data.DIMENSION
        )
        rows = pa.table({"id": self._rows + np.arange(count), "vector": vectors})
        # The driver sends at most 16 MiB at once.
        self._server.sql.ingest("kept", rows.to_reader(max_chunksize=8192), "append")
        self._rows += count

    def look_up_for(self, seconds: float) -> list[Span]:
        lookups, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            id, began = self._rng.randrange(self._rows), time.time()
            row = peers.query(self._client, f"SELECT * FROM kept WHERE id = {id}")
            lookups.append(Span(began, time.time()))
            self._report.check(row["id"].to_pylist() == [id], "a lookup returned another row")
            time.sleep(PAUSE_SECONDS)
        return lookups

    def look_up_until_settled(self) -> list[Span]:
        """Leaves out those of the calm that shows upkeep to be done."""
        lookups: list[Span] = []
        busy_at, deadline = time.time(), time.monotonic() + PATIENCE_SECONDS
        while time.time() < busy_at + CALM_SECONDS:
            if time.monotonic() > deadline:
                raise TimeoutError(f"upkeep has not settled in {PATIENCE_SECONDS} s")
            lookups += self.look_up_for(POLL_SECONDS)
            if self._has_upkeep():
                busy_at = time.time()
        return [lookup for lookup in lookups if lookup.began < busy_at + POLL_SECONDS]

    def _has_upkeep(self) -> bool:
        """Asks nothing of storage."""
        users = peers.query(self._client, "SHOW PROCESSLIST")["user"].to_pylist()
        return "upkeep" in users or self._server.metric("upkeep_backlog", kind="tables") > 0

    def jobs(self, since: float) -> list[Span]:
        """Those of upkeep that committed, each from its creation to its last commit."""
        sql = self._server.sql
        starts = sorted(
            job["CreateTime"].timestamp()
            for job in sql.dicts("SHOW LANCE INDEX JOBS")
            if (job["TableName"], job["Creator"], job["State"]) == ("kept", "upkeep", "COMMITTED")
        )
        times = sql.column("""SELECT "timestamp" FROM lance_versions('kept') WHERE author = 'upkeep'""")
        commits = [moment.timestamp() for moment in times]
        return [
            Span(start, max(commit for commit in commits if commit < following))
            for start, following in itertools.pairwise([*starts, float("inf")])
            if start > since
        ]


def lookups_beside_upkeep(stage: Stage, report: Report, store: Store) -> None:
    """Each round appends a backlog, and looks up keys while upkeep waits, while it works, and afterwards."""
    table = _Table(stage, report, store)
    table.look_up_until_settled()
    samples: dict[str, list[Span]] = {"idle": [], "before upkeep": [], "during upkeep": []}
    jobs: list[Span] = []
    working = 0.0
    for _ in range(stage.rounds):
        since = time.time()
        for _ in range(APPENDS):
            table.append()
        lookups = table.look_up_until_settled()
        if not (done := table.jobs(since)):
            raise RuntimeError("upkeep did nothing about a backlog")
        jobs += done
        working += lookups[-1].ended - done[0].began
        for lookup in lookups:
            samples["during upkeep" if lookup.ended > done[0].began else "before upkeep"].append(lookup)
        samples["idle"] += table.look_up_for(IDLE_SECONDS)
    p99 = {}
    for name, spans in samples.items():
        median, p99[name] = map(float, np.percentile([end - start for start, end in spans], (50, 99)))
        report.row(f"Lookup {name}, median of {len(spans):,}", {"lancegate": median})
        report.row(f"Lookup {name}, p99", {"lancegate": p99[name]})
    report.ratio("Lookup p99", p99, "during upkeep", "idle", 3)
    share = sum(end - start for start, end in jobs) / working
    report.notes.append(
        "During upkeep means from the creation of its first job on the table that is read until it has no "
        f"step and no backlog: {working:.1f} s in all. By `SHOW LANCE INDEX JOBS` and `lance_versions`, "
        f"{len(jobs)} jobs committed then, and one was under way for {share:.0%} of that time."
    )
