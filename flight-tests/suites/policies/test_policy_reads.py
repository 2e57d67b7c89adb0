"""Under a policy, each way to read gives what it gives on a copy with only the allowed rows and columns."""

import pyarrow as pa
import pytest

from harness.credentials import token
from harness.flight_sql import bind, command, prepare
from harness.lake import bag, tuples
from suites.policies.tenants import DOCS, OWN_DOCS, OWN_IDS, ROWS, SHARED, TENANT, told

QUERIES = [
    "SELECT * FROM {t}",
    "SELECT t.* FROM {t} t ORDER BY id DESC LIMIT 5 OFFSET 2",
    "SELECT count(*) FROM {t}",
    "SELECT count(*) FROM (SELECT 1 FROM {t} LIMIT 300)",
    "SELECT min(id), max(id), max(code), count(DISTINCT tenant) FROM {t}",
    "SELECT * FROM {t} WHERE id = 6",
    "SELECT * FROM {t} WHERE id = 7",
    "SELECT id FROM {t} WHERE id IN (6, 7, 8, 9, 49)",
    "SELECT id FROM {t} WHERE tenant = 'b' OR tenant IS NULL",
    "SELECT id FROM {t} WHERE tenant <> 'a' OR TRUE",
    "SELECT n.id, t.code FROM numbers n LEFT JOIN {t} t USING (id)",
    "SELECT n.id, t.id FROM numbers n FULL JOIN {t} t ON n.id = t.id",
    "SELECT count(*) FROM {t} a JOIN {t} b ON a.id = b.id + 1",
    "SELECT id FROM numbers WHERE id NOT IN (SELECT id FROM {t})",
    "SELECT id, (SELECT code FROM {t} t WHERE t.id = n.id) FROM numbers n",
    "WITH d AS (SELECT id FROM {t}) SELECT id FROM numbers EXCEPT SELECT id FROM d",
    "SELECT id FROM {t} ORDER BY vec <-> [0.5, 0.5, 0.5, 0.5] LIMIT 7",
    "SELECT * FROM {t} NATURAL JOIN (SELECT 6 AS id, 'other' AS email) o",
    "SELECT id, tenant, _change_type FROM {t}@incr()",
    "SELECT * FROM {t} FOR VERSION AS OF 1",
    "DESCRIBE {t}",
    "DESCRIBE SELECT * FROM {t}",
    "SELECT column_name, ordinal_position FROM information_schema.columns WHERE table_name = '{t}'",
]
# Each would fail on a row of another tenant: 7 is one.
TRAPS = [
    "SELECT 1 / (id - 7) FROM {t}",
    "SELECT id FROM {t} WHERE 1 / (id - 7) = 0",
    "SELECT id FROM {t} WHERE id = 7 AND 1 / (id - 7) = 0",
    "SELECT id FROM {t} WHERE CAST(code AS INT) > 100",
    "SELECT id FROM {t} WHERE tenant = 'b' AND CAST(code AS INT) > 100",
    "SELECT id FROM {t} WHERE id < 20 AND CAST(code AS INT) > 5",
    "SELECT id FROM {t} ORDER BY CAST(code AS INT) DESC LIMIT 3",
    "SELECT n.id FROM numbers n JOIN {t} t ON n.id = CAST(t.code AS INT)",
    "SELECT id FROM numbers n WHERE EXISTS (FROM {t} t WHERE t.id = n.id AND CAST(t.code AS INT) > 0)",
    "SELECT id FROM {t}@incr() WHERE CAST(code AS INT) > 100",
    "SELECT (SELECT id FROM {t} WHERE id BETWEEN 6 AND 8)",
]


@pytest.mark.parametrize("table", SHARED)
@pytest.mark.parametrize("query", QUERIES + TRAPS)
def test_a_query_equals_the_same_on_the_copy(tenant, twin, table, query):
    got, wanted = (sql.query(query.format(t=table)) for sql in (tenant, twin.sql))
    assert got.schema.names == wanted.schema.names
    assert sorted(tuples(got), key=repr) == sorted(tuples(wanted), key=repr)


@pytest.mark.parametrize("setting", ["use-rewrites", "use-scalar-index"])
def test_no_setting_lifts_the_policy(server, twin, setting):
    sql = server.connect(token=TENANT, headers={setting: "false"})
    for query in TRAPS:
        assert bag(sql.query(query.format(t="docs"))) == bag(twin.sql.query(query.format(t="docs"))), query


