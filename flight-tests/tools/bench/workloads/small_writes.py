"""Statements of one row each, from one writer and from many, and the table that they leave."""

import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import flight

from harness.client import Failure
from tools.bench import actions, data, peers, stores
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.stores import Store
from tools.bench.timing import race_requests, timed, turns
from tools.bench.workloads.upkeep import lookups_beside_upkeep

WRITERS = 32
FILLERS = 96  # that bring a table on the slow store to its size
INSERTS = 10_000
EARLY = 100
QUIET_SECONDS = 20
BURST_SECONDS = 2
KEYS = 8  # that the upserts compete for
DIMENSION = 4
COLUMNS = f"(id BIGINT, body TEXT, vector FLOAT[{DIMENSION}])"


def local(stage: Stage, report: Report) -> None:
    """One-row writes, and upkeep."""
    _measure(stage, report, stores.local(stage))


def remote(stage: Stage, report: Report) -> None:
    """One-row writes, and upkeep, on MinIO with 20 ms added to each request."""
    _measure(stage, report, stores.slow(stage))


class Writers:
    """Each has a thread and a connection. A statement is one call, `GetFlightInfo`, and no fetch."""

    def __init__(self, stage: Stage, store: Store) -> None:
        self._clients = [stage.client(store.server.uri) for _ in range(FILLERS if store.is_slow else WRITERS)]
        for client in self._clients:
            peers.query(client, "SELECT 1")

    def run(self, statements: Iterable[str], writers: int, failures: list[str] | None = None) -> list[float]:
        """The seconds of each acknowledged statement. Without a list for `failures`, it raises them."""
        waiting = iter(statements)

        def work(client: flight.FlightClient) -> list[float]:
            seconds = []
            for sql in waiting:
                try:
                    seconds.append(timed(client.get_flight_info, flight.FlightDescriptor.for_command(sql))[0])
                except pa.ArrowException as error:
                    if failures is None:
                        raise
                    failures.append(Failure.of(error).message)
            return seconds

        with ThreadPoolExecutor(writers) as pool:
            return list(itertools.chain.from_iterable(pool.map(work, self._clients[:writers])))


def _measure(stage: Stage, report: Report, store: Store) -> None:
    writers = Writers(stage, store)
    # First, since its gauge of the backlog counts every table.
    lookups_beside_upkeep(stage, report, store)
    _contention(stage, report, store, writers)
    _growth(stage, report, store, writers)
    _throughput(stage, report, store, writers)


def _vector(id: int) -> list[float]:
    """Scattered, and exact as text and as float32."""
    return [float(id * factor % 10_007) for factor in (7_919, 3_571, 1_299, 541)]


def _insert(table: str, id: int) -> str:
    return f"INSERT INTO {table} VALUES ({id}, 'row {id}', {_vector(id)})"


def _inserts(table: str, start: int, end: int) -> list[str]:
    return [_insert(table, id) for id in range(start, end)]


def _rows(count: int) -> pa.Table:
    ids = range(count)
    vectors = pa.array(map(_vector, ids), pa.list_(pa.float32(), DIMENSION))
    return pa.table({"id": ids, "body": [f"row {id}" for id in ids], "vector": vectors})


def _check_rows(report: Report, store: Store, table: str, count: int) -> None:
    found = store.dataset(table).to_table().sort_by("id")
    report.check(found.to_pydict() == _rows(count).to_pydict(), f"{table} holds other rows than were written")


def _retire(store: Store, table: str) -> None:
    """Keeps a measured table's upkeep out of the next measure."""
    store.server.sql.execute(f"""ALTER TABLE {table} SET PROPERTIES ("upkeep" = "false")""")


def _throughput(stage: Stage, report: Report, store: Store, writers: Writers) -> None:
    crowds = {"one writer": 1, f"{WRITERS} writers": WRITERS}
    rates: dict[str, list[float]] = {name: [] for name in crowds}
    shares: dict[str, list[float]] = {name: [] for name in crowds}
    for number, name in enumerate(turns(crowds, stage.rounds)):
        table = f"burst{number}"
        store.server.sql.execute(f"CREATE TABLE {table} {COLUMNS}")
        took, seconds = timed(writers.run, _inserts_for(table, BURST_SECONDS), crowds[name])
        rates[name].append(len(seconds) / took)
        appends = f"SELECT count(*) FROM lance_versions('{table}') WHERE operation = 'Append'"
        shares[name].append(len(seconds) / store.server.sql.value(appends))
        _check_rows(report, store, table, len(seconds))
        _retire(store, table)
    rate = {name: statistics.median(found) for name, found in rates.items()}
    for name in crowds:
        report.row(f"INSERTs a second, {name}", {"lancegate": rate[name]}, "count")
        report.row(f"INSERTs in a commit, {name}", {"lancegate": statistics.median(shares[name])}, "count")
    one, many = rate.values()
    report.at_least(f"INSERTs a second: {WRITERS} writers / one", many / one, 10)


def _inserts_for(table: str, seconds: float) -> Iterator[str]:
    """Not a generator, which threads could not share."""
    ids, end = itertools.count(), time.monotonic() + seconds
    return iter(lambda: _insert(table, next(ids)) if time.monotonic() < end else "", "")


