"""A bad search gets an error that names the cause and the cure."""

import json
from typing import Any

import pyarrow as pa
import pytest

from harness.corpus import docs, points, vectors
from harness.lake import Lake, Table
from suites.search.asking import HYBRID, TEXT, VECTOR, Asker, call

Q = points(1, seed=99)[0].tolist()


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    """`body` has a text index without positions, `title` has none, and there are two vector columns."""
    data = docs(20).append_column("title", pa.array(["oak", "Oak tree", "oaks", "elm"] * 5))
    table = module_lake.table(data.append_column("bits", vectors(points(20, 1, "uint8"))))
    table.open().create_scalar_index("body", "INVERTED", with_position=False)
    return table


def vector(**changes: Any) -> tuple[str, dict[str, Any]]:
    merged = {"column": "vec", "query_vector": Q} | changes
    return VECTOR, {key: value for key, value in merged.items() if value is not None}


def text(**changes: Any) -> tuple[str, dict[str, Any]]:
    return TEXT, {"column": "body", "query": "oak elm"} | changes


def hybrid(**changes: Any) -> tuple[str, dict[str, Any]]:
    return HYBRID, {"vector_column": "vec", "query_vector": Q, "query": "oak"} | changes


INVALID = {
    "short vector": (vector(query_vector=[1, 2, 3]), ["3", "16"]),
    "ragged batch": (vector(query_vector=None, query_vectors=json.dumps([Q, Q[:5]])), ["5", "16"]),
    "matrix on a plain column": (vector(query_vector=[Q, Q]), ["query_vectors"]),
    "empty vector": (vector(query_vector="[]"), ["query_vector", "empty"]),
    "NaN": (vector(query_vector=json.dumps([float("nan"), *Q[1:]])), ["NaN"]),
    "NULL element": (vector(query_vector=[None, *Q[1:]]), ["NULL"]),
    "too large for float32": (vector(query_vector=[1e300, *Q[1:]]), ["vec"]),
    "not a byte": (vector(column="bits", query_vector=[256] * 16), ["256", "UInt8"]),
    "fraction of a byte": (vector(column="bits", query_vector=[0.5] * 16), ["0.5", "UInt8"]),
    "zero vector with cosine": (vector(query_vector=[0] * 16, metric="cosine"), ["cosine"]),
    "no vector": (vector(query_vector=None), ["query_vector", "required"]),
    "vector and batch": (vector(query_vectors=[Q]), ["not both"]),
    "unknown argument": (vector(nprobe=3), ["'nprobe'", "nprobes"]),
    "another search's argument": (vector(slop=3), ["slop"]),
    "unknown metric": (vector(metric="manhattan"), ["manhattan", "cosine"]),
    "hamming on floats": (vector(metric="hamming"), ["hamming"]),
    "l2 on bytes": (vector(column="bits", query_vector=[1] * 16, metric="l2"), ["hamming"]),
    "zero rows": (vector(top_k=0), ["top_k", "at least 1"]),
    "negative offset": (vector(offset=-1), ["offset"]),
    "crossed bounds": (vector(distance_lower_bound=2, distance_upper_bound=1), ["less than"]),
    "tuning with no index": (vector(use_index=False, nprobes=2), ["use_index"]),
    "version and tag": (vector(version=1, tag="x"), ["only one"]),
    "unknown column": (vector(column="vex"), ["vex", "vec"]),
    "not a vector column": (vector(column="body"), ["body", "vector"]),
    "which column": (vector(column=None), ["vec", "bits"]),
    "filter on an unknown column": (vector(filter="knid = 1"), ["knid"]),
    "filter that is no predicate": (vector(filter="body"), ["filter"]),
    "filter with a tail": (vector(filter="id > 0 ADN id < 2"), ["ADN"]),
    "empty query": (text(query=" "), ["empty"]),
    "not a text column": (text(column="id"), ["id", "text"]),
    "slop without a phrase": (text(slop=1), ["phrase"]),
    "fuzzy phrase": (text(query_type="phrase", max_fuzzy_distance=1), ["match"]),
    "phrase fuzzy by length": (text(query_type="phrase", max_fuzzy_distance="auto"), ["match"]),
    "unknown fuzziness": (text(max_fuzzy_distance="some"), ["max_fuzzy_distance"]),
    "unknown coverage": (text(coverage_mode="most"), ["index_only"]),
    "a weight too few": (text(column=["body", "title"], column_weights=[1]), ["column_weights"]),
    "unknown query type": (text(query_type="regex"), ["web", "structured"]),
    "clause that is not JSON": (text(query_type="structured", query='{"must": ['), ["JSON"]),
    "unknown key in a clause": (text(query_type="structured", query={"most": ["oak"]}), ["most"]),
    "unknown column in a clause": (
        text(query_type="structured", query={"match": "oak", "column": "nope"}),
        ["nope"],
    ),
    "text for a column that no model fills": (vector(query_vector=None, query="oak"), ["model"]),
    "text and vector": (vector(query="oak"), ["query_vector"]),
    "unknown group": (vector(group_by="knid"), ["knid"]),
    "empty groups": (vector(group_by="kind", group_size=0), ["group_size"]),
    "group size with no group": (vector(group_size=2), ["group_by"]),
    "hybrid without a vector": ((HYBRID, {"vector_column": "vec", "query": "oak"}), ["query_vector"]),
    "hybrid without text": ((HYBRID, {"vector_column": "vec", "query_vector": Q}), ["'query'", "required"]),
}


