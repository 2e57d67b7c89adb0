"""Defaults, NOT NULL, UUIDs and comments, and the statements that copy or show them."""

import json
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from harness.client import failure
from harness.flight_sql import command
from harness.lake import bag, pairs
from suites.writes.keys import DUPLICATE, key_of, kind, many

COLUMNS = (
    "(id BIGINT, n INT NOT NULL DEFAULT -1 - 2, word TEXT DEFAULT 'it''s', price DECIMAL(6, 2) DEFAULT 1.5)"
)
DEFAULTS = (-3, "it's", Decimal("1.50"))
MERGE = "MERGE INTO {t} USING (VALUES (0), (1)) s(k) ON id = k WHEN "
EVERYTHING = (
    """("Id" BIGINT, b TEXT DEFAULT 'it''s' COMMENT 'the ''b''', """
    '"a b" UUID NOT NULL DEFAULT gen_random_uuid(), '
    '"order" DECIMAL(6, 2), vec FLOAT[3], tags TEXT[], doc JSON, seen TIMESTAMPTZ DEFAULT now(), '
    'box STRUCT<x INT, "y z" DATE>, PRIMARY KEY (b, "Id"))'
)
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.fixture
def table(lake):
    table = lake.name()
    lake.sql.execute(f"CREATE TABLE {table} {COLUMNS}")
    return table


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO {t} (id) VALUES (1), (2)",
        "INSERT INTO {t} (id, word) VALUES (1, NULL), (2, DEFAULT), (DEFAULT, 'x')",
        "INSERT INTO {t} VALUES (1, DEFAULT, DEFAULT, 2), (2, 2, 'x', DEFAULT)",
        "INSERT INTO {t} DEFAULT VALUES",
        "INSERT INTO {t} (id) SELECT id + 1 FROM {t}",
        "INSERT INTO {t} BY NAME SELECT 'x' AS word",
        "UPDATE {t} SET n = DEFAULT, id = DEFAULT",
        MERGE + "NOT MATCHED THEN INSERT (id) VALUES (k)",
        MERGE
        + "MATCHED THEN UPDATE SET word = DEFAULT WHEN NOT MATCHED THEN INSERT VALUES (k, DEFAULT, NULL, 1)",
    ],
)
def test_defaults_are_duckdbs(lake, table, statement):
    oracle = duckdb.connect()
    oracle.execute(f"CREATE TABLE {table.name} {COLUMNS}")
    for engine in (lake.sql, oracle):
        engine.execute(f"INSERT INTO {table.name} VALUES (0, 0, 'oak', 0)")
        engine.execute(statement.format(t=table.name))
    assert bag(table.open().to_table()) == bag(oracle.table(table.name).to_arrow_table())


def test_every_way_in_fills_them(lake, table):
    lake.sql.execute(f"INSERT OVERWRITE {table} (id) VALUES (1)")
    lake.sql.ingest(table.name, pa.table({"id": [2]}), "append")
    many(lake.sql, f"INSERT INTO {table} (id) VALUES (?)", [(3,), (4,)])
    many(lake.sql, f"INSERT INTO {table} (id, n) VALUES (?, DEFAULT)", [(5,), (6,)])
    many(lake.sql, f"INSERT INTO {table} (id) SELECT ?", [(7,), (8,)])
    assert table.rows() == [(id, *DEFAULTS) for id in range(1, 9)]


def test_each_row_gets_its_own_uuid_and_the_time_of_its_statement(lake):
    table, sql = lake.name(), lake.sql
    sql.execute(
        f"CREATE TABLE {table} (n INT, id UUID DEFAULT gen_random_uuid(), seen TIMESTAMPTZ DEFAULT now())"
    )
    began = datetime.now(UTC) - timedelta(milliseconds=1)
    sql.execute(f"INSERT INTO {table} (n) VALUES (1), (1)")
    sql.execute(f"INSERT INTO {table} (n, id) VALUES (2, DEFAULT), (2, DEFAULT)")
    sql.execute(f"INSERT INTO {table} (n) SELECT 3 FROM range(10000)")
    sql.execute(f"MERGE INTO {table} USING range(2) ON false WHEN NOT MATCHED THEN INSERT (n) VALUES (4)")
    sql.ingest(table.name, pa.table({"n": [5, 5]}), "append")
    many(sql, f"INSERT INTO {table} (n, id) VALUES (?, DEFAULT)", [(6,), (6,)])
    rows = table.rows()
    assert len({uuid.UUID(id) for _, id, _ in rows}) == len(rows) == 10_010
    times = [seen for _, seen in sorted({(n, seen) for n, _, seen in rows})]
    assert (len(times), [began, *times]) == (6, sorted([began, *times]))


