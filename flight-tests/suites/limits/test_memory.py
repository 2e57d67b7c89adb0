"""Work five times the size of query memory spills, or fails with an error that names the limit."""

from collections import Counter

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness.endless import METRICS
from harness.processes import spills
from harness.wait import wait_until

LIMIT = 32 << 20
WIDTH = 1000
ROWS = 5 * LIMIT // WIDTH


@pytest.fixture(scope="module")
def data():
    ids = np.random.default_rng(1).permutation(ROWS)
    return pa.table({"id": ids, "wide": pc.utf8_rpad(pc.cast(ids % (ROWS - 100), pa.string()), WIDTH, "x")})


@pytest.fixture(scope="module")
def spill(tmp_path_factory):
    return tmp_path_factory.mktemp("spill")


@pytest.fixture(scope="module")
def module_server(serve_module, tmp_path_factory, data, spill):
    warehouse = tmp_path_factory.mktemp("wide")
    lance.write_dataset(data, warehouse / "wide.lance", max_rows_per_file=40_000)
    return serve_module(warehouse, config=METRICS | {"limits": {"memory_bytes": LIMIT, "spill_path": spill}})


@pytest.fixture
def server(module_server, spill):
    yield module_server
    wait_until(lambda: module_server.metric("query_memory_bytes") == 0, "memory to be returned")
    wait_until(lambda: not any(path.is_file() for path in spill.rglob("*")), "spill files to go")
    assert module_server.metric("spill_bytes") == 0


def stamps(folder):
    """These change when a file is made anywhere below, even if it is gone again."""
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*/"))}


def test_a_sort_spills(server, data):
    assert server.metric("query_memory_limit_bytes") == LIMIT
    assert spills(server, "SELECT id, wide FROM wide ORDER BY id").equals(data.sort_by("id"))


def test_an_aggregation_spills(server, spill):
    before = stamps(spill)
    sql = "SELECT n, count(*) FROM (SELECT wide, count(*) AS n FROM wide GROUP BY wide) GROUP BY n ORDER BY n"
    assert [column.to_pylist() for column in spills(server, sql).columns] == [[1, 2], [ROWS - 200, 100]]
    assert stamps(spill) != before


def test_a_join_spills(server, data):
    joined = spills(server, "SELECT max(a.wide || b.wide) FROM wide a JOIN wide b ON a.id = b.id")
    assert joined[0].to_pylist() == [2 * pc.max(data["wide"]).as_py()]


def test_a_value_that_does_not_fit_names_the_limit(server):
    failed = server.sql.fails("SELECT array_agg(wide) FROM wide")
    assert (failed.status, failed.name) == ("RESOURCE_EXHAUSTED", "ERR_MEMORY_LIMIT")
    assert "limits.memory_bytes" in failed.message
    assert server.sql.value("SELECT count(*) FROM wide a JOIN wide b USING (id)") == ROWS


def test_aggregations_that_fit_in_idle_memory_leave_the_disk_alone(serve, tmp_path, data):
    rows, spill = data.slice(0, 50_000), tmp_path / "spill"
    lance.write_dataset(rows, tmp_path / "w" / "wide.lance")
    spill.mkdir()
    server = serve(tmp_path / "w", config={"limits": {"memory_bytes": 768 << 20, "spill_path": spill}})
    counts = "SELECT wide, count(*) AS n FROM wide GROUP BY wide"
    for _ in range(4):  # These need next to no memory, and must not keep it from the first.
        counts = f"SELECT n + 1 AS n, count(*) AS groups FROM ({counts}) GROUP BY n + 1"
    before = stamps(spill)
    found = server.flight.get(counts)["n"].to_pylist()
    assert sorted(found) == sorted({n + 4 for n in Counter(rows["wide"].to_pylist()).values()})
    assert stamps(spill) == before
