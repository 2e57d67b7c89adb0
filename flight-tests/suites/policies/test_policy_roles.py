"""What a condition means: claims, several roles, and a policy that does not fit its table."""

from datetime import UTC, datetime

import lance
import pyarrow as pa
import pytest

from harness.credentials import claims_of, token
from harness.server import run
from harness.wait import wait_until
from suites.policies.tenants import DENIED, DOCS, OWN_IDS, OWN_ROWS, READ, ROWS, TENANT, reader

CONDITIONS = {
    "number": ("id < claim('x')", 4, lambda row: row["id"] < 4),
    "fraction": ("id < claim('x')", 2.5, lambda row: row["id"] < 2.5),
    "boolean": ("claim('x') AND id < 3", True, lambda row: row["id"] < 3),
    "list": ("tenant = ANY(claim('x'))", ["b", "c"], lambda row: row["tenant"] in ("b", "c")),
    "numbers": ("id = ANY(claim('x'))", [5, 7], lambda row: row["id"] in (5, 7)),
    "empty list": ("tenant = ANY(claim('x'))", [], lambda _: False),
    "other case": ("TENANT = claim('x')", "b", lambda row: row["tenant"] == "b"),
    "text like SQL": ("tenant = claim('x')", "a' OR 'a' = 'a", lambda _: False),
    "subject": ("tenant = left(claim('sub'), 1)", None, lambda row: row["tenant"] == "a"),
    "missing": ("tenant = claim('x')", None, lambda _: False),
    "missing under NOT": ("NOT (tenant = claim('x'))", None, lambda _: False),
    "missing under IS NULL": ("claim('x') IS NULL", None, lambda _: False),
    "missing beside OR": ("id < 3 OR tenant = claim('x')", None, lambda _: False),
}
MISFITS = {
    "no such column": reader("department = 'x'"),
    "quoted in another case": reader("\"DEPARTMENT\" = 'x' OR \"TENANT\" = 'a'"),
    "no boolean": reader("vec"),
    "wrong type": reader("vec = DATE '2020-01-01'"),
    "no such function": reader("department(id)"),
    "no such hidden column": reader(None, "department"),
}
ROLES = (
    {name: reader(condition) for name, (condition, _, _) in CONDITIONS.items()}
    | MISFITS
    | {
        "own": reader(OWN_ROWS),
        "early": reader("id < 9", "email", "code"),
        "no email": reader(None, "email"),
        "whole": reader(),
        "elsewhere": {"read": ["lance.default.numbers"]},
        "twice": reader(OWN_ROWS) | {"rows": {READ: OWN_ROWS, "lance.*.docs": "id < 10"}},
        "by hidden": reader("email = 'user7@example.com'", "email"),
        "morning": {"read": ["lance.work.clock"], "rows": {"lance.work.clock": "extract(hour FROM at) < 12"}},
        "before": {"read": ["lance.work.clock"], "rows": {"lance.work.clock": "at < '2026-01-01 12:00:00'"}},
    }
)
IDS = "SELECT id FROM docs ORDER BY id"


@pytest.mark.parametrize("role", CONDITIONS)
def test_a_claim_is_a_value(server, role):
    _, value, allows = CONDITIONS[role]
    wanted = [row["id"] for row in DOCS.to_pylist() if allows(row)]
    assert server.connect(token=token(role, x=value)).column(IDS) == wanted


def test_claims_survive_settings(server):
    for sql in (server.connect(token=TENANT), server.connect(options={"username": "ada", "password": "pw"})):
        assert sql.column(IDS) == OWN_IDS
        sql.execute("SET time_zone = 'Asia/Tokyo'")
        sql.execute("USE lance.default")
        assert sql.column(IDS) == OWN_IDS


def test_the_token_command_takes_claims(server, tmp_path):
    line = ["token", "--config", server.config_path, "--subject", "eve", "--role", "tenant"]
    bearer = run(*line, "--claim", "tenant=a", "--claim", "sum=1=1", home=tmp_path).stdout.strip()
    assert {"tenant": "a", "sum": "1=1"}.items() <= claims_of(bearer).items()
    assert server.connect(token=bearer).column(IDS) == OWN_IDS
    for claim in ("sub=root", "exp=9999999999", "roles=admin", "iat=1", "tenant"):
        refused = run(*line, "--claim", claim, home=tmp_path)
        assert (refused.returncode != 0, refused.stdout) == (True, ""), claim


