"""A write touches only the rows that its policy allows, and leaves only such rows."""

import pyarrow as pa
import pytest

from harness.client import failure
from harness.credentials import token
from suites.policies.tenants import DENIED, NOTES, OWN_ROWS, WORK, work_table

ONE, TWO, THREE, FOUR = NOTES
ROLES = {
    "sees all": {"read": [WORK]},
    "writes all": {"write": [WORK]},
    "sees own": {"read": [WORK], "rows": {WORK: OWN_ROWS}},
    "writes own": {"write": [WORK], "rows": {WORK: OWN_ROWS}},
    "b without v": {"read": [WORK], "write": [WORK], "rows": {WORK: "tenant = 'b'"}, "hide": {WORK: ["v"]}},
    "b": {"read": [WORK], "write": [WORK], "rows": {WORK: "tenant = 'b'"}, "hide": {WORK: ["email"]}},
}
MERGE = "MERGE INTO {t} t USING (VALUES (1), (2)) s (id) ON t.id = s.id "
# A write, its count, and the rows that it leaves.
ALLOWED = [
    ("INSERT INTO {t} VALUES (5, 'a', 50)", 1, [*NOTES, (5, "a", None, 50)]),
    ("INSERT INTO {t} (tenant, id) VALUES ('a', 5)", 1, [*NOTES, (5, "a", None, None)]),
    (
        "INSERT INTO {t} SELECT id + 10, tenant, v FROM {t}",
        2,
        [*NOTES, (11, "a", None, 10), (13, "a", None, 30)],
    ),
    ("UPDATE {t} SET v = 0", 2, [(1, "a", "one@a", 0), TWO, (3, "a", "three@a", 0), FOUR]),
    ("UPDATE {t} SET v = 0 WHERE id = 2", 0, NOTES),
    ("UPDATE {t} SET tenant = 'a' WHERE id <> 1", 1, NOTES),
    (
        "UPDATE {t} SET v = (SELECT max(v) FROM {t}) WHERE id = 1",
        1,
        [(1, "a", "one@a", 30), TWO, THREE, FOUR],
    ),
    ("UPDATE {t} SET v = 6 / (id - 2) WHERE 6 / (id - 4) = -6", 1, [ONE, TWO, (3, "a", "three@a", 6), FOUR]),
    ("DELETE FROM {t}", 2, [TWO, FOUR]),
    ("DELETE FROM {t} WHERE id = 2", 0, NOTES),
    ("DELETE FROM {t} WHERE 6 / (id - 2) > 0", 1, [ONE, TWO, FOUR]),
    (MERGE + "WHEN MATCHED THEN DELETE", 1, [TWO, THREE, FOUR]),
    (MERGE + "WHEN NOT MATCHED BY SOURCE THEN DELETE", 1, [ONE, TWO, FOUR]),
    (
        MERGE + "WHEN MATCHED THEN UPDATE SET v = 0 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'a', 0)",
        2,
        [(1, "a", "one@a", 0), (2, "a", None, 0), TWO, THREE, FOUR],
    ),
    (
        "MERGE INTO {t} t USING (VALUES (1, 'a', 0), (5, 'a', 0)) s (id, tenant, v) ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
        2,
        [(1, "a", "one@a", 0), TWO, THREE, FOUR, (5, "a", None, 0)],
    ),
]
OUTSIDE = [
    "INSERT INTO {t} VALUES (5, 'a', 0), (6, 'b', 0)",
    "INSERT INTO {t} (id) VALUES (5)",
    "INSERT INTO {t} SELECT id, 'b', v FROM {t}",
    "UPDATE {t} SET tenant = 'b' WHERE id = 1",
    "UPDATE {t} SET tenant = CASE WHEN id = 1 THEN 'a' END",
    MERGE + "WHEN MATCHED THEN UPDATE SET tenant = 'b'",
    MERGE + "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'b', 0)",
    MERGE + "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET tenant = 'b'",
]
NAMING = [
    "INSERT INTO {t} (id, tenant, email) VALUES (5, 'a', 'x')",
    "INSERT INTO {t} VALUES (5, 'a', 'x', 0)",
    "UPDATE {t} SET email = 'x'",
    "UPDATE {t} SET v = length(email)",
    "DELETE FROM {t} WHERE email LIKE 'one%'",
    MERGE + "WHEN MATCHED AND t.email LIKE 'one%' THEN DELETE",
    MERGE + "WHEN MATCHED THEN UPDATE SET email = 'x'",
]


