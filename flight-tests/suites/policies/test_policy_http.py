"""The stock `lancedb` client and the HTTP routes under a policy."""

import pytest

from harness.credentials import token
from suites.http.wire import HTTP, SCAN, arrow_rows, call, connect, refusal
from suites.policies import tenants
from suites.policies.tenants import DENIED, NOTES, OWN_DOCS, OWN_IDS, TENANT
from suites.search.asking import TEXT, VECTOR, request, scores

POINT = [0.5, 0.4, 0.3, 0.2]


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse, config=tenants.config() | HTTP)


@pytest.fixture(scope="module")
def docs(server):
    return connect(server, TENANT).open_table("docs")


def post(server, table, route, body):
    return call(server, f"/v1/table/{str(table).replace('.', '$')}/{route}", body, token=TENANT)


def test_the_schema_the_count_and_a_scan(server, docs):
    assert docs.schema.names == OWN_DOCS.column_names
    assert docs.count_rows() == len(OWN_IDS)
    assert docs.count_rows("CAST(code AS INT) >= 0 OR tenant = 'b'") == len(OWN_IDS)
    assert arrow_rows(post(server, "docs", "query/", SCAN).body).to_pylist() == OWN_DOCS.to_pylist()


@pytest.mark.parametrize("prefilter", [True, False])
def test_a_vector_search(docs, twin, prefilter):
    got = docs.search(POINT).nprobes(2).where("id >= 0", prefilter=prefilter).limit(20).to_arrow()
    wanted = twin.flight.search(VECTOR, request("docs", query_vector=POINT, use_index=False, top_k=20))
    assert got.column_names == wanted.column_names
    assert scores(got, "_distance") == pytest.approx(scores(wanted, "_distance"), rel=1e-4)


def test_a_text_search(docs, twin):
    got = docs.search("oak secret", query_type="fts").limit(1000).to_arrow()
    wanted = twin.flight.search(TEXT, request("docs", query="oak secret", top_k=1000))
    assert scores(got) == pytest.approx(scores(wanted), rel=1e-4)


def test_a_hidden_column_cannot_be_named(server):
    for route, body in [
        ("count_rows/", {"predicate": "email LIKE 'user%'"}),
        ("query/", SCAN | {"columns": ["email"]}),
        ("query/", SCAN | {"filter": "email LIKE 'user%'"}),
    ]:
        assert refusal(post(server, "docs", route, body)) == (400, "ERR_INVALID_ARGUMENT")


def test_the_tables_location_is_kept_back(server, warehouse):
    for end in ("", "/", "?load_detailed_metadata=true&with_table_uri=true"):
        told = post(server, "docs", f"describe{end}", {}).body.decode()
        assert (str(warehouse) in told, "email" in told, "num_fragments" in told) == (False,) * 3
    assert str(warehouse) in call(server, "/v1/table/docs/describe", {}, token=token("admin")).body.decode()


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("stats/", {}),
        ("explain_plan/", {"query": SCAN}),
        ("analyze_plan/", SCAN),
        ("index/list/", {}),
        ("version/list/", {}),
        ("tags/list/", {}),
        ("restore/", {"version": 1}),
        ("drop_columns/", {"columns": ["v"]}),
        ("drop/", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_honour_a_policy_is_refused(server, notes, route, body):
    assert refusal(post(server, notes, route, body)) == (403, DENIED)
    assert notes.versions == [1]


def test_writes(server, notes):
    own, foreign = (notes.open().to_table(["id", "tenant", "v"]).slice(at, 1) for at in (0, 1))
    upsert = "merge_insert/?on=id&when_matched_update_all=true&when_not_matched_insert_all=true"
    for route, body in [
        ("insert/", foreign),
        ("insert/?mode=overwrite", own),
        (upsert, foreign),
        ("update/", {"updates": [["tenant", "'b'"]]}),
    ]:
        assert refusal(post(server, notes, route, body)) == (403, DENIED), route
    assert notes.versions == [1]
    for route, body in [
        (upsert, own),
        ("update/", {"updates": [["v", "0"]]}),
        ("delete/", {"predicate": "id > 1"}),
        ("insert/", own),
    ]:
        assert post(server, notes, route, body).status == 200, route
    assert notes.rows() == [(1, "a", None, 10), (1, "a", "one@a", 0), NOTES[1], NOTES[3]]
