"""What a request holds stays in its place, and a request that makes no sense is refused for good."""

from urllib.parse import quote, urlencode

import lance
import pyarrow as pa
import pytest
from lancedb import index
from lancedb.remote.errors import HttpError

from harness.lake import pairs
from suites.http.routes import TABLE_ROUTES
from suites.http.wire import ARROW_STREAM, JSON_ROWS, REPEATED, SCAN, arrow_stream, call, connect, refusal
from suites.security import world

# Each would do something else if it were pasted into a statement.
BREAKOUTS = [
    "id = 1; DROP TABLE vault",
    "id = 1) OR (true",
    "true) --",
    "id = 1 UNION ALL SELECT * FROM vault",
    "id = 1 ORDER BY id",
    "id = 1 RETURNING *",
    "true FROM vault",
    "true, body = 'x'",
    "true THEN DELETE WHEN MATCHED",
    "id IN (SELECT id FROM vault)",
    "EXISTS (SELECT 1 FROM vault)",
    "coalesce((SELECT max(id) FROM vault), 0) > 0",
    "count(*) > 0",
    "id = $1",
    "id = 1 /* open",
    "body = 'open",
    "",
]
ODD_NAMES = ['a"b', "a'b", "x; DROP TABLE vault", "x INT, y", "x) --"]


def merging(**flags):
    return "merge_insert/?" + urlencode({"on": "id"} | flags), world.ROWS


PLACES = {
    "scan": lambda text: ("query/", SCAN | {"filter": text}),
    "search": lambda text: ("query/", {"vector": [1, 0], "k": 1, "filter": text}),
    "column": lambda text: ("query/", SCAN | {"columns": {"x": text}}),
    "count": lambda text: ("count_rows/", {"predicate": text}),
    "delete": lambda text: ("delete/", {"predicate": text}),
    "update where": lambda text: ("update/", {"updates": [["id", "0"]], "predicate": text}),
    "update to": lambda text: ("update/", {"updates": [["body", text]]}),
    "new column": lambda text: ("add_columns/", {"new_columns": [{"name": "x", "expression": text}]}),
    "matched": lambda text: merging(when_matched_update_all="true", when_matched_update_all_filt=text),
    "unmatched": lambda text: merging(
        when_not_matched_by_source_delete="true", when_not_matched_by_source_delete_filt=text
    ),
}


@pytest.fixture(autouse=True)
def untouched(warehouse):
    yield
    assert [lance.dataset(warehouse / f"{name}.lance").version for name in ("notes", "vault")] == [2, 2]


def rows(server, **query):
    reply = call(server, "/v1/table/notes/query/", SCAN | query, headers=JSON_ROWS)
    assert reply.status == 200, reply.body
    return reply.json()


@pytest.mark.parametrize("place", PLACES)
def test_an_expression_cannot_break_out(server, place):
    def status(text):
        path, body = PLACES[place](text)
        return call(server, f"/v1/table/notes/{path}", body).status

    assert {text: found for text in BREAKOUTS if (found := status(text)) not in (400, 406)} == {}


def test_a_comment_ends_with_its_filter(server):
    assert rows(server, filter="id > 0 --", columns=["id"], k=1, offset=1) == [{"id": 2}]


def test_a_backslash_does_not_escape_a_quote(server):
    assert rows(server, filter=r"body = '\' OR id = 2 OR body = ' OR true --'", columns=["id"]) == [{"id": 2}]


