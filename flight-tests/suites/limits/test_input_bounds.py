"""Small input that would grow large is refused by name, and its modest kin is answered."""

from contextlib import closing
from functools import partial

import pyarrow as pa
import pytest

from harness.client import failure
from harness.endless import METRICS, ROWS
from harness.flight_sql import bind, prepare
from harness.lake import tuples
from harness.processes import listed, settle
from harness.rpc import Rpc, descriptor, finish
from harness.wait import wait_until
from tools.hostile import ipc, texts
from tools.hostile.cap import Watchdog
from tools.hostile.case import INVALID, TOO_DEEP, TOO_LARGE_A_MESSAGE, Case, Scene, unanswerable
from tools.hostile.cases import light_cases

# The text of a deep tree may be too much for `strict`'s memory, so those go to `server`.
LIGHT = {case.name: case for case in light_cases() if case.name.removeprefix("deep-") not in texts.DEEP}


def watched(serve, warehouse, **limits):
    """A fault here would otherwise take the machine's memory."""
    server = serve(warehouse, config=METRICS | {"limits": limits})
    with closing(Watchdog(server, 2 << 30)):
        yield server


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    yield from watched(serve_module, warehouse, memory_bytes="512MiB")


@pytest.fixture(scope="module")
def strict(serve_module, warehouse):
    yield from watched(serve_module, warehouse, memory_bytes="8MiB", plan_nodes=5000, top_k=20)


@pytest.mark.parametrize("name", LIGHT)
def test_a_hostile_statement_has_a_named_outcome(strict, name):
    assert LIGHT[name].attempt(Scene(strict, strict.flight)).miss is None


@pytest.mark.parametrize("name", texts.DEEP)
def test_a_deep_tree_is_refused(server, name):
    case = Case(name, unanswerable(texts.DEEP[name](10_000)), [TOO_DEEP])
    assert case.attempt(Scene(server, server.flight)).miss is None


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (texts.row_comparisons, True),
        (texts.cases_of_cases, 2),
        (texts.betweens, True),
        (texts.nullifs, 1),
        (texts.doubling_tables, 4),
        (texts.doubling_unions, 4),
        (texts.repeated_aliases, 1),
        (texts.doubling_projections, 4),
        (texts.doubling_structs, False),
        (texts.doubling_columns, 1),
        (texts.cube, 4),
    ],
)
def test_a_few_doublings_are_answered(strict, text, answer):
    assert strict.sql.value(text(2)) == answer


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT TRY_CAST('people' AS UBIGINT" + "[2]" * 130 + ")",
        "SELECT CAST(NULL AS INT[100000][100000])",
        "SELECT CAST(NULL AS STRUCT<a INT[4000][4000], b INT[4000][4000]>)",
        "SELECT arrow_cast(NULL, 'FixedSizeList(100000, FixedSizeList(100000, Int64))')",
        "CREATE TABLE huge (a FLOAT[60000][60000])",
    ],
    ids=["deep", "square", "struct", "arrow_cast", "column"],
)
def test_a_type_whose_null_would_fill_the_memory(server, sql):
    failed = server.sql.fails(sql)
    assert (failed.name, "16777216 items" in failed.message) == ("ERR_LIMIT_EXCEEDED", True)


def test_plan_nodes(server, strict):
    for failed in (server.sql.fails(texts.doubling_tables(30)), strict.sql.fails(texts.doubling_unions(12))):
        assert (failed.name, "limits.plan_nodes" in failed.message) == ("ERR_LIMIT_EXCEEDED", True)


def test_what_tools_generate_is_answered(server):
    assert tuples(server.flight.get(texts.case_arms(ROWS))) == [(3 * sum(range(ROWS)),)]
    server.sql.execute("CREATE TABLE filled (id BIGINT, n BIGINT, note TEXT)")
    server.flight.query(texts.insert("filled", 5000))
    assert server.sql.rows("SELECT count(*), sum(id) FROM filled") == [(5000, sum(range(5000)))]


def test_a_text_with_too_many_tokens_for_query_memory(strict):
    failed = strict.sql.fails(texts.in_list(200_000))
    assert (failed.name, "memory_bytes" in failed.message) == ("ERR_MEMORY_LIMIT", True)
    # It is the tokens that count, not the length.
    assert strict.sql.value(f"SELECT 1 -- {'x' * 1_000_000}") == 1


