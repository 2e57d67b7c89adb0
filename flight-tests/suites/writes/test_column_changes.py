"""A column is filled or retyped in one commit, which leaves the other columns' files alone."""

from pathlib import Path

import pyarrow as pa
import pytest

from harness.lake import PLACES, bag, pairs
from harness.windows import KINDS, Oracle, between, events
from suites.writes.keys import DUPLICATE, keyed, kind

# Each with the row that it makes of `(id, v)`.
CHANGES = {
    "ADD COLUMN w TEXT AS ('w' || (v + 1))": lambda id, v: (id, v, f"w{v + 1}"),
    "ADD COLUMN w INT NOT NULL DEFAULT 7": lambda id, v: (id, v, 7),
    "ALTER COLUMN v TYPE TEXT": lambda id, v: (id, str(v)),
    "ALTER id SET DATA TYPE INT USING -id - v": lambda id, v: (-id - v, v),
}
FILL = "ADD COLUMN w BIGINT AS (v + 1)"


def data_files(table):
    return {file.path for fragment in table.open().get_fragments() for file in fragment.data_files()}


def both(lake, table):
    """The rows, on which pylance and the server must agree."""
    table.open().validate()
    assert lake.sql.rows(f"FROM {table} ORDER BY id") == table.rows()
    return table.rows()


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_the_other_files_stay_and_deleted_rows_stay_deleted(lake, change, stable):
    table = lake.table(pairs(range(12)), stable=stable, max_rows_per_file=4)
    table.open().delete("id IN (0, 1, 6, 11)")
    table.open().update({"v": "v + 5"}, "id = 9")
    before, wanted = data_files(table), sorted(CHANGES[change](*row) for row in table.rows())
    stored = {path: path.read_bytes() for path in Path(table.uri, "data").iterdir()}

    lake.sql.execute(f"ALTER TABLE {table} {change}")
    assert (both(lake, table), table.version) == (wanted, 4)
    assert before < data_files(table)
    assert all(path.read_bytes() == content for path, content in stored.items())
    added = [f for part in table.open().get_fragments() for f in part.data_files() if f.path not in before]
    assert {len(file.fields) for file in added} == {1}
    assert bag(lake.sql.query(f"FROM {table} VERSION AS OF 3")) == bag(table.open(3).to_table())

    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    assert (both(lake, table), len(table.open().get_fragments())) == (wanted, 1)


@pytest.mark.parametrize("place", PLACES)
def test_in_every_place(lake, place):
    table = lake.table(pairs([1, 2]), place, max_rows_per_file=1)
    lake.sql.execute(f"ALTER TABLE {table} {FILL}")
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN v TYPE SMALLINT")
    lake.sql.execute(f"INSERT INTO {table} (id, v) VALUES (3, 30)")
    assert (both(lake, table), table.version) == ([(1, 10, 11), (2, 20, 21), (3, 30, None)], 4)
    assert table.open().schema.types == [pa.int64(), pa.int16(), pa.int64()]


def test_values_stay_with_their_rows_in_large_fragments(lake):
    table = lake.table(pairs(range(90_000)), max_rows_per_file=40_000)
    table.open().delete("id % 7 = 0 OR id BETWEEN 8000 AND 30000 OR id BETWEEN 79000 AND 81000")
    wanted = [(id, v, v + 1) for id, v in table.rows()]
    lake.sql.execute(f"ALTER TABLE {table} {FILL}")
    assert table.rows() == wanted


def test_a_deleted_row_is_not_computed(lake):
    table = lake.table(pa.table({"id": [0, 1, 2], "word": ["oak", "1", "2"]}))
    table.open().delete("id = 0")
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN w BIGINT NOT NULL AS (10 / id)")
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN word TYPE INT")
    assert both(lake, table) == [(1, 1, 10), (2, 2, 5)]


@pytest.mark.parametrize("change", CHANGES)
def test_an_empty_table(lake, change):
    table = lake.table(pairs([]))
    lake.sql.execute(f"ALTER TABLE {table} {change}")
    row = CHANGES[change](1, 10)
    lake.sql.execute(f"INSERT INTO {table} VALUES {row}")
    assert (both(lake, table), table.version) == ([row], 3)