def test_double_quotes_make_a_string_as_in_lance(server, warehouse):
    for condition in ('body = "red fox"', 'body = "body"'):
        expected = lance.dataset(warehouse / "notes.lance").to_table(["id"], filter=condition).to_pylist()
        assert rows(server, filter=condition, columns=["id"]) == expected


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_name_stays_a_name(server, warehouse, name):
    assert rows(server, columns={name: "id"}, k=1) == [{name: 1}]
    assert call(server, "/v1/table/notes/query/", SCAN | {"columns": [name]}).status == 400
    assert call(server, "/v1/table/notes/drop_columns/", {"columns": [name]}).status == 400
    assert call(server, f"/v1/table/{quote(name)}/drop/").status in (400, 404)

    table = connect(server).create_table(f"odd{ODD_NAMES.index(name)}", pairs([1]))
    table.add_columns({name: "id + 1"})
    table.merge_insert(name).when_matched_update_all().execute(pa.table({name: [2], "v": [7]}))
    table.update(values={name: 5})
    assert lance.dataset(warehouse / f"{table.name}.lance").to_table().to_pylist() == [
        {"id": 1, "v": 7, name: 5}
    ]


@pytest.mark.parametrize("name", ["..", "..$escaped", "../escaped", "work/escaped", "$$", "notes@tag(v1)"])
def test_an_id_is_no_path_and_no_selector(server, warehouse, name):
    assert call(server, f"/v1/table/{quote(name, safe='')}/describe/").status in (400, 404)
    if "escaped" in name:
        assert call(server, f"/v1/table/{quote(name, safe='')}/create/", world.ROWS).status in (400, 404)
        assert list(warehouse.parent.rglob("escaped*")) == []


@pytest.mark.parametrize("body", [b"{", b"7", b"\xff\xfe", b"[" * 10_000], ids=lambda body: repr(body[:4]))
def test_a_body_that_is_no_request(server, body):
    paths = [route.path.format(id="notes") for route in TABLE_ROUTES if isinstance(route.body, dict)]
    json = {"content-type": "application/json"}
    assert dict.fromkeys(paths, 400) == {p: call(server, p, body, headers=json).status for p in paths}


@pytest.mark.parametrize(
    "query",
    [
        {"k": -1},
        {"k": "many"},
        {"offset": -1},
        {"vector": "near"},
        {"vector": [[1, 0], [1]]},
        {"vector": {"singlevector": [1, 0]}},
        {"vector": {"multi_vectors": [[1, 0]]}},
        {"vector": {"single_vector": [1, 0], "column": "vector"}},
        {"vector": [1, 0], "k": 1, "distance_type": "far"},
        {"vector": [1, 0], "k": 1, "vector_column": "body"},
        {"full_text_query": {"query": {"guess": {}}}},
        {"order_by": [{"column_name": "id; --", "ascending": True}]},
        {"filter": "(" * 5000 + "true" + ")" * 5000},
    ],
    ids=lambda query: str(query)[:50],
)
def test_a_query_that_makes_no_sense(server, query):
    assert call(server, "/v1/table/notes/query/", SCAN | query).status == 400


def test_the_largest_numbers_do_not_overflow(server):
    assert rows(server, offset=2, columns=["id"]) == [{"id": 3}]
    assert rows(server, offset=2**63 - 1) == []
    assert len(rows(server, vector=[1, 0], offset=1)) == 2


@pytest.mark.parametrize("path", ["notes/insert/", "fresh/create/"])
def test_rows_that_are_cut_short_are_not_written(server, warehouse, path):
    whole = arrow_stream(pa.concat_tables([world.ROWS] * 2))
    for body in (b"", b"not Arrow at all", whole[:-30]):
        assert call(server, f"/v1/table/{path}", body, headers={"content-type": ARROW_STREAM}).status == 400
    assert call(server, "/v1/table/fresh/describe/").status == 404


def test_what_is_not_offered_is_said_at_once(server):
    table = connect(server).open_table("notes")
    for attempt in (
        lambda: table.create_index("body", config=index.ScalarPlugin("invented")),
        lambda: table.add_columns(computed={"x": "id + 1"}),
        lambda: table.branches.diff("dev"),
        lambda: connect(server).clone_table("copy", table.uri),
    ):
        with pytest.raises(HttpError, match="ERR_") as caught:
            attempt()
        assert caught.value.status_code not in {404, *REPEATED}
    assert refusal(call(server, "/v2/anything"))[1] == "ERR_NOT_SUPPORTED"