@pytest.mark.parametrize("case", INVALID)
def test_invalid_arguments(ask: Asker, table: Table, case: str) -> None:
    (name, arguments), words = INVALID[case]
    refused = ask.fails(name, table, **arguments)
    assert (refused.status, refused.code) == ("INVALID_ARGUMENT", 1105), refused.message
    assert [word for word in words if word not in refused.message.split("(query ")[0]] == [], refused.message


@pytest.mark.parametrize(
    ("search", "words"),
    [
        (text(column="title", coverage_mode="index_only"), ["title", "CREATE INDEX", "INVERTED"]),
        (text(query_type="phrase"), ["phrase", "with_position"]),
        (text(query_type="web", query='"oak elm"'), ["phrase", "with_position"]),
        (text(column="title", coverage_mode="strict"), ["title"]),
        (
            hybrid(text_column="title", coverage_mode="index_only"),
            ["INVERTED"],
        ),
    ],
    ids=[
        "no index",
        "no positions",
        "no positions for quotes",
        "strict with no index",
        "hybrid with no index",
    ],
)
def test_text_search_asks_for_the_index_it_needs(
    ask: Asker, table: Table, search: tuple[str, dict[str, Any]], words: list[str]
) -> None:
    refused = ask.fails(search[0], table, **search[1])
    assert refused.status == "FAILED_PRECONDITION"
    assert [word for word in words if word not in refused.message] == [], refused.message


def test_top_k_and_offset_are_limited_together(ask: Asker, table: Table) -> None:
    assert ask(VECTOR, table, column="vec", query_vector=Q, top_k=1_000_000).num_rows == 20
    refused = ask.fails(VECTOR, table, column="vec", query_vector=Q, top_k=1_000_000, offset=1)
    assert (refused.name, "limits.top_k" in refused.message) == ("ERR_LIMIT_EXCEEDED", True)


def test_a_missing_table(ask: Asker) -> None:
    assert ask.fails(TEXT, "nowhere", query="oak").name == "ERR_TABLE_NOT_FOUND"


@pytest.mark.parametrize(
    ("body", "word"),
    [
        (b'{"table": "TABLE", "query": "oak", "query": "elm"}', "twice"),
        (b'{"table": "TABLE", "query": "oak", "columns": ["nope"]}', "nope"),
        (b'{"table": "TABLE", "query": ', "JSON"),
        (b"", "table"),
        (b"\xff\xff\xff", "JSON"),
    ],
)
def test_bad_action_bodies(lake: Lake, table: Table, body: bytes, word: str) -> None:
    client = lake.server.flight
    refused = client.fails(lambda: client.search(TEXT, body.replace(b"TABLE", table.name.encode())))
    assert (refused.status, word in refused.message) == ("INVALID_ARGUMENT", True), refused.message


def test_nan_as_python_writes_it(action: Asker, table: Table) -> None:
    refused = action.fails(VECTOR, table, column="vec", query_vector=[float("nan"), *Q[1:]])
    assert (refused.status, "NaN" in refused.message) == ("INVALID_ARGUMENT", True), refused.message


def test_bad_sql_calls(lake: Lake, table: Table) -> None:
    repeated = lake.sql.fails(f"SELECT * FROM {call(TEXT, table, query='oak', QUERY='elm')}")
    assert (repeated.status, "twice" in repeated.message) == ("INVALID_ARGUMENT", True)
    assert lake.sql.fails(f"SELECT * FROM {TEXT}('{table}', 'oak')").status == "INVALID_ARGUMENT"
    bound = f"SELECT * FROM {VECTOR}(table => '{table}', column => 'vec', query_vector => ?)"
    assert "NaN" in lake.sql.fails(bound, [[float("nan"), *Q[1:]]]).message
