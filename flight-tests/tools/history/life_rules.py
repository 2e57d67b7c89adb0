"""The promises about a table that is dropped, brought back, made and altered, held against what was seen."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tools.history.record import Fact, History, Outcome, Sighting, Write, birth, cell
from tools.history.replica import LEASE_SECONDS

# No fault holds a request back for longer, after its sender has given up.
LATEST_LANDING_MS = 1000 * (2 * LEASE_SECONDS + 1)


class Absence(NamedTuple):
    """A drop, and an UNDROP that may have undone it."""

    life: int
    drop: Write
    undrop: Write

    def explains(self, seen: Sighting) -> bool:
        return seen.life is None and _overlaps(self.drop, self.undrop, seen)


class Lives:
    """A life is named by the number of the write that made it."""

    def __init__(self, history: History) -> None:
        self.writes = history.life_writes
        self.sightings = [seen for seen in history.sightings if not seen.damage]
        self.damaged = [seen for seen in history.sightings if seen.damage]
        possible = [write for write in self.writes if write.outcome is not Outcome.FAILED]
        self.drops = [write for write in possible if write.what.startswith("DROP")]
        # One client does all drops and undrops, one after another.
        self.absences = [
            Absence(int(fact.key), [drop for drop in self.drops if drop.number < write.number][-1], write)
            for write in possible
            for fact in write.adds
            if fact.kind == "life"
        ]
        self.creates = {write.number: write for write in self.writes if write.what.startswith("CREATE")}
        self.adders = {fact: write for write in possible for fact in write.adds}
        self.removers: dict[Fact, list[Write]] = defaultdict(list)
        for write in possible:
            for fact in write.removes:
                self.removers[fact].append(write)
        # Each of these says which life held the name, if any, at some time from `began` to `ended`.
        lasting = [seen for seen in self.sightings if not any(gap.explains(seen) for gap in self.absences)]
        self.proofs = [(seen.life, seen.began, seen.ended) for seen in lasting] + [
            (life, write.began, write.ended) for life, write in self.creates.items() if _acknowledged(write)
        ]
        self.born_by: dict[int, int] = {}
        for life, _, ended in self.proofs:
            if life is not None:
                self.born_by[life] = min(ended, self.born_by.get(life, ended))

    def gone_by(self, life: int) -> int | None:
        """When the name was first known to be free again, or another life's."""
        born = self.born_by[life]
        return min((end for other, start, end in self.proofs if other != life and start > born), default=None)


def _acknowledged(write: Write) -> bool:
    return write.outcome is Outcome.ACKNOWLEDGED


def _overlaps(first: Write, last: Write, seen: Sighting) -> bool:
    """Whether a read met the time from the start of one write until another can no longer act."""
    over = last.ended + (0 if _acknowledged(last) else LATEST_LANDING_MS)
    return first.began <= seen.ended and seen.began <= over


def tables_last_until_dropped(lives: Lives) -> Iterator[str]:
    """Each table that is gone has a drop of its own, not undone, nor over before the table was asked for."""
    undone = {gap.drop for gap in lives.absences if _acknowledged(gap.undrop)}
    spare = sorted((drop for drop in lives.drops if drop not in undone), key=lambda drop: drop.ended)
    ends = ((lives.gone_by(life), life) for life in lives.born_by.keys() & lives.creates.keys())
    # The earliest loss takes the drop that is of least use to later ones.
    for gone, life in sorted((gone, life) for gone, life in ends if gone is not None):
        asked = lives.creates[life].began
        if cause := next((drop for drop in spare if drop.ended >= asked and drop.began <= gone), None):
            spare.remove(cause)
        else:
            yield f"life {life} was gone at {gone}, and no drop is left that could have ended it"


def dropped_tables_stay_gone(lives: Lives) -> Iterator[str]:
    """Once a table's drop is acknowledged, or it was seen to be gone, only an UNDROP lets it be used."""
    uses = [(seen.life, seen.began, seen.ended, "seen") for seen in lives.sightings] + [
        (fact.mark, write.began, write.ended, f"written by write {write.number}")
        for write in filter(_acknowledged, lives.writes)
        for fact in write.adds
        if fact.kind == "cell"
    ]
    for life, born in lives.born_by.items():
        undone = {gap.drop for gap in lives.absences if gap.life == life}
        final = (drop for drop in lives.drops if _acknowledged(drop) and drop not in undone)
        ends = [drop.ended for drop in final if drop.began > born]
        if (gone := min(filter(None, [*ends, lives.gone_by(life)]), default=None)) is not None:
            for used, began, _, how in uses:
                if used == life and began > gone:
                    yield f"life {life} was gone at {gone}, and was {how} at {began}"
    for life, drop, undrop in lives.absences:
        for used, began, ended, how in uses:
            if used == life and drop.ended < began and ended < undrop.began:
                yield f"life {life} was {how} at {began}, between its drop and its undrop"


def no_table_is_broken(lives: Lives) -> Iterator[str]:
    """A table that is there can be read, by a replica and by pylance, unless a drop is at work."""
    for seen in lives.damaged:
        if not any(_overlaps(drop, drop, seen) for drop in lives.drops):
            yield f"at {seen.began}: {seen.damage}"


def lives_hold_their_writes(lives: Lives) -> Iterator[str]:
    """A table has each row and column that was acknowledged in its life, once, and none that was not due."""
    for seen in lives.sightings:
        if seen.life is None:
            continue
        found = Counter(Fact("column", column) for column in seen.columns)
        found.update(Fact("row", row[0] or 0) for row in seen.rows)
        for fact, count in found.items():
            removed = any(_acknowledged(write) and write.ended < seen.began for write in lives.removers[fact])
            if count > 1 or fact not in lives.adders or removed:
                yield f"{seen} has {fact} {count} times, which is too often"
        born = lives.born_by[seen.life]
        for write in lives.writes:
            is_due = _acknowledged(write) and born < write.began and write.ended < seen.began
            for fact in write.adds if is_due or write.number == seen.life else ():
                is_kept = all(remover.began > seen.ended for remover in lives.removers[fact])
                if fact.kind in ("row", "column") and is_kept and fact not in found:
                    yield f"{seen} lacks {fact} of write {write.number} ({write.what})"


def values_keep_their_columns(lives: Lives) -> Iterator[str]:
    """A value is under the column that it was written to, whatever that is called now, and under no other."""
    wrong: dict[tuple[int | None, str], str] = {}
    for seen in lives.sightings:
        for row in seen.rows:
            id = row[0] or 0
            if Fact("row", id) not in lives.adders:
                continue
            for column, value in zip(seen.columns, row, strict=True):
                own = id if column == seen.columns[0] else cell(id, column)
                due = own if Fact("cell", id, birth(column)) in lives.adders else None
                if value != due:
                    wrong.setdefault((id, column), f"{seen} has {value} for {due} in row {id} of {column}")
    return iter(wrong.values())


LIFE_RULES: tuple[Callable[[Lives], Iterator[str]], ...] = (
    tables_last_until_dropped,
    dropped_tables_stay_gone,
    no_table_is_broken,
    lives_hold_their_writes,
    values_keep_their_columns,
)
