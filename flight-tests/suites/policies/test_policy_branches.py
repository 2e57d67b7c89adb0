"""On a branch, a policy follows its columns through renames on either side."""

import pyarrow as pa
import pytest

from suites.policies.tenants import run, work_table

# Following the name `tenant` or `email` after a swap would show row 2, or an address.
ROWS = pa.table(
    {"id": [1, 2], "tenant": ["a", "b"], "guest": ["b", "a"], "email": ["@", "@"], "note": ["n", "n"]}
)
BRANCHES = {
    "dev": ["ALTER TABLE {t} CREATE BRANCH dev"],
    "twig": ["ALTER TABLE {t} CREATE BRANCH dev", "ALTER TABLE {t}@branch(dev) CREATE BRANCH twig"],
}


def rename(old, new):
    return f"ALTER TABLE {{t}} RENAME COLUMN {old} TO {new}"


def swap(one, other):
    return [rename(one, "spare"), rename(other, one), rename("spare", other)]


SWAP = swap("tenant", "guest") + swap("email", "note")
# The names that the table starts with, and what `main` and the branch then do.
HISTORIES = {
    "renamed on the branch": (ROWS.column_names, [], [rename("tenant", "org"), rename("email", "mail")]),
    "swapped on the branch": (ROWS.column_names, [], SWAP),
    "renamed on main": (
        ["id", "org", "guest", "mail", "note"],
        [rename("org", "tenant"), rename("mail", "email")],
        [],
    ),
    "swapped on main": (["id", "guest", "tenant", "note", "email"], SWAP, []),
    "on both": (
        ["id", "guest", "tenant", "note", "email"],
        SWAP,
        [rename("guest", "org"), rename("note", "mail")],
    ),
}


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["shared files", "rewritten"])
@pytest.mark.parametrize("branch", BRANCHES)
@pytest.mark.parametrize("history", HISTORIES)
def test_columns_are_followed(admin, tenant, warehouse, history, branch, is_rewritten):
    names, on_main, on_branch = HISTORIES[history]
    table = work_table(warehouse)
    table.write(ROWS.rename_columns(names), "create")
    run(admin, table, *BRANCHES[branch], *on_main)
    fork = f"{table}@branch({branch})"
    run(admin, fork, *on_branch)
    if is_rewritten:
        for side in (table, fork):
            run(admin, side, "UPDATE {t} SET id = id + 10", "UPDATE {t} SET id = id - 10")
    # After a swap the note has the hidden name, and is hidden too.
    note = () if SWAP in (on_main, on_branch) else ("n",)
    assert tenant.rows(f"SELECT * FROM {fork}") == [(1, "a", "b", *note)]
    assert tenant.rows(f"SELECT * FROM {table}") == [(1, "a", "b", "n")]
    assert tenant.value(f"DELETE FROM {fork}") == 1
    assert admin.column(f"SELECT id FROM {fork}") == [2]


def test_a_swap_on_the_branch_in_between(admin, tenant, warehouse):
    table = work_table(warehouse)
    table.write(ROWS, "create")
    run(admin, table, "ALTER TABLE {t} CREATE BRANCH dev", "UPDATE {t} SET id = id + 10")
    run(
        admin,
        f"{table}@branch(dev)",
        *SWAP,
        "UPDATE {t} SET id = id + 20",
        "ALTER TABLE {t} CREATE BRANCH twig",
    )
    run(admin, f"{table}@branch(twig)", "UPDATE {t} SET id = id + 30")
    assert tenant.rows(f"SELECT * FROM {table}@branch(twig)") == [(51, "a", "b")]


def test_a_new_column_of_the_hidden_name_does_not_uncover_the_old(admin, tenant, notes):
    fork = f"{notes}@branch(dev)"
    run(admin, notes, "ALTER TABLE {t} CREATE BRANCH dev")
    run(admin, fork, rename("email", "old"), "ALTER TABLE {t} ADD COLUMN email TEXT")
    assert tenant.column(f"DESCRIBE {fork}") == ["id", "tenant", "v"]
    run(admin, fork, "UPDATE {t} SET email = lower(old)")
    assert tenant.column(f"DESCRIBE {fork}") == ["id", "tenant", "v"]


@pytest.mark.parametrize("on_main", [[], ["ALTER TABLE {t} ADD COLUMN extra INT"]], ids=["", "main grew"])
@pytest.mark.parametrize(
    "on_branch",
    [
        [rename("email", "old"), "ALTER TABLE {t} ALTER COLUMN old TYPE BLOB"],
        ["ALTER TABLE {t} ALTER COLUMN email TYPE BLOB", rename("email", "old")],
    ],
    ids=["renamed first", "converted first"],
)
def test_a_hidden_column_stays_hidden_under_another_name_and_type(admin, tenant, notes, on_branch, on_main):
    """A converted column gets a new id, which `main` may give to a column of its own."""
    fork = f"{notes}@branch(dev)"
    run(admin, notes, "ALTER TABLE {t} CREATE BRANCH dev", *on_main)
    run(admin, fork, *on_branch, "ALTER TABLE {t} ADD COLUMN email TEXT")
    assert tenant.column(f"DESCRIBE {fork}") == ["id", "tenant", "v"]
