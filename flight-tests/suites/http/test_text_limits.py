"""A text query that would grow large within the server is refused."""

import lance
import pyarrow as pa
import pytest

from suites.http.wire import HTTP, arrow_rows, call, refusal

FOX = {"match": {"column": "body", "terms": "fox", "fuzziness": 0}}
LONG = "fox " * 25_000


def should(*clauses):
    return {"boolean": {"should": clauses}}


def in_columns(words, count):
    return {"multi_match": {"query": words, "columns": ["body"] * count}}


TOO_LARGE = {
    "columns": {"query": "fox", "columns": ["body"] * 1025},
    "wrapped columns": {"string_query": {"query": "fox", "columns": ["body"] * 1025}},
    "multi_match columns": {"query": in_columns("fox", 1025)},
    "multi_match queries": {"query": {"multi_match": {"match_queries": [FOX["match"]] * 1025}}},
    "matches": {"query": should(*[FOX] * 1025)},
    "phrases": {"query": should(*[{"phrase": {"column": "body", "terms": "red fox"}}] * 1025)},
    "nested": {"query": should(*[should(*[FOX] * 33)] * 33)},
    "boost": {"query": {"boost": dict.fromkeys(["positive", "negative"], in_columns("fox", 600))}},
    "text times columns": {"query": LONG, "columns": ["body"] * 84},
    "text times columns in sum": {"query": should(*[in_columns(LONG, 30)] * 3)},
    "both": {"query": "a" * 50_000, "columns": ["body"] * 25_000},
}


def search(server, query):
    return call(server, "/v1/table/notes/query/", {"full_text_query": query})


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large(server, name):
    assert refusal(search(server, TOO_LARGE[name])) == (400, "ERR_LIMIT_EXCEEDED")


@pytest.mark.parametrize("route", ["explain_plan", "analyze_plan"])
def test_too_large_for_a_plan(server, route):
    query = {"full_text_query": TOO_LARGE["text times columns"]}
    reply = call(server, f"/v1/table/notes/{route}/", {"query": query} if route == "explain_plan" else query)
    assert refusal(reply) == (400, "ERR_LIMIT_EXCEEDED")


def test_many_clauses_within_the_limit(server):
    assert search(server, {"query": should(*[FOX] * 1000)}).status == 200


def test_separators_make_no_clauses(server):
    words = {"column": "body", "terms": " " * 100_000 + "fox", "fuzziness": None}
    assert search(server, {"query": {"match": words}}).status == 200


def test_all_matches_are_given_or_refused_whatever_the_size_of_the_table(serve, tmp_path):
    rows = pa.table({"id": range(30), "body": ["fox" if id % 10 == 0 else "dog" for id in range(30)]})
    lance.write_dataset(rows, tmp_path / "pets.lance")
    server = serve(tmp_path, config=HTTP | {"limits": {"top_k": 10}})

    def last(word):
        words = {"query": word, "columns": ["body"]}
        order = [{"column_name": "id", "ascending": False}]
        return call(server, "/v1/table/pets/query/", {"full_text_query": words, "order_by": order, "k": 1})

    assert arrow_rows(last("fox").body)["id"].to_pylist() == [20]
    assert refusal(last("dog")) == (400, "ERR_LIMIT_EXCEEDED")
