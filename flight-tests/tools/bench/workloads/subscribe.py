"""How soon a subscriber has a commit, and what idle subscribers cost storage."""

import queue
import statistics
import threading
import time
from contextlib import ExitStack

from pyarrow import flight

from harness.rpc import Rpc
from harness.server import Server
from harness.stamps import millis
from harness.wait import wait_until
from tools.bench import stores
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import timed

INSERTS = 50
CROWD, PER_CONNECTION = 500, 50
# No multiple of the watcher's period, so that a look at the interval's very end decides nothing.
IDLE_SECONDS = 5.5


def subscribe(stage: Stage, report: Report) -> None:
    """Live changes."""
    _delay(stage, report, stores.local(stage).server)
    _idle(stage, report, stores.slow(stage).server)


def _delay(stage: Stage, report: Report, server: Server) -> None:
    """The plain INSERT goes to a table without subscribers, so that their work does not slow it."""
    writer, listener = stage.client(server.uri), stage.client(server.uri)

    def write(sql: str) -> None:
        """A write is over when GetFlightInfo returns."""
        writer.get_flight_info(flight.FlightDescriptor.for_command(sql))

    for table in ("plain", "followed"):
        write(f"CREATE TABLE {table} (id BIGINT, v BIGINT)")
    stream = listener.do_get(flight.Ticket("SUBSCRIBE TO followed FROM 'now'"))
    stream.read_chunk()
    count = INSERTS * stage.rounds
    arrivals: queue.SimpleQueue[tuple[float, float, int]] = queue.SimpleQueue()

    def listen() -> None:
        seen = 0
        while seen < count:
            batch, arrived = stream.read_chunk().data, time.time()
            for row in batch.to_pylist():
                if row["_offset"] is None:
                    arrivals.put((arrived, millis(row["_commit_timestamp"]) / 1000, row["id"]))
                    seen += 1

    threading.Thread(target=listen, daemon=True).start()
    inserts, from_commit, from_sending = [], [], []
    for id in range(count):
        inserts.append(timed(write, f"INSERT INTO plain VALUES ({id}, 0)")[0])
        sent = time.time()
        write(f"INSERT INTO followed VALUES ({id}, 0)")
        arrived, committed, got = arrivals.get(timeout=60)
        report.check(got == id, f"the subscriber got row {got} in place of {id}")
        from_commit.append(arrived - committed)
        from_sending.append(arrived - sent)
    stream.cancel()
    insert, delay, whole = map(statistics.median, (inserts, from_commit, from_sending))
    report.row("A one-row INSERT", {"lancegate": insert})
    report.row("From commit to subscriber", {"lancegate": delay})
    report.row("From sending the INSERT to subscriber", {"lancegate": whole})
    report.target("From commit to subscriber / a one-row INSERT", delay / insert, 3)
    report.notes.append(
        "A commit's time is its stamp, taken before it lands and rounded down to milliseconds."
    )


def _idle(stage: Stage, report: Report, server: Server) -> None:
    server.sql.execute("CREATE TABLE quiet PROPERTIES ('upkeep' = 'false') AS SELECT 1 AS id")

    def requests(subscribers: int) -> float:
        with ExitStack() as stack:
            rpcs = [stack.enter_context(Rpc(server.address)) for _ in range(0, subscribers, PER_CONNECTION)]
            calls = []
            for number in range(subscribers):
                calls.append(
                    rpcs[number // PER_CONNECTION].stream("SUBSCRIBE TO quiet FROM 'now'", timeout=900)
                )
                next(calls[-1])  # The schema, which leaves with the first offset.
            # Each interval starts just after a look.
            before = server.metric("storage_requests_total")
            wait_until(lambda: server.metric("storage_requests_total") > before, "the watcher to look")
            before = server.metric("storage_requests_total")
            time.sleep(IDLE_SECONDS)
            made = server.metric("storage_requests_total") - before
            report.check(all(call.is_active() for call in calls), "an idle subscription ended")
            return made

    counts = {
        name: statistics.median(requests(subscribers) for _ in range(stage.rounds))
        for name, subscribers in (("one", 1), (str(CROWD), CROWD))
    }
    report.row(f"Requests to an object store in {IDLE_SECONDS} s, by idle subscribers", counts, "count")
    report.ratio("Requests of idle subscribers", counts, str(CROWD), "one", 1)
