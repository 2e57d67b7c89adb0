"""Large statements work, and those past a limit get an error that names it."""

import pyarrow as pa
import pytest

from harness.client import failure
from harness.endless import ROWS
from harness.flight_sql import command
from harness.rpc import Rpc, upload


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def strict(serve_module, warehouse):
    limits = {"sql_bytes": 1000, "nesting": 5, "message_in_bytes": "100KiB", "message_out_bytes": "16KiB"}
    return serve_module(warehouse, config={"limits": limits | {"top_k": 20}})


def count(server, condition):
    return server.flight.get(f"SELECT count(*) FROM t WHERE {condition}")[0][0].as_py()


def test_a_long_in_list(server):
    assert count(server, f"id IN ({', '.join(map(str, range(0, 200_000, 2)))})") == ROWS // 2


def test_a_long_or_chain(server):
    assert count(server, " OR ".join(f"id = {2 * i}" for i in range(5000))) == ROWS // 2


def test_nesting_up_to_the_limit(server):
    assert count(server, "(" * 255 + "id < 7" + ")" * 255) == 7
    assert server.flight.get("SELECT * FROM (" * 50 + "SELECT 1" + ")" * 50).num_rows == 1


DEEP = {
    "parentheses": "SELECT " + "(" * 50_000 + "1" + ")" * 50_000,
    "unclosed": "SELECT " + "(" * 50_000,
    "subqueries": "SELECT * FROM (" * 50_000 + "SELECT 1" + ")" * 50_000,
    "calls": "SELECT " + "abs(" * 50_000 + "1" + ")" * 50_000,
    "arrays": "SELECT " + "[" * 50_000 + "1" + "]" * 50_000,
}
# Trees as deep, with no brackets to count.
CHAINS = {
    "not": "SELECT " + "NOT " * 50_000 + "true",
    "minus": "SELECT " + "- " * 50_000 + "1",
    "case": "SELECT " + "CASE WHEN true THEN " * 20_000 + "1" + " END" * 20_000,
    "sum": "SELECT 1" + " + 1" * 50_000,
    "casts": "SELECT 1" + "::int" * 50_000,
    "is": "SELECT true" + " IS TRUE" * 50_000,
    "union": "SELECT 1" + " UNION ALL SELECT 1" * 20_000,
    "joins": "SELECT 1 FROM t" + "".join(f", t t{i}" for i in range(20_000)),
    "list type": "SELECT NULL::INT" + "[]" * 50_000,
    "nested type": "SELECT CAST(NULL AS " + "ARRAY<" * 50_000 + "INT" + " >" * 50_000 + ")",
    "explain": "EXPLAIN " * 50_000 + "SELECT 1",
}
TOO_DEEP = ("RESOURCE_EXHAUSTED", "ERR_LIMIT_EXCEEDED", "limits.nesting")
# The chains that meet another refusal first.
REFUSALS = {
    "union": ("RESOURCE_EXHAUSTED", "ERR_LIMIT_EXCEEDED", "1024 joins and set operations"),
    "joins": ("RESOURCE_EXHAUSTED", "ERR_LIMIT_EXCEEDED", "1100 tables"),
    "explain": ("UNIMPLEMENTED", "ERR_NOT_SUPPORTED", "EXPLAIN"),
}


@pytest.mark.parametrize("case", DEEP)
def test_deep_nesting_is_refused(server, case):
    failed = server.sql.fails(DEEP[case])
    assert (failed.status, failed.name) == ("RESOURCE_EXHAUSTED", "ERR_LIMIT_EXCEEDED")
    assert "limits.nesting" in failed.message
    assert count(server, "true") == ROWS


@pytest.mark.parametrize("case", CHAINS)
def test_a_deep_chain_is_refused_with_its_cause(server, case):
    status, name, cause = REFUSALS.get(case, TOO_DEEP)
    with Rpc(server.address) as rpc:
        reply = rpc.get(CHAINS[case])
    assert (reply.status, reply.name) == (status, name), reply.message
    assert cause in reply.message
    assert count(server, "true") == ROWS


def test_sql_bytes(strict):
    assert strict.sql.value("SELECT 1".ljust(1000)) == 1
    text = "SELECT 1".ljust(1001)
    for failed in (strict.sql.fails(text), failure(lambda: strict.flight.get(text))):
        assert failed.status == "RESOURCE_EXHAUSTED"
        assert "limits.sql_bytes" in failed.message


def test_nesting_counts_no_text_or_comment(strict):
    assert strict.sql.value("SELECT ((((('((((((')))))  -- ((((((") == "(((((("
    assert "limits.nesting" in strict.sql.fails("SELECT ((((((1))))))").message


def test_top_k(strict):
    strict.sql.execute("CREATE TABLE v (vec FLOAT[2])")
    request = {"table": "v", "query_vector": [1, 2], "top_k": 15}
    assert strict.flight.search("vector_search", request | {"offset": 5}).num_rows == 0
    failed = failure(lambda: strict.flight.search("vector_search", request | {"offset": 6}))
    assert "limits.top_k" in failed.message


def test_message_in_bytes(strict, warehouse):
    ingest = command("CommandStatementIngest", {1: {1: 1, 2: 1}, 2: "big"})
    with Rpc(strict.address) as rpc:
        reply = rpc.call("DoPut", *upload(ingest, pa.table({"id": range(20_000)})))
    assert (reply.status, reply.name) == ("RESOURCE_EXHAUSTED", "ERR_LIMIT_EXCEEDED")
    assert "limits.message_in_bytes" in reply.message
    assert strict.sql.fails("SELECT * FROM big").status == "NOT_FOUND"


def test_message_out_bytes_holds_for_skewed_rows(strict):
    sql = "SELECT id, repeat('x', CASE WHEN id = 9 THEN 50000 WHEN id < 40 THEN 5000 ELSE 1 END) FROM t"
    with Rpc(strict.address) as rpc:
        sizes = sorted(map(len, rpc.get(sql).messages))
    assert sizes[-2] < 16 * 1024 < 50_000 < sizes[-1] < 52_000
    assert strict.sql.query(sql).num_rows == ROWS
