"""What all clients of a run share: the choice of a replica, and the reading of errors."""

import itertools
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import adbc_driver_manager
import pyarrow as pa
from adbc_driver_manager import AdbcStatement

from harness.client import Failure, Flight, Sql
from harness.stamps import now
from tools.history.record import Fact, History, Outcome, Write
from tools.history.replica import Replica

# pyarrow raises OSError when a replica dies between a statement and the fetch of its result.
CLIENT_ERRORS = (adbc_driver_manager.Error, pa.ArrowException, OSError)
# Any other error from the server promises that nothing was written.
OUTCOMES = {
    "ERR_WRITE_OUTCOME_UNKNOWN": Outcome.UNKNOWN,
    "ERR_WRITE_PARTLY_APPLIED": Outcome.UNKNOWN,
    "ERR_LANCE_INDEX_MUTATION_INDETERMINATE": Outcome.UNKNOWN,
    "ERR_LANCE_INDEX_MUTATION_COMMITTED_REFRESH_INCOMPLETE": Outcome.ACKNOWLEDGED,
}


@dataclass
class Shared:
    replicas: Sequence[Replica]
    history: History
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(10))
    is_name_kept_free: bool = False  # that of `u`, for an UNDROP


class Client:
    """One thread's work. It connects anew for each call, as if through a load balancer."""

    rest = 0.3  # the mean time between steps, in seconds
    expected_errors: frozenset[str] = frozenset()  # no news to this client, and so not recorded

    def __init__(self, shared: Shared, seed: int) -> None:
        self.shared = shared
        self.history = shared.history
        self.writes = shared.history.writes
        self.rng = random.Random(seed)
        self.only: Replica | None = None

    def step(self) -> bool:
        """Does one thing, and says whether it worked."""
        raise NotImplementedError

    def finish(self) -> None:
        """Last reads, once all writes are over."""

    def attempt(self, *, last: bool = False) -> bool:
        try:
            if last:
                self.finish()
            return last or self.step()
        except CLIENT_ERRORS as error:
            self.note(error)
            return False

    @contextmanager
    def sql(self) -> Iterator[Sql]:
        with closing(Sql(self.uri())) as client:
            yield client

    @contextmanager
    def flight(self) -> Iterator[Flight]:
        with closing(Flight(self.uri())) as client:
            yield client

    def write(
        self,
        number: int,
        what: str,
        call: Callable[[], object],
        adds: Sequence[Fact] = (),
        removes: Sequence[Fact] = (),
    ) -> Outcome:
        began, outcome, message = now(), Outcome.ACKNOWLEDGED, ""
        try:
            call()
        except CLIENT_ERRORS as error:
            name, message = self.note(error)
            outcome = OUTCOMES.get(name, Outcome.FAILED) if name else Outcome.UNKNOWN
        self.writes.append(
            Write(number, what, frozenset(adds), frozenset(removes), outcome, message, began, now())
        )
        return outcome

    def execute(self, statement: str) -> None:
        """Unprepared: a failure to close a prepared statement would hide the statement's own outcome."""
        with self.sql() as client, closing(AdbcStatement(client.connection.adbc_connection)) as call:
            call.set_sql_query(statement)
            stream, _ = call.execute_query()
            pa.RecordBatchReader._import_from_c(stream.address).read_all()

    def note(self, error: Exception) -> tuple[str | None, str]:
        """An error without a name came from the connection, not from the server."""
        message = Failure.of(error).message
        named = re.match(r"(ERR_\w+): ", message)
        if named and named[1] not in self.expected_errors:
            self.history.errors.append((named[1], message))
        return named[1] if named else None, message

    def uri(self) -> str:
        while not (up := [replica for replica in self.shared.replicas if replica.up]):
            time.sleep(0.05)
        return (self.only or self.rng.choice(up)).server.uri