@pytest.mark.parametrize(
    "size_of",
    [
        "length(repeat('x', {}))",
        "length(lpad('x', {}, 'y'))",
        "length(rpad('x', {}, 'y'))",
        "cardinality(range({}))",
        "cardinality(generate_series(1, {}))",
        "cardinality(array_repeat(1, {}))",
        "cardinality(array_resize([1], {}, 0))",
        "length(replace(repeat('x', 1000), 'x', repeat('y', {} / 1000)))",
    ],
)
@pytest.mark.parametrize("size", ["{}", "id * {}"], ids=["constant", "column"])
def test_a_function_makes_no_value_past_query_memory(strict, size_of, size):
    sql = f"SELECT {size_of.format(size)} FROM t WHERE id = 1"
    assert strict.sql.value(sql.format(5000)) == 5000
    failed = strict.sql.fails(sql.format(50_000_000))
    assert (failed.name, "memory_bytes" in failed.message) == ("ERR_MEMORY_LIMIT", True)


def test_top_k_counts_every_query_vector(strict):
    strict.sql.execute("CREATE TABLE v (vec FLOAT[2])")
    strict.sql.execute("INSERT INTO v VALUES ([1, 2])")
    request = {"table": "v", "top_k": 5}
    assert strict.flight.search("vector_search", request | {"query_vectors": [[1, 2]] * 4}).num_rows == 4
    failed = failure(lambda: strict.flight.search("vector_search", request | {"query_vectors": [[1, 2]] * 5}))
    assert "limits.top_k" in failed.message


def test_a_handle_takes_plain_arrow_data_only(server):
    bound = bind(server.flight, prepare(server.flight, "SELECT ?"), pa.table({"a": [1]}))
    other = bind(server.flight, prepare(server.flight, "SELECT ?"), pa.table({"a": [7]}))
    plain = ipc.parameters_of(other.handle)
    assert tuples(server.flight.query(ipc.with_parameters(bound.handle, plain))) == [(7,)]
    for stream in (ipc.stream(), ipc.OLD_FRAMING + ipc.stream()):
        failed = failure(partial(server.flight.query, ipc.with_parameters(bound.handle, stream)))
        assert INVALID.fits(failed.message)


def test_a_parameter_that_is_a_fixed_size_list_of_nothing(server):
    def run():
        empty = pa.table({"a": pa.array([[]], pa.list_(pa.int32(), 0))})
        server.flight.query(bind(server.flight, prepare(server.flight, "SELECT ?"), empty).command)

    assert "fixed-size list of no items" in failure(run).message


@pytest.mark.parametrize("codec", ipc.FRAMES)
def test_a_compressed_upload_holds_what_it_claims(server, codec):
    def send(claims, holds):
        return rpc.call("DoPut", *ipc.ingest(codec, codec, claims=claims, holds=holds))

    with Rpc(server.address) as rpc:
        assert send(ipc.BLOCK, ipc.BLOCK).status == "OK"
        assert INVALID.fits(send(ipc.BLOCK, 3500 << 20).message)
        assert INVALID.fits(send(2 * ipc.BLOCK, ipc.BLOCK).message)
        assert TOO_LARGE_A_MESSAGE.fits(send(1 << 40, ipc.BLOCK).message)
    assert server.sql.rows(f"SELECT count(*), max(a) FROM {codec}") == [(ipc.BLOCK, 0)]


def test_the_timeout_and_kill_stop_planning(server):
    # GetFlightInfo only plans, which takes seconds here.
    slow = descriptor(texts.in_list(100_000))
    with Rpc(server.address) as rpc:
        assert rpc.call("GetFlightInfo", slow, headers={"query-timeout": "0.02"}).name == "ERR_TIMEOUT"
        wait_until(lambda: not listed(server.sql), "the first statement to end")
        call = rpc.start("GetFlightInfo", slow)
        [row] = wait_until(lambda: listed(server.sql), "the statement to be listed")
        server.sql.execute(f"KILL QUERY '{row['query_id']}'")
        assert finish(call).name == "ERR_CANCELLED"
    settle(server, running=0)