def test_statements_have_no_claim_function(tenant):
    assert "claim" in tenant.fails("SELECT claim('tenant')").message


@pytest.mark.parametrize("role", ["morning", "before"])
def test_a_condition_is_in_utc_whatever_the_sessions_zone(server, warehouse, role):
    times = pa.array([datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (6, 18)], pa.timestamp("us", "UTC"))
    lance.write_dataset(
        pa.table({"id": [6, 18], "at": times}), warehouse / "work/clock.lance", mode="overwrite"
    )
    for zone in ("UTC", "+09:00", "-09:00"):
        sql = server.connect(token=token(role), headers={"time-zone": zone})
        assert sql.column("SELECT id FROM work.clock") == [6], zone


def test_the_entries_of_one_role_all_hold(server):
    sql = server.connect(token=token("twice", tenant="a"))
    assert sql.column(IDS) == [0, 3, 6, 9]
    assert sql.value("SELECT count(*) FROM drafts") == len(OWN_IDS)


def test_a_condition_may_read_a_hidden_column(server):
    [row] = server.connect(token=token("by hidden")).dicts("SELECT * FROM docs")
    assert (row["id"], "email" in row) == (7, False)


def test_a_value_shows_if_one_role_allows_both_its_row_and_its_column(server):
    sql = server.connect(token=token("tenant", "early", tenant="a"))
    wanted = [(id, str(id) if id in OWN_IDS else None) for id in sorted({*OWN_IDS, *range(9)})]
    assert sql.rows("SELECT id, code FROM docs ORDER BY id") == wanted
    assert "email" not in sql.column("DESCRIBE docs")
    assert sql.column("SELECT id FROM docs WHERE code IS NULL ORDER BY id") == [1, 2, 4, 5, 7, 8]
    assert sql.column("SELECT id FROM docs WHERE code = 'secret7'") == []
    assert sql.rows("SELECT code FROM docs WHERE id = 7") == [(None,)]
    assert sql.value("SELECT max(CAST(code AS INT)) FROM docs") == max(OWN_IDS)
    assert sql.rows("SELECT id, code FROM docs@incr() ORDER BY id") == wanted


def test_all_rows_of_one_role_and_all_columns_of_another_are_not_everything(server):
    sql = server.connect(token=token("own", "no email", tenant="a"))
    assert sql.rows("SELECT count(*), count(email) FROM docs") == [(ROWS, len(OWN_IDS))]


def test_a_missing_claim_leaves_the_other_roles(server):
    assert server.connect(token=token("own", "early")).rows("SELECT count(*), count(email) FROM docs") == [
        (9, 0)
    ]


@pytest.mark.parametrize("role", ["whole", "admin"])
def test_a_role_without_a_policy_lifts_all(server, role):
    sql = server.connect(token=token("tenant", role, tenant="a"))
    assert sql.value("SELECT count(email) FROM docs") == ROWS
    assert "docs" in sql.explain("SELECT _rowid FROM docs")


def test_a_role_without_a_grant_on_the_table_changes_nothing(server):
    assert server.connect(token=token("tenant", "elsewhere", tenant="a")).column(IDS) == OWN_IDS
    assert server.connect(token=token("elsewhere")).fails(IDS).status == "NOT_FOUND"


@pytest.mark.parametrize("role", MISFITS)
def test_a_policy_that_does_not_fit_gives_nothing(server, role):
    sql = server.connect(token=token(role))
    for query in (IDS, "SELECT count(*) FROM docs", "SELECT * FROM docs@incr()"):
        refused = sql.fails(query)
        assert refused.name == DENIED
        assert "department" not in refused.message.lower()
    assert sql.value("SELECT count(*) FROM numbers") == 10
    assert server.connect(token=token(role, "own", tenant="a")).column(IDS) == OWN_IDS


def test_the_log_says_why_it_does_not_fit(server):
    before = len(server.log)
    server.connect(token=token("no such column")).fails(IDS)
    wait_until(lambda: "department" in server.log[before:], "the cause to be logged")
