"""The clients that change the table: through the replicas, and past them with pylance."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa

from harness.flight_sql import command, prepare, put
from tools.history import table
from tools.history.client import Client, Shared
from tools.history.record import Fact, Outcome

ROWS_PER_WRITE = 3
WRITES_PER_BURST = 5


def new_ids(number: int) -> list[int]:
    return [10 * number + offset for offset in range(ROWS_PER_WRITE)]


def row_facts(ids: list[int]) -> list[Fact]:
    return [Fact("row", id) for id in ids]


def listed(ids: list[int]) -> str:
    return ", ".join(map(str, ids))


def merge(source: str, number: int) -> str:
    return (
        f"MERGE INTO t USING (VALUES {source}) AS s (id, marks, body, vec) ON t.id = s.id "
        f"WHEN MATCHED THEN UPDATE SET marks = t.marks || ' {number}' "
        "WHEN NOT MATCHED THEN INSERT (id, marks, body, vec) VALUES (s.id, s.marks, s.body, s.vec)"
    )


class Writer(Client):
    """Every write touches several rows, so that a part of one can be told from the whole."""

    def __init__(self, shared: Shared, seed: int) -> None:
        super().__init__(shared, seed)
        self._own: list[int] = []  # acknowledged rows, which only this client deletes

    def step(self) -> bool:
        kinds = [self._insert, self._ingest, self._update, self._update, self._merge, self._merge_many]
        kinds += [self._delete] * (len(self._own) // (2 * ROWS_PER_WRITE))
        return self.rng.choice(kinds)(next(self.shared.numbers)) is Outcome.ACKNOWLEDGED

    def write_each_kind(self) -> None:
        for kind in (self._insert, self._ingest, self._update, self._merge, self._merge_many, self._delete):
            kind(next(self.shared.numbers))

    def _add(self, number: int, what: str, call: Callable[[], object]) -> Outcome:
        outcome = self.write(number, what, call, row_facts(new_ids(number)))
        if outcome is Outcome.ACKNOWLEDGED:
            self._own += new_ids(number)
        return outcome

    def _insert(self, number: int) -> Outcome:
        statement = "INSERT INTO t VALUES " + ", ".join(map(table.values, new_ids(number)))
        return self._add(number, statement, lambda: self.execute(statement))

    def _ingest(self, number: int) -> Outcome:
        def ingest() -> None:
            with self.sql() as client:
                batches = table.data(new_ids(number)).to_batches(max_chunksize=1)
                client.ingest("t", pa.Table.from_batches(batches), "append")

        return self._add(number, "ingest", ingest)

    def _update(self, number: int) -> Outcome:
        ids = self.rng.sample(table.SHARED, 2)
        statement = f"UPDATE t SET marks = marks || ' {number}' WHERE id IN ({listed(ids)})"
        marks = [Fact("mark", id, number) for id in ids]
        return self.write(number, statement, lambda: self.execute(statement), marks)

    def _merge(self, number: int) -> Outcome:
        old, new = self.rng.choice(table.SHARED), new_ids(number)[0]
        statement = merge(f"{table.values(old)}, {table.values(new)}", number)
        facts = [Fact("mark", old, number), Fact("row", new)]
        return self.write(number, statement, lambda: self.execute(statement), facts)

    def _merge_many(self, number: int) -> Outcome:
        """Its last row of parameters updates what an earlier one inserts."""
        old, (twice, once, *_) = self.rng.choice(table.SHARED), new_ids(number)

        def executemany() -> None:
            # The statement is never closed, since a failure of that would hide its own outcome.
            with self.flight() as client:
                handle = prepare(client, merge("(?, ?, ?, ?)", number)).handle
                update = command("CommandPreparedStatementUpdate", {1: handle})
                put(client, update, table.data([twice, old, once, twice]))

        facts = [Fact("mark", old, number), Fact("mark", twice, number), *row_facts([twice, once])]
        return self.write(number, "executemany", executemany, facts)

    def _delete(self, number: int) -> Outcome:
        self.rng.shuffle(self._own)
        ids, self._own = self._own[:ROWS_PER_WRITE], self._own[ROWS_PER_WRITE:]
        statement = f"DELETE FROM t WHERE id IN ({listed(ids)})"
        return self.write(number, statement, lambda: self.execute(statement), removes=row_facts(ids))


class Burster(Writer):
    """Sends several appends to one replica at once, so that they share a commit."""

    rest = 2

    def step(self) -> bool:
        only = self.only
        self.only = only or self.rng.choice(self.shared.replicas)
        kinds = self.rng.choices((self._insert, self._ingest), (3, 1), k=WRITES_PER_BURST)
        with ThreadPoolExecutor(WRITES_PER_BURST) as pool:
            writes = [pool.submit(kind, next(self.shared.numbers)) for kind in kinds]
        self.only = only
        return all(write.result() is Outcome.ACKNOWLEDGED for write in writes)


class OutsideWriter(Client):
    """pylance, which knows nothing of the replicas. It is not on trial, so it reaches storage directly."""

    rest = 1.5

    def __init__(self, shared: Shared, seed: int, uri: str, storage: dict[str, str]) -> None:
        super().__init__(shared, seed)
        self._uri_of_table = uri
        self._storage = storage

    def step(self) -> bool:
        # On a slow machine it would take every version from the replicas.
        if any(write.what == "pylance" for write in self.history.writes[-3:]):
            return True
        number = next(self.shared.numbers)

        def append() -> None:
            rows = table.data(new_ids(number))
            lance.write_dataset(rows, self._uri_of_table, mode="append", storage_options=self._storage)

        return self.write(number, "pylance", append, row_facts(new_ids(number))) is Outcome.ACKNOWLEDGED


class Indexer(Client):
    """Builds and drops indexes, each under a name of its own."""

    rest = 0.5
    KINDS = (
        "(id) USING BTREE",
        "(id) USING BITMAP",
        """(vec) USING ANN PROPERTIES ("index_type"="IVF_FLAT", "num_partitions"="1")""",
    )

    def __init__(self, shared: Shared, seed: int) -> None:
        super().__init__(shared, seed)
        self._built: list[str] = []

    def step(self) -> bool:
        number = next(self.shared.numbers)
        if len(self._built) < 2:
            name = f"i{number}"
            create = f"CREATE INDEX {name} ON t {self.rng.choice(self.KINDS)}"
            outcome = self.write(number, create, lambda: self.execute(create), [Fact("index", name)])
            if outcome is Outcome.ACKNOWLEDGED:
                self._built.append(name)
        else:
            name = self._built.pop(0)
            drop = f"DROP INDEX {name} ON t"
            outcome = self.write(number, drop, lambda: self.execute(drop), removes=[Fact("index", name)])
        return outcome is Outcome.ACKNOWLEDGED


class Compactor(Client):
    """Moves rows and refreshes indexes under the others' feet. No rule may notice."""

    rest = 3

    def step(self) -> bool:
        self.execute("OPTIMIZE TABLE t")
        return True
