"""A policy holds on old versions, tags, branches and changes, whatever its columns were called there."""

import pyarrow as pa

from harness.subscription import Subscription
from suites.policies.tenants import DENIED, TENANT, run, work_table

OWN = [{"id": 1, "tenant": "a", "v": 10}, {"id": 3, "tenant": "a", "v": 30}]


def test_versions_tags_and_branches(admin, tenant, notes):
    run(admin, notes, "ALTER TABLE {t} CREATE TAG v1", "ALTER TABLE {t} CREATE BRANCH dev", "DELETE FROM {t}")
    for selector in (" FOR VERSION AS OF 1", "@tag(v1)", "@branch(dev)"):
        assert tenant.dicts(f"SELECT * FROM {notes}{selector} ORDER BY id") == OWN
        assert tenant.column(f"DESCRIBE {notes}{selector}") == ["id", "tenant", "v"]


def test_columns_are_followed_through_renames(admin, tenant, warehouse):
    """In version 1 the name `tenant` belongs to another column, which would allow the other row."""
    table = work_table(warehouse)
    table.write(
        pa.table({"id": [1, 2], "owner": ["a", "b"], "tenant": ["b", "a"], "mail": ["x", "y"]}), "create"
    )
    run(
        admin,
        table,
        "ALTER TABLE {t} CREATE BRANCH dev",
        "ALTER TABLE {t} RENAME COLUMN tenant TO guest",
        "ALTER TABLE {t} RENAME COLUMN owner TO tenant",
        "ALTER TABLE {t} RENAME COLUMN mail TO email",
    )
    for selector in (" FOR VERSION AS OF 1", "@branch(dev)"):
        assert tenant.dicts(f"SELECT * FROM {table}{selector}") == [{"id": 1, "owner": "a", "tenant": "b"}]
    [change] = tenant.dicts(f"SELECT * FROM {table}@incr(endVersion => 1)")
    assert (change["id"], "mail" in change) == (1, False)


def test_a_rename_on_a_branch_shows_nothing(admin, tenant, notes):
    run(
        admin,
        notes,
        "ALTER TABLE {t} CREATE BRANCH dev",
        "ALTER TABLE {t}@branch(dev) RENAME COLUMN email TO contact",
        "ALTER TABLE {t}@branch(dev) RENAME COLUMN tenant TO owner",
    )
    assert tenant.rows(f"SELECT * FROM {notes}@branch(dev) ORDER BY id") == [(1, "a", 10), (3, "a", 30)]


def test_an_earlier_column_of_a_hidden_name_is_hidden(admin, tenant, notes):
    run(admin, notes, "ALTER TABLE {t} DROP COLUMN email", "ALTER TABLE {t} ADD COLUMN email TEXT")
    assert tenant.dicts(f"SELECT * FROM {notes} FOR VERSION AS OF 1 ORDER BY id") == OWN


def test_a_version_without_the_policys_column_is_refused(admin, tenant, warehouse):
    table = work_table(warehouse)
    table.write(pa.table({"id": [1, 2], "email": ["x", "y"]}), "create")
    run(admin, table, "ALTER TABLE {t} ADD COLUMN tenant TEXT", "UPDATE {t} SET tenant = 'a' WHERE id = 1")
    assert tenant.column(f"SELECT id FROM {table}") == [1]
    assert tenant.fails(f"SELECT id FROM {table} FOR VERSION AS OF 1").name == DENIED
    assert tenant.fails(f"SELECT id FROM {table}@incr(endVersion => 1)").name == DENIED


def test_an_overwrite_that_moves_the_columns_opens_no_old_version(admin, server, notes):
    """An overwrite numbers its columns anew, so `tenant` and `email` may swap their ids."""
    notes.write(pa.table({"id": [5], "email": ["five@a"], "tenant": ["a"], "v": [50]}), "overwrite")
    client = server.connect_flight(token=TENANT)
    assert client.get(f"SELECT * FROM {notes}").to_pylist() == [{"id": 5, "tenant": "a", "v": 50}]
    try:
        assert client.get(f"SELECT * FROM {notes} FOR VERSION AS OF 1 ORDER BY id").to_pylist() == OWN
    except pa.ArrowException as error:
        assert DENIED in str(error)


def test_renaming_the_policys_column_closes_the_table(admin, tenant, notes):
    assert tenant.value(f"SELECT count(*) FROM {notes}") == 2
    run(admin, notes, "ALTER TABLE {t} RENAME COLUMN email TO contact")
    assert tenant.fails(f"SELECT * FROM {notes}").name == DENIED
    assert tenant.fails(f"SELECT * FROM {notes} FOR VERSION AS OF 1").name == DENIED


# A write, and what tenant `a` sees of it.
MOVES = [
    (
        "UPDATE {t} SET v = v + 1",
        [("update_after", 1), ("update_after", 3), ("update_before", 1), ("update_before", 3)],
    ),
    ("UPDATE {t} SET tenant = 'b' WHERE id = 1", [("update_before", 1)]),
    ("UPDATE {t} SET tenant = 'a' WHERE id = 2", [("update_after", 2)]),
    ("INSERT INTO {t} VALUES (5, 'a', 'x', 0), (6, 'b', 'y', 0)", [("insert", 5)]),
    ("DELETE FROM {t} WHERE id IN (1, 3, 4)", [("delete", 3)]),
]


def test_a_row_that_moves_in_or_out_shows_as_its_visible_half(admin, tenant, notes):
    for version, (write, seen) in enumerate(MOVES, 1):
        run(admin, notes, write)
        for kind in ("MIN_DELTA", "DETAIL"):
            window = f"startVersion => {version}, incrementType => '{kind}'"
            assert sorted(tenant.rows(f"SELECT _change_type, id FROM {notes}@incr({window})")) == seen


def test_a_subscription(admin, server, notes):
    with Subscription(server.uri, f"SUBSCRIBE TO {notes}", token=TENANT) as feed:
        assert feed.schema.names[:4] == ["id", "tenant", "v", "_change_type"]
        assert feed.changes("id") == [("insert", 1), ("insert", 3)]
        for write, seen in MOVES:
            run(admin, notes, write)
            assert feed.changes("id") == seen


def test_a_subscription_neither_names_a_hidden_column_nor_fails_on_a_hidden_row(server, tenant, notes):
    for clause in ("(email)", "WHERE email LIKE 'one%'"):
        assert tenant.fails(f"SUBSCRIBE TO {notes} {clause}").name == "ERR_INVALID_ARGUMENT"
    with Subscription(server.uri, f"SUBSCRIBE TO {notes} WHERE 10 / (id - 2) > 0", token=TENANT) as feed:
        assert feed.changes("id") == [("insert", 3)]
