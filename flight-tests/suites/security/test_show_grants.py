"""A caller can find out what it may do, and where."""

import pytest

from harness.credentials import token
from suites.security import world

NOTES = "lance.default.notes"
CLERK = {
    "read": [NOTES, "lance.payroll.*"],
    "write": [NOTES],
    "alter": ["lance.work.*"],
    "rows": {NOTES: "id = claim('desk')"},
    "hide": {NOTES: ["body"]},
}


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    roles = world.ROLES | {"clerk": CLERK, "payer": {"read": ["lance.payroll.*"]}}
    return serve_module(warehouse, config=world.config(roles=roles))


def test_it_lists_the_callers_own_roles(server):
    grants = server.connect(token=token("clerk", "reader", "undefined")).query("SHOW GRANTS")
    assert grants.column_names == ["role", "privilege", "object", "detail"]
    details = {(row["role"], row["privilege"], row["object"]): row["detail"] for row in grants.to_pylist()}
    assert set(details) == {
        ("clerk", "read", NOTES),
        ("clerk", "read", "lance.payroll.*"),
        ("clerk", "write", NOTES),
        ("clerk", "alter", "lance.work.*"),
        ("clerk", "rows", NOTES),
        ("clerk", "hide", NOTES),
        ("reader", "read", NOTES),
    }
    assert "claim('desk')" in details["clerk", "rows", NOTES]


def test_an_admin_and_a_caller_without_roles(server, admin):
    assert [row[:2] for row in admin.rows("SHOW GRANTS")] == [("admin", "admin")]
    assert server.connect(token=token()).rows("SHOW GRANTS") == []


@pytest.mark.parametrize("statement", ["SELECT * FROM salaries", "SHOW TABLES"])
def test_a_caller_in_the_wrong_database_is_told_its_own(server, statement):
    failed = server.connect(token=token("payer")).fails(statement)
    assert failed.name in ("ERR_DATABASE_NOT_FOUND", "ERR_TABLE_NOT_FOUND")
    assert ("payroll" in failed.message, "work" in failed.message) == (True, False), failed.message