def test_the_traps_are_real(admin):
    assert "secret" in admin.fails("SELECT id FROM docs WHERE CAST(code AS INT) > 100").message
    assert "zero" in admin.fails("SELECT 1 / (id - 7) FROM docs").message


@pytest.mark.parametrize(
    "query",
    [
        "SELECT email FROM docs",
        "SELECT emails FROM docs",
        "SELECT nothing_like_it FROM docs",
        "SELECT id FROM docs WHERE email LIKE 'user6%'",
        "SELECT id FROM docs ORDER BY email",
        "SELECT * EXCLUDE (email) FROM docs",
        "SELECT 1 FROM docs a JOIN drafts b USING (email)",
        "SELECT email FROM docs@incr()",
        "SELECT email FROM docs@branch(dev)",
        "SELECT * FROM docs AS d (a, b, c, d, e, f)",
    ],
)
def test_a_hidden_column_fails_as_a_missing_one(tenant, twin, query):
    assert told(tenant.fails(query)) == told(twin.sql.fails(query))


def test_summarize_counts_only_allowed_rows(tenant):
    summary = tenant.dicts("SUMMARIZE docs")
    assert [row["column_name"] for row in summary] == OWN_DOCS.column_names
    assert "secret" not in str(summary)


def test_the_schemas_of_metadata_calls_lack_it(server):
    client = server.connect_flight(token=TENANT)
    [table] = client.query(command("CommandGetTables", {3: "docs", 5: 1})).to_pylist()
    assert pa.ipc.read_schema(pa.py_buffer(table["table_schema"])).names == OWN_DOCS.column_names
    assert client.info("SELECT * FROM docs").schema.names == OWN_DOCS.column_names
    assert prepare(client, "SELECT * FROM docs").schema.names == OWN_DOCS.column_names


def test_a_table_without_a_policy_is_whole(tenant):
    assert tenant.value("SELECT count(*) FROM numbers") == 10
    assert "numbers" in tenant.explain("SELECT _rowid FROM numbers")


def ids_of(tenant):
    return [row["id"] for row in DOCS.to_pylist() if row["tenant"] == tenant]


@pytest.mark.parametrize("issuer", [token("admin"), TENANT], ids=["admin", "tenant"])
def test_a_ticket_has_the_policy_of_whoever_presents_it(server, issuer):
    """All tokens have one subject, and the replica that issued a ticket keeps its plan."""
    for bearer, wanted in [
        (token("tenant", tenant="b"), ids_of("b")),
        (TENANT, OWN_IDS),
        (token("admin"), list(range(ROWS))),
    ]:
        ticket = server.connect_flight(token=issuer).ticket("SELECT id FROM docs")
        assert sorted(server.connect_flight(token=bearer).get(ticket)["id"].to_pylist()) == wanted


def test_an_admins_ticket_shows_no_hidden_column(server):
    root, client = server.connect_flight(token=token("admin")), server.connect_flight(token=TENANT)
    assert client.get(root.ticket("SELECT * FROM docs")).column_names == OWN_DOCS.column_names
    assert (
        client.fails(lambda: client.get(root.ticket("SELECT email FROM docs"))).status == "INVALID_ARGUMENT"
    )


def test_a_prepared_lookup_has_the_policy_of_whoever_runs_it(server):
    root = server.connect_flight(token=token("admin"))
    lookup = bind(root, prepare(root, "SELECT code FROM docs WHERE id = ?"), pa.table({"0": [7]})).command
    for name, wanted in [("b", ["secret7"]), ("a", []), ("b", ["secret7"])]:
        client = server.connect_flight(token=token("tenant", tenant=name))
        assert client.query(lookup)["code"].to_pylist() == wanted


def test_several_endpoints(server):
    client = server.connect_flight(token=TENANT, headers={"lancegate-endpoints": "3"})
    parts = [client.get(endpoint.ticket.ticket) for endpoint in client.info("SELECT * FROM docs").endpoints]
    assert pa.concat_tables(parts).sort_by("id").to_pylist() == OWN_DOCS.to_pylist()


def test_a_view_has_its_readers_policy(admin, tenant):
    admin.execute("CREATE VIEW everything AS SELECT * FROM docs")
    admin.execute("CREATE VIEW addresses AS SELECT email FROM docs")
    assert tenant.dicts("SELECT * FROM everything ORDER BY id") == OWN_DOCS.to_pylist()
    assert tenant.column("DESCRIBE everything") == OWN_DOCS.column_names
    assert tenant.fails("SELECT * FROM addresses").name != "ERR_INTERNAL"
    assert admin.value("SELECT count(*) FROM addresses") == ROWS
