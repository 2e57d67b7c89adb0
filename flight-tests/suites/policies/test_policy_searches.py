"""A policy is a prefilter of every search, and no score tells of a hidden row."""

import pytest

from harness.client import failure
from harness.credentials import token
from suites.policies.tenants import DENIED, OWN_DOCS, OWN_IDS, OWN_ROWS, SHARED, TENANT, reader, told
from suites.search.asking import HYBRID, TEXT, VECTOR, call, request, scores

ROLES = {"blurred": reader("tenant = 'b'", "body", "vec"), "own": reader(OWN_ROWS)}
NEAR = {"query_vector": [0.5, 0.4, 0.3, 0.2], "nprobes": 2}
WORDS = {"column": "body", "query": "oak elm"}
BOTH = NEAR | {"text_column": "body", "query": "oak elm"}
SEARCHES = {
    "vector": (VECTOR, NEAR | {"top_k": 25}),
    "exact vector": (VECTOR, {"query_vector": NEAR["query_vector"], "use_index": False}),
    "second page": (VECTOR, NEAR | {"offset": 10}),
    "filter": (VECTOR, NEAR | {"filter": "id > 300 OR tenant = 'b'"}),
    "postfilter": (VECTOR, NEAR | {"filter": "id > 300", "prefilter": False}),
    "no prefilter": (VECTOR, NEAR | {"prefilter": False}),
    "filter that fails on hidden rows": (VECTOR, NEAR | {"filter": "CAST(code AS INT) > 100"}),
    "groups": (VECTOR, NEAR | {"group_by": "tenant", "group_size": 2}),
    "text": (TEXT, WORDS | {"top_k": 1000}),
    "filtered text": (TEXT, WORDS | {"top_k": 1000, "filter": "CAST(code AS INT) > 100"}),
    "hidden word": (TEXT, WORDS | {"query": "secret"}),
    "near a hidden word": (TEXT, WORDS | {"query": "secrat", "max_fuzzy_distance": 1}),
    "hybrid": (HYBRID, BOTH),
}


@pytest.fixture(scope="module")
def client(server):
    return server.connect_flight(token=TENANT)


@pytest.mark.parametrize("table", SHARED)
@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_equals_the_same_on_the_copy(client, twin, table, search):
    name, arguments = SEARCHES[search]
    column = "_distance" if name == VECTOR else "_score"
    wanted = twin.flight.search(name, request(table, **arguments))
    assert bool(len(wanted)) == ("hidden word" not in search)
    for got in (
        client.search(name, request(table, **arguments)),
        client.get(f"SELECT * FROM {call(name, table, **arguments)}"),
    ):
        assert got.column_names == wanted.column_names
        assert scores(got, column) == pytest.approx(scores(wanted, column), rel=1e-4)


def test_top_k_is_filled_though_hidden_rows_score_higher(client):
    found = client.search(TEXT, request("docs", column="body", query="secret oak"))["id"].to_pylist()
    assert len(found) == 10
    assert set(found) <= set(OWN_IDS)


@pytest.mark.parametrize("snapshot", [{"version": 1}, {"tag": "v1"}, {"branch": "dev"}], ids=str)
def test_a_search_of_another_snapshot(client, snapshot):
    found = client.search(VECTOR, request("docs", **NEAR, top_k=1000, **snapshot))
    assert sorted(found["id"].to_pylist()) == OWN_IDS
    assert found.column_names == [*OWN_DOCS.column_names, "_distance"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (VECTOR, NEAR | {"columns": ["email"]}),
        (VECTOR, NEAR | {"filter": "email LIKE 'user6%'"}),
        (VECTOR, NEAR | {"group_by": "email"}),
        (TEXT, {"column": "email", "query": "user6"}),
        (TEXT, {"column": ["body", "email"], "query": "user6"}),
        (TEXT, {"column": "body", "query": {"match": "user6", "column": "email"}}),
    ],
    ids=str,
)
def test_a_hidden_column_fails_as_a_missing_one(client, twin, name, arguments):
    body = request("docs", **arguments)
    assert told(failure(lambda: client.search(name, body))) == told(
        failure(lambda: twin.flight.search(name, body))
    )


def test_the_choice_of_columns_names_no_hidden_one(client, twin):
    body = request("drafts", query="oak")
    assert told(failure(lambda: client.search(TEXT, body))) == told(
        failure(lambda: twin.flight.search(TEXT, body))
    )


def test_a_hidden_row_is_no_query_vector(tenant, twin):
    query = "SELECT id FROM vector_search('docs', query_vector => (SELECT vec FROM docs WHERE id = 7))"
    assert told(tenant.fails(query)) == told(twin.sql.fails(query))


def test_row_ids_are_refused(client):
    body = request("docs", **NEAR, filter="_rowid < 100")
    assert client.fails(lambda: client.search(VECTOR, body)).name in (DENIED, "ERR_INVALID_ARGUMENT")


@pytest.mark.parametrize(("name", "arguments"), [(VECTOR, NEAR), (TEXT, WORDS), (HYBRID, BOTH)], ids=str)
def test_a_column_that_is_hidden_in_some_rows_is_not_searched(server, name, arguments):
    client = server.connect_flight(token=token("own", "blurred", tenant="a"))
    assert client.fails(lambda: client.search(name, request("docs", **arguments))).name == DENIED


def test_a_search_neither_shows_nor_tests_values_that_are_hidden_in_some_rows(server):
    client = server.connect_flight(token=token("own", "blurred", tenant="a"))
    search = {"column": "code", "query": "6 secret7"}
    found = client.search(TEXT, request("drafts", **search))
    assert {row["id"]: row["body"] is None for row in found.to_pylist()} == {6: False, 7: True}
    tested = client.search(TEXT, request("drafts", **search, filter="body LIKE '%secret%'"))
    assert tested.num_rows == 0
