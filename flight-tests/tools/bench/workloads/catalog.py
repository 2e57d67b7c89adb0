"""Starting on, and listing, a warehouse of many tables."""

import statistics

from tools.bench import data, peers
from tools.bench.report import Report
from tools.bench.stage import Stage, read_calls
from tools.bench.timing import timed


def catalog(stage: Stage, report: Report) -> None:
    """A catalog of 10,000 tables."""
    warehouse = data.catalog_warehouse(stage.scale)
    tables = sorted(path.stem for path in warehouse.glob("*.lance"))
    starts, listings, reads = [], [], []
    for _ in range(stage.rounds):
        started, server = timed(stage.warm, warehouse)
        before = read_calls(server)
        listed, names = timed(peers.query, stage.client(server.uri), "SHOW TABLES")
        reads.append(read_calls(server) - before)
        starts.append(started)
        listings.append(listed)
        report.check(sorted(names["table_name"].to_pylist()) == tables, "SHOW TABLES lists other tables")
        server.close()
    report.row(f"First SHOW TABLES of {len(tables):,}", {"lancegate": statistics.median(listings)})
    # Opening a table reads its manifest: opening all would take at least one call for each.
    report.target("Read system calls while listing", max(reads), len(tables) / 2, "count")
    report.target("Time until ready", statistics.median(starts), 1, "s")
