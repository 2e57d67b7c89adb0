"""Upkeep takes new rows into indexes, and trains a vector index again once the table has outgrown it."""

import pytest

from harness.corpus import docs, nearest, points
from harness.lake import pairs
from harness.wait import wait_until
from suites.indexes.rig import create, segments
from suites.upkeep.rig import (
    EAGER,
    NEVER_QUIET,
    WRITES_A_LOOK,
    append,
    await_steps,
    let_upkeep_pass,
    scattered,
    sizes,
    steps,
    unindexed,
)

QUERY = points(1, seed=99)[0]
FILTERS = {
    "id IN (1, 2, 15, 41, 45)": lambda row: row["id"] in (1, 2, 15, 41, 45),
    "kind = 9": lambda row: row["kind"] == 9,
    "kind = 2": lambda row: row["kind"] == 2,
    "array_has_all(labels, ['oak'])": lambda row: "oak" in row["labels"],
}


def add(sql, table, rows):
    sql.ingest(table.name, rows, "append", catalog_name=table.catalog)


def assert_finds_neighbours(sql, table, metric="l2"):
    wanted = nearest(table.open().to_table(), QUERY, metric=metric)
    search = {"column": "vec", "q": QUERY, "k": 10, "nprobes": 100, "refine_factor": 200}
    assert table.open().to_table(["id", "_distance"], nearest=search)["id"].to_pylist() == wanted
    found = sql.column(
        f"SELECT id FROM vector_search(table => '{table}', query_vector => {QUERY.tolist()}, top_k => 10, "
        "nprobes => 100, refine_factor => 200) ORDER BY _distance"
    )
    assert found == wanted


@pytest.mark.parametrize(("stable", "place"), [(True, "local"), (False, "local"), (True, "s3")])
def test_pylances_indexes_stay_right_through_a_merge_and_refreshes(lake, sql, stable, place):
    table = lake.table(docs(40), place, stable=stable, max_rows_per_file=10)
    for column, using in {
        "id": "BTREE",
        "kind": "BITMAP",
        "labels": "LABEL_LIST",
        "body": "INVERTED",
    }.items():
        table.open().create_scalar_index(column, using)
    table.open().create_index("vec", "IVF_FLAT", num_partitions=2)
    table.write(docs(10, start=40))
    table.open().delete("id IN (2, 41)")
    sql.execute(f"UPDATE {table} SET kind = 9, body = 'teak' WHERE id IN (7, 15, 42)")
    rows = table.open().to_table().sort_by("id").to_pylist()
    await_steps(sql, table, "COMPACT", *["REFRESH"] * 5)

    assert (unindexed(table), table.open().to_table().sort_by("id").to_pylist()) == (0, rows)
    for where, fits in FILTERS.items():
        wanted = [row["id"] for row in rows if fits(row)]
        assert sorted(table.open().to_table(["id"], filter=where)["id"].to_pylist()) == wanted, where
        assert sql.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id") == wanted, where
    assert "lanceScalarIndex=kind_idx" in sql.explain(f"SELECT id FROM {table} WHERE kind = 9")
    for word in ("teak", "oak"):
        wanted = [row["id"] for row in rows if word in row["body"].split()]
        assert sorted(table.open().to_table(full_text_query=word)["id"].to_pylist()) == wanted
        search = f"full_text_search(table => '{table}', query => '{word}', top_k => 100)"
        assert sql.column(f"SELECT id FROM {search} ORDER BY id") == wanted
    assert_finds_neighbours(sql, table)


def vector_index(table):
    stats = table.open().stats.index_stats("ann")
    return stats["index_type"], stats["indices"][0]["metric_type"], stats["indices"][0]["num_partitions"]


@pytest.mark.parametrize(
    ("builder", "stable", "kind", "metric"),
    [
        ("pylance", True, "IVF_FLAT", "dot"),
        ("pylance", False, "IVF_SQ", "cosine"),
        ("server", True, "IVF_SQ", "l2"),
    ],
)
def test_a_vector_index_is_trained_again_at_four_times_its_first_rows(
    lake, sql, builder, stable, kind, metric
):
    table = lake.table(docs(100), stable=stable)
    if builder == "pylance":
        table.open().create_index("vec", kind, name="ann", metric=metric, num_partitions=2)
    else:
        sql.execute(create(table, "ann", "vec", "ANN", index_type=kind, metric=metric, num_partitions=2))
    add(sql, table, docs(299, start=100))
    await_steps(sql, table, "REFRESH")
    assert (vector_index(table), unindexed(table)) == ((kind, metric, 2), 0)
    add(sql, table, docs(42, start=399))
    await_steps(sql, table, "REFRESH", "RETRAIN")
    assert (vector_index(table), unindexed(table), len(segments(table)["ann"])) == ((kind, metric, 21), 0, 1)
    assert_finds_neighbours(sql, table, metric)


def test_a_busy_table_is_refreshed_only_for_a_thousand_new_rows(lake):
    sql = lake.serve(NEVER_QUIET).sql
    too_few, enough = lake.table(pairs([0])), lake.table(pairs([0]))
    for table, new in ((too_few, 999), (enough, 1000)):
        table.open().create_scalar_index("id", "BTREE")
        table.write(pairs(range(new - WRITES_A_LOOK)))
        for key in range(WRITES_A_LOOK):
            append(sql, table, key)
    await_steps(sql, enough, "REFRESH")
    assert (unindexed(enough), unindexed(too_few), steps(sql, too_few)) == (0, 999, [])


@pytest.mark.parametrize(("place", "mutations"), [("managed", True), ("local", False)])
def test_where_indexes_may_not_change_it_only_merges(lake, place, mutations):
    sql = lake.serve(EAGER | {"index": {"mutations": mutations}}).sql
    table = scattered(lake, 1, place)
    table.open().create_scalar_index("id", "BTREE")
    table.write(pairs([1, 2, 3]), max_rows_per_file=1)
    before = segments(table)
    append(sql, table, 4)
    wait_until(lambda: sizes(table) == [4, 1], "the new rows to be merged")
    let_upkeep_pass(lake, sql)
    assert (segments(table), unindexed(table)) == (before, 4)
    assert sql.rows(f"SELECT * FROM {table} WHERE id IN (0, 4) ORDER BY id") == [(0, 0), (4, 40)]
