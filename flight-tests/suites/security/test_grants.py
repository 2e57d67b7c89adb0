"""What each grant allows, and that a table without one looks missing however it is named."""

import itertools
import re

import lance
import pytest

from harness.client import Failure, failure
from harness.credentials import token
from harness.flight_sql import command, put
from harness.lake import pairs
from suites.security import world

# The reads that fail even for an admin, and how.
FAILING_READS = {
    "SELECT no_such_column FROM {t}": "ERR_INVALID_ARGUMENT: column 'no_such_column'",
    "SELECT * FROM {t} FOR VERSION AS OF 99": "ERR_SNAPSHOT_NOT_FOUND",
    'SELECT * FROM {t}@incr("endTimestamp"="2200-01-01")': "ERR_INCR_WINDOW_NOT_READY",
    'SELECT * FROM full_text_search("table"="notes", "query"="red", "filter"="id IN (SELECT id FROM {t})")': (
        "ERR_INVALID_ARGUMENT: filter: a filter cannot read other tables"
    ),
}
READS = [
    *FAILING_READS,
    "SELECT * FROM {t}",
    "SELECT count(*) FROM lance.default.{t}",
    "SELECT * FROM {t} WHERE false LIMIT 0",
    "SELECT (SELECT max(id) FROM {t})",
    "SELECT id FROM notes WHERE EXISTS (SELECT 1 FROM {t})",
    "SELECT id FROM notes ORDER BY (SELECT max(id) FROM {t})",
    "SELECT id FROM notes UNION SELECT id FROM {t}",
    "SELECT n.id FROM notes n JOIN {t} USING (id)",
    "WITH notes AS (SELECT * FROM {t}) SELECT * FROM notes",
    "WITH {t} AS (SELECT * FROM {t}) SELECT * FROM {t}",
    "SELECT * FROM (WITH {t} AS (SELECT 1 AS one) SELECT * FROM {t}) a, {t} b",
    "SELECT * FROM {t} FOR VERSION AS OF 1",
    "SELECT * FROM {t} FOR TIME AS OF '2200-01-01'",
    "SELECT * FROM {t}@tag(v1)",
    "SELECT * FROM {t}@branch(dev)",
    'SELECT * FROM {t}@incr("startVersion"="1")',
    "SELECT * FROM lance_versions('{t}')",
    "SELECT * FROM lance_tags('{t}')",
    "SELECT * FROM lance_branches('{t}')",
    'SELECT * FROM lance_index_entries("table"="{t}")',
    'SELECT * FROM vector_search("table"="{t}", "query_vector"="[1, 0]")',
    'SELECT * FROM full_text_search("table"="{t}", "query"="red")',
    'SELECT * FROM hybrid_search("table"="{t}", "query"="red", "query_vector"="[1, 0]")',
    "EXPLAIN SELECT * FROM {t}",
    "EXPLAIN ANALYZE SELECT * FROM {t}",
    "DESCRIBE {t}",
    "SHOW INDEX FROM {t}",
    "REFRESH TABLE {t}",
    "SHOW CREATE TABLE {t}",
]
CHANGES = [
    "INSERT INTO notes SELECT * FROM {t}",
    "DELETE FROM notes WHERE id IN (SELECT id FROM {t})",
    "UPDATE notes SET id = (SELECT max(id) FROM {t})",
    "MERGE INTO notes n USING {t} s ON n.id = s.id WHEN MATCHED THEN DELETE",
    "CREATE OR REPLACE TABLE notes AS SELECT * FROM {t}",
    "INSERT INTO {t} SELECT * FROM notes",
    "EXPLAIN DELETE FROM {t}",
    "TRUNCATE {t}",
    "CREATE TABLE {t} (id BIGINT)",
    "CREATE TABLE IF NOT EXISTS {t} (id BIGINT)",
    "CREATE OR REPLACE TABLE {t} (id BIGINT)",
    "DROP TABLE {t}",
    "DROP TABLE IF EXISTS {t}",
    "ALTER TABLE {t} DROP COLUMN body",
    "ALTER TABLE {t} DROP TAG v1",
    "DROP INDEX IF EXISTS words ON {t}",
    "OPTIMIZE TABLE {t}",
    "VACUUM {t} DRY RUN",
    "CREATE TABLE notes (LIKE {t})",
    "CREATE VIEW {t} AS SELECT 1 AS id",
    "DROP VIEW {t}",
    "COMMENT ON TABLE {t} IS 'x'",
    "DROP TABLE notes, {t}",
    "ALTER TABLE {t} RENAME TO notes",
    "ALTER TABLE notes RENAME TO {t}",
]


