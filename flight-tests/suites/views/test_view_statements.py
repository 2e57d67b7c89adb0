"""What a view gives, and what it refuses."""

import itertools

import duckdb
import pytest

from harness.client import failure
from harness.lake import bag, pairs

numbers = itertools.count()
# The definition of `{v}`, and a query of it.
QUERIES = [
    ("AS SELECT * FROM a WHERE id > 1", "SELECT * FROM {v} WHERE id < 4"),
    ("(k) AS SELECT id, v FROM a", "SELECT k, v FROM {v}"),
    ("(v, id) AS SELECT id, v FROM a", "SELECT id FROM {v} WHERE v = 2"),
    ("AS SELECT id % 2 AS odd, sum(v)::BIGINT AS s FROM a GROUP BY 1", "SELECT * FROM {v} WHERE s > 60"),
    ("AS SELECT * FROM a ORDER BY id DESC LIMIT 2", "SELECT * FROM {v} WHERE id < 5"),
    ("AS SELECT id, rank() OVER (ORDER BY v) AS r FROM a", "SELECT r FROM {v} WHERE id = 3"),
    (
        "AS SELECT id FROM a UNION SELECT id FROM b",
        "SELECT x.id, y.id FROM {v} x JOIN {v} y ON x.id = y.id + 1",
    ),
    ("AS SELECT id, 1 AS one FROM b", "SELECT a.id, one FROM a LEFT JOIN {v} USING (id)"),
    ("AS SELECT id, a.v, b.v AS w FROM a FULL JOIN b USING (id)", "SELECT id FROM {v}"),
    ("AS SELECT * FROM b", "SELECT id, (SELECT max(v) FROM {v} WHERE {v}.id < a.id) FROM a"),
    ("AS SELECT * FROM b", "SELECT id FROM a WHERE id NOT IN (SELECT id FROM {v})"),
    ("AS SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id)", "FROM {v} UNION ALL FROM {v}"),
    ("AS WITH a AS (SELECT 7 AS id) SELECT id FROM a", "SELECT * FROM {v}, a"),
    ("AS SELECT id FROM a", "WITH a AS (SELECT 7 AS id) SELECT * FROM {v}, a"),
    ("AS SELECT id FROM a", "WITH {v} AS (SELECT 7 AS id) SELECT * FROM {v}"),
    ("AS VALUES (1, 'a;b'), (2, '?')", "SELECT * FROM {v} AS named(x, y) WHERE x = 2"),
    ("AS SELECT 0.1 + 0.2 = 0.3 AS exact -- a remark", "SELECT * FROM {v}"),
    (
        "AS WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT n FROM r",
        "SELECT x.n, y.n FROM {v} x, {v} y",
    ),
]


@pytest.fixture
def view():
    return f"v{next(numbers)}"


@pytest.fixture
def sql(lake):
    return lake.sql


@pytest.fixture(scope="module")
def oracle(module_lake):
    connection = duckdb.connect()
    for name, rows in {"a": pairs(range(1, 6)), "b": pairs([2, 4, 9], 7)}.items():
        module_lake.sql.ingest(name, rows)
        connection.from_arrow(rows).create(name)
    return connection


@pytest.mark.parametrize(("definition", "query"), QUERIES)
def test_a_view_gives_duckdbs_rows(sql, oracle, view, definition, query):
    for engine in (sql, oracle):
        engine.execute(f"CREATE VIEW {view} {definition}")
    query = query.format(v=view)
    assert bag(sql.query(query)) == bag(oracle.execute(query).to_arrow_table())


def test_the_life_of_a_view(sql, view):
    sql.execute(f"CREATE VIEW {view} AS SELECT 1 AS n")
    assert sql.fails(f"CREATE VIEW {view} AS SELECT 2 AS n").name == "ERR_ALREADY_EXISTS"
    sql.execute(f"CREATE VIEW IF NOT EXISTS {view} AS SELECT 2 AS n")
    assert sql.value(f"SELECT n FROM lance.default.{view.upper()}") == 1
    sql.execute(f"CREATE OR REPLACE VIEW {view.upper()} AS SELECT 3 AS m")
    assert sql.dicts(f"SELECT * FROM {view}") == [{"m": 3}]
    sql.execute(f"DROP VIEW {view}")
    assert sql.fails(f"SELECT * FROM {view}").name == "ERR_TABLE_NOT_FOUND"
    assert sql.fails(f"DROP VIEW {view}").status == "NOT_FOUND"
    sql.execute(f"DROP VIEW IF EXISTS {view}")


def test_several_are_dropped_together(sql, view):
    for end in "ab":
        sql.execute(f"CREATE VIEW {view}{end} AS SELECT 1 AS n")
    assert sql.fails(f"DROP VIEW {view}a, {view}c").status == "NOT_FOUND"
    assert sql.value(f"SELECT n FROM {view}a") == 1
    sql.execute(f"DROP VIEW IF EXISTS {view}a, {view}c, {view}b")
    assert not {f"{view}a", f"{view}b"} & set(sql.column("SHOW VIEWS"))


