"""The clients of `k`, a table with a primary key, for whose keys both replicas compete.

Every write puts its number into the `marks` of each row that it names. So an insert and an upsert leave the
same facts, whichever of them made the row.
"""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from harness.flight_sql import command, prepare, put
from tools.history.client import Client, Shared
from tools.history.record import DUPLICATE_KEY, Fact, KeyRead, Outcome

CREATE = "CREATE TABLE k (id BIGINT PRIMARY KEY, marks TEXT)"
OLD_KEYS = range(1, 5)  # only upserts name these
UPSERT = "INSERT INTO k VALUES {} ON CONFLICT (id) DO UPDATE SET marks = k.marks || excluded.marks"
KINDS = ("insert", "ingest", "upsert", "executemany")


class _Rival(Client):
    expected_errors = frozenset({DUPLICATE_KEY})

    def __init__(self, shared: Shared, seed: int) -> None:
        super().__init__(shared, seed)
        self.writes = self.history.key_writes

    def claim(self, kind: str, new_keys: list[int]) -> Outcome:
        number = next(self.shared.numbers)
        keys = new_keys if kind in ("insert", "ingest") else [*new_keys, self.rng.choice(OLD_KEYS)]
        rows = pa.table({"id": keys, "marks": [f" {number}"] * len(keys)})
        values = ", ".join(f"({key}, ' {number}')" for key in keys)

        def send() -> None:
            if kind == "ingest":
                with self.sql() as session:
                    session.ingest("k", rows, "append")
            elif kind == "executemany":
                with self.flight() as client:
                    handle = prepare(client, UPSERT.format("(?, ?)")).handle
                    put(client, command("CommandPreparedStatementUpdate", {1: handle}), rows)
            else:
                self.execute(UPSERT.format(values) if kind == "upsert" else f"INSERT INTO k VALUES {values}")

        return self.write(number, kind, send, [Fact("mark", key, number) for key in keys])


class KeyWriter(Client):
    """Sends each replica a write of the same new keys, at the same moment."""

    rest = 1

    def __init__(self, shared: Shared, seed: int) -> None:
        super().__init__(shared, seed)
        self._rivals = [_Rival(shared, self.rng.getrandbits(32)) for _ in shared.replicas]

    def step(self) -> bool:
        return self._race(self.rng.choices(KINDS, (2, 1, 3, 1), k=len(self._rivals)))

    def write_each_kind(self) -> None:
        self.execute(CREATE)
        for kind in KINDS:
            self._race([kind] * len(self._rivals))

    def _race(self, kinds: list[str]) -> bool:
        first = 10 * next(self.shared.numbers)
        with ThreadPoolExecutor(len(kinds)) as pool:
            claims = []
            for rival, replica, kind in zip(self._rivals, self.shared.replicas, kinds, strict=True):
                rival.only = self.only or (replica if replica.up else None)
                claims.append(pool.submit(rival.claim, kind, [first, first + 1]))
        return Outcome.ACKNOWLEDGED in [claim.result() for claim in claims]


class KeyReader(Client):
    """Reads all keys by a scan, or the newest through the key's index."""

    rest = 0.7

    def step(self) -> bool:
        newest = {fact.key for write in self.history.key_writes[-6:] for fact in write.adds}
        where = self.rng.choice(["", f" WHERE id IN ({', '.join(map(str, [0, *newest]))})"])
        statement = f"SELECT id FROM k{where}"
        with self.flight() as client:
            keys = client.get(statement)["id"].to_pylist()
        self.history.key_reads.append(KeyRead(statement, tuple(keys)))
        return True