def outcome(client, sql, name):
    """All that a caller learns, with the name and the query id taken out."""
    try:
        return client.query(sql).to_pylist()
    except Exception as error:
        failed = Failure.of(error)
        return failed.status, re.sub(r"\(query \S+\)", "", failed.message).replace(name, "NAME")


@pytest.fixture(scope="module")
def owner(server):
    return server.connect_flight(token=token("owner"))


@pytest.fixture(scope="module")
def root(server):
    return server.connect_flight(token=token("admin"))


@pytest.mark.parametrize("sql", READS + CHANGES)
def test_a_hidden_table_looks_missing(owner, root, warehouse, sql):
    if sql in FAILING_READS:
        assert failure(lambda: root.query(sql.format(t="vault"))).message.startswith(FAILING_READS[sql])
    elif sql in READS:
        assert isinstance(allowed := outcome(root, sql.format(t="vault"), "vault"), list), allowed
    versions = [lance.dataset(warehouse / f"{name}.lance").version for name in ("notes", "vault")]
    hidden, missing = (outcome(owner, sql.format(t=name), name) for name in ("vault", "ghost"))
    assert hidden == missing
    assert isinstance(hidden, tuple) or "IF EXISTS" in sql
    assert [lance.dataset(warehouse / f"{name}.lance").version for name in ("notes", "vault")] == versions
    assert not (warehouse / "ghost.lance").exists()


@pytest.mark.parametrize(
    "sql", ["SELECT * FROM {d}.salaries", "SHOW TABLES FROM {d}", "DROP DATABASE {d}", "CREATE DATABASE {d}"]
)
def test_a_hidden_database_looks_missing(owner, sql):
    hidden, missing = (outcome(owner, sql.format(d=name), name) for name in ("payroll", "nowhere"))
    assert hidden == missing


def test_hints_and_spellings_give_no_hidden_name_away(reader, warehouse):
    for near in ("vaul", "VAULT", "payrol.salaries", "PAYROLL.salarie"):
        assert not re.search("vault|payroll", reader.fails(f"SELECT * FROM {near}").message)
    world.copy_table(warehouse, "Notes")
    assert reader.value("SELECT count(*) FROM NOTES") == 3
    assert reader.fails('SELECT * FROM "Notes"').status == "NOT_FOUND"


@pytest.mark.parametrize(
    "sql",
    [
        "SHOW DATABASES",
        "SHOW TABLES",
        "SELECT * FROM information_schema.tables",
        "SELECT * FROM information_schema.columns",
        "SELECT * FROM information_schema.schemata",
    ],
)
def test_listings_hold_only_what_is_granted(admin, reader, sql):
    assert re.search("vault|payroll", str(admin.rows(sql)))
    seen = str(reader.rows(sql))
    assert re.search("notes|default", seen)
    assert not re.search("vault|payroll|salaries", seen)


