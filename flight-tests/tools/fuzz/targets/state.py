"""Mutants of the records in the shared state, and the statements that read them.

The server caches seals by table, resolved jobs by id and the list of catalogs by number. So each case has a
table name, an id or a number that this server has never seen. Claims of a store are not covered: only tables
in an object store have them.
"""

import hashlib
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from random import Random

from harness.flight_sql import statement
from harness.format_samples import SAMPLES, UNKNOWN_JOBS
from harness.lake import Table
from harness.rpc import Reply
from harness.sample import COMMIT_TIMES, FIXTURES
from harness.windows import KINDS, window
from suites.faults.damage import DAMAGES
from tools.fuzz import messages, values
from tools.fuzz.messages import Message
from tools.fuzz.rig import Case, Rig

CHECKSUM_BYTES = 8
JOB_RECORDS = {"payloads": "JobPayload", "heartbeats": "JobHeartbeat", "steps": "JobStep"}
# Where the seeds' seals end. No commit is in the third.
ENDS = [COMMIT_TIMES[0] + 500, COMMIT_TIMES[1] + 500, COMMIT_TIMES[1] + 900, COMMIT_TIMES[2] + 500]
FIRST_JOB = 1_000_000


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(len(part).to_bytes(8, "little") + part for part in parts)).digest()


def _hashed_name(*parts: str) -> str:
    return _digest(*(part.encode() for part in parts))[:16].hex()


def _checked(body: bytes) -> bytes:
    return body + _digest(body)[:CHECKSUM_BYTES]


def _sound(kind: str, record: Message) -> bytes:
    return _checked(messages.write(kind, record))


def _sample(kind: str, file: Path) -> Message:
    return messages.read(kind, file.read_bytes()[:-CHECKSUM_BYTES])


def _mutant(rng: Random, kind: str, record: Message) -> tuple[bytes, str]:
    luck = rng.random()
    if luck < 0.04:
        name = rng.choice(list(DAMAGES))
        return DAMAGES[name](_sound(kind, record)), f"{kind} {name}"
    if luck < 0.12:
        return values.raw(rng, _sound(kind, record)), f"{kind} with a wrong checksum"
    if luck < 0.27:
        body = values.raw(rng, messages.write(kind, record))
        return _checked(body), f"{kind} {body!r}"
    mutant, notes = messages.mutate(rng, kind, record, {})
    return _sound(kind, mutant), f"{kind} {notes}"


def _chain() -> list[Message]:
    """The sample seal of `time_travel`, as if a window had been read after each commit."""
    [file] = (SAMPLES / "state" / "ledger").glob("*/*")
    whole = _sample("Seal", file)
    one, two, three = whole["versions"]
    links: list[Message] = [
        {"versions": [one]},
        {"from_ms": ENDS[0], "base": one, "previous_change": 1, "versions": [two]},
        {"from_ms": ENDS[1], "base": two, "previous_change": 2, "versions": []},
        {"from_ms": ENDS[2], "base": two, "previous_change": 2, "versions": [three]},
    ]
    return [whole | link | {"until_ms": end} for link, end in zip(links, ENDS, strict=True)]


def _job(state: Path, number: int) -> dict[str, Message]:
    """A sample job's records by their keys, with `{}` for its id. Only the last step is ever read."""
    name = f"{number:012}"
    steps = sorted((state / "jobs" / "steps" / name).iterdir())
    return {
        "payloads/{}": _sample("JobPayload", state / "jobs" / "payloads" / name),
        "heartbeats/{}": _sample("JobHeartbeat", state / "jobs" / "heartbeats" / name),
        f"steps/{{}}/{1:012}": _sample("JobStep", steps[-1]),
    }


