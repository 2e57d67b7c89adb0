"""What a run leaves behind: every call with its outcome, and every version as pylance reads it."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import pyarrow as pa

from harness.lake import tuples

DUPLICATE_KEY = "ERR_DUPLICATE_KEY"
SUBSCRIBED = ("MIN_DELTA", "DETAIL")


class Row(NamedTuple):
    id: int
    marks: str  # the numbers of the writes that updated it, so that a lost or repeated update shows


class Fact(NamedTuple):
    """The smallest thing that a write adds or removes. No two writes add the same one."""

    kind: str  # row, mark or index; in `u`, row, column, cell or a life that is brought back
    key: int | str
    mark: int = 0  # for a cell, the write that added its column


class Outcome(Enum):
    ACKNOWLEDGED = "acknowledged"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Write:
    number: int
    what: str
    adds: frozenset[Fact]
    removes: frozenset[Fact]
    outcome: Outcome
    error: str
    began: int  # epoch milliseconds, as all times here
    ended: int


@dataclass(frozen=True)
class Read:
    pin: str  # reads with one pin must agree
    version: int | None  # None for a ticket, whose version the client does not learn
    began: int  # when the pin was asked for
    rows: tuple[Row, ...]  # sorted


class KeyRead(NamedTuple):
    statement: str
    keys: tuple[int, ...]


class Change(NamedTuple):
    version: int
    sign: int
    row: Row
    time: int


@dataclass(frozen=True)
class Window:
    consumer: int
    start: int | None
    end: int
    changes: tuple[Change, ...]  # sorted

    def __str__(self) -> str:
        return f"the window [{self.start}, {self.end})"


@dataclass(frozen=True)
class Delivery:
    """What a subscriber got between two offsets."""

    kind: str  # the `incrementType`, of which there is one subscriber each
    changes: tuple[Change, ...]  # sorted
    connection: int  # counts the subscriber's connections


@dataclass(frozen=True)
class Search:
    kind: str  # vector, text or range
    argument: int
    version: int
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Job:
    index: str
    operation: str
    state: str


@dataclass(frozen=True)
class Version:
    rows: tuple[Row, ...]  # sorted
    indexes: frozenset[str]
    is_upkeep: bool = False

    def facts(self) -> Counter[Fact]:
        found = Counter(Fact("index", name) for name in self.indexes)
        found.update(Fact("row", row.id) for row in self.rows)
        found.update(Fact("mark", row.id, int(mark)) for row in self.rows for mark in row.marks.split())
        return found


def birth(column: str) -> int:
    """The write that added a column of `u`."""
    return int(column[1:].partition("_")[0])


def cell(id: int, column: str) -> int:
    """The only value that is ever written to this row and column of `u`."""
    return 1_000_000 * birth(column) + id


@dataclass(frozen=True)
class Sighting:
    """One read of all of `u`. With neither columns nor damage, there was no such table."""

    began: int
    ended: int
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[int | None, ...], ...] = ()
    damage: str = ""

    @classmethod
    def of(cls, found: pa.Table, began: int, ended: int) -> "Sighting":
        if not re.fullmatch(r"k\d+( c\d+(_\d+)?)*", " ".join(found.column_names)):
            return cls(began, ended, damage=f"no client made the columns {found.column_names}")
        if not found.num_rows:
            return cls(began, ended, damage="the table lacks even the row that it was made with")
        return cls(began, ended, tuple(found.column_names), tuple(tuples(found)))

    @property
    def life(self) -> int | None:
        return birth(self.columns[0]) if self.columns else None

    def __str__(self) -> str:
        return f"life {self.life} at {self.began}"


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    life_writes: list[Write] = field(default_factory=list)  # those to `u`
    sightings: list[Sighting] = field(default_factory=list)
    key_writes: list[Write] = field(default_factory=list)  # those to `k`
    key_reads: list[KeyRead] = field(default_factory=list)
    key_versions: dict[int, Version] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)  # the server's own: name and message
    unrecovered: list[str] = field(default_factory=list)  # what still did not work after the faults
    versions: dict[int, Version] = field(default_factory=dict)  # 0 is the empty table
    first_version: int = 0  # the table as it was before any client ran

    def shared_commits(self) -> dict[int, list[Write]]:
        """The versions that brought the new rows of several writes, with those writes."""
        adders = {fact.key: write for write in self.writes for fact in write.adds if fact.kind == "row"}
        ids = ((number, {row.id for row in held.rows}) for number, held in sorted(self.versions.items()))
        found = {
            number: list(dict.fromkeys(adders[id] for id in sorted(new - old) if id in adders))
            for (_, old), (number, new) in itertools.pairwise(ids)
        }
        return {number: writes for number, writes in found.items() if len(writes) > 1}

    def upkeep_commits(self) -> list[int]:
        return [number for number, version in sorted(self.versions.items()) if version.is_upkeep]

    def duplicates(self) -> list[Write]:
        """The writes to `k` that were refused because a key was taken."""
        return [write for write in self.key_writes if write.error.startswith(DUPLICATE_KEY)]

    def summary(self) -> str:
        def tally(counts: Counter[str]) -> str:
            return ", ".join(f"{count} {name}" for name, count in counts.most_common())

        lives = {seen.life for seen in self.sightings} - {None}
        shared = self.shared_commits()
        undrops = Counter(
            write.outcome.value for write in self.life_writes if write.what.startswith("UNDROP")
        )
        return "\n".join(
            [
                f"{len(self.faults)} faults: {tally(Counter(fault.split()[0] for fault in self.faults))}",
                f"struck at: {tally(Counter(fault.split()[-1] for fault in self.faults))}",
                f"{len(self.writes)} writes: {tally(Counter(write.outcome.value for write in self.writes))}",
                f"{len(self.reads)} pinned reads, {len(self.windows)} windows, "
                f"{len(self.searches)} searches, {len(self.jobs)} index jobs, {max(self.versions)} versions",
                f"{len(self.deliveries)} offsets to subscribers, on "
                f"{len({(each.kind, each.connection) for each in self.deliveries})} connections",
                f"{len(shared)} shared commits, of {sum(map(len, shared.values()))} writes; "
                f"{len(self.upkeep_commits())} commits of upkeep",
                f"{len(self.life_writes)} writes to u: "
                f"{tally(Counter(write.outcome.value for write in self.life_writes))}",
                f"{len(self.sightings)} reads of u, in {len(lives)} lives",
                f"{undrops.total()} undrops: {tally(undrops)}",
                f"{len(self.key_writes)} writes to k: "
                f"{tally(Counter(write.outcome.value for write in self.key_writes))}",
                f"{len(self.duplicates())} refused as duplicates; {len(self.key_reads)} reads of k",
                f"{len(self.errors)} errors: {tally(Counter(name for name, _ in self.errors))}",
            ]
        )
