"""A running `SUBSCRIBE`, read one offset at a time."""

import queue
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import pyarrow as pa

from harness.client import Failure, Flight
from harness.lake import Row
from harness.windows import SIGNS

PATIENCE_SECONDS = 60
Change = dict[str, Any]


class Subscription:
    """Has a connection of its own. A thread reads it, so that every wait has an end.

    The text itself is the ticket, unless `by_info` asks GetFlightInfo for one.
    """

    def __init__(
        self,
        uri: str,
        text: str | bytes,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        by_info: bool = False,
    ) -> None:
        self.offset: str | None = None
        self._client = Flight(uri, token=token, headers=headers)
        self._arrivals: queue.SimpleQueue[Change | Exception] = queue.SimpleQueue()
        self._pending: list[Change] = []
        try:
            self._reader = self._client.stream(self._client.ticket(text) if by_info else text)
            self.schema: pa.Schema = self._reader.schema
        except BaseException:
            self._client.close()
            raise
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def _read(self) -> None:
        try:
            for chunk in self._reader:
                for row in chunk.data.to_pylist():
                    self._arrivals.put(row)
            raise AssertionError("the subscription ended without an error")
        except Exception as error:
            self._arrivals.put(error)

    def step(self, seconds: float = PATIENCE_SECONDS) -> list[Change]:
        """The rows before the next offset. Raises the stream's error, or `queue.Empty` if it stays quiet."""
        while True:
            row = self._arrivals.get(timeout=seconds)
            if isinstance(row, Exception):
                raise row
            assert (row["_change_type"] == "offset") == (row["_offset"] is not None), row
            if row["_offset"] is not None:
                rows, self._pending, self.offset = self._pending, [], row["_offset"]
                return rows
            self._pending.append(row)

    def changes(self, *columns: str) -> list[Row]:
        """Of the next step that has any rows: their kinds and these columns, sorted."""
        while not (rows := self.step()):
            pass
        return sorted((row["_change_type"], *(row[name] for name in columns)) for row in rows)

    def replay(self, copy: Counter[Row], *columns: str) -> None:
        """Applies the next step to a copy of the table. No row may be removed that is absent."""
        for row in self.step():
            copy[tuple(row[name] for name in columns)] += SIGNS[row["_change_type"]]
        assert min(copy.values(), default=0) >= 0, -copy

    def failure(self) -> Failure:
        """How the stream ends. No further change may come first."""
        try:
            while not (rows := self.step()):
                pass
        except pa.ArrowException as error:
            assert not self._pending, self._pending
            return Failure.of(error, self._client.received)
        raise AssertionError(f"expected the end, got {rows}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.cancel()
        self._thread.join()
        self._client.close()