NEEDS = {
    "SELECT * FROM {t}": {"read"},
    "SELECT * FROM {t}@incr()": {"read"},
    "INSERT INTO {t} (id) VALUES (9)": {"write"},
    "INSERT INTO {t} SELECT * FROM {t}": {"read", "write"},
    "TRUNCATE {t}": {"write"},
    "UPDATE {t} SET id = 5": {"read", "write"},
    "DELETE FROM {t} WHERE id = 1": {"read", "write"},
    "MERGE INTO {t} t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE": {"read", "write"},
    "ALTER TABLE {t} ADD COLUMN extra BIGINT": {"alter"},
    "INSERT INTO {t} (id) VALUES (9) RETURNING id": {"read", "write"},
    "INSERT INTO {t} (id) VALUES (9) ON CONFLICT DO NOTHING": {"read", "write"},
    "ALTER TABLE {t} ADD COLUMN extra BIGINT AS (id)": {"read", "alter"},
    "ALTER TABLE {t} ALTER COLUMN id TYPE INT": {"read", "alter"},
    "ALTER TABLE {t} ALTER COLUMN id SET DEFAULT 1": {"alter"},
    "ALTER TABLE {t} RENAME TO renamed": {"read", "alter"},
    "COMMENT ON TABLE {t} IS 'x'": {"alter"},
    "CREATE OR REPLACE TABLE {t} (id BIGINT PRIMARY KEY)": {"alter"},
    "ALTER TABLE {t} CREATE TAG v2": {"alter"},
    "ALTER TABLE {t} CREATE BRANCH side": {"alter"},
    "RESTORE TABLE {t} TO VERSION AS OF 1": {"alter"},
    "OPTIMIZE TABLE {t}": {"alter"},
    "VACUUM {t}": {"alter"},
    "CREATE INDEX i ON {t} (id) USING BTREE": {"alter"},
    "DROP INDEX words ON {t}": {"alter"},
    "CREATE OR REPLACE TABLE {t} (id BIGINT)": {"alter"},
    "DROP TABLE {t}": {"alter"},
}
GRANTS = {"read", "write", "alter"}
numbers = itertools.count()


@pytest.mark.parametrize("sql", NEEDS)
def test_a_statement_needs_exactly_its_grants(server, warehouse, sql):
    name = f"t{next(numbers)}"
    path = world.copy_table(warehouse, f"work/{name}")
    files = sorted(path.rglob("*"))
    text = sql.format(t=f"work.{name}")
    for lacking in NEEDS[sql]:
        refused = server.connect(token=token(*GRANTS - {lacking})).fails(text)
        assert (refused.status, refused.name) == ("PERMISSION_DENIED", "ERR_PERMISSION_DENIED")
    assert sorted(path.rglob("*")) == files
    server.connect(token=token(*NEEDS[sql])).execute(text)


def test_ingest_needs_alter_to_create_and_write_to_append(server):
    def ingest(grant, mode):
        return server.connect(token=token(grant)).ingest("loaded", world.ROWS, mode, db_schema_name="work")

    assert failure(lambda: ingest("write", "create")).status == "PERMISSION_DENIED"
    assert failure(lambda: ingest("write", "create_append")).status == "PERMISSION_DENIED"
    assert ingest("alter", "create") == 3
    assert failure(lambda: ingest("write", "replace")).status == "PERMISSION_DENIED"
    assert failure(lambda: ingest("alter", "append")).status == "PERMISSION_DENIED"
    assert failure(lambda: ingest("alter", "create_append")).status == "PERMISSION_DENIED"
    assert ingest("write", "append") == 3


def test_a_key_is_checked_for_a_caller_who_may_only_write(server):
    server.connect(token=token("alter")).execute("CREATE TABLE work.keyed (id BIGINT PRIMARY KEY, v INT)")
    writer, insert = server.connect(token=token("write")), "INSERT INTO work.keyed VALUES (1, 1)"
    writer.execute(insert)
    assert writer.fails(insert).name == "ERR_DUPLICATE_KEY"
    options = {1: "on_conflict", 2: "update"}
    upsert = command("CommandStatementIngest", {1: {1: 2, 2: 2}, 2: "keyed", 3: "work", 1000: options})
    client = server.connect_flight(token=token("write"))
    assert failure(lambda: put(client, upsert, pairs([1]))).status == "PERMISSION_DENIED"


def test_locations_are_no_way_round_the_grants(admin, reader, warehouse):
    by_path = f'SELECT count(*) FROM local("file_path"="{warehouse}/vault.lance", "format"="lance")'
    create = (
        'CREATE CATALOG mine PROPERTIES ("type"="lance", "lance.catalog.type"="filesystem", '
        f'"warehouse"="{warehouse}")'
    )
    assert admin.value(by_path) == 3
    for sql in (by_path, create, "DROP CATALOG lance"):
        assert reader.fails(sql).status == "PERMISSION_DENIED"
