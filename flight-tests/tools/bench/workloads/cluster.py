"""One query on several processes. They share this machine's cores, so this shows overhead, not speed-up."""

from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.wait import free_port
from tools.bench import data, tpch
from tools.bench.report import Report
from tools.bench.stage import Stage, read_bytes
from tools.bench.workloads.analytics import race_queries

WORKERS = 3
# Low enough that every scan of lineitem or orders is split.
MIN_BYTES = 8 * 2**20


def cluster(stage: Stage, report: Report) -> None:
    """TPC-H on three local processes against one, all cold."""
    warehouse = data.tpch_warehouse(stage.scale)
    auth = {"secret": SECRET, "roles": ADMIN_ROLE}
    peers = [f"127.0.0.1:{free_port()}" for _ in range(WORKERS)]
    shared = {"peers": peers, "min_bytes": round(MIN_BYTES * stage.scale)}
    workers = {
        f"worker {number}": stage.cold(warehouse, auth=auth, cluster=shared | {"listen": address})
        for number, address in enumerate(peers, 1)
    }
    alone = stage.cold(warehouse, auth=auth)
    one, three = (server.connect(token=token("admin")) for server in (alone, workers["worker 1"]))

    servers = {"one": alone} | workers
    before = {name: read_bytes(server) for name, server in servers.items()}
    engines = {"one": one.query, "three": three.query}
    total = race_queries(stage, report, engines, dict.fromkeys(engines, warehouse), warm_up=[])["Sum"]
    read = {name: (read_bytes(server) - before[name]) / stage.rounds for name, server in servers.items()}
    read["three"] = sum(read[name] for name in workers)
    shares = {name: read[name] / read["three"] for name in workers}

    split = sum("DistributedExec" in three.explain(sql) for sql in tpch.queries().values())
    report.check(split > 0, "no query was split")
    report.row("Queries that are split", {"three": split}, "count")
    report.row("Overhead", {"three": total["three"] / total["one"] - 1}, "share")
    report.row("Read in one round", read, "bytes")
    report.row("Share of the bytes", shares, "share")
    report.target("Largest share of the bytes", max(shares.values()), 0.45, "share")
