"""MERGE, against DuckDB's."""

import duckdb
import lance
import pyarrow as pa
import pytest

from harness.lake import PLACES, bag, pairs

TARGET = pa.table({"id": [1, 2, 2, 3, None], "v": [10, 20, 21, None, 50]})
SOURCE = pa.table({"id": [2, 3, 4, 4, None], "v": [200, 300, 400, 401, None]})
UPDATE = "WHEN MATCHED THEN UPDATE SET v = s.v"
INSERT = "WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v)"


@pytest.mark.parametrize(
    "clauses",
    [
        f"t.id = s.id {UPDATE}",
        f"t.id = s.id {INSERT}",
        f"t.id = s.id {UPDATE} {INSERT}",
        f"false {UPDATE} {INSERT}",
        f"t.id IS NOT DISTINCT FROM s.id {UPDATE} {INSERT}",
        f"t.id = s.id AND t.v > 20 {UPDATE} {INSERT}",
        f"t.id + 1 = s.id AND s.v <> 401 {UPDATE}",
        f"t.v * 10 > s.v AND s.id = 2 {UPDATE}",
        "t.id = s.id WHEN MATCHED THEN DELETE",
        "t.id = s.id WHEN MATCHED THEN UPDATE SET id = t.v, v = t.id + s.v",
        f"t.id = s.id WHEN MATCHED AND t.v > 20 THEN DELETE {UPDATE} {INSERT}",
        "t.id = s.id WHEN MATCHED AND t.v < 21 THEN UPDATE SET v = 0 WHEN MATCHED AND t.v < 99 THEN DELETE",
        "t.id = s.id WHEN NOT MATCHED AND s.v > 400 THEN INSERT (id) VALUES (s.id)",
        "t.id = s.id WHEN NOT MATCHED THEN INSERT (v, id) VALUES (s.id, 7)",
        f"t.id = s.id {UPDATE} {INSERT} WHEN NOT MATCHED BY SOURCE THEN DELETE",
        "t.id = s.id WHEN NOT MATCHED BY SOURCE AND t.v < 50 THEN UPDATE SET v = -t.v",
        "t.id = s.id WHEN MATCHED AND s.v > (SELECT min(v) FROM {source}) THEN DELETE",
        # The division would fail for a row that takes the other clause.
        "t.id = s.id WHEN MATCHED AND t.v = 20 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 7 % (t.v - 20)",
    ],
)
def test_clauses(lake, clauses):
    merge = "MERGE INTO {target} t USING {source} s ON " + clauses
    with duckdb.connect() as duck:
        duck.from_arrow(TARGET).create("target")
        duck.from_arrow(SOURCE).create("source")
        [(count,)] = duck.execute(merge.format(target="target", source="source")).fetchall()
        expected = bag(duck.table("target").to_arrow_table())
    target = lake.table(TARGET, max_rows_per_file=2, stable=len(clauses) % 2 == 0)
    assert lake.sql.value(merge.format(target=target, source=lake.table(SOURCE))) == count
    assert bag(target.open().to_table()) == expected
    assert target.versions == [1, 2]


@pytest.mark.parametrize("place", PLACES)
def test_an_upsert_with_parameters(lake, place):
    table = lake.table(pairs([1]), place)
    source = "(SELECT CAST(? AS BIGINT) AS id, CAST(? AS BIGINT) AS v) s"
    for row in (1, 5), (2, 6), (2, 7):
        assert (
            lake.sql.value(f"MERGE INTO {table} t USING {source} ON t.id = s.id {UPDATE} {INSERT}", row) == 1
        )
    assert table.rows() == [(1, 5), (2, 7)]


@pytest.mark.parametrize("action", ["UPDATE SET v = s.v", "DELETE"])
def test_two_source_rows_for_one_target_row_are_an_error(lake, action):
    table, source = lake.table(pairs([1, 2])), lake.table(pairs([1, 2, 3, 1]), max_rows_per_file=1)
    merge = f"MERGE INTO {table} t USING {source} s ON t.id = s.id WHEN MATCHED THEN {action} {INSERT}"
    assert lake.sql.fails(merge).status == "INVALID_ARGUMENT"
    assert table.versions == [1]


def test_the_source_may_be_an_older_version_of_the_target(lake):
    table = lake.table(pairs([1, 2]))
    table.write(pairs([2, 3], 0), "overwrite")
    lake.sql.execute(
        f"MERGE INTO {table} t USING {table} FOR VERSION AS OF 1 s ON t.id = s.id {UPDATE} {INSERT}"
    )
    assert table.rows() == [(1, 10), (2, 20), (3, 0)]


def test_updated_rows_keep_their_row_ids_and_new_rows_get_fresh_ones(lake):
    table, source = lake.table(pairs([1, 2, 3])), lake.table(pairs([5, 3, 4, 1], 0))
    lake.sql.execute(f"MERGE INTO {table} t USING {source} s ON t.id = s.id {UPDATE} {INSERT}")
    row_ids = dict(bag(table.open().to_table(columns=["id"], with_row_id=True)).keys())
    assert [row_ids[id] for id in (1, 2, 3)] == [0, 1, 2]
    assert sorted(row_ids.values()) == [0, 1, 2, 3, 4]


def test_stars_take_the_source_columns_by_name(lake):
    table, source = lake.table(pairs([1, 2, 3])), lake.table(pairs([2, 4], 0).select(["v", "id"]))
    lake.sql.execute(
        f"MERGE INTO {table} USING {source} ON {table.name}.id = {source.name}.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT * "
        f"WHEN NOT MATCHED BY SOURCE AND {table.name}.id = 3 THEN DELETE"
    )
    assert table.rows() == [(1, 10), (2, 0), (4, 0)]


def test_an_index_does_not_hide_rows_that_a_merge_inserts_beside_an_update(serve, tmp_path):
    table = lance.write_dataset(pairs(range(3)), tmp_path / "t.lance", enable_stable_row_ids=True)
    table.create_scalar_index("id", "BTREE")
    sql = serve(tmp_path).sql
    sql.execute(
        "MERGE INTO t USING (VALUES (1, 11), (7, 70)) AS s (id, v) ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)"
    )
    assert lance.dataset(table.uri).to_table(filter="id = 7")["v"].to_pylist() == [70]
    assert sql.column("SELECT v FROM t WHERE id = 7") == [70]
