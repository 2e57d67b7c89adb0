"""Work five times the size of query memory spills, or fails with an error that names the limit."""

import re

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


def test_a_sort_spills(server, data):
    assert server.metric("query_memory_limit_bytes") == LIMIT
    assert spills(server, "SELECT id, wide FROM wide ORDER BY id").equals(data.sort_by("id"))


def test_an_aggregation_spills(server):
    sql = "SELECT n, count(*) FROM (SELECT wide, count(*) AS n FROM wide GROUP BY wide) GROUP BY n ORDER BY n"
    assert [column.to_pylist() for column in spills(server, sql).columns] == [[1, 2], [ROWS - 200, 100]]


def test_a_join_spills(server, data):
    joined = spills(server, "SELECT max(a.wide || b.wide) FROM wide a JOIN wide b ON a.id = b.id")
    assert joined[0].to_pylist() == [2 * pc.max(data["wide"]).as_py()]


def test_a_value_that_does_not_fit_names_the_limit(server):
    failed = server.sql.fails("SELECT array_agg(wide) FROM wide")
    assert (failed.status, failed.name) == ("RESOURCE_EXHAUSTED", "ERR_MEMORY_LIMIT")
    assert "limits.memory_bytes" in failed.message
    assert server.sql.value("SELECT count(*) FROM wide a JOIN wide b USING (id)") == ROWS


def test_an_aggregation_passes_its_share_of_an_idle_pool_without_spilling(serve, tmp_path, data):
    lance.write_dataset(data.slice(0, 50_000), tmp_path / "w" / "wide.lance")
    server = serve(tmp_path / "w", config={"limits": {"memory_bytes": 768 << 20}})
    counts = "SELECT wide, count(*) AS n FROM wide GROUP BY wide"
    for _ in range(4):  # Each of these takes shares that it does not use.
        counts = f"SELECT n + 1 AS n, count(*) AS groups FROM ({counts}) GROUP BY n + 1"
    plan = str(server.flight.get(f"EXPLAIN ANALYZE {counts}").to_pylist())
    assert set(re.findall(r"spill_count=(\d+)", plan)) == {"0"}
