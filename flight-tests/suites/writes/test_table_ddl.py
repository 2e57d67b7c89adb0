"""Making, changing and dropping tables and databases."""

import lance
import pyarrow as pa
import pytest

from harness.lake import PLACES, pairs


def test_column_types(lake):
    table = lake.name()
    columns = {
        "id BIGINT NOT NULL": pa.field("id", pa.int64(), nullable=False),
        "n INT": pa.field("n", pa.int32()),
        "small SMALLINT": pa.field("small", pa.int16()),
        "ok BOOLEAN": pa.field("ok", pa.bool_()),
        "x DOUBLE": pa.field("x", pa.float64()),
        "price DECIMAL(10, 2)": pa.field("price", pa.decimal128(10, 2)),
        '"Full Name" VARCHAR(20)': pa.field("Full Name", pa.string()),
        "body TEXT": pa.field("body", pa.string()),
        "raw BYTEA": pa.field("raw", pa.binary()),
        "day DATE": pa.field("day", pa.date32()),
        "seen TIMESTAMP": pa.field("seen", pa.timestamp("us")),
        "vec FLOAT[384]": pa.field("vec", pa.list_(pa.float32(), 384)),
        "words TEXT[]": pa.field("words", pa.list_(pa.string())),
        "point STRUCT<a INT, b TEXT>": pa.field("point", pa.struct([("a", pa.int32()), ("b", pa.string())])),
    }
    lake.sql.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
    assert table.open().schema == pa.schema(columns.values())
    assert table.open().has_stable_row_ids


def test_stable_row_ids_can_be_declined(lake):
    plain, copy = lake.name(), lake.name()
    lake.sql.execute(f'CREATE TABLE {plain} (id INT) PROPERTIES ("stable_row_ids"="false")')
    lake.sql.execute(f'CREATE TABLE {copy} PROPERTIES ("stable_row_ids"="false") AS SELECT 1 AS id')
    assert not plain.open().has_stable_row_ids
    assert not copy.open().has_stable_row_ids


@pytest.mark.parametrize("place", ["local", "s3", "managed"])
def test_the_life_of_a_table(lake, place):
    table, sql = lake.name(place), lake.sql
    assert sql.value(f"CREATE TABLE {table} AS SELECT * FROM (VALUES (1), (2)) v(id)") == 2
    assert sql.fails(f"CREATE TABLE {table} (id INT)").status == "ALREADY_EXISTS"
    sql.execute(f"CREATE TABLE IF NOT EXISTS {table} AS SELECT 3 AS id")
    assert (table.ids(), table.versions) == ([1, 2], [1])

    sql.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT 'was ' || id AS word FROM {table}")
    assert (table.rows(), table.rows(1)) == ([("was 1",), ("was 2",)], [(1,), (2,)])

    sql.execute(f"DROP TABLE {table}")
    assert not table.exists()
    assert sql.fails(f"DROP TABLE {table}").name == "ERR_TABLE_NOT_FOUND"
    sql.execute(f"DROP TABLE IF EXISTS {table}")

    sql.execute(f"CREATE TABLE {table} AS SELECT 9 AS id")
    assert (sql.column(f"SELECT id FROM {table}"), table.versions) == ([9], [1])


@pytest.mark.parametrize("place", ["local", "managed"])
@pytest.mark.parametrize(
    "definition",
    [
        "(id INT, id INT)",
        "(_rowid INT)",
        "(vec FLOAT[0])",
        "(id INT DEFAULT 'seven')",
        "(id INT CHECK (id > 0))",
        '(id INT) PROPERTIES ("stable_row_id"="false")',
        "AS SELECT 1 / id AS id FROM (VALUES (1), (0)) v(id)",
    ],
)
def test_a_failed_create_leaves_the_name_free(lake, place, definition):
    table = lake.name(place)
    assert lake.sql.fails(f"CREATE TABLE {table} {definition}").status in (
        "INVALID_ARGUMENT",
        "UNIMPLEMENTED",
    )
    assert table.name not in lake.sql.column(f"SHOW TABLES FROM {table.catalog}.default")
    lake.sql.execute(f"CREATE TABLE {table} (id INT)")
    assert table.versions == [1]


