"""`embed` calls its endpoint in bounded batches, and tries again only where that may help."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pytest

from harness.client import Sql
from harness.embeddings import KEY, Embeddings, hashed, texts_of
from harness.lake import Lake, Table
from harness.server import Server
from harness.wait import wait_until

OAK = hashed(["oak"])[0].tolist()
TEXTS = [f"note {i}" for i in range(30)]


@pytest.fixture(scope="module")
def server(module_lake: Lake, module_endpoint: Embeddings) -> Server:
    options = module_endpoint.options
    models = {
        "small": options(batch_size=4, running=2, retries=2),
        "plain": options(),
        "bare": options(url=f"{module_endpoint.url}/embeddings", api_key=None),
        "short": options(dimensions=5),
        "odd": options(),
        "hasty": options(timeout="1s", retries=1),
        "lost": options(url=f"{module_endpoint.endpoint}/v2"),
    }
    return module_lake.serve({"models": models})


@pytest.fixture
def sql(server: Server) -> Sql:
    return server.sql


def table_of(lake: Lake, texts: list[Any]) -> Table:
    return lake.table(pa.table({"id": range(len(texts)), "body": texts}))


def embedded(sql: Sql, table: Table, model: str = "small") -> list[Any]:
    return sql.column(f"SELECT embed('{model}', body) FROM {table} ORDER BY id")


def test_the_request_and_the_value(sql: Sql, endpoint: Embeddings) -> None:
    got = sql.query("SELECT embed('small', 'oak')").column(0)
    assert (got.type.value_type, got.type.list_size, got.to_pylist()) == (pa.float32(), 8, [OAK])
    [sent] = endpoint.requests()
    assert (sent.headers["authorization"], sent.headers["content-type"]) == (
        f"Bearer {KEY}",
        "application/json",
    )
    assert (sent.json()["model"], texts_of(sent), "dimensions" in sent.json()) == ("its-name", ["oak"], False)


def test_a_whole_address_and_no_key(sql: Sql, endpoint: Embeddings) -> None:
    assert sql.value("SELECT embed('bare', ?)", ["oak"]) == OAK
    assert ["authorization" in sent.headers for sent in endpoint.requests()] == [False]


def test_null_and_empty_text_give_null_and_call_nothing(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    assert sql.rows("SELECT embed('small', NULL), embed('small', '')") == [(None, None)]
    assert endpoint.requests() == []
    assert embedded(sql, table_of(lake, [None, "oak", ""])) == [None, OAK, None]
    assert endpoint.texts() == ["oak"]


def test_it_works_in_any_statement(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    table, copy = table_of(lake, ["oak", "elm", 'ö "\n\\ 木']), lake.name()
    sql.execute(f"CREATE TABLE {copy} AS SELECT id, embed('small', body) AS vec FROM {table}")
    assert [vec for _, vec in copy.rows()] == hashed(table.open().to_table()["body"].to_pylist()).tolist()
    join = f"FROM {table} a JOIN {copy} b ON (embed('small', a.body) <-> b.vec) < 0.001"
    assert sql.rows(f"SELECT a.id, b.id {join} ORDER BY 1") == [(0, 0), (1, 1), (2, 2)]
    assert sql.value(f"SELECT min(embed('small', lower(upper(body))) <-> ?) FROM {table}", [OAK]) == 0
    sql.execute(f"UPDATE {copy} SET vec = embed('small', 'oak') WHERE id = 1")
    assert sql.execute(f"DELETE FROM {copy} WHERE (vec <-> embed('small', 'oak')) < 0.001") == 2


def test_batches_are_bounded_and_equal_texts_go_once(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    assert embedded(sql, table_of(lake, TEXTS * 3)) == hashed(TEXTS * 3).tolist()
    assert sorted(endpoint.texts()) == sorted(TEXTS)
    assert sorted(len(texts_of(sent)) for sent in endpoint.requests()) == [2] + [4] * 7


def test_the_default_batch_and_the_bound_in_bytes(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    embedded(sql, table_of(lake, list(map(str, range(200)))), "plain")
    assert sorted(len(texts_of(sent)) for sent in endpoint.requests()) == [72, 128]
    endpoint.clear()
    long = [f"{i}{'é' * 40_000}" for i in range(7)]
    assert embedded(sql, table_of(lake, long), "plain") == hashed(long).tolist()
    assert sorted(len(texts_of(sent)) for sent in endpoint.requests()) == [1, 3, 3]


def test_running_bounds_the_requests_of_all_statements(
    lake: Lake, server: Server, endpoint: Embeddings
) -> None:
    table, held = table_of(lake, TEXTS), endpoint.on().hold()
    with ThreadPoolExecutor(2) as pool:
        try:
            answers = [pool.submit(embedded, server.connect(), table) for _ in range(2)]
            held.wait(2)
            wait_until(lambda: len(waiting(server)) == 2, "both statements to run")
            assert len(held.hits) == 2
        finally:
            held.release()
        assert [answer.result() for answer in answers] == [hashed(TEXTS).tolist()] * 2


def waiting(server: Server) -> list[str]:
    return [row["query_id"] for row in server.sql.dicts("SHOW PROCESSLIST") if "embed" in row["statement"]]


def test_dimensions_go_to_a_model_that_gives_another_length(sql: Sql, endpoint: Embeddings) -> None:
    assert sql.value("SELECT embed('short', 'oak')") == OAK[:5]
    assert [sent.json().get("dimensions") for sent in endpoint.requests()] == [None, 5]


def test_vectors_are_placed_by_their_index(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    endpoint.alter(lambda data: data[1:] + data[:1])
    assert embedded(sql, table_of(lake, TEXTS)) == hashed(TEXTS).tolist()


@pytest.mark.parametrize("status", [408, 409, 429, 500, 503, None])
def test_a_passing_failure_is_tried_again(sql: Sql, endpoint: Embeddings, status: int | None) -> None:
    if status:
        endpoint.refuse(status, times=1)
    else:
        endpoint.on(times=1).reset()
    assert sql.value("SELECT embed('small', 'oak')") == OAK
    assert endpoint.texts() == ["oak"] * 2


def test_the_pause_is_at_least_retry_after(sql: Sql, endpoint: Embeddings) -> None:
    endpoint.refuse(429, "rate_limit_exceeded", times=1, retry_after=2)
    assert sql.value("SELECT embed('small', 'oak')") == OAK
    first, second = endpoint.arrivals
    assert second - first >= 2


def test_the_tries_run_out(sql: Sql, endpoint: Embeddings) -> None:
    endpoint.refuse(500)
    refused = sql.fails("SELECT embed('small', 'oak')")
    assert (refused.name, refused.status, len(endpoint.requests())) == ("ERR_MODEL", "UNAVAILABLE", 3)


def test_a_request_that_hangs_is_tried_again(sql: Sql, endpoint: Embeddings) -> None:
    held = endpoint.on().hold()
    assert sql.fails("SELECT embed('hasty', 'oak')").name == "ERR_MODEL"
    held.wait(2)
    assert len(held.hits) == 2


@pytest.mark.parametrize(
    ("status", "code", "name"),
    [
        (400, "context_length_exceeded", "ERR_INVALID_ARGUMENT"),
        (401, "invalid_api_key", "ERR_FAILED_PRECONDITION"),
        (403, None, "ERR_FAILED_PRECONDITION"),
        (429, "insufficient_quota", "ERR_FAILED_PRECONDITION"),
    ],
)
def test_a_lasting_refusal_is_not_tried_again(
    server: Server, endpoint: Embeddings, status: int, code: str | None, name: str
) -> None:
    endpoint.refuse(status, code)
    refused = server.sql.fails("SELECT embed('small', 'oak')")
    assert (refused.name, len(endpoint.requests())) == (name, 1)
    assert KEY not in refused.message + server.log


def test_a_wrong_address(sql: Sql, endpoint: Embeddings) -> None:
    assert sql.fails("SELECT embed('lost', 'oak')").name == "ERR_FAILED_PRECONDITION"
    assert [sent.path for sent in endpoint.requests()] == ["/v2/embeddings"]


WRONG_ANSWERS = {
    "too few": lambda data: data[:-1],
    "too many": lambda data: [*data, data[0] | {"index": len(data)}],
    "too short": lambda data: [item | {"embedding": item["embedding"][:-1]} for item in data],
    "one too long": lambda data: [*data[:-1], data[-1] | {"embedding": [0.5] * 9}],
    "an index twice": lambda data: [item | {"index": 0} for item in data],
    "an index beyond": lambda data: [item | {"index": item["index"] + 1} for item in data],
}


@pytest.mark.parametrize("case", [*WRONG_ANSWERS, "not JSON"])
def test_an_answer_that_is_not_the_vectors(lake: Lake, sql: Sql, endpoint: Embeddings, case: str) -> None:
    if case in WRONG_ANSWERS:
        endpoint.alter(WRONG_ANSWERS[case])
    else:
        endpoint.on().fail(200, b"<html>Welcome</html>")
    refused = sql.fails(f"SELECT embed('odd', body) FROM {table_of(lake, TEXTS[:3])}")
    assert refused.name == "ERR_FAILED_PRECONDITION", refused.message


def test_only_a_configured_model_can_be_named(sql: Sql, endpoint: Embeddings) -> None:
    for name in ("nothing", endpoint.url):
        refused = sql.fails(f"SELECT embed('{name}', 'oak')")
        assert (refused.name, name in refused.message) == ("ERR_INVALID_ARGUMENT", True), refused.message
    assert endpoint.requests() == []


@pytest.mark.parametrize("text", ["body", "'oak'"])
def test_the_statements_timeout_ends_a_pause(
    lake: Lake, server: Server, endpoint: Embeddings, text: str
) -> None:
    endpoint.refuse(429, retry_after=50)
    sql = server.connect(headers={"query-timeout": "1"})
    assert sql.fails(f"SELECT embed('plain', {text}) FROM {table_of(lake, ['oak'])}").name == "ERR_TIMEOUT"


@pytest.mark.parametrize("text", ["body", "'oak'"])
def test_kill_ends_a_call(lake: Lake, server: Server, endpoint: Embeddings, text: str) -> None:
    statement, held = f"SELECT embed('plain', {text}) FROM {table_of(lake, ['oak'])}", endpoint.on().hold()
    with ThreadPoolExecutor(1) as pool:
        try:
            refused = pool.submit(server.connect().fails, statement)
            held.wait()
            [query_id] = waiting(server)
            server.sql.execute(f"KILL QUERY '{query_id}'")
            assert refused.result(30).name == "ERR_CANCELLED"
        finally:
            held.release()