@pytest.mark.parametrize(
    "column",
    [
        "INT DEFAULT 'seven'",
        "INT DEFAULT 1.5",
        "INT DEFAULT id",
        "INT DEFAULT (SELECT 1)",
        "INT DEFAULT ?",
        "INT DEFAULT sum(1)",
    ],
)
def test_a_default_that_cannot_be_stored_is_refused(lake, column):
    new, old = lake.name(), lake.table(pairs([1]))
    for statement in (
        f"CREATE TABLE {new} (id INT, v {column})",
        f"ALTER TABLE {old} ALTER COLUMN v SET {column.removeprefix('INT ')}",
    ):
        assert lake.sql.fails(statement).status in ("INVALID_ARGUMENT", "UNIMPLEMENTED")
    assert (new.exists(), old.version) == (False, 1)


def test_a_default_is_set_and_dropped_for_later_rows(lake):
    table = lake.table(pa.table({"id": [0], "day": pa.array([None], pa.date32())}))
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN day SET DEFAULT '2026-01-02'")
    mark = json.loads(table.open().schema.field("day").metadata[b"lancegate:default"])
    assert mark == {"format_version": 1, "expression": "'2026-01-02'"}
    lake.sql.execute(f"ALTER TABLE {table} RENAME COLUMN day TO due")
    lake.sql.execute(f"INSERT INTO {table} (id) VALUES (1)")
    lake.sql.execute(f"ALTER TABLE {table} ALTER due DROP DEFAULT")
    lake.sql.execute(f"INSERT INTO {table} (id) VALUES (2)")
    assert table.rows() == [(0, None), (1, date(2026, 1, 2)), (2, None)]


def test_a_default_of_a_later_release_is_not_guessed_at(lake):
    table = lake.table(pairs([1]))
    mark = json.dumps({"format_version": 2, "expression": "7"})
    table.open().update_field_metadata({"v": {"lancegate:default": mark}})
    assert lake.sql.fails(f"INSERT INTO {table} (id) VALUES (2)").status == "FAILED_PRECONDITION"
    assert lake.sql.rows(f"FROM {table}") == [(1, 10)]


def test_not_null_is_set_only_if_it_holds(lake):
    table, sql = lake.table(pa.table({"id": [1, 2], "v": [10, None]})), lake.sql
    require = f"ALTER TABLE {table} ALTER COLUMN v SET NOT NULL"
    assert "NULL" in sql.fails(require).message
    sql.execute(f"DELETE FROM {table} WHERE v IS NULL")
    sql.execute(require)
    assert not table.open().schema.field("v").nullable
    assert sql.fails(f"INSERT INTO {table} VALUES (3, NULL)").status == "INVALID_ARGUMENT"
    assert sql.rows(f"FROM {table}") == table.rows() == [(1, 10)]
    sql.execute(f"ALTER TABLE {table} ALTER COLUMN v DROP NOT NULL")
    sql.execute(f"INSERT INTO {table} VALUES (3, NULL)")
    assert table.rows() == [(1, 10), (3, None)]


@pytest.mark.parametrize("slower", ["alter", "insert", "ingest"])
def test_not_null_and_a_null_never_both_land(lake, second, background, slower):
    table = lake.table(pairs([1]), "s3")
    writes = {
        "alter": lambda sql: sql.execute(f"ALTER TABLE {table} ALTER COLUMN v SET NOT NULL"),
        "insert": lambda sql: sql.execute(f"INSERT INTO {table} VALUES (2, NULL)"),
        "ingest": lambda sql: sql.ingest(table.name, pa.table({"id": [2]}), "append", catalog_name="s3"),
    }
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    slow = background.submit(writes[slower], lake.server.connect())
    held.wait()
    writes["insert" if slower == "alter" else "alter"](second.sql)
    held.release()
    assert slow.exception()
    assert table.version == 2