@pytest.mark.parametrize("incr", KINDS)
def test_a_filled_column_updates_its_rows_for_a_change_read(lake, incr):
    table = lake.table(pairs(range(4)), max_rows_per_file=2)
    lake.sql.execute(f"DELETE FROM {table} WHERE id = 0")
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN w BIGINT AS (nullif(v, 20))")
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    found = lake.sql.query(f"FROM {between(table, 1, None, incr)}")
    assert events(found) == Oracle(table, table.version).expected(1, incr)


def test_a_new_type_changes_only_the_rows_whose_values_change(lake):
    table = lake.table(pairs([1, 2]))
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN v TYPE INT")
    assert lake.sql.rows(f"FROM {between(table, 1, None)}") == []
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN v TYPE BIGINT USING least(v, 15)")
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    found = events(lake.sql.query(f"FROM {between(table, 1, None)}"))
    assert sorted(found) == [(2, 15, "update_after", 3), (2, 20, "update_before", 3)]


def test_json_columns(lake):
    docs = ['{"n":1}', None, '{"n":3}']
    table = lake.table(pa.table({"id": [1, 2, 3], "doc": pa.array(docs, pa.json_()), "raw": docs}))
    table.open().delete("id = 1")
    for change in (
        "ADD COLUMN n INT AS ((doc ->> 'n')::INT)",
        "ADD COLUMN twin JSON AS (doc)",
        "ALTER COLUMN raw TYPE JSON",
        "ALTER COLUMN doc TYPE TEXT",
    ):
        lake.sql.execute(f"ALTER TABLE {table} {change}")
    for _ in range(2):
        assert both(lake, table) == [(2, None, None, None, None), (3, docs[2], docs[2], 3, docs[2])]
        assert table.open().to_table().schema.types[1:] == [pa.string(), pa.json_(), pa.int32(), pa.json_()]
        lake.sql.execute(f"OPTIMIZE TABLE {table}")


def test_an_inferred_schema_is_mended(lake):
    table, sql = lake.name(), lake.sql
    sql.ingest(table.name, pa.table({"id": [1, 2, 3], "vec": [[0.1, 0], None, [5, 5]], "note": [None] * 3}))
    sql.execute(f"ALTER TABLE {table} ALTER COLUMN vec TYPE FLOAT[2]")
    sql.execute(f"ALTER TABLE {table} ALTER COLUMN note TYPE TEXT")
    sql.execute(f"INSERT INTO {table} VALUES (4, [4, 4], 'oak')")
    assert table.open().schema.types == [pa.int64(), pa.list_(pa.float32(), 2), pa.string()]
    search = f"vector_search(table => '{table}', query_vector => [4, 4], top_k => 2)"
    assert sql.rows(f"SELECT id, note FROM {search} ORDER BY _distance") == [(4, "oak"), (3, None)]
    assert len(both(lake, table)) == 4


def test_nested_columns(lake):
    table = lake.table(pa.table({"id": [1, 2], "box": [{"a": 1}, {"a": None}], "last": ["x", "y"]}))
    lake.sql.execute(
        f"ALTER TABLE {table} ADD COLUMN pair STRUCT<n INT, l TEXT[]> AS ({{'n': box.a, 'l': [last]}})"
    )
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN box TYPE INT[] USING [box.a]")
    assert both(lake, table) == [
        (1, [1], "x", {"n": 1, "l": ["x"]}),
        (2, [None], "y", {"n": None, "l": ["y"]}),
    ]


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ("ALTER COLUMN x TYPE BIGINT", "2.5"),
        ("ALTER COLUMN word TYPE INT", "oak"),
        ("ALTER COLUMN word TYPE UUID", "UUID"),
        ("ALTER COLUMN word TYPE JSON", "JSON"),
        ("ALTER COLUMN id TYPE TINYINT", "300"),
        ("ALTER COLUMN items TYPE FLOAT[2]", "items"),
        ("ALTER COLUMN missing TYPE INT", "missing"),
        ("ADD COLUMN w INT AS (x)", "2.5"),
        ("ADD COLUMN w INT AS (1 / (id - 300))", "zero"),
        ("ADD COLUMN w INT NOT NULL AS (nullif(id, 300))", "NULL"),
        ("ADD COLUMN w INT AS (missing)", "missing"),
        ("ADD COLUMN w INT AS (sum(id))", "aggregate"),
        ("ADD COLUMN w INT AS ((SELECT 1))", "UPDATE"),
        ("ADD COLUMN w INT PRIMARY KEY DEFAULT 1", "CREATE OR REPLACE TABLE"),
        ("ADD COLUMN x INT AS (1)", "'x'"),
    ],
)
def test_a_change_that_would_lose_a_value_commits_nothing(lake, change, word):
    data = pa.table({"id": [1, 300], "x": [1, 2.5], "word": ["1", "oak"], "items": [[1.0, 2.0], [3.0]]})
    table = lake.table(data, max_rows_per_file=1)
    refused = lake.sql.fails(f"ALTER TABLE {table} {change}")
    assert (word in refused.message, refused.name != "ERR_INTERNAL") == (True, True), refused.message
    assert table.version == 1


