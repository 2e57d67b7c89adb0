"""The clients of `u`, a table that is dropped, brought back, made again and altered all the time.

A drop takes the evidence with it, so these clients record what they see as they go. Names tell origins: the
life that write 12 made has the key column `k12`, and the column that write 15 added is `c15`, or `c15_19`
once write 19 has renamed it. All are BIGINT, so that no type keeps a value out of the wrong column.
"""

import threading
import time
from collections.abc import Iterator, Sequence

import lance
import pyarrow as pa

from harness.stamps import now
from tools.history.client import CLIENT_ERRORS, Client, Shared
from tools.history.record import Fact, Outcome, Sighting, birth, cell

# What a client may be told when another has just dropped, made or altered the table.
OVERTAKEN = {
    "ERR_ALREADY_EXISTS",
    "ERR_FAILED_PRECONDITION",
    "ERR_INVALID_ARGUMENT",
    "ERR_NOT_FOUND",
    "ERR_TABLE_NOT_FOUND",
}
# True only of a table whose files a drop is removing.
DAMAGE = {"ERR_CORRUPT_DATA", "ERR_SNAPSHOT_NOT_FOUND"}
MOST_COLUMNS = 4
# For an ingest to reach its replica and be bound to the table.
HEAD_START_SECONDS = 0.15


def values(id: int, columns: Sequence[str]) -> list[int]:
    return [id, *(cell(id, column) for column in columns[1:])]


def row_facts(id: int, columns: Sequence[str]) -> list[Fact]:
    return [Fact("row", id), *(Fact("cell", id, birth(column)) for column in columns)]


def column_facts(*columns: str) -> list[Fact]:
    return [Fact("column", column) for column in columns]


class Tenant(Client):
    """Looks, then makes the table if it is missing, and else does its own work."""

    expected_errors = frozenset(OVERTAKEN | DAMAGE)

    def __init__(self, shared: Shared, seed: int) -> None:
        super().__init__(shared, seed)
        self.writes = self.history.life_writes

    def step(self) -> bool:
        seen = self.look()
        if seen.columns or seen.damage:
            return self.work(seen)
        return not self.shared.is_name_kept_free and self.create()

    def work(self, seen: Sighting) -> bool:
        raise NotImplementedError

    def look(self) -> Sighting:
        began = now()
        try:
            with self.flight() as client:
                found = client.get("SELECT * FROM u")
        except CLIENT_ERRORS as error:
            name, message = self.note(error)
            if name != "ERR_TABLE_NOT_FOUND" and name not in DAMAGE:
                raise
            return self.saw(Sighting(began, now(), damage=message if name in DAMAGE else ""))
        return self.saw(Sighting.of(found, began, now()))

    def saw(self, sighting: Sighting) -> Sighting:
        self.history.sightings.append(sighting)
        return sighting

    def run(
        self, number: int, statement: str, adds: Sequence[Fact] = (), removes: Sequence[Fact] = ()
    ) -> bool:
        outcome = self.write(number, statement, lambda: self.execute(statement), adds, removes)
        return outcome is Outcome.ACKNOWLEDGED

    def create(self) -> bool:
        life = next(self.shared.numbers)
        columns = [f"k{life}", f"c{next(self.shared.numbers)}"]
        pairs = zip(values(life, columns), columns, strict=True)
        items = ", ".join(f"CAST({value} AS BIGINT) AS {column}" for value, column in pairs)
        facts = row_facts(life, columns) + column_facts(*columns)
        return self.run(life, f"CREATE TABLE u AS SELECT {items}", facts)

    def drop(self, *, purge: bool = False) -> bool:
        return self.run(next(self.shared.numbers), "DROP TABLE u PURGE" if purge else "DROP TABLE u")

    def drop_and_undrop(self, life: int) -> bool:
        if not self.drop():
            return False
        self.look()
        undone = self.run(next(self.shared.numbers), "UNDROP TABLE u", [Fact("life", life)])
        self.look()
        return undone

    def insert(self, columns: Sequence[str]) -> bool:
        id = next(self.shared.numbers)
        statement = (
            f"INSERT INTO u ({', '.join(columns)}) VALUES ({', '.join(map(str, values(id, columns)))})"
        )
        return self.run(id, statement, row_facts(id, columns))

    def add_column(self) -> str | None:
        number = next(self.shared.numbers)
        column = f"c{number}"
        added = self.run(number, f"ALTER TABLE u ADD COLUMN {column} BIGINT", column_facts(column))
        return column if added else None

    def drop_column(self, column: str) -> bool:
        statement = f"ALTER TABLE u DROP COLUMN {column}"
        return self.run(next(self.shared.numbers), statement, removes=column_facts(column))

    def rename_column(self, column: str) -> bool:
        number = next(self.shared.numbers)
        name = f"c{birth(column)}_{number}"
        statement = f"ALTER TABLE u RENAME COLUMN {column} TO {name}"
        return self.run(number, statement, column_facts(name), column_facts(column))

    def ingest_across_a_swap(self, columns: Sequence[str]) -> bool:
        """Drops a column that only an open ingest has values for, so that the next one gets its field id."""
        if not (column := self.add_column()):
            return False
        id, columns, swapped = next(self.shared.numbers), [*columns, column], threading.Event()
        batch = pa.record_batch([[value] for value in values(id, columns)], names=columns)

        def batches() -> Iterator[pa.RecordBatch]:
            yield batch
            swapped.wait()

        def ingest() -> None:
            with self.sql() as client:
                client.ingest("u", pa.RecordBatchReader.from_batches(batch.schema, batches()), "append")

        thread = threading.Thread(
            target=self.write, args=(id, "ingest", ingest, row_facts(id, columns)), daemon=True
        )
        thread.start()
        try:
            time.sleep(HEAD_START_SECONDS)
            return self.drop_column(column) and self.add_column() is not None
        finally:
            swapped.set()
            thread.join()


