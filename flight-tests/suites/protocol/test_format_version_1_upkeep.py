"""Today's binary opens a table's stored properties, upkeep's records of it, and a dropped table."""

import shutil

import lance
import pyarrow as pa
import pytest

from harness.format_samples import KEEPING, UPKEPT
from harness.wait import wait_until

OUTCOME = "SELECT last_upkeep_outcome FROM lance_table_stats('kept')"


@pytest.fixture
def warehouse(tmp_path):
    return shutil.copytree(UPKEPT, tmp_path / "warehouse")


def test_properties_and_a_report(serve, warehouse):
    sql = serve(warehouse).sql
    properties = dict(sql.rows("SELECT * FROM lance_properties('kept')"))
    assert properties == {"retain": "36500d", "spill_lineage": "true", "upkeep": "true"}
    assert sql.value(OUTCOME) == "refreshed the index 'ann'"


def test_a_watched_table_is_retrained_at_four_times_the_rows_in_its_report(serve, warehouse):
    dataset = lance.dataset(warehouse / "kept.lance")
    dataset.insert(pa.Table.from_pylist([{"id": i, "vec": [i, 1]} for i in range(8, 16)], dataset.schema))
    sql = serve(warehouse, config={"upkeep": {"quiet": "100ms"}}).sql
    wait_until(lambda: sql.value(OUTCOME) == "retrained the index 'ann'", "the index to be trained again")
    assert sql.rows("SELECT rows, unindexed_rows FROM lance_table_stats('kept')") == [(16, 0)]


def test_a_dropped_table_comes_back(serve, warehouse):
    sql = serve(warehouse, config={"limits": KEEPING}).sql
    assert sql.column("SHOW DROPPED TABLES") == ["gone"]
    sql.execute("UNDROP TABLE gone")
    assert sql.rows("SELECT * FROM gone@tag(v1)") == [(7,)]