def test_indexes_and_the_key_outlast_changes_to_other_columns(lake):
    table = keyed(lake, pairs(range(100)))
    table.open().create_scalar_index("id", "BTREE", name="by_id")
    table.open().create_scalar_index("v", "BTREE", name="by_v")
    retype = f"ALTER TABLE {table} ALTER COLUMN v TYPE INT"
    assert "by_v" in lake.sql.fails(retype).message
    table.open().drop_index("by_v")
    lake.sql.execute(retype)
    lake.sql.execute(f"ALTER TABLE {table} {FILL}")
    assert "lanceScalarIndex=by_id" in lake.sql.explain(f"FROM {table} WHERE id = 7")
    assert lake.sql.rows(f"FROM {table} WHERE id = 7") == [(7, 70, 71)]
    assert kind(lake.sql.fails(f"INSERT INTO {table} (id) VALUES (7)")) == DUPLICATE


def test_a_retyped_column_keeps_its_default_its_comment_and_not_null(lake):
    table = lake.table(pa.table({"id": [1]}))
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN n INT NOT NULL DEFAULT 7 COMMENT 'seven'")
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN n TYPE BIGINT")
    lake.sql.execute(f"INSERT INTO {table} (id) VALUES (2)")
    field = table.open().schema.field("n")
    assert (table.rows(), field.nullable, field.metadata[b"comment"]) == ([(1, 7), (2, 7)], False, b"seven")


def test_a_volatile_default_is_computed_for_each_row(lake):
    table = lake.table(pairs(range(5)))
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN tag UUID DEFAULT gen_random_uuid()")
    assert len({tag for *_, tag in table.rows()}) == 5


RIVALS = {
    "append": (lambda table: table.write(pairs([3])), [(1, 10), (2, 20), (3, 30)]),
    "update": (lambda table: table.open().update({"v": "0"}, "id = 1"), [(1, 0), (2, 20)]),
    "delete": (lambda table: table.open().delete("id = 1"), [(2, 20)]),
    "compact": (lambda table: table.open().optimize.compact_files(), [(1, 10), (2, 20)]),
}


@pytest.mark.parametrize(
    ("change", "rival"), list(zip(CHANGES, ["append", "compact", "update", "delete"], strict=True))
)
def test_a_change_that_is_overtaken_runs_again(lake, background, change, rival):
    table, (overtake, rows) = lake.table(pairs([1, 2]), "s3", max_rows_per_file=1), RIVALS[rival]
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    ours = background.submit(lake.sql.execute, f"ALTER TABLE {table} {change}")
    held.wait()
    overtake(table)
    held.release()
    ours.result()
    assert both(lake, table) == [CHANGES[change](*row) for row in rows]


@pytest.mark.parametrize("write", ["insert", "ingest", "update"])
@pytest.mark.parametrize("change", ["ALTER COLUMN v TYPE INT", "ADD COLUMN w INT NOT NULL DEFAULT 7"])
def test_a_write_that_a_change_overtakes_loses_no_value(lake, second, background, change, write):
    table = lake.table(pairs([1]), "s3")
    call, rows = {
        "insert": (
            lambda sql: sql.execute(f"INSERT INTO {table} (id, v) VALUES (2, 20)"),
            [(1, 10), (2, 20)],
        ),
        "ingest": (
            lambda sql: sql.ingest(table.name, pairs([2]), "append", catalog_name="s3"),
            [(1, 10), (2, 20)],
        ),
        "update": (lambda sql: sql.execute(f"UPDATE {table} SET v = 20"), [(1, 20)]),
    }[write]
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    ours = background.submit(call, lake.server.connect())
    held.wait()
    second.sql.execute(f"ALTER TABLE {table} {change}")
    held.release()
    if ours.exception():
        assert (write, "ERR_WRITE_CONFLICT" in str(ours.exception())) == ("ingest", True)
        rows = [(1, 10)]
    assert both(lake, table) == [(*row, 7) if "ADD" in change else row for row in rows]