def test_a_view_follows_its_table(lake, sql, view):
    table = lake.table(pairs([1]))
    sql.execute(f"CREATE VIEW {view} AS SELECT * FROM {table}")
    sql.execute(f"CREATE VIEW {view}_first AS SELECT * FROM {table} FOR VERSION AS OF 1")
    table.write(pairs([2])).add_columns({"w": "id + 1"})
    assert sql.rows(f"SELECT * FROM {view} ORDER BY id") == [(1, 10, 2), (2, 20, 3)]
    assert sql.rows(f"SELECT * FROM {view}_first") == [(1, 10)]
    assert sql.rows(f"SELECT w FROM {view} WHERE id = ?", [2]) == [(3,)]


def test_a_vanished_table_or_column_is_named_with_the_view(lake, sql, view):
    table = lake.table(pairs([1]))
    sql.execute(f"CREATE VIEW {view} AS SELECT v FROM {table}")
    table.open().drop_columns(["v"])
    refused = sql.fails(f"SELECT * FROM {view}")
    assert (view in refused.message, "'v'" in refused.message) == (True, True), refused.message
    sql.execute(f"DROP TABLE {table}")
    refused = sql.fails(f"SELECT * FROM {view}")
    assert (view in refused.message, table.name in refused.message) == (True, True), refused.message
    assert view in sql.column("SELECT table_name FROM information_schema.tables")
    assert view not in sql.column("SELECT table_name FROM information_schema.columns")
    assert table.name in sql.value(
        f"SELECT view_definition FROM information_schema.views WHERE table_name = '{view}'"
    )
    table.write(pairs([5]), "create")
    assert sql.value(f"SELECT * FROM {view}") == 50


def test_names_are_looked_up_where_the_creator_stood(lake, sql, view):
    sql.execute(f"CREATE DATABASE {view}_db")
    creator = lake.server.connect()
    sql.execute(f"CREATE TABLE {view}_t AS SELECT 'default' AS place")
    creator.execute(f"USE {view}_db")
    creator.execute(f"CREATE TABLE {view}_t AS SELECT 'other' AS place")
    creator.execute(f"CREATE VIEW lance.default.{view} AS SELECT place FROM {view}_t")
    assert sql.value(f"SELECT * FROM {view}") == "other"


def test_a_filter_reaches_the_index_behind_a_view(lake, sql, view):
    table = lake.table(pairs(range(1000)))
    table.open().create_scalar_index("id", "BTREE", name="by_id")
    sql.execute(f"CREATE VIEW {view} (k) AS SELECT * FROM {table}")
    assert "lanceScalarIndex=by_id" in sql.explain(f"SELECT v FROM {view} WHERE k = 7")


def test_a_view_may_hold_a_search_or_a_window(lake, sql, view):
    table = lake.name()
    sql.execute(f"CREATE TABLE {table} AS SELECT i AS id, [i, 0]::FLOAT[2] AS vec FROM range(9) r(i)")
    sql.execute(f"DELETE FROM {table} WHERE id = 4")
    search = f"vector_search(table => '{table}', query_vector => [4.1, 0], top_k => 2)"
    sql.execute(f"CREATE VIEW {view} AS SELECT id FROM {search}")
    sql.execute(f"CREATE VIEW {view}_gone AS SELECT id FROM {table}@incr(startVersion => 1)")
    assert sorted(sql.column(f"FROM {view}")) == [3, 5]
    assert sql.column(f"FROM {view}_gone") == [4]


