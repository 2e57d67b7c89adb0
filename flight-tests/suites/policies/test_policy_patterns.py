"""Which tables and views a policy's pattern binds."""

import lance
import pytest

from harness.credentials import token
from suites.policies.tenants import DENIED, DOCS, OWN_DOCS, OWN_IDS, OWN_ROWS

ALL = "lance.default.*"
SPELLINGS = ["lance.default.DOCS", "lance.default.Do*", "lance.DEFAULT.docs", "lance.Def*.*S"]
ON_THE_VIEW = {
    "rows": {"rows": {"lance.default.shown": OWN_ROWS}},
    "hide": {"hide": {"lance.default.shown": ["email"]}},
    "another case": {"rows": {"lance.default.SHOWN": OWN_ROWS}},
    "any database": {"rows": {"lance.*.shown": OWN_ROWS}},
}


def bounded(pattern):
    return {"read": ["lance.*.*"], "rows": {pattern: OWN_ROWS}, "hide": {pattern: ["email"]}}


ROLES = {pattern: bounded(pattern) for pattern in (ALL, *SPELLINGS, "lance.work.mixed")} | {
    name: {"read": [ALL]} | policy for name, policy in ON_THE_VIEW.items()
}


@pytest.fixture(scope="module")
def views(admin):
    admin.execute("CREATE VIEW shown AS SELECT * FROM docs")
    admin.execute("CREATE VIEW counted AS SELECT count(*) AS n FROM shown")


@pytest.mark.parametrize("pattern", SPELLINGS)
def test_a_pattern_matches_in_any_letter_case(server, pattern):
    sql = server.connect(token=token(pattern, tenant="a"))
    assert sql.dicts("SELECT * FROM docs ORDER BY id") == OWN_DOCS.to_pylist()


def test_a_table_matches_in_any_letter_case(server, warehouse):
    lance.write_dataset(DOCS, warehouse / "work/Mixed.lance")
    sql = server.connect(token=token("lance.work.mixed", tenant="a"))
    for name in ('"Mixed"', "Mixed"):
        assert sql.dicts(f"SELECT * FROM work.{name} ORDER BY id") == OWN_DOCS.to_pylist()


def test_a_wildcard_holds_for_the_tables_of_a_view(server, views):
    sql = server.connect(token=token(ALL, tenant="a"))
    assert sql.dicts("SELECT * FROM shown ORDER BY id") == OWN_DOCS.to_pylist()
    assert sql.column("DESCRIBE shown") == OWN_DOCS.column_names
    assert sql.value("SELECT n FROM counted") == len(OWN_IDS)


@pytest.mark.parametrize("role", ON_THE_VIEW)
def test_a_policy_that_names_a_view_refuses_it(server, views, role):
    sql = server.connect(token=token(role, tenant="a"))
    for view in ("shown", "counted"):
        assert sql.fails(f"SELECT * FROM {view}").name == DENIED