def test_a_uuid_is_stored_in_one_spelling(lake):
    table, sql = lake.name(), lake.sql
    sql.execute(f"CREATE TABLE {table} (id UUID PRIMARY KEY, other UUID)")
    sql.execute(f"INSERT INTO {table} VALUES ('{ID.upper()}', '{ID.replace('-', '')}')")
    assert (table.rows(), table.open().schema.types) == ([(ID, ID)], [pa.string()] * 2)
    for ids in (pa.array([ID.upper()]), pa.array([ID.upper()], pa.large_string())):
        assert (
            kind(failure(lambda ids=ids: sql.ingest(table.name, pa.table({"id": ids}), "append")))
            == DUPLICATE
        )
    assert sql.value(f"INSERT OR IGNORE INTO {table} (id) VALUES ('{ID.upper()}')") == 0
    assert sql.value(f"SELECT count(*) FROM {table} WHERE id = '{ID.upper()}'::UUID") == 1
    for statement in (f"INSERT INTO {table} (id) VALUES ('oak')", f"UPDATE {table} SET other = 'oak'"):
        assert "UUID" in sql.fails(statement).message


def comments(sql, name):
    where = f"WHERE table_catalog = 'lance' AND table_name = '{name}'"
    return [
        sql.value(f"SELECT table_comment FROM information_schema.tables {where}"),
        *sql.column(
            f"SELECT column_comment FROM information_schema.columns {where} ORDER BY ordinal_position"
        ),
    ]


def test_comments(lake):
    table, sql = lake.name(), lake.sql
    sql.execute(f"CREATE TABLE {table} (id INT COMMENT 'its id', v INT DEFAULT 1 + 1)")
    sql.execute(f"COMMENT ON TABLE {table} IS 'trees; it''s é'")
    sql.execute(f"COMMENT ON COLUMN {table}.V IS 'a value'")
    sql.execute(f"INSERT OVERWRITE {table} VALUES (1, 1)")
    assert comments(sql, table.name) == ["trees; it's é", "its id", "a value"]
    assert table.open().schema.field("v").metadata[b"comment"] == b"a value"
    defaults = f"SELECT column_default FROM information_schema.columns WHERE table_name = '{table.name}'"
    assert sql.column(f"{defaults} ORDER BY ordinal_position") == [None, "1 + 1"]
    jdbc = lake.server.connect_flight(headers={"arrow-types": "jdbc"})
    [listed] = jdbc.query(command("CommandGetTables", {3: table.name, 5: 1})).to_pylist()
    schema = pa.ipc.read_schema(pa.py_buffer(listed["table_schema"]))
    assert schema.field("id").metadata[b"ARROW:FLIGHT:SQL:REMARKS"] == b"its id"

    sql.execute(f"COMMENT ON TABLE {table} IS NULL")
    sql.execute(f"COMMENT ON COLUMN {table.name}.id IS NULL")
    assert comments(sql, table.name) == [None, None, "a value"]
    assert "missing" in sql.fails(f"COMMENT ON COLUMN {table}.missing IS 'x'").message


def test_the_comment_of_a_view(lake):
    lake.sql.execute("CREATE VIEW remarked AS SELECT 1 AS n")
    lake.sql.execute("COMMENT ON VIEW remarked IS 'just one'")
    assert comments(lake.sql, "remarked") == ["just one", None]
    assert "just one" in lake.sql.dicts("SHOW CREATE VIEW remarked")[0]["statement"]


def test_show_create_and_like_make_the_same_table_and_a_query_does_not(lake):
    table, like, copied, sql = lake.name(), lake.name(), lake.name(), lake.sql
    sql.execute(f'CREATE TABLE {table} {EVERYTHING} PROPERTIES ("stable_row_ids"="false", "upkeep"="false")')
    sql.execute(f"COMMENT ON TABLE {table} IS 'all''s here'")
    schema, properties = table.open().schema, sql.rows(f"FROM lance_properties('{table}')")
    sql.execute(f"CREATE TABLE {like} (LIKE {table})")
    assert like.open().schema.equals(schema, check_metadata=True)
    assert key_of(like) == ["b", "Id"]
    sql.execute(f"CREATE TABLE {copied} AS FROM {table}")
    assert key_of(copied) == []
    assert not any(b"lancegate:default" in (field.metadata or {}) for field in copied.open().schema)

    [shown] = sql.dicts(f"SHOW CREATE TABLE {table}")
    sql.execute(f"DROP TABLE {table}")
    sql.execute(shown["statement"])
    assert table.open().schema.equals(schema, check_metadata=True), shown
    assert (sql.rows(f"FROM lance_properties('{table}')"), table.open().has_stable_row_ids) == (
        properties,
        False,
    )
    assert comments(sql, table.name)[0] == "all's here"