def test_a_cycle_is_refused(sql, view):
    sql.execute(f"CREATE VIEW {view} AS SELECT 1 AS n")
    sql.execute(f"CREATE VIEW {view}_outer AS SELECT * FROM {view}")
    for source in (view, f"{view}_outer"):
        refused = sql.fails(f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM {source}")
        assert (refused.status, view in refused.message) == ("INVALID_ARGUMENT", True), refused.message
    assert sql.value(f"FROM {view}_outer") == 1


def test_views_nest_32_deep(sql, view):
    sql.execute(f"CREATE VIEW {view}_1 AS SELECT 1 AS n")
    for depth in range(2, 33):
        sql.execute(f"CREATE VIEW {view}_{depth} AS SELECT n + 1 AS n FROM {view}_{depth - 1}")
    assert sql.value(f"FROM {view}_32") == 32
    assert "32" in sql.fails(f"CREATE VIEW {view} AS FROM {view}_32").message.replace(f"{view}_32", "")


@pytest.mark.parametrize(
    "definition",
    [
        "AS SELECT * FROM missing",
        "AS SELECT missing FROM {t}",
        "AS SELECT * FROM {t} WHERE id = ?",
        "(a, b, c) AS SELECT * FROM {t}",
        "(a, a) AS SELECT * FROM {t}",
        "AS DELETE FROM {t}",
        "AS WITH x AS (SELECT 1) DELETE FROM {t}",
    ],
)
def test_a_bad_definition_is_not_stored(lake, sql, view, definition):
    table = lake.table(pairs([1]))
    refused = sql.fails(f"CREATE VIEW {view} {definition.format(t=table)}")
    assert refused.status in ("INVALID_ARGUMENT", "NOT_FOUND", "UNIMPLEMENTED")
    assert (view in sql.column("SHOW VIEWS"), table.version) == (False, 1)


def test_storage_keys_are_not_stored(lake, view):
    table, minio = lake.table(pairs([1]), "s3"), lake.bucket.minio
    sql = lake.serve({"allowed_locations": [lake.bucket.uri(), minio.endpoint]}).sql
    keys = lake.bucket.storage()
    source = (
        f's3("uri"="{table.uri}", "format"="lance", "s3.endpoint"="{minio.endpoint}", '
        '"s3.region"="us-east-1", '
        f'"s3.access_key"="{keys["aws_access_key_id"]}", "s3.secret_key"="{keys["aws_secret_access_key"]}")'
    )
    assert sql.value(f"SELECT id FROM {source}") == 1
    assert "key" in sql.fails(f"CREATE VIEW {view} AS SELECT * FROM {source}").message
    assert view not in sql.column("SHOW VIEWS")


def test_tables_and_views_share_their_names(lake, sql):
    table, named = lake.table(pairs([1])), lake.name()
    for statement in (f"CREATE VIEW {table} AS SELECT 1", f"CREATE OR REPLACE VIEW {table} AS SELECT 1"):
        assert sql.fails(statement).name == "ERR_ALREADY_EXISTS"
    assert "table" in sql.fails(f"DROP VIEW {table}").message
    sql.execute(f"CREATE VIEW {named} AS SELECT 7 AS id")
    for statement in (f"CREATE TABLE {named} (id INT)", f"CREATE OR REPLACE TABLE {named} (id INT)"):
        assert sql.fails(statement).name == "ERR_ALREADY_EXISTS"
    for mode in ("create", "replace", "create_append"):
        assert "view" in failure(lambda mode=mode: sql.ingest(named.name, pairs([1]), mode)).message
    assert "view" in sql.fails(f"ALTER TABLE {table} RENAME TO {named.name}").message
    assert not named.exists()

    named.write(pairs([8]), "create")
    assert sql.value(f"SELECT id FROM {named}") == 8
    assert sql.column("SHOW TABLES").count(named.name) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO {v} VALUES (2, 2)",
        "UPDATE {v} SET v = 0",
        "DELETE FROM {v}",
        "TRUNCATE {v}",
        "MERGE INTO {v} t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE",
        "ALTER TABLE {v} ADD COLUMN w INT",
        "CREATE INDEX i ON {v} (id)",
        "DROP TABLE {v}",
        "SELECT * FROM {v} FOR VERSION AS OF 1",
        "SELECT * FROM {v}@branch(dev)",
        "SELECT * FROM {v}@incr()",
        "SELECT * FROM lance_versions('{v}')",
        "SELECT * FROM full_text_search(table => '{v}', query => 'oak')",
    ],
)
def test_what_needs_a_table_says_that_this_is_a_view(lake, sql, view, statement):
    table = lake.table(pairs([1]))
    sql.execute(f"CREATE VIEW {view} AS SELECT * FROM {table}")
    assert "view" in sql.fails(statement.format(v=view)).message
    assert (sql.rows(f"FROM {view}"), table.version) == ([(1, 10)], 1)


def test_a_write_may_read_a_view_of_its_own_table(lake, sql, view):
    table = lake.table(pairs([1, 2]))
    sql.execute(f"CREATE VIEW {view} AS SELECT max(id) AS most FROM {table}")
    sql.execute(f"INSERT INTO {table} SELECT most + 1, 0 FROM {view}")
    sql.execute(f"UPDATE {table} SET v = most FROM {view} WHERE id < most")
    assert table.rows() == [(1, 3), (2, 3), (3, 0)]
    with sql.connection.cursor() as cursor:
        many = f"DELETE FROM {table} WHERE id = (SELECT most FROM {view}) AND v < ?"
        assert "view" in failure(lambda: cursor.executemany(many, [(9,), (9,)])).message
    assert table.ids() == [1, 2, 3]


@pytest.mark.parametrize("catalog", ["lance", "s3", "managed"])
def test_a_database_with_a_view_is_not_empty(sql, view, catalog):
    database = f"{catalog}.{view}"
    assert sql.fails(f"CREATE VIEW {database}.v AS SELECT 1").name == "ERR_DATABASE_NOT_FOUND"
    sql.execute(f"CREATE DATABASE {database}")
    sql.execute(f"CREATE VIEW {database}.v AS SELECT 1 AS n")
    assert sql.fails(f"DROP DATABASE {database}").status == "FAILED_PRECONDITION"
    assert sql.value(f"FROM {database}.v") == 1
    sql.execute(f"DROP VIEW {database}.v")
    sql.execute(f"DROP DATABASE {database}")
