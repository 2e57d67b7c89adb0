"""A policy on a table whose columns have changed their types."""

import pytest

from harness.credentials import token
from suites.policies.tenants import DENIED, run, work_table

KINDS = ["MIN_DELTA", "DETAIL", "APPEND_ONLY"]
CREATE = "CREATE TABLE {t} (id INT, tenant TEXT, email TEXT, code TEXT)"
# What leaves only numbers in a column, and that column.
REPAIRS = {
    "hidden row deleted": ("DELETE FROM {t} WHERE id = 2", "code"),
    "hidden row updated": ("UPDATE {t} SET code = '2' WHERE id = 2", "code"),
    "hidden column": ("UPDATE {t} SET email = '0' WHERE id = 2 OR id = 3", "email"),
}


@pytest.fixture
def table(warehouse):
    return work_table(warehouse)


def changes(sql, table, kind, start, columns="_change_type, id, code"):
    window = f"startVersion => {start}, incrementType => '{kind}'"
    return sorted(sql.rows(f"SELECT {columns} FROM {table}@incr({window})"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("repair", REPAIRS)
def test_a_hidden_value_that_does_not_convert_is_no_error(admin, tenant, warehouse, repair, kind):
    """The changes are those of a table whose hidden values all convert."""
    statement, column = REPAIRS[repair]
    seen = []
    for hidden in ("secret", "99"):
        table = work_table(warehouse)
        rows = f"(1, 'a', '1', '1'), (2, 'b', '{hidden}', '{hidden}'), (3, 'a', '{hidden}', '3')"
        run(admin, table, CREATE, f"INSERT INTO {{t}} VALUES {rows}", statement)
        run(admin, table, f"ALTER TABLE {{t}} ALTER COLUMN {column} TYPE INT")
        run(
            admin,
            table,
            "UPDATE {t} SET code = '7' WHERE id = 1",
            "INSERT INTO {t} VALUES (4, 'a', '4', '4')",
        )
        seen.append([changes(tenant, table, kind, start) for start in (1, 2)])
    assert seen[0] == seen[1]
    assert all(4 in [id for _, id, _ in window] for window in seen[0])


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
def test_a_visible_value_that_does_not_convert_is_not_quoted(admin, tenant, table, kind):
    run(admin, table, CREATE, "INSERT INTO {t} VALUES (1, 'b', '', 'secret'), (2, 'a', '', 'mine')")
    run(admin, table, "DELETE FROM {t}", "ALTER TABLE {t} ALTER COLUMN code TYPE INT")
    failed = tenant.fails(f"SELECT * FROM {table}@incr(startVersion => 2, incrementType => '{kind}')")
    assert failed.status == "FAILED_PRECONDITION"
    assert ("secret" in failed.message, "mine" in failed.message) == (False, False)


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
def test_an_old_value_of_the_policys_column_is_not_quoted(admin, server, table, kind):
    run(admin, table, CREATE, "INSERT INTO {t} VALUES (1, '7', '', ''), (2, 'secret', '', '')")
    run(admin, table, "DELETE FROM {t} WHERE id = 2", "ALTER TABLE {t} ALTER COLUMN tenant TYPE INT")
    sql = server.connect(token=token("tenant", tenant=7))
    failed = sql.fails(f"SELECT * FROM {table}@incr(startVersion => 2, incrementType => '{kind}')")
    assert failed.status == "FAILED_PRECONDITION"
    assert "secret" not in failed.message


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("INT", "BIGINT"),
        ("TINYINT", "INT"),
        ("SMALLINT", "BIGINT"),
        ("INT UNSIGNED", "BIGINT"),
        ("INT UNSIGNED", "BIGINT UNSIGNED"),
    ],
)
def test_versions_from_before_the_policys_column_was_widened(admin, server, table, narrow, wide):
    run(
        admin,
        table,
        f"CREATE TABLE {{t}} (id INT, tenant {narrow}, email TEXT)",
        "INSERT INTO {t} VALUES (1, 7, 'x'), (2, 8, 'y')",
        "ALTER TABLE {t} CREATE BRANCH dev",
        f"ALTER TABLE {{t}} ALTER COLUMN tenant TYPE {wide}",
    )
    for claim, wanted in [(7, [(1, 7)]), ("7", [(1, 7)]), (2**32 + 7, [])]:
        sql = server.connect(token=token("tenant", tenant=claim))
        for selector in ("", " FOR VERSION AS OF 2", "@branch(dev)", "@incr(endVersion => 2)"):
            assert sql.rows(f"SELECT id, tenant FROM {table}{selector}") == wanted, (claim, selector)


def test_versions_from_before_it_was_narrowed_are_refused(admin, server, table):
    run(
        admin,
        table,
        "CREATE TABLE {t} (id INT, tenant BIGINT, email TEXT)",
        f"INSERT INTO {{t}} VALUES (1, 7, 'x'), (2, {2**32 + 7}, 'y')",
        "DELETE FROM {t} WHERE id = 2",
        "ALTER TABLE {t} ALTER COLUMN tenant TYPE INT",
    )
    sql = server.connect(token=token("tenant", tenant=7))
    assert sql.fails(f"SELECT id FROM {table} FOR VERSION AS OF 2").name == DENIED