def _contention(stage: Stage, report: Report, store: Store, writers: Writers) -> None:
    """Every statement adds one to a `v`, so the sum tells how many were lost."""
    count = WRITERS * max(1, round((2 if store.is_slow else 10) * stage.scale))

    def upsert(id: int) -> str:
        return (
            f"MERGE INTO upserted t USING (VALUES ({id}, 1)) s(id, v) ON t.id = s.id "
            "WHEN MATCHED THEN UPDATE SET v = t.v + s.v WHEN NOT MATCHED THEN INSERT *"
        )

    kinds: dict[str, tuple[str, Callable[[int], str], list[int]]] = {
        "upserts": ("upserted", upsert, [number % KEYS for number in range(count)]),
        "`v = v + 1`": ("counted", "UPDATE counted SET v = v + 1 WHERE id = {}".format, [0] * count),
    }
    for name, (table, statement, ids) in kinds.items():
        store.server.sql.execute(f"CREATE TABLE {table} (id BIGINT, v BIGINT)")
        store.server.sql.execute(f"INSERT INTO {table} VALUES (0, 0)")
        failures: list[str] = []
        took, seconds = timed(writers.run, list(map(statement, ids)), WRITERS, failures)
        _retire(store, table)
        rows = store.dataset(table).to_table().to_pydict()
        lost = len(seconds) - sum(rows["v"])
        found, wanted = sorted(zip(rows["id"], rows["v"], strict=True)), sorted(Counter(ids).items())
        report.check(lost <= 0 and (bool(failures) or found == wanted), f"{name} left {found}")
        report.row(f"{count} {name} from {WRITERS} writers, each", {"lancegate": took / count})
        report.target(f"Failed {name}", len(failures), 0, "count")
        report.target(f"Lost {name}", max(0, lost), 0, "count")
        report.notes += [f"The first of the {name} to fail: {message}" for message in failures[:1]]


def _growth(stage: Stage, report: Report, store: Store, writers: Writers) -> None:
    total = max(2 * EARLY, round(INSERTS * stage.scale))
    tenth = total // 10
    neighbours, fillers = (40, FILLERS) if store.is_slow else (100, 1)
    for table in ("young", "grown", "whole"):
        store.server.sql.execute(f"CREATE TABLE {table} {COLUMNS}")

    def lone(table: str, start: int, end: int) -> float:
        writers.run(_inserts(table, start, end - neighbours), fillers)
        return statistics.median(writers.run(_inserts(table, end - neighbours, end), 1))

    def size() -> int:
        return sum(file.size for file in store.files("grown"))

    # On a table of its own, or these commits would be most of the slow store's bytes at a tenth.
    insert = {f"{EARLY}th": lone("young", 0, EARLY + neighbours // 2)}
    writers.run(_inserts("grown", 0, tenth), fillers)
    sizes = {f"after {tenth:,}": size()}
    insert[f"{total:,}th"] = lone("grown", tenth, total)
    quiet_until = time.monotonic() + QUIET_SECONDS
    sizes[f"after {total:,}"] = size()
    store.server.sql.ingest("whole", _rows(total), "append")
    time.sleep(max(0, quiet_until - time.monotonic()))
    _reads(stage, report, store, total)

    for name, seconds in insert.items():
        report.row(f"The {name} INSERT, median of {neighbours}", {"lancegate": seconds})
    early, late = insert
    report.ratio("INSERT", insert, late, early, 1.5)
    for name, found in (sizes | {"once quiet": size()}).items():
        report.row(f"Stored {name}", {"lancegate": found}, "bytes")
    early, late = sizes
    report.ratio("Bytes stored", sizes, late, early, 12)
    grown = store.dataset("grown")
    report.row("Versions once quiet", {"lancegate": grown.version}, "count")
    report.row("Fragments once quiet", {"lancegate": len(grown.get_fragments())}, "count")
    manifests = sum(file.extension == "manifest" for file in store.files("grown"))
    report.check(manifests >= grown.version, "a version was removed")
    _check_rows(report, store, "grown", total)
    if store.is_slow:
        report.notes.append(
            f"{FILLERS} writers bring the table to each size, and only the timed INSERTs come from one. "
            "So it has far fewer versions than rows, and its bytes are those of shared commits."
        )


def _reads(stage: Stage, report: Report, store: Store, total: int) -> None:
    client = stage.client(store.server.uri)
    ids = np.random.default_rng(4).integers(0, total, 15 if store.is_slow else data.QUERIES).tolist()

    def lookup(table: str, id: int) -> bool:
        return bool(peers.query(client, f"SELECT * FROM {table} WHERE id = {id}")["id"].to_pylist() == [id])

    def count(table: str, _: int) -> bool:
        return bool(peers.query(client, f"SELECT count(*) FROM {table}")[0].to_pylist() == [total])

    def search(table: str, id: int) -> bool:
        request = actions.action("vector_search", table=table, column="vector", query_vector=_vector(id))
        found = actions.found(client, request)
        return len(found) == 10 and _vector(int(found[0])) == _vector(id)

    tables = {"lancegate": "grown", "written at once": "whole"}
    for label, read in {"Key lookup": lookup, "count(*)": count, "Vector search": search}.items():
        contenders: dict[str, Callable[[int], bool]] = {
            name: partial(read, table) for name, table in tables.items()
        }
        seconds, answers = race_requests(contenders, ids, stage.rounds)
        report.check(all(map(all, answers.values())), f"{label} gave a wrong answer")
        report.row(f"{label} after {QUIET_SECONDS} quiet seconds", seconds)
        report.target(
            f"{label}: a row at a time / at once", seconds["lancegate"] / seconds["written at once"], 1.5
        )
