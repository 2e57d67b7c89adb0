"""The rows of a change read, against a comparison of whole snapshots."""

import random
from collections import Counter

import pyarrow as pa
import pytest

from harness.lake import PLACES, bag, pairs
from harness.stamps import cut, iso, millis, restamp
from harness.windows import KINDS, Oracle, between, events, replay, window


def upsert(table, data):
    table.open().merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(data)


def update_in_place(table):
    """With only some of the columns, a merge rewrites those and leaves the rows where they are."""
    table.open().merge_insert("id").when_matched_update_all().execute(pairs([1, 4], 7))


STEPS = {
    "append": lambda table: table.write(pairs([7, 7, 8])),
    "delete": lambda table: table.open().delete("id IN (1, 3, 4, 5, 8)"),
    "update": lambda table: table.open().update({"v": "v + 1"}, "id % 2 = 0"),
    "undo": lambda table: table.open().update({"v": "v - 1"}, "id % 2 = 0"),
    "merge": lambda table: upsert(table, pairs([2, 9], -1)),
    "overwrite": lambda table: table.write(pairs([1, 20]), "overwrite"),
    "restore": lambda table: table.open(1).restore(),
    "compact": lambda table: table.open().optimize.compact_files(),
    "index": lambda table: table.open().create_scalar_index("id", "BTREE"),
    "add_empty": lambda table: table.open().add_columns(pa.field("w", pa.int64())),
    "add_filled": lambda table: table.open().add_columns({"w": "nullif(id, 2)"}),
    "drop": lambda table: table.open().drop_columns(["v"]),
    "rename": lambda table: table.open().alter_columns({"path": "v", "name": "value"}),
    "in_place": update_in_place,
}
HISTORIES = [
    "append delete",
    "update undo",
    "merge update",
    "overwrite append",
    "delete update restore",
    "delete compact restore",
    "update compact index delete",
    "append add_empty update",
    "add_filled in_place delete",
    "update drop delete",
    "delete drop add_empty",
    "update rename delete",
]


def check(lake, table, windows):
    oracles = {end: Oracle(table, end) for _, end in windows}
    for start, end in windows:
        for kind in KINDS:
            found = lake.sql.query(f"SELECT * FROM {between(table, start, end, kind)}")
            assert found.column_names[:-3] == table.open(end).schema.names
            assert events(found) == oracles[end].expected(start, kind), (start, end, kind)


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("history", HISTORIES)
def test_histories(lake, history, stable):
    table = lake.table(pairs(range(6)), stable=stable, max_rows_per_file=3)
    for step in history.split():
        STEPS[step](table)
    last = table.version
    check(lake, table, [(0, last), (1, last), (1, 2), (2, last)])


