"""The clients that read: pins again and again, adjacent windows, subscriptions and searches."""

import contextlib
import queue
import time
from collections import Counter
from dataclasses import replace

from harness.stamps import cut, iso, millis, now
from harness.subscription import Subscription
from harness.windows import SIGNS
from tools.history import table
from tools.history.client import Client, Shared
from tools.history.record import Change, Delivery, Read, Row, Search, Window


class PinReader(Client):
    """Takes a ticket from one replica and redeems it at any, now and much later. Also names versions."""

    def __init__(self, shared: Shared, seed: int) -> None:
        super().__init__(shared, seed)
        self._pins: list[tuple[Read, bytes | str]] = []

    def step(self) -> bool:
        if not self._pins or self.rng.random() < 0.5:
            self._pins.append(self._ticket() if self.rng.random() < 0.7 else self._version())
            read, ticket = self._pins[-1]
        else:
            read, ticket = self.rng.choice(self._pins)
        with self.flight() as client:
            rows = table.rows(client.get(ticket))
        self.history.reads.append(replace(read, rows=tuple(sorted(rows))))
        return True

    def _ticket(self) -> tuple[Read, bytes]:
        read = Read(f"ticket {next(self.shared.numbers)}", None, now(), ())
        with self.flight() as client:
            return read, client.ticket("SELECT id, marks FROM t")

    def _version(self) -> tuple[Read, str]:
        version = self.rng.randint(1, _newest_seen(self))
        read = Read(f"version {version}", version, now(), ())
        return read, f"SELECT id, marks FROM t FOR VERSION AS OF {version}"


class Consumer(Client):
    """Reads adjacent windows, asks again for one that was refused, and looks back at old ones."""

    rest = 0.5

    def __init__(self, shared: Shared, seed: int, name: int) -> None:
        super().__init__(shared, seed)
        self._name = name
        self._accepted: list[tuple[int | None, int]] = []
        self._end: int | None = None

    def step(self) -> bool:
        if self._accepted and self.rng.random() < 0.35:
            self._read(*self.rng.choice(self._accepted))
        else:
            self.advance()
        return True

    def finish(self) -> None:
        # The first may be a window that was refused earlier; the second ends after every write.
        self.advance()
        self.advance()

    def advance(self) -> None:
        start = self._accepted[-1][1] if self._accepted else None
        self._end = self._end or cut()
        self._read(start, self._end)
        self._accepted.append((start, self._end))
        self._end = None

    def _read(self, start: int | None, end: int) -> None:
        bounds = (
            "" if start is None else f'"startTimestamp"="{iso(start)}", '
        ) + f'"endTimestamp"="{iso(end)}"'
        with self.flight() as client:
            found = client.query(
                "SELECT id, marks, _change_type, _commit_version, _commit_timestamp "
                f'FROM t@incr({bounds}, "incrementType"="DETAIL")'
            )
        signs = [SIGNS[change] for change in found["_change_type"].to_pylist()]
        times = map(millis, found["_commit_timestamp"].to_pylist())
        changes = map(Change, found["_commit_version"].to_pylist(), signs, table.rows(found), times)
        self.history.windows.append(Window(self._name, start, end, tuple(sorted(changes))))


class Subscriber(Client):
    """Follows the table for a while, and then goes on from its last offset, on any replica."""

    def __init__(self, shared: Shared, seed: int, kind: str) -> None:
        super().__init__(shared, seed)
        self._kind = kind
        self._start = ""
        self._copy: Counter[Row] = Counter()

    def step(self) -> bool:
        connection = next(self.shared.numbers)
        text = f"SUBSCRIBE TO t (id, marks) {self._start} WITH (incrementType = '{self._kind}')"
        with Subscription(self.uri(), text) as feed, contextlib.suppress(queue.Empty):
            end = time.monotonic() + self.rng.uniform(0.5, 4)
            while (left := end - time.monotonic()) > 0:
                self._take(feed, left, connection)
        return feed.offset is not None

    def finish(self) -> None:
        """Reads on until it has caught up."""
        with self.flight() as client:
            last = Counter(table.rows(client.get("SELECT id, marks FROM t")))
        if self._copy != last:
            self.step()
        if self._copy != last:
            raise TimeoutError("the subscriber's copy is not the table")

    def _take(self, feed: Subscription, seconds: float, connection: int) -> None:
        changes = sorted(
            Change(
                row["_commit_version"],
                SIGNS[row["_change_type"]],
                Row(row["id"], row["marks"]),
                millis(row["_commit_timestamp"]),
            )
            for row in feed.step(seconds)
        )
        for change in changes:
            self._copy[change.row] += change.sign
        self.history.deliveries.append(Delivery(self._kind, tuple(changes), connection))
        self._start = f"FROM '{feed.offset}'"


class Searcher(Client):
    """Searches whose answer is exact with or without an index."""

    rest = 0.5

    def step(self) -> bool:
        kind = self.rng.choice(("vector", "text", "range"))
        self.search(kind, self.rng.randrange(10 * next(self.shared.numbers)))
        return True

    def finish(self) -> None:
        """Asks the text index for every row, so that none that it lost goes unseen."""
        for argument in range(table.WORDS):
            self.search("text", argument)

    def search(self, kind: str, argument: int) -> None:
        with self.flight() as client:
            if kind == "range":
                version = _newest_seen(self)
                found = client.query(
                    f"SELECT id FROM t FOR VERSION AS OF {version} "
                    f"WHERE id >= {argument} AND id < {argument + table.SPAN}"
                )
            else:
                name, request = _request(kind, argument)
                found = client.search(name, {"table": "t", "columns": ["id"]} | request)
                version = int(found.schema.metadata[b"lance.version"])
        ids = found["id"].to_pylist()
        self.history.searches.append(
            Search(kind, argument, version, tuple(ids if kind == "vector" else sorted(ids)))
        )


def _request(kind: str, argument: int) -> tuple[str, dict[str, object]]:
    if kind == "text":
        return "full_text_search", {"column": "body", "query": table.word(argument), "top_k": 100_000}
    vector = table.query_vector(argument)
    return "vector_search", {"column": "vec", "query_vector": vector, "top_k": table.NEIGHBOURS}


def _newest_seen(client: Client) -> int:
    """A version that is known to exist."""
    searches = client.history.searches[-10:]
    return max([client.history.first_version, *(search.version for search in searches)])
