"""Suites of analytic queries through ADBC, each answer checked against native DuckDB's.

`native` is DuckDB on a file of its own format, always warm. `DuckDB` reads the Lance tables.
"""

import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from unittest import mock

import pyarrow as pa
from duckdb import DuckDBPyConnection

from harness.minio import Minio
from harness.proxy import Proxy
from tools.bench import data, duck, suites, tpch
from tools.bench.chart import LONG_SECONDS
from tools.bench.report import Report
from tools.bench.stage import Stage, peak_memory
from tools.bench.timing import timed, turns

Engine = Callable[[str], pa.Table]
Seconds = dict[str, dict[str, float]]
GIB = 2**30


def local(stage: Stage, report: Report) -> None:
    """TPC-H."""
    warehouse = data.tpch_warehouse(stage.scale)
    engines: dict[str, Engine] = {name: server.sql.query for name, server in stage.both(warehouse).items()}
    engines["DuckDB"] = _duckdb(stage, duck.on_lance(warehouse))
    seconds = _race_native(stage, report, engines, warehouse, suites.of_tpch(warehouse))
    total = seconds.pop("Sum")
    report.ratio("Sum", total, "warm", "native", 0.75)
    report.ratio("Sum", total, "cold", "native", 2)
    report.ratio("Sum", total, "cold", "DuckDB", 0.75)
    report.ratio("Sum", total, "warm", "DuckDB", 0.4)
    worst = max(seconds, key=lambda query: seconds[query]["warm"] / seconds[query]["DuckDB"])
    report.ratio(f"Worst query, {worst}", seconds[worst], "warm", "DuckDB", 1)


def tpcds(stage: Stage, report: Report) -> None:
    """TPC-DS."""
    warehouse = data.tpcds_warehouse(stage.scale)
    engines: dict[str, Engine] = {"warm": stage.warm(warehouse).sql.query}
    seconds = _race_native(stage, report, engines, warehouse, suites.of_tpcds(warehouse))
    report.ratio("Sum", seconds.pop("Sum"), "warm", "native", 1)
    _worst_long_query(report, seconds)


def web(stage: Stage, report: Report) -> None:
    """Web analytics on a log of page views."""
    warehouse = data.web_warehouse(stage.scale)
    engines: dict[str, Engine] = {name: server.sql.query for name, server in stage.both(warehouse).items()}
    seconds = _race_native(stage, report, engines, warehouse, suites.of_web(warehouse))
    total = seconds.pop("Sum")
    report.ratio("Sum", total, "warm", "native", 1)
    report.ratio("Sum", total, "cold", "native", 1.5)
    _worst_long_query(report, seconds)


def tenfold_warm(stage: Stage, report: Report) -> None:
    """TPC-H at ten times the scale, warm, with the default shares of this machine's memory."""
    warehouses = {"warm": data.tpch_warehouse(stage.scale), "tenfold": data.tpch_warehouse(10 * stage.scale)}
    servers = {name: stage.warm(warehouse) for name, warehouse in warehouses.items()}
    engines: dict[str, Engine] = {name: server.sql.query for name, server in servers.items()}
    total = race_queries(stage, report, engines, warehouses, warm_up=engines)["Sum"]
    report.row("Peak resident memory", {name: peak_memory(one) for name, one in servers.items()}, "bytes")
    report.ratio("Sum", total, "tenfold", "warm", 11)


def tenfold(stage: Stage, report: Report) -> None:
    """TPC-H at ten times the scale, on a server configured for 4 GiB."""
    warehouses = {"cold": data.tpch_warehouse(stage.scale), "tenfold": data.tpch_warehouse(10 * stage.scale)}
    # The shares that the server would choose by itself in a container of that size.
    small = stage.warm(
        warehouses["tenfold"],
        limits={"memory_bytes": int(0.35 * 4 * GIB), "spill_path": stage.folder()},
        cache={
            "index_bytes": int(0.15 * 4 * GIB),
            "metadata_bytes": int(0.04 * 4 * GIB),
            "decoded_bytes": GIB,
        },
    )
    engines: dict[str, Engine] = {
        "cold": stage.cold(warehouses["cold"]).sql.query,
        "tenfold": small.sql.query,
    }
    report.ratio(
        "Sum", race_queries(stage, report, engines, warehouses, warm_up=[])["Sum"], "tenfold", "cold", 12
    )
    report.target("Peak resident memory", peak_memory(small), 4 * GIB, "bytes")


