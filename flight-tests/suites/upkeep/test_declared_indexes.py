"""An index may be declared before its rows, and without its kind."""

import pytest

from harness.corpus import docs, nearest, points
from harness.wait import wait_until
from suites.indexes.rig import create
from suites.upkeep.rig import unindexed
from suites.writes.keys import DUPLICATE, indexes, kind

QUERY = points(1, seed=99)[0]


def neighbours(sql, table):
    search = f"vector_search(table => '{table}', query_vector => {QUERY.tolist()}, top_k => 10)"
    return sql.column(f"SELECT id FROM {search} ORDER BY _distance")


def is_covered(sql, table):
    return all(index["Unindexed_rows"] == 0 for index in sql.dicts(f"SHOW INDEX FROM {table}"))


def test_the_kind_follows_the_columns_type(lake):
    rows = docs(20)
    table = lake.table(rows.append_column("ok", [[True, False] * 10]))
    for column in ("body", "labels", "ok", "vec"):
        lake.sql.execute(f"CREATE INDEX ON {table} ({column})")
    kinds = {column: using for using, [column] in indexes(table).values()}
    assert kinds == {"body": "BTree", "labels": "LabelList", "ok": "Bitmap", "vec": "IVF_SQ"}


@pytest.mark.parametrize(("index_type", "metric"), [("IVF_FLAT", "cosine"), ("IVF_SQ", "dot")])
def test_upkeep_trains_a_vector_index_that_was_declared_on_no_rows(lake, sql, index_type, metric):
    table, idle = lake.table(docs(1)[:0]), lake.sql
    idle.execute(create(table, "ann", "vec", "ANN", index_type=index_type, metric=metric))
    assert [index["Key_name"] for index in idle.dicts(f"SHOW INDEX FROM {table}")] == ["ann"]
    assert neighbours(idle, table) == []
    idle.ingest(table.name, docs(300), "append")
    assert neighbours(idle, table) == nearest(table.open().to_table(), QUERY, metric=metric)
    assert table.open().to_table(nearest={"column": "vec", "q": QUERY, "k": 3}).num_rows == 3

    sql.ingest(table.name, docs(100, start=300), "append")
    wait_until(lambda: is_covered(sql, table), "the index to be trained")
    stats = table.open().stats.index_stats("ann")
    assert (stats["index_type"], stats["indices"][0]["metric_type"], unindexed(table)) == (
        index_type,
        metric,
        0,
    )
    assert stats["indices"][0]["num_partitions"] == 20
    assert len(set(neighbours(sql, table)) & set(nearest(table.open().to_table(), QUERY, metric=metric))) >= 9


def test_a_declared_index_waits_for_enough_rows_and_keeps_its_properties(lake):
    table, sql = lake.table(docs(1)[:0]), lake.sql
    sql.execute(create(table, "ann", "vec", "ANN", index_type="IVF_PQ", num_sub_vectors=4))
    sql.ingest(table.name, docs(20), "append")
    sql.execute(f"OPTIMIZE TABLE {table}")
    assert neighbours(sql, table) == nearest(docs(20), QUERY)
    sql.ingest(table.name, docs(280, start=20), "append")
    sql.execute(f"OPTIMIZE TABLE {table}")
    stats = table.open().stats.index_stats("ann")
    assert (stats["index_type"], stats["indices"][0]["sub_index"]["num_sub_vectors"]) == ("IVF_PQ", 4)
    assert unindexed(table) == 0


def test_upkeep_fills_the_index_of_a_key(lake, sql):
    table = lake.name()
    sql.execute(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY)")
    sql.execute(f"INSERT INTO {table} FROM range(100)")
    wait_until(lambda: is_covered(sql, table), "the index to be refreshed")
    assert "lanceScalarIndex=primary_key" in sql.explain(f"FROM {table} WHERE id = 7")
    assert kind(sql.fails(f"INSERT INTO {table} VALUES (7)")) == DUPLICATE