@pytest.mark.parametrize(("statement", "count", "left"), ALLOWED, ids=[case[0] for case in ALLOWED])
def test_a_write_within_the_policy(tenant, notes, statement, count, left):
    assert tenant.value(statement.format(t=notes)) == count
    assert notes.rows() == left


@pytest.mark.parametrize("statement", OUTSIDE)
def test_one_row_outside_the_policy_refuses_the_write(tenant, notes, statement):
    assert tenant.fails(statement.format(t=notes)).name == DENIED
    assert notes.versions == [1]


@pytest.mark.parametrize("statement", NAMING)
def test_a_hidden_column_cannot_be_named(tenant, notes, statement):
    assert tenant.fails(statement.format(t=notes)).name == "ERR_INVALID_ARGUMENT"
    assert notes.versions == [1]


def test_an_error_suggests_no_hidden_column(tenant, notes):
    for statement in ("INSERT INTO {t} (emaik) VALUES ('x')", "UPDATE {t} SET emaik = 'x'"):
        assert "email" not in tenant.fails(statement.format(t=notes)).message


def test_an_ingest(tenant, notes):
    def append(mode="append", **columns):
        return tenant.ingest(notes.name, pa.table(columns), mode, db_schema_name="work")

    for mode in ("append", "create_append"):
        assert DENIED in failure(lambda mode=mode: append(mode, id=[5, 6], tenant=["a", "b"])).message
    assert DENIED in failure(lambda: append(id=[5])).message
    assert "ERR_INVALID_ARGUMENT" in failure(lambda: append(id=[5], tenant=["a"], email=["x"])).message
    assert "email" not in failure(lambda: append(id=[5], tenant=["a"], emaik=["x"])).message
    assert notes.versions == [1]
    assert append(id=[5], tenant=["a"]) == 1
    assert notes.rows() == [*NOTES, (5, "a", None, None)]


def test_parameters(tenant, notes):
    insert = f"INSERT INTO {notes} VALUES (?, ?, 0)"
    with tenant.connection.cursor() as cursor:
        assert DENIED in failure(lambda: cursor.executemany(insert, [(5, "a"), (6, "b")])).message
        cursor.executemany(insert, [(5, "a"), (6, "a")])
    assert tenant.fails(insert, (7, "b")).name == DENIED
    assert [tenant.value(f"DELETE FROM {notes} WHERE id = ?", (id,)) for id in (1, 2)] == [1, 0]
    assert notes.ids() == [2, 3, 4, 5, 6]


def test_a_branch(admin, tenant, notes):
    admin.execute(f"ALTER TABLE {notes} CREATE BRANCH dev")
    assert tenant.fails(f"INSERT INTO {notes}@branch(dev) VALUES (5, 'b', 0)").name == DENIED
    tenant.execute(f"DELETE FROM {notes}@branch(dev)")
    assert notes.on("dev").rows() == [TWO, FOUR]


def test_without_its_claim_a_caller_writes_nothing(server, notes):
    sql = server.connect(token=token("tenant"))
    assert sql.fails(f"INSERT INTO {notes} VALUES (5, NULL, 0)").name == DENIED
    assert sql.value(f"DELETE FROM {notes}") == 0


def test_defaults_fill_hidden_columns_and_are_checked(admin, server, tenant, warehouse):
    table = work_table(warehouse)
    admin.execute(f"CREATE TABLE {table} (id BIGINT, tenant TEXT DEFAULT 'a', email TEXT DEFAULT 'none')")
    insert = f"INSERT INTO {table} (id) VALUES (1)"
    tenant.execute(insert)
    assert server.connect(token=token("tenant", tenant="b")).fails(insert).name == DENIED
    assert table.rows() == [(1, "a", "none")]


def keyed(admin, warehouse, key):
    table = work_table(warehouse)
    admin.execute(f"CREATE TABLE {table} (id BIGINT, tenant TEXT, email TEXT, v BIGINT, PRIMARY KEY ({key}))")
    admin.execute(f"INSERT INTO {table} VALUES {ONE}, {TWO}")
    return table


def test_a_key_without_the_policys_column_takes_no_new_values(admin, tenant, warehouse):
    """The answer is the same for the hidden key 2 and the free key 9."""
    table = keyed(admin, warehouse, "id")
    for id in (2, 9):
        for statement in (
            f"INSERT INTO {table} VALUES ({id}, 'a', 0)",
            f"INSERT INTO {table} VALUES ({id}, 'a', 0) ON CONFLICT DO NOTHING",
            f"INSERT OR REPLACE INTO {table} VALUES ({id}, 'a', 0)",
            f"UPDATE {table} SET id = {id}",
        ):
            assert tenant.fails(statement).name == DENIED, statement
    assert tenant.value(f"UPDATE {table} SET v = 0") == 1
    assert table.rows() == [(1, "a", "one@a", 0), TWO]


