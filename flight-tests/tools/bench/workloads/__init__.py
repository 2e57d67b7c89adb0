"""Every workload by name. The first line of its docstring is its title."""

from collections.abc import Callable

from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.workloads import (
    analytics,
    catalog,
    changes,
    cluster,
    fairness,
    fetch,
    kinds,
    lancedb_client,
    libraries,
    rows,
    search,
    small_writes,
    subscribe,
    write,
)

WORKLOADS: dict[str, Callable[[Stage, Report], None]] = {
    "fetch": fetch.fetch,
    "tpch": analytics.local,
    "lookup": rows.lookup,
    "top": rows.top,
    "search": search.one_client,
    "concurrent": search.many_clients,
    "lancedb": lancedb_client.vector_search,
    "libraries": libraries.libraries,
    "fairness": fairness.fairness,
    "changes": changes.changes,
    "catalog": catalog.catalog,
    "slow-client": fetch.slow_client,
    "index": write.index,
    "ingest": write.ingest,
    "insert": write.insert,
}
DEFAULT = list(WORKLOADS)

# Too slow for every run.
WORKLOADS |= {
    "tpcds": analytics.tpcds,
    "web": analytics.web,
    "tpch-10": analytics.tenfold,
    "tpch-10-warm": analytics.tenfold_warm,
    "tpch-s3": analytics.remote,
    "cluster": cluster.cluster,
    "kinds": kinds.kinds,
    "subscribe": subscribe.subscribe,
    "writes": small_writes.local,
    "writes-s3": small_writes.remote,
}