def test_dropping_a_table_spares_one_whose_name_it_begins(lake):
    for name in "sales", "sales_old":
        lake.sql.execute(f"CREATE TABLE s3.default.{name} AS SELECT 1 AS id")
    lake.sql.execute("DROP TABLE s3.default.sales")
    assert lake.bucket.keys("warehouse/sales.lance") == []
    assert lake.sql.value("SELECT id FROM s3.default.sales_old") == 1


@pytest.mark.parametrize("place", PLACES)
def test_columns(lake, place):
    table = lake.table(pairs([1, 2]), place, max_rows_per_file=1)
    steps = [
        ("ALTER TABLE {t} ADD COLUMN word TEXT", {"id": [1, 2], "v": [10, 20], "word": [None, None]}),
        ("UPDATE {t} SET word = 'w' || id", {"id": [1, 2], "v": [10, 20], "word": ["w1", "w2"]}),
        ("ALTER TABLE {t} RENAME COLUMN word TO note", {"id": [1, 2], "v": [10, 20], "note": ["w1", "w2"]}),
        ("ALTER TABLE {t} DROP COLUMN v", {"id": [1, 2], "note": ["w1", "w2"]}),
        ("ALTER TABLE {t} ADD COLUMN v BIGINT", {"id": [1, 2], "note": ["w1", "w2"], "v": [None, None]}),
    ]
    for version, (statement, columns) in enumerate(steps, 2):
        lake.sql.execute(statement.format(t=table))
        assert table.open().to_table().sort_by("id").to_pydict() == columns, statement
        assert lake.sql.query(f"SELECT * FROM {table} ORDER BY id").to_pydict() == columns, statement
        assert table.version == version
    table.open().validate()


def test_a_new_column_does_not_inherit_the_values_of_a_dropped_one(lake):
    table = lake.table(pairs([1]))
    lake.sql.execute(f"ALTER TABLE {table} DROP COLUMN v")
    lake.sql.execute(f"ALTER TABLE {table} ADD COLUMN w BIGINT")
    assert table.rows() == lake.sql.rows(f"SELECT * FROM {table}") == [(1, None)]


def test_impossible_column_changes(lake):
    table = lake.table(pairs([1]))
    for change in [
        "ADD COLUMN v INT",
        "ADD COLUMN w INT NOT NULL",
        "DROP COLUMN missing",
        "RENAME COLUMN missing TO w",
        "RENAME COLUMN v TO id",
        "RENAME COLUMN v TO _rowid",
    ]:
        refused = lake.sql.fails(f"ALTER TABLE {table} {change}")
        assert refused.status in ("INVALID_ARGUMENT", "ALREADY_EXISTS", "NOT_FOUND"), change
    assert table.versions == [1]
    lake.sql.execute(f"ALTER TABLE {table} DROP COLUMN v")
    assert lake.sql.fails(f"ALTER TABLE {table} DROP COLUMN id").status == "INVALID_ARGUMENT"


@pytest.mark.parametrize("catalog", ["lance", "s3", "managed"])
def test_the_life_of_a_database(lake, catalog):
    sql, database = lake.sql, f"{catalog}.shop"
    assert sql.fails(f"CREATE TABLE {database}.t (id INT)").name == "ERR_DATABASE_NOT_FOUND"
    sql.execute(f"CREATE DATABASE {database}")
    assert "shop" in sql.column(f"SHOW DATABASES FROM {catalog}")
    assert sql.fails(f"CREATE DATABASE {database}").status == "ALREADY_EXISTS"
    sql.execute(f"CREATE DATABASE IF NOT EXISTS {database}")

    sql.ingest("t", pairs([1]), catalog_name=catalog, db_schema_name="shop")
    assert sql.fails(f"DROP DATABASE {database}").status == "FAILED_PRECONDITION"
    assert sql.value(f"SELECT id FROM {database}.t") == 1

    sql.execute(f"DROP TABLE {database}.t")
    sql.execute(f"DROP DATABASE {database}")
    assert "shop" not in sql.column(f"SHOW DATABASES FROM {catalog}")
    assert sql.fails(f"DROP DATABASE {database}").name == "ERR_DATABASE_NOT_FOUND"
    sql.execute(f"DROP DATABASE IF EXISTS {database}")


def test_a_nested_database_is_a_nested_folder(lake):
    for statement in "CREATE DATABASE a", 'CREATE DATABASE "a.b"', 'CREATE TABLE "a.b".x AS SELECT 1 AS id':
        lake.sql.execute(statement)
    assert lance.dataset(lake.warehouse / "a" / "b" / "x.lance").count_rows() == 1