def test_a_key_with_the_policys_column(admin, tenant, warehouse):
    table = keyed(admin, warehouse, "tenant, id")
    upsert = f"INSERT INTO {table} VALUES (?, ?, 7) ON CONFLICT (tenant, id) DO UPDATE SET v = excluded.v"
    tenant.execute(f"INSERT INTO {table} VALUES (2, 'a', 0)")
    tenant.execute(upsert, (1, "a"))
    assert tenant.fails(f"INSERT INTO {table} VALUES (1, 'a', 0)").name == "ERR_DUPLICATE_KEY"
    for id in (2, 9):
        assert tenant.fails(f"INSERT INTO {table} VALUES ({id}, 'b', 0)").name == DENIED
        assert (
            tenant.fails(f"INSERT INTO {table} VALUES ({id}, 'b', 0) ON CONFLICT DO NOTHING").name == DENIED
        )
        assert tenant.fails(upsert, (id, "b")).name == DENIED
    with tenant.connection.cursor() as cursor:
        assert DENIED in failure(lambda: cursor.executemany(upsert, [(1, "a"), (5, "a")])).message
    assert table.rows() == [(1, "a", "one@a", 7), (2, "a", None, 0), TWO]


def test_a_key_with_a_hidden_column_takes_no_new_values(admin, tenant, warehouse):
    """The answer is the same whether the hidden parts of two keys are equal or not."""
    table = work_table(warehouse)
    columns = "id INT, tenant TEXT, email TEXT DEFAULT 'x', v INT"
    admin.execute(f"CREATE TABLE {table} ({columns}, PRIMARY KEY (tenant, id, email))")
    admin.execute(f"INSERT INTO {table} VALUES (1, 'a', 'x', 0), (2, 'a', 'x', 0), (3, 'a', 'y', 0)")
    for id in (2, 3):
        for statement in (
            f"UPDATE {table} SET id = 1 WHERE id = {id}",
            f"INSERT INTO {table} VALUES ({id}, 'a', 0)",
            f"INSERT INTO {table} VALUES ({id}, 'a', 0) ON CONFLICT DO NOTHING",
            f"INSERT OR REPLACE INTO {table} VALUES ({id}, 'a', 0)",
        ):
            assert tenant.fails(statement).name == DENIED, statement
    assert tenant.value(f"UPDATE {table} SET v = 1") == 3
    assert tenant.value(f"DELETE FROM {table} WHERE id = 3") == 1


def test_roles_that_hide_the_same_write_the_union_of_their_rows(server, notes):
    sql = server.connect(token=token("tenant", "b", tenant="a"))
    assert sql.fails(f"INSERT INTO {notes} VALUES (5, 'c', 0)").name == DENIED
    assert sql.value(f"DELETE FROM {notes}") == 3
    assert notes.rows() == [FOUR]


def attempt(server, roles, statement):
    """For writes that the server may either narrow or refuse."""
    try:
        server.connect_flight(token=token(*roles, tenant="a")).query(statement)
    except pa.ArrowException as error:
        assert DENIED in str(error) or "ERR_INVALID_ARGUMENT" in str(error)


@pytest.mark.parametrize("roles", [("sees all", "writes own"), ("sees own", "writes all")], ids=str)
def test_a_change_needs_both_the_right_to_read_a_row_and_to_write_it(server, notes, roles):
    attempt(server, roles, f"UPDATE {notes} SET v = 0")
    attempt(server, roles, f"DELETE FROM {notes}")
    assert {TWO, FOUR} <= set(notes.rows())


def test_reading_everything_does_not_widen_an_insert(server, notes):
    sql = server.connect(token=token("sees all", "writes own", tenant="a"))
    assert sql.fails(f"INSERT INTO {notes} VALUES (5, 'b', 'x', 0)").name == DENIED


def test_roles_that_hide_different_columns_write_no_value_that_they_hide(server, notes):
    attempt(server, ("tenant", "b without v"), f"UPDATE {notes} SET v = 0")
    attempt(server, ("tenant", "b without v"), f"UPDATE {notes} SET email = 'x'")
    attempt(server, ("tenant", "b without v"), f"UPDATE {notes} SET id = id")
    one, two, three, four = notes.rows()
    assert (one[2], two[3], three[2], four) == (ONE[2], TWO[3], THREE[2], FOUR)
