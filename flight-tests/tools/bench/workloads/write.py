"""Bulk ingest and index builds, beside pylance doing the same in the client's process."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import lance
import pyarrow as pa

from harness.server import Server
from tools.bench import data
from tools.bench.report import Report
from tools.bench.stage import Stage, peak_memory
from tools.bench.timing import race, timed
from tools.bench.workloads.rows import one_row, random_ids

PAUSE_BETWEEN_LOOKUPS = 0.02


def ingest(stage: Stage, report: Report) -> None:
    """Ingest lineitem through ADBC."""
    lineitem = lance.dataset(data.tpch_warehouse(stage.scale) / "lineitem.lance").to_table()
    warehouse = stage.folder()
    target = warehouse / "copy.lance"

    def rows(times: int = 1) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(lineitem.schema, lineitem.to_batches() * times)

    def check(name: str, times: int) -> None:
        count = lance.dataset(target).count_rows()
        report.check(count == times * lineitem.num_rows, f"{name} wrote {count} rows")
        shutil.rmtree(target)

    def ours(server: Server, times: int = 1) -> int:
        server.sql.ingest("copy", rows(times))
        return times

    def pylance() -> int:
        lance.write_dataset(rows(), target)
        return 1

    server = stage.warm(warehouse)
    seconds = race({"lancegate": lambda: ours(server), "pylance": pylance}, stage.rounds, check, warm_up=())
    report.row("Ingest", seconds)
    report.ratio("Ingest", seconds, "lancegate", "pylance", 1.3)

    # A peak never falls, so what the larger ingest adds to it is the growth.
    peak = {"once": float(peak_memory(server))}
    took, times = timed(ours, server, 10)
    peak["tenfold"] = peak_memory(server)
    check("lancegate", times)
    report.row("Ten times the rows", {"lancegate": took})
    report.row("Peak resident memory", {"lancegate": peak["once"]}, "bytes")
    report.row("After ten times the rows", {"lancegate": peak["tenfold"]}, "bytes")
    report.ratio("Peak memory", peak, "tenfold", "once", 1.2)


def insert(stage: Stage, report: Report) -> None:
    """Append a tenth of orders, as rows bound to one INSERT and as an ingest."""
    source = lance.dataset(data.tpch_warehouse(stage.scale) / "orders.lance")
    orders = source.head(source.count_rows() // 10)
    target = stage.folder() / "copy.lance"
    lance.write_dataset(orders[:0], target)
    sql = stage.warm(target.parent).sql

    def bound() -> None:
        with sql.connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO copy VALUES ({', '.join('?' * orders.num_columns)})", orders)

    def check(name: str, _: object) -> None:
        copy = lance.dataset(target)
        report.check(copy.count_rows() == (copy.version - 1) * orders.num_rows, f"{name} is not one commit")

    contenders: dict[str, Callable[[], object]] = {
        "bound INSERT": bound,
        "ingest": lambda: sql.ingest("copy", orders, "append"),
    }
    report.row(f"{orders.num_rows:,} rows", race(contenders, stage.rounds, check, warm_up=()))


def index(stage: Stage, report: Report) -> None:
    """Build the IVF_SQ index of docs."""
    paths = {name: stage.folder() / "docs.lance" for name in ("lancegate", "pylance")}
    for path in paths.values():
        data.link_copy(data.docs_warehouse(stage.scale) / "docs.lance", path)
    server = stage.warm(paths["lancegate"].parent)
    partitions = data.partitions(stage.scale)
    built = {name: _vector_index(path) for name, path in paths.items()}

    def ours() -> object:
        return server.sql.execute(
            "CREATE OR REPLACE INDEX vector_idx ON docs (vector) USING ANN "
            f'PROPERTIES ("index_type"="IVF_SQ", "num_partitions"="{partitions}")'
        )

    def pylance() -> object:
        docs = lance.dataset(paths["pylance"])
        return docs.create_index("vector", "IVF_SQ", num_partitions=partitions, replace=True)

    def check(name: str, _: object) -> None:
        before, built[name] = built[name], _vector_index(paths[name])
        stats = lance.dataset(paths[name]).stats.index_stats("vector_idx")
        whole = (stats["index_type"], stats["num_unindexed_rows"]) == ("IVF_SQ", 0)
        report.check(whole and built[name] != before, f"{name} built no new, whole index")

    seconds = race({"lancegate": ours, "pylance": pylance}, stage.rounds, check, warm_up=())
    report.row("Build", seconds)
    report.ratio("Build", seconds, "lancegate", "pylance", 1.2)

    client = stage.client(server.uri)
    ids = random_ids(lance.dataset(paths["lancegate"]))
    for id in ids:
        one_row(client, id)

    def lookups(keys: Iterator[int], done: Callable[[], bool]) -> float:
        samples = []
        for id in keys:
            took, row = timed(one_row, client, id)
            report.check(row["id"].to_pylist() == [id], "a lookup returned another row")
            samples.append(took)
            time.sleep(PAUSE_BETWEEN_LOOKUPS)
            if done():
                break
        return statistics.median(samples)

    latency = {"idle": lookups(iter(ids[:50]), lambda: False)}
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(ours)
        latency["building"] = lookups(cycle(ids), build.done)
        check("lancegate", build.result())
    report.row("One row, idle", {"lancegate": latency["idle"]})
    report.row("One row, during a build", {"lancegate": latency["building"]})
    report.ratio("One row", latency, "building", "idle", 3)


def _vector_index(path: Path) -> list[str]:
    indexes = lance.dataset(path).describe_indices()
    return [segment.uuid for index in indexes if index.name == "vector_idx" for segment in index.segments]
