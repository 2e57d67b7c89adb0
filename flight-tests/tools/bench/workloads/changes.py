"""Incremental reads, whose cost must follow the change and not the table."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import lance
import pyarrow as pa
from pyarrow import flight

from tools.bench import data, peers
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.timing import race_requests
from tools.bench.workloads.rows import one_row, random_ids


def changes(stage: Stage, report: Report) -> None:
    """Incremental reads."""
    _change(stage, report)
    _empty_window(stage, report)


def _change(stage: Stage, report: Report) -> None:
    def read(client: flight.FlightClient, table: str, _: int) -> pa.Table:
        return peers.query(client, f'SELECT * FROM {table}@incr("startVersion"="1", "endVersion"="4")')

    wanted = {"insert": 400, "delete": 300, "update_before": 300, "update_after": 300}
    seconds: dict[str, dict[str, float]] = {"small": {}, "large": {}}
    for name, server in stage.both(data.changes_warehouse(stage.scale)).items():
        tables = {table: partial(read, stage.client(server.uri), table) for table in seconds}
        medians, answers = race_requests(tables, range(15), stage.rounds)
        for table, results in answers.items():
            seconds[table][name] = medians[table]
            kinds = Counter(results[-1]["_change_type"].to_pylist())
            report.check(kinds == wanted, f"{name} read {dict(kinds)} from {table}")
        report.ratio(f"1,000 changed rows, {name}", medians, "large", "small", 1.5)
    report.row("1,000 changed rows of the small table", seconds["small"])
    report.row("The same of one ten times larger", seconds["large"])


def _empty_window(stage: Stage, report: Report) -> None:
    def read(client: flight.FlightClient, _: int) -> pa.Table:
        return peers.query(
            client, f'SELECT * FROM docs@incr("startTimestamp"="{start}", "endTimestamp"="{end}")'
        )

    warehouse = data.docs_warehouse(stage.scale)
    ids = random_ids(lance.dataset(warehouse / "docs.lance"))
    start = _moment()
    end = _moment()
    seconds: dict[str, dict[str, float]] = {"window": {}, "lookup": {}}
    for name, server in stage.both(warehouse).items():
        client = stage.client(server.uri)
        calls: dict[str, Callable[[int], pa.Table]] = {
            "window": partial(read, client),
            "lookup": partial(one_row, client),
        }
        medians, answers = race_requests(calls, ids, stage.rounds)  # Its first pass seals the window.
        report.check(not any(table.num_rows for table in answers["window"]), f"{name} found a change")
        for call in calls:
            seconds[call][name] = medians[call]
        report.ratio(f"Sealed empty window, {name}", medians, "window", "lookup", 2)
    report.row("A sealed empty window", seconds["window"])
    report.row("One row by id", seconds["lookup"])


def _moment() -> str:
    """A time after all that went before, to the millisecond."""
    time.sleep(0.01)
    return datetime.now(UTC).isoformat(timespec="milliseconds")