class Records:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._state = rig.warehouse.state
        self._serials = itertools.count()
        self._seals = _chain()
        # UNKNOWN, released and committed.
        self._jobs = [_job(UNKNOWN_JOBS, 1), _job(UNKNOWN_JOBS, 2), _job(SAMPLES / "state", 1)]
        for job in self._jobs:
            payload = job["payloads/{}"]
            payload["location_hash"] = _hashed_name(self._uri(payload["table"]))
        # Its catalog is sealed with a secret that this server lacks, so no mutant can be opened.
        self._catalogs = _sample("CatalogList", SAMPLES / "state" / "catalogs" / f"{1:012}")
        rig.forbidden_errors.remove("ERR_CORRUPT_DATA")
        self._check_that_records_are_read()

    def _check_that_records_are_read(self) -> None:
        """The keys are worked out here as the server does it. Were they wrong, every case would pass."""
        seals = [_sound("Seal", seal) for seal in self._seals]
        fence = _sound("JobClaim", {"format_version": 1, "job_id": FIRST_JOB})
        bounds = [(ENDS[0], ENDS[3], "DETAIL")]
        found = [
            self._read_seals(seals, bounds),
            self._read_seals([b""] * len(seals), bounds),
            self._read_job(self._encoded(self._jobs[0])),
            self._read_fence(fence),
            self._read_fence(b""),
            self._read_catalogs(b""),
        ]
        corrupt, index = "ERR_CORRUPT_DATA", "ERR_LANCE_INDEX_MUTATION"
        due = [None, corrupt, None, f"{index}_BUSY", f"{index}_REJECTED", corrupt]
        if [reply.name for reply in found] != due:
            raise RuntimeError(f"expected {due} of known records, got {[reply.message for reply in found]}")

    def case(self, rng: Random) -> Case:
        match rng.choices(["seal", "job", "fence", "catalogs"], [10, 7, 1, 2])[0]:
            case "seal":
                seals, at = [_sound("Seal", seal) for seal in self._seals], rng.randrange(len(self._seals))
                seals[at], notes = _mutant(rng, "Seal", self._seals[at])
                # The last time is past the chain, so the server has to add a seal to it.
                times = [ENDS[0] - 1000, *ENDS, *COMMIT_TIMES, ENDS[3] + 1000]
                pairs = [sorted(rng.sample(times, 2)) for _ in range(2)]
                bounds: list[tuple[int | None, int | None, str]] = [
                    (pairs[0][0], rng.choice([pairs[0][1], None]), rng.choice(KINDS)),
                    (None, pairs[1][1], rng.choice(KINDS)),
                    (None, ENDS[at], "DETAIL"),
                ]
                return Case(f"number {at + 1}: {notes}; {bounds}", lambda: self._read_seals(seals, bounds))
            case "job":
                number = rng.choice([0, 0, 1, 2])
                records, key = self._encoded(self._jobs[number]), rng.choice(list(self._jobs[number]))
                records[key], notes = _mutant(rng, JOB_RECORDS[key.split("/")[0]], self._jobs[number][key])
                return Case(f"sample job {number}: {notes}", lambda: self._read_job(records))
            case "fence":
                claim = {"format_version": 1, "job_id": FIRST_JOB, "claim_id": "claim"}
                fence, notes = _mutant(rng, "JobClaim", claim)
                return Case(notes, lambda: self._read_fence(fence))
        catalogs, notes = _mutant(rng, "CatalogList", self._catalogs)
        return Case(notes, lambda: self._read_catalogs(catalogs))

    def _uri(self, table: str) -> str:
        return str(self._rig.warehouse.path / f"{table}.lance")

    def _key(self, table: str) -> str:
        return _hashed_name(self._uri(table), "")

    def _put(self, key: str, content: bytes) -> None:
        (self._state / key).parent.mkdir(parents=True, exist_ok=True)
        (self._state / key).write_bytes(content)

    def _ask(self, *statements: str) -> Reply:
        """Runs all, and gives the first refusal or else an answer."""
        replies = [self._rig.query(statement(sql)) for sql in statements]
        return next((reply for reply in replies if reply.status != "OK"), replies[0])

    def _read_seals(self, seals: list[bytes], bounds: Sequence[tuple[int | None, int | None, str]]) -> Reply:
        name = f"sealed_{next(self._serials)}"
        folder, chain = self._rig.warehouse.path / f"{name}.lance", f"ledger/{self._key(name)}"
        shutil.copytree(FIXTURES / "warehouse" / "time_travel.lance", folder)
        for number, seal in enumerate(seals, 1):
            self._put(f"{chain}/{number:012}", seal)
        table = Table("lance", name, str(folder))
        reply = self._ask(*(f"SELECT * FROM {window(table, *one)}" for one in bounds))
        shutil.rmtree(folder)
        shutil.rmtree(self._state / chain)
        return reply

    @staticmethod
    def _encoded(job: dict[str, Message]) -> dict[str, bytes]:
        return {key: _sound(JOB_RECORDS[key.split("/")[0]], record) for key, record in job.items()}

    def _with_job(self, number: int, records: dict[str, bytes], *statements: str) -> Reply:
        for key, content in records.items():
            self._put("jobs/" + key.format(f"{number:012}"), content)
        reply = self._ask(*statements)
        shutil.rmtree(self._state / "jobs")
        return reply

    def _read_job(self, records: dict[str, bytes]) -> Reply:
        number = 2 * FIRST_JOB + next(self._serials)
        show = f"SHOW LANCE INDEX JOB {number}"
        release = f"RESOLVE LANCE INDEX JOB {number} AS FORCE_RELEASE COMMENT 'why'"
        return self._with_job(number, records, show, "SHOW LANCE INDEX JOBS", release, show)

    def _read_fence(self, fence: bytes) -> Reply:
        """Beside an UNKNOWN job, which is never cached, and which refuses the build if the fence does not."""
        self._put(f"fences/{_hashed_name(self._key('u'), 'i')}/{1:012}", fence)
        return self._with_job(FIRST_JOB, self._encoded(self._jobs[0]), "CREATE INDEX i ON u (id) USING BTREE")

    def _read_catalogs(self, catalogs: bytes) -> Reply:
        """Then a sound list follows it, for the next case."""
        last = max((int(file.name) for file in self._state.glob("catalogs/*")), default=0)
        self._put(f"catalogs/{last + 1:012}", catalogs)
        reply = self._ask("SHOW CATALOGS", "DROP CATALOG IF EXISTS missing")
        self._put(f"catalogs/{last + 2:012}", _sound("CatalogList", {"format_version": 1}))
        return reply
