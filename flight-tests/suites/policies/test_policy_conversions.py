"""A claim does not convert the column beside it, and a condition that fails tells of no row."""

import pyarrow as pa
import pytest

from harness.credentials import token
from harness.wait import wait_until
from suites.policies.tenants import DENIED, OWN_ROWS, WORK, work_table

CONDITIONS = {
    "equal": OWN_ROWS,
    "reversed": "claim('tenant') = tenant",
    "in": "tenant IN (claim('tenant'), 'nobody')",
    "any": "tenant = ANY(claim('tenant'))",
    "with a number": "tenant = claim('tenant') AND id < claim('below')",
    "with arithmetic": "tenant = claim('tenant') AND id < claim('below') + 1",
    "with a flag": "tenant = claim('tenant') AND claim('active')",
    "cast": "CAST(tenant AS INT) = claim('tenant')",
    "cast within": "id >= 0 AND abs(CAST(tenant AS INT)) = claim('tenant')",
    "division": "7 / (length(tenant) % 6) = claim('tenant')",
}
ROLES = {name: {"read": [WORK], "write": [WORK], "rows": {WORK: test}} for name, test in CONDITIONS.items()}
FAILING = ["cast", "cast within", "division"]
TENANTS = ["7", "07", "7.0", " 7", "true", "t", "1", "1.5", "1.50", "secret"]
READS = [
    "SELECT id FROM {t}",
    "SELECT id FROM {t} WHERE id % 100 = id",
    "SELECT id FROM {t}@incr()",
    "SELECT id FROM vector_search('{t}', query_vector => [0, 1])",
    "SELECT id FROM full_text_search('{t}', column => 'body', query => 'oak')",
]
WRITES = [
    "UPDATE {t} SET body = 'elm'",
    "MERGE INTO {t} t USING (VALUES (0), (1)) s(n) ON id = n WHEN MATCHED THEN UPDATE SET body = 'ash'",
    "DELETE FROM {t}",
]


def shared(warehouse, tenants):
    table, ids = work_table(warehouse), range(len(tenants))
    vectors = pa.array([[id, 1] for id in ids], pa.list_(pa.float32(), 2))
    rows = pa.table({"id": ids, "tenant": tenants, "body": ["oak"] * len(ids), "vec": vectors})
    table.write(rows, "create", enable_stable_row_ids=True)
    return table


@pytest.mark.parametrize(
    ("role", "claim", "wanted"),
    [
        ("equal", 7, ["7"]),
        ("equal", 1.5, ["1.5"]),
        ("equal", True, ["true"]),
        ("reversed", 7, ["7"]),
        ("in", 7, ["7"]),
        ("any", [7, 1], ["7", "1"]),
        ("any", [True], ["true"]),
        ("with a number", 7, ["7"]),
        ("with arithmetic", 7, ["7"]),
        ("with a flag", 7, ["7"]),
    ],
    ids=str,
)
def test_a_claim_beside_text_is_text(server, warehouse, role, claim, wanted):
    table = shared(warehouse, TENANTS)
    sql = server.connect(token=token(role, tenant=claim, below=100, active=True))
    for query in READS:
        assert [TENANTS[id] for id in sorted(sql.column(query.format(t=table)))] == wanted, query
    assert sql.value(f"DELETE FROM {table}") == len(wanted)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.dictionary(pa.int32(), pa.string())], ids=str)
def test_other_kinds_of_text(server, warehouse, kind):
    table = shared(warehouse, pa.array(TENANTS).cast(kind))
    for query in READS:
        assert server.connect(token=token("equal", tenant=7)).column(query.format(t=table)) == [0], query


@pytest.mark.parametrize(("role", "claim"), [("equal", 7), ("any", [7])], ids=str)
def test_a_written_row_has_the_claims_very_text(server, warehouse, role, claim):
    table, sql = shared(warehouse, TENANTS), server.connect(token=token(role, tenant=claim))
    for tenant in ("07", "7.0", "x"):
        assert sql.fails(f"INSERT INTO {table} (id, tenant) VALUES (20, '{tenant}')").name == DENIED
        assert sql.fails(f"UPDATE {table} SET tenant = '{tenant}'").name == DENIED
    assert sql.value(f"INSERT INTO {table} (id, tenant) VALUES (20, '7')") == 1


@pytest.mark.parametrize("statement", [*READS, *WRITES, "SELECT count(*) FROM {t}", "SUBSCRIBE TO {t}"])
@pytest.mark.parametrize("role", FAILING)
def test_a_condition_that_fails_on_a_row_is_a_refusal(server, warehouse, role, statement):
    table = shared(warehouse, ["7", "secret"])
    client = server.connect_flight(token=token(role, tenant=7))
    refused = client.fails(lambda: client.query(statement.format(t=table)))
    assert refused.message.startswith(DENIED)
    assert "secret" not in refused.message
    assert table.versions == [1]


def test_the_log_says_why_it_failed(server, warehouse):
    table = shared(warehouse, ["7", "no number"])
    server.connect(token=token("cast", tenant=7)).fails(f"SELECT id FROM {table}")
    wait_until(lambda: "no number" in server.log, "the cause to be logged")


@pytest.mark.parametrize("role", FAILING)
def test_a_condition_that_could_fail_works_while_it_does_not(server, warehouse, role):
    table, sql = shared(warehouse, ["7", "80", None]), server.connect(token=token(role, tenant=7))
    for query in READS:
        assert sql.column(query.format(t=table)) == [0], query
    for statement in (*WRITES, "INSERT INTO {t} (id, tenant) VALUES (3, '7')"):
        assert sql.value(statement.format(t=table)) == 1, statement
    for tenant in ("80", "secret"):
        assert sql.fails(f"INSERT INTO {table} (id, tenant) VALUES (4, '{tenant}')").name == DENIED
    assert table.ids() == [1, 2, 3]
