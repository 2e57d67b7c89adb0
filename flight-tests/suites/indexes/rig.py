"""Replicas whose state and table lie behind a proxy, and the faults that stop a job at each step."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from harness.client import Failure, Sql
from harness.corpus import docs
from harness.credentials import SECRET
from harness.lake import Lake, Table
from harness.proxy import Request, Rule
from harness.server import Server
from harness.wait import wait_until

BUSY = ("ABORTED", 5106, "ERR_LANCE_INDEX_MUTATION_BUSY")
REJECTED = ("ABORTED", 5108, "ERR_LANCE_INDEX_MUTATION_REJECTED")
INDETERMINATE = ("UNKNOWN", 5104, "ERR_LANCE_INDEX_MUTATION_INDETERMINATE")
INVALID = ("INVALID_ARGUMENT", 5100, "ERR_LANCE_INDEX_INVALID")
NOT_SUPPORTED = ("UNIMPLEMENTED", 5101, "ERR_LANCE_INDEX_OPERATION_NOT_SUPPORTED")
Job = dict[str, Any]


def kind(failure: Failure | None) -> tuple[str, int | None, str | None] | None:
    return (failure.status, failure.code, failure.name) if failure else None


def create(table: Table, name: str = "i", column: str = "id", using: str = "BTREE", **properties: Any) -> str:
    pairs = ", ".join(f'"{key}"="{value}"' for key, value in properties.items())
    return f"CREATE INDEX {name} ON {table} ({column}) USING {using}" + (pairs and f" PROPERTIES ({pairs})")


def replacing(statement: str) -> str:
    return statement.replace("CREATE INDEX", "CREATE OR REPLACE INDEX")


def unless_present(statement: str) -> str:
    return statement.replace("CREATE INDEX", "CREATE INDEX IF NOT EXISTS")


def release(job: int, note: str = "checked") -> str:
    return f"RESOLVE LANCE INDEX JOB {job} AS FORCE_RELEASE COMMENT '{note}'"


def segments(table: Table) -> dict[str, list[str]]:
    """The uuids of each index, as pylance sees them."""
    return {i.name: sorted(str(s.uuid) for s in i.segments) for i in table.open().describe_indices()}


def jobs(sql: Sql) -> list[Job]:
    return sorted(sql.dicts("SHOW LANCE INDEX JOBS"), key=lambda job: job["JobId"])


def states(sql: Sql) -> list[str]:
    return [job["State"] for job in jobs(sql)]


def await_states(sql: Sql, *wanted: str) -> list[Job]:
    def reached() -> list[Job]:
        listed = jobs(sql)
        return listed if tuple(job["State"] for job in listed) == wanted else []

    return wait_until(reached, f"the jobs to be {wanted}", timeout=30)


def outcome(sql: Sql, statement: str) -> Failure | None:
    """None for success."""
    try:
        sql.execute(statement)
    except sql.connection.Error as error:
        return Failure.of(error)
    return None


def workers(server: Server) -> list[int]:
    """The process ids of the server's living children."""
    found = []
    for thread in Path(f"/proc/{server.pid}/task").iterdir():
        found += _read(thread / "children").split()
    return [int(pid) for pid in found if alive(int(pid))]


def alive(pid: int) -> bool:
    return _read(Path(f"/proc/{pid}/stat")).rpartition(") ")[2][:1] not in ("", "Z", "X")


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


@dataclass(frozen=True)
class Unknown:
    job: int
    commit: Request  # It never reached the store, and still may.


class Site:
    def __init__(self, lake: Lake, pool: ThreadPoolExecutor) -> None:
        self.lake = lake
        self.proxy = lake.proxy
        self.table = lake.table(docs(20), "s3")
        self._pool = pool

    def serve(self, roles: dict[str, Any] | None = None, **index: Any) -> Server:
        """A replica with these `[index]` keys."""
        auth = {"auth": {"secret": SECRET, "roles": roles}} if roles else {}
        return self.lake.serve({"index": index} | auth, state_on_s3=True)

    def impatient(self) -> Server:
        """A replica that soon takes a silent owner for dead. Start it once the owner really is silent."""
        return self.serve(lease="300ms")

    def start(self, server: Server, statement: str, **options: Any) -> Future[Failure | None]:
        # Not ADBC, whose cursors cannot be closed once their server is dead.
        client = server.connect_flight(**options)

        def run() -> Failure | None:
            try:
                client.info(statement)
            except (flight.FlightError, pa.ArrowException) as error:
                return Failure.of(error, client.received)
            return None

        return self._pool.submit(run)

    def index_files(self) -> Rule:
        """The worker's writes."""
        return self.proxy.on("PUT|POST", f"/{self.table.name}.lance/_indices/")

    def commits(self, times: int | None = None) -> Rule:
        return self.proxy.on("PUT", rf"/{self.table.name}.lance/_versions/\d+[.]manifest", times=times)

    def reads(self, **options: Any) -> Rule:
        """Reads and listings of the table."""
        return self.proxy.on("GET|HEAD", f"/{self.table.name}.lance", **options)

    def building(
        self, server: Server, statement: str = "", **options: Any
    ) -> tuple[Future[Failure | None], Rule]:
        """Starts a build, and holds it at its first index file."""
        held = self.index_files().hold()
        running = self.start(server, statement or create(self.table), **options)
        wait_until(lambda: held.hits or running.done(), "the worker to write")
        assert not running.done(), running.result()
        return running, held

    def paused_at(self, held: Rule) -> tuple[Server, Future[Failure | None]]:
        """Starts a build on a new replica, and pauses that replica once `held` has caught its request."""
        owner = self.serve()
        running = self.start(owner, create(self.table))
        held.wait()
        owner.pause()
        return owner, running

    def unknown(self, sql: Sql, statement: str = "") -> Unknown:
        """Makes an UNKNOWN job: the connection breaks whenever its commit is sent."""
        lost = self.commits().reset()
        assert kind(outcome(sql, statement or create(self.table))) == INDETERMINATE
        lost.release()
        job = jobs(sql)[-1]
        assert job["State"] == "UNKNOWN"
        return Unknown(job["JobId"], lost.hits[0])