class Inserter(Tenant):
    rest = 0.5

    def work(self, seen: Sighting) -> bool:
        return bool(seen.columns) and self.insert(seen.columns)


class Shaper(Tenant):
    rest = 0.6

    def work(self, seen: Sighting) -> bool:
        if not seen.columns:
            return False
        others = seen.columns[1:]
        if len(seen.columns) >= MOST_COLUMNS:
            return self.drop_column(self.rng.choice(others))
        if others and self.rng.random() < 0.3:
            return self.rename_column(self.rng.choice(others))
        return self.ingest_across_a_swap(seen.columns)


class Dropper(Tenant):
    """The other tenants find the name free, and make the table, while its drop is still finishing."""

    rest = 2

    def step(self) -> bool:
        seen = self.look()
        if seen.life is not None and self.rng.random() < 0.4:
            # Otherwise another tenant's CREATE competes for the name, and mostly wins.
            self.shared.is_name_kept_free = self.rng.random() < 0.6
            try:
                return self.drop_and_undrop(seen.life)
            finally:
                self.shared.is_name_kept_free = False
        is_there, purge = bool(seen.columns or seen.damage), self.rng.random() < 0.5
        # A drop that was cut short keeps the name taken for a while, unless it is repeated.
        return (not is_there and self.create()) or (self.drop(purge=purge) and self.create())

    def finish(self) -> None:
        self.look()
        self.drop()
        self.create()
        self.look()

    def write_each_kind(self) -> None:
        self.create()
        self.insert(self.look().columns)
        self.rename_column(self.look().columns[1])
        self.ingest_across_a_swap(self.look().columns)
        self.drop_and_undrop(birth(self.look().columns[0]))
        self.finish()


class Inspector(Tenant):
    """Has pylance read the table that a replica shows, since a replica's caches can hide a lost file."""

    rest = 0.4

    def __init__(self, shared: Shared, seed: int, uri: str, storage: dict[str, str]) -> None:
        super().__init__(shared, seed)
        self._uri_of_table = uri
        self._storage = storage

    def work(self, seen: Sighting) -> bool:
        try:
            dataset = lance.dataset(self._uri_of_table, storage_options=self._storage)
            if "lancegate.dropped" in dataset.metadata:
                sighting = Sighting(seen.began, now())
            else:
                sighting = Sighting.of(dataset.to_table(), seen.began, now())
        except (OSError, ValueError, pa.ArrowException) as error:
            sighting = Sighting(seen.began, now(), damage=f"pylance: {error}")
        return not self.saw(sighting).damage
