"""The 22 TPC-H queries through ADBC, each answer checked against native DuckDB's."""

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
from tools.bench import data, duck, tpch
from tools.bench.report import Report
from tools.bench.stage import Stage, peak_memory
from tools.bench.timing import timed, turns

Engine = Callable[[str], pa.Table]
GIB = 2**30


def local(stage: Stage, report: Report) -> None:
    """TPC-H."""
    warehouse = data.tpch_warehouse(stage.scale)
    engines: dict[str, Engine] = {name: server.sql.query for name, server in stage.both(warehouse).items()}
    engines["DuckDB"] = _duckdb(stage, duck.on_lance(warehouse))
    seconds = race_queries(stage, report, engines, dict.fromkeys(engines, warehouse), warm_up=["warm"])
    total = seconds.pop("Sum")
    report.ratio("Sum", total, "cold", "DuckDB", 0.75)
    report.ratio("Sum", total, "warm", "DuckDB", 0.4)
    worst = max(seconds, key=lambda query: seconds[query]["warm"] / seconds[query]["DuckDB"])
    report.ratio(f"Worst query, {worst}", seconds[worst], "warm", "DuckDB", 1)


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


def race_queries(
    stage: Stage,
    report: Report,
    engines: Mapping[str, Engine],
    answers: Mapping[str, Path],
    warm_up: Collection[str],
) -> dict[str, dict[str, float]]:
    """Report and return each query's median for each engine, then their sum."""
    queries = tpch.queries()
    for name in warm_up:
        for sql in queries.values():
            engines[name](sql)
    samples: dict[tuple[int, str], list[float]] = defaultdict(list)
    for name in turns(engines, stage.rounds):
        for number, sql in queries.items():
            took, got = timed(engines[name], sql)
            samples[number, name].append(took)
            difference = tpch.difference(number, got, tpch.answer(answers[name], number))
            report.check(difference is None, f"{name}: {difference}")
    seconds = {f"Q{n}": {name: statistics.median(samples[n, name]) for name in engines} for n in queries}
    seconds["Sum"] = {name: sum(row[name] for row in seconds.values()) for name in engines}
    for label, row in seconds.items():
        report.row(label, row)
    return seconds