def remote(stage: Stage, report: Report) -> None:
    """TPC-H from MinIO with 20 ms added to each request."""
    warehouse = data.tpch_warehouse(stage.scale)
    minio = stage.enter_context(Minio(stage.folder()))
    bucket = minio.bucket()
    for table in tpch.TABLES:
        bucket.upload(warehouse / f"{table}.lance", f"tpch/{table}.lance")
    proxy = stage.enter_context(Proxy(minio.endpoint))
    proxy.on().delay(0.02)
    catalogs = {"lance": bucket.catalog("tpch", proxy.endpoint)}

    # DuckDB's Lance takes its keys from the environment, where it must find these and no others.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {key.upper(): value for key, value in bucket.storage(proxy.endpoint).items()}
    environment |= {"AWS_ALLOW_HTTP": "true", "AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}
    stage.enter_context(mock.patch.dict(os.environ, environment, clear=True))

    engines: dict[str, Engine] = {
        "cold": stage.cold(None, catalogs=catalogs).sql.query,
        "disk cache": stage.cold(None, catalogs=catalogs, cache={"disk_path": stage.folder()}).sql.query,
        "cold, local": stage.cold(warehouse).sql.query,
        "DuckDB": _duckdb(stage, duck.on_remote_lance(bucket.uri("tpch"), tpch.TABLES)),
    }
    total = race_queries(stage, report, engines, dict.fromkeys(engines, warehouse), warm_up=["disk cache"])[
        "Sum"
    ]
    report.ratio("Sum", total, "cold", "DuckDB", 1)
    report.ratio("Sum", total, "disk cache", "cold, local", 1.3)


def _duckdb(stage: Stage, connection: DuckDBPyConnection) -> Engine:
    stage.enter_context(connection)
    return lambda sql: connection.execute(sql).to_arrow_table()


def _race_native(
    stage: Stage, report: Report, engines: Mapping[str, Engine], warehouse: Path, suite: suites.Suite
) -> Seconds:
    engines = {**engines, "native": _duckdb(stage, duck.native(data.native_copy(warehouse)))}
    return _race(stage, report, engines, dict.fromkeys(engines, suite), warm_up=["warm", "native"])


def _worst_long_query(report: Report, seconds: Seconds) -> None:
    long = {
        query: row["warm"] / row["native"] for query, row in seconds.items() if row["warm"] > LONG_SECONDS
    }
    if not long:
        report.notes.append(f"No query takes more than {LONG_SECONDS} s warm.")
        return
    worst = sorted(long, key=lambda query: -long[query])
    report.ratio(f"Worst query over {LONG_SECONDS} s, {worst[0]}", seconds[worst[0]], "warm", "native", 3)
    listed = "; ".join(f"{query} {long[query]:.2f}" for query in worst[:8])
    report.notes.append(f"The highest ratios of the {len(long)} queries over {LONG_SECONDS} s: {listed}.")


def race_queries(
    stage: Stage,
    report: Report,
    engines: Mapping[str, Engine],
    answers: Mapping[str, Path],
    warm_up: Collection[str],
) -> Seconds:
    """Race TPC-H. `answers` names the warehouse that has the right answers for each engine."""
    return _race(stage, report, engines, {name: suites.of_tpch(answers[name]) for name in engines}, warm_up)


def _race(
    stage: Stage,
    report: Report,
    engines: Mapping[str, Engine],
    suite_of: Mapping[str, suites.Suite],
    warm_up: Collection[str],
) -> Seconds:
    """Report and return each query's median for each engine, then their sum."""

    def run(name: str) -> dict[str, float]:
        took = {}
        for label, query in suite_of[name].items():
            try:
                took[label], got = timed(engines[name], query.sql)
            except Exception as error:
                raise RuntimeError(f"{name}: {label} failed: {error}") from error
            difference = query.difference(got)
            report.check(difference is None, f"{name}: {label} {difference}")
        return took

    for name in warm_up:
        run(name)
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in turns(engines, stage.rounds):
        for label, took in run(name).items():
            samples[label][name].append(took)
    seconds = {
        label: {name: statistics.median(row[name]) for name in engines} for label, row in samples.items()
    }
    seconds["Sum"] = {name: sum(row[name] for row in seconds.values()) for name in engines}
    for label, row in seconds.items():
        report.row(label, row)
    return seconds