@pytest.mark.parametrize("seed", range(8))
def test_random_histories_of_our_writes_and_of_pylance(lake, seed):
    rng = random.Random(seed)
    table = lake.table(pairs(range(12)), PLACES[seed // 2], stable=seed % 2 == 0, max_rows_per_file=4)
    for step in range(1, 11):
        some, fresh = f"id % 5 = {rng.randrange(5)}", 1000 * step
        ours = [
            f"INSERT INTO {table} VALUES ({fresh + 1}, 0), ({fresh + 2}, 0)",
            f"UPDATE {table} SET v = {fresh} WHERE {some}",
            f"DELETE FROM {table} WHERE {some}",
            f"MERGE INTO {table} t USING (VALUES (1), ({fresh})) s(id) ON t.id = s.id WHEN MATCHED THEN "
            f"UPDATE SET v = {fresh} WHEN NOT MATCHED THEN INSERT VALUES (s.id, {fresh})",
            f"RESTORE TABLE {table} TO VERSION AS OF {rng.randint(1, table.version)}",
            f"OPTIMIZE TABLE {table}",
        ]
        choice = rng.choice([*ours, "update", "compact"])
        print(choice)
        STEPS[choice](table) if choice in STEPS else lake.sql.execute(choice)
    last = table.version
    check(lake, table, [(0, last), sorted(rng.sample(range(1, last + 1), 2))])
    copy = Counter()
    replay(copy, lake.sql.query(f"SELECT * FROM {between(table, None, None)}"))
    assert copy == bag(table.open().to_table())


def test_the_shape_of_a_result(lake):
    table = lake.table(pairs([1]))
    STEPS["append"](table)
    restamp(table, 2, stamp := cut() - 1, nanos=999_999)
    found = lake.sql.query(f"SELECT * FROM {between(table, 1, 2, None)} WHERE id = 8")
    assert found.column_names == ["id", "v", "_change_type", "_commit_version", "_commit_timestamp"]
    assert found.schema.field("_commit_timestamp").type.tz == "UTC"
    assert events(found) == {(8, 80, "insert", 2): 1}
    assert millis(found["_commit_timestamp"][0].as_py()) == stamp


def test_every_argument_is_optional_and_the_net_change_is_the_default(lake):
    table = lake.table(pairs([1, 2]))
    STEPS["delete"](table)
    assert events(lake.sql.query(f"SELECT * FROM {table}@incr()")) == {(2, 20, "insert", 2): 1}
    assert lake.sql.rows(f"SELECT id, _change_type FROM {between(table, 1, None)}") == [(1, "delete")]
    assert lake.sql.rows(f"SELECT * FROM {between(table, 2, 2)}") == []


def test_nested_and_unusual_values_are_compared_by_value(lake):
    data = pa.table(
        {
            "id": range(4),
            "x": [float("nan"), None, 0.0, 1.0],
            "vector": pa.array([[1, 2], None, [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
            "record": [{"words": ["a"]}, None, {"words": []}, {"words": None}],
            "label": pa.array(["a", "b", None, "a"]).dictionary_encode(),
            "map": pa.array([[("k", 1)], None, [], []], pa.map_(pa.string(), pa.int32())),
        }
    )
    for stable, changes in (True, ["update_after", "update_before"]), (False, ["delete", "insert"]):
        table = lake.table(data, stable=stable, max_rows_per_file=2)
        table.open().update({"x": "2.0"}, "id = 3")
        STEPS["compact"](table)
        found = lake.sql.dicts(f"SELECT * FROM {between(table, 1, None, None)} ORDER BY _change_type")
        assert [(row["id"], row["vector"], row["_change_type"]) for row in found] == [
            (3, [5, 6], change) for change in changes
        ]


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_projections_and_filters_only_narrow_the_result(lake, kind, stable):
    table = lake.table(pairs(range(6)), stable=stable, max_rows_per_file=3)
    for step in "update", "append", "compact", "delete":
        STEPS[step](table)
    relation, expected = between(table, 1, None, kind), Oracle(table, table.version).expected(1, kind)
    for where, keep in [
        ("true", lambda id, v, change, version: True),
        # Each image of an update passes or fails by itself, and stays an update.
        ("v = 21", lambda id, v, change, version: v == 21),
        ("v <= 20", lambda id, v, change, version: v <= 20),
        ("_change_type = 'delete' OR id = 7", lambda id, v, change, version: change == "delete" or id == 7),
        ("_commit_version = 3", lambda id, v, change, version: version == 3),
    ]:
        found = lake.sql.query(f"SELECT id, _change_type FROM {relation} WHERE {where}")
        assert bag(found) == Counter((row[0], row[2]) for row in expected.elements() if keep(*row)), where
    assert lake.sql.value(f"SELECT count(*) FROM {relation}") == expected.total()
    assert len(lake.sql.rows(f"SELECT v FROM {relation} LIMIT 2")) == 2


def test_a_change_larger_than_a_batch(lake):
    table = lake.table(pairs(range(30_000)), max_rows_per_file=7000)
    table.open().update({"v": "v + 1"}, "id % 3 > 0")
    STEPS["compact"](table)
    found = lake.sql.rows(
        f"SELECT _change_type, count(*), sum(v % 10) FROM {between(table, 1, None, None)} GROUP BY 1"
    )
    assert sorted(found) == [("update_after", 20_000, 20_000), ("update_before", 20_000, 0)]


def test_changes_feed_a_merge(lake):
    source, copy = lake.table(pairs(range(6))), lake.table(pairs(range(6)))
    for step in "delete", "merge":
        STEPS[step](source)
    lake.sql.execute(
        f"MERGE INTO {copy} t USING (SELECT * FROM {between(source, 1, None, None)} "
        "WHERE _change_type <> 'update_before') c ON t.id = c.id "
        "WHEN MATCHED AND c._change_type = 'delete' THEN DELETE WHEN MATCHED THEN UPDATE SET v = c.v "
        "WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.v)"
    )
    assert copy.rows() == source.rows()


def test_bounds_may_be_parameters_and_follow_the_session_zone(lake):
    table = lake.table(pairs([1]))
    start = cut()
    table.write(pairs([2]))
    end = cut()
    table.write(pairs([3]))
    by_version = f'SELECT id FROM {table}@incr("startVersion"=?, "endVersion"=?)'
    by_time = f'SELECT id FROM {table}@incr("startTimestamp"=?, "endTimestamp"=?)'
    assert lake.sql.column(by_version, [1, 2]) == lake.sql.column(by_time, [iso(start), iso(end)]) == [2]
    in_tokyo = [iso(moment + 9 * 3_600_000)[:23].replace("T", " ") for moment in (start, end)]
    assert lake.server.connect(headers={"time-zone": "Asia/Tokyo"}).column(by_time, in_tokyo) == [2]
    assert lake.sql.column(f"SELECT id FROM {window(table, start, None)} ORDER BY id") == [2, 3]


def test_a_column_whose_type_was_replaced_is_refused(lake):
    table = lake.table(pairs([1]))
    table.write(pa.table({"id": [1], "v": [["a"]]}), "overwrite")
    refused = lake.sql.fails(f"SELECT * FROM {between(table, 1, 2)}")
    assert refused.status in ("FAILED_PRECONDITION", "UNIMPLEMENTED", "INVALID_ARGUMENT")
    assert "'v'" in refused.message
    assert lake.sql.rows(f"SELECT id, v FROM {between(table, None, 2, None)}") == [(1, ["a"])]


def test_an_overwrite_that_reorders_columns_keeps_them_apart(lake):
    table = lake.table(pairs([1]))
    table.write(pairs([2]).select(["v", "id"]), "overwrite")
    found = lake.sql.rows(f"SELECT _change_type, id, v FROM {between(table, 1, 2)} ORDER BY 1")
    assert found == [("delete", 1, 10), ("insert", 2, 20)]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ('"startVersion"="2", "endVersion"="1"', "INVALID_ARGUMENT"),
        ('"startTimestamp"="2020-01-02", "endTimestamp"="2020-01-01"', "INVALID_ARGUMENT"),
        ('"startVersion"="1", "endTimestamp"="2020-01-01"', "INVALID_ARGUMENT"),
        ('"endTimestamp"="yesterday"', "INVALID_ARGUMENT"),
        ('"incrementType"="ALL"', "INVALID_ARGUMENT"),
        ('"start"="1"', "INVALID_ARGUMENT"),
        ('"endVersion"="9"', "NOT_FOUND"),
        ('"startVersion"="9"', "NOT_FOUND"),
    ],
)
def test_bad_windows_are_not_retryable(lake, arguments, status):
    refused = lake.sql.fails(f"SELECT * FROM {lake.table(pairs([1]))}@incr({arguments})")
    assert (refused.status, refused.code) == (status, 1105)
    assert "ERR_INCR" not in refused.message
