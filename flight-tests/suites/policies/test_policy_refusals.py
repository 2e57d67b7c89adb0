"""What cannot honour a policy is refused, even with every grant."""

import pyarrow as pa
import pytest

from harness.client import failure
from harness.credentials import token
from suites.policies import tenants
from suites.policies.tenants import DENIED, NOTES, OWN_ROWS, WORK

GRANTS = {"read": [WORK], "write": [WORK], "alter": [WORK]}
ROLES = {
    "rows": GRANTS | {"rows": {WORK: OWN_ROWS}},
    "hide": GRANTS | {"hide": {WORK: ["email"]}},
    "alters": {"alter": [WORK]},
}
REFUSED = [
    "EXPLAIN SELECT id FROM {t}",
    "EXPLAIN ANALYZE SELECT id FROM {t}",
    "EXPLAIN SELECT 1 WHERE EXISTS (SELECT 1 FROM {t})",
    "EXPLAIN SELECT id FROM {t}@incr()",
    "EXPLAIN SELECT id FROM full_text_search('{t}', column => 'tenant', query => 'a')",
    "EXPLAIN DELETE FROM {t} WHERE id = 1",
    "SELECT _rowid FROM {t}",
    "SELECT id FROM {t} WHERE _rowaddr = 2",
    "SELECT id FROM {t} TABLESAMPLE (50 PERCENT) REPEATABLE (1)",
    "DELETE FROM {t} WHERE _rowid = 2",
    "SELECT * FROM lance_table_stats('{t}')",
    "SELECT * FROM lance_versions('{t}')",
    "SELECT * FROM lance_tags('{t}')",
    "SELECT * FROM lance_branches('{t}')",
    "SELECT * FROM lance_properties('{t}')",
    'SELECT * FROM lance_index_entries("table"="{t}")',
    "SELECT * FROM lance_index_recall('{t}', 'by_id')",
    "SHOW INDEX FROM {t}",
    "SHOW CREATE TABLE {t}",
    "TRUNCATE TABLE {t}",
    "INSERT OVERWRITE {t} (id, tenant, v) SELECT 9, 'a', 0",
    "CREATE OR REPLACE TABLE {t} AS SELECT 9 AS id, 'a' AS tenant",
    "DROP TABLE {t}",
    "ALTER TABLE {t} RENAME TO {t}_free",
    "ALTER TABLE {t} RENAME COLUMN v TO w",
    "ALTER TABLE {t} ADD COLUMN w INT",
    "ALTER TABLE {t} DROP COLUMN v",
    "ALTER TABLE {t} CREATE TAG v1",
    "ALTER TABLE {t} CREATE BRANCH dev",
    "COMMENT ON TABLE {t} IS 'mine'",
    "RESTORE TABLE {t} TO VERSION AS OF 1",
    "OPTIMIZE TABLE {t}",
    "VACUUM {t}",
    "CREATE INDEX by_v ON {t} (v) USING BTREE",
    "DROP INDEX by_id ON {t}",
    "INSERT INTO {t} (id, tenant) VALUES (9, 'a') RETURNING id",
    "UPDATE {t} SET v = 0 RETURNING *",
    "DELETE FROM {t} RETURNING id",
]


@pytest.fixture(scope="module")
def table(warehouse):
    table = tenants.notes(warehouse)
    table.open().create_scalar_index("id", "BTREE", name="by_id")
    return table


@pytest.fixture(scope="module", params=["rows", "hide"])
def restricted(server, request):
    return server.connect(token=token(request.param, tenant="a"))


@pytest.fixture(autouse=True)
def nothing_changes(table):
    yield
    assert (table.version, table.rows()) == (2, NOTES)


@pytest.mark.parametrize("statement", REFUSED)
def test_a_statement(restricted, table, statement):
    assert restricted.fails(statement.format(t=table)).name == DENIED


def test_an_ingest_that_replaces(restricted, table):
    rows = pa.table({"id": [9], "tenant": ["a"]})
    assert (
        DENIED
        in failure(lambda: restricted.ingest(table.name, rows, "replace", db_schema_name="work")).message
    )


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE {t} SET v = 0 WHERE id = ?",
        "DELETE FROM {t} WHERE id = ?",
        "MERGE INTO {t} t USING (SELECT ?::BIGINT AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE",
    ],
)
def test_several_rows_of_parameters(restricted, table, statement):
    with restricted.connection.cursor() as cursor:
        assert DENIED in failure(lambda: cursor.executemany(statement.format(t=table), [(1,), (2,)])).message


@pytest.mark.parametrize(("role", "column"), [("rows", "tenant"), ("hide", "email")])
def test_a_role_that_only_alters_cannot_move_the_columns_of_another_roles_policy(server, table, role, column):
    sql = server.connect(token=token(role, "alters", tenant="a"))
    assert sql.fails(f"ALTER TABLE {table} RENAME COLUMN {column} TO free").name == DENIED
