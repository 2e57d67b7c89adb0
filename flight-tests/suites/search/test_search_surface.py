"""The two ways in: an action's bodies and stream, and a table function among other SQL."""

import json
import re
import struct
from functools import partial

import pyarrow as pa
import pytest

from harness.corpus import docs, nearest, points, vectors
from harness.flight_sql import encode
from harness.lake import Lake, Table
from harness.server import Server, Servers
from harness.wait import wait_until
from suites.search.asking import HYBRID, QUERY, TEXT, VECTOR, Asker, call, ids, request

DATA = docs(100)
BEST = nearest(DATA, QUERY)
PACKED = struct.pack("<16d", *QUERY)


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    table = module_lake.table(DATA)
    table.open().create_scalar_index("body", "INVERTED", with_position=True)
    return table


def test_list_actions_describes_the_searches(lake: Lake) -> None:
    listed = {action.type: action.description for action in lake.server.flight.client.list_actions()}
    for name, message in ((VECTOR, "VectorSearch"), (TEXT, "FullTextSearch"), (HYBRID, "HybridSearch")):
        assert f"{message}Request" in listed[name]


def test_protobuf_bodies_equal_json_ones(lake: Lake, action: Asker, table: Table) -> None:
    fields = {1: str(table), 2: 4, 3: 1, 4: "kind > 0", 5: 0, 6: 2, 10: ["id", "kind"]}
    common = {"top_k": 4, "offset": 1, "filter": "kind > 0", "prefilter": False, "version": 2}
    for name, own, arguments in [
        (VECTOR, {11: "vec", 12: PACKED, 15: "dot"}, {"query_vector": QUERY, "metric": "dot"}),
        (VECTOR, {13: [{1: PACKED}] * 2, 19: 0}, {"query_vectors": [QUERY.tolist()] * 2}),
        (TEXT, {22: "oak elm", 23: "phrase", 25: 1}, {"query": "oak elm", "query_type": "phrase", "slop": 1}),
        (
            HYBRID,
            {12: PACKED, 22: "oak", 28: "body", 29: 3},
            {"query_vector": QUERY, "query": "oak", "rrf_k": 3},
        ),
    ]:
        wanted = action(name, table, columns=["id", "kind"], **common, **arguments)
        assert wanted.num_rows
        assert lake.server.flight.search(name, encode(fields | own)) == wanted


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        (["body", "ID"], ["body", "id", "_distance"]),
        (["id", "_distance"], ["id", "_distance"]),
        (["_distance"], ["_distance"]),
    ],
)
def test_an_action_returns_the_columns_asked_for(
    action: Asker, table: Table, asked: list[str], given: list[str]
) -> None:
    got = action(VECTOR, table, query_vector=QUERY, columns=asked)
    assert (got.column_names, got.num_rows) == (given, 10)


def test_a_large_result_comes_in_bounded_messages(lake: Lake) -> None:
    filler = [f"{i:04}" * 2_500 for i in range(1_200)]
    data = pa.table({"id": range(1_200), "filler": filler, "vec": vectors(points(1_200, 3))})
    body = json.dumps(request(lake.table(data), query_vector=QUERY, top_k=1_200)).encode()
    parts = lake.server.flight.action(VECTOR, body)
    assert max(map(len, parts)) < 4 * 2**20 < sum(map(len, parts))
    got = pa.ipc.open_stream(b"".join(parts)).read_all()
    assert got["filler"].to_pylist() == [filler[id] for id in nearest(data, QUERY, 1_200)]


def test_only_the_winning_rows_of_the_wanted_columns_are_fetched(lake: Lake, action: Asker) -> None:
    heavy = [points(256, i).tobytes() for i in range(500)]  # 16 kB each, and incompressible
    data = pa.table({"id": range(500), "heavy": heavy, "vec": vectors(points(500, 3))})

    def fetched(table: Table) -> int:
        ranges = [get.headers["range"] for get in lake.proxy.requests("GET", f"/{table.name}.lance/data/")]
        assert ranges
        return sum(int(end) - int(start) for start, end in (text[6:].split("-") for text in ranges))

    narrow, wide, joined = (lake.table(data, "s3") for _ in range(3))
    action(VECTOR, narrow, query_vector=QUERY, top_k=100, columns=["id"])
    lake.sql.query(f"SELECT id FROM {call(VECTOR, joined, query_vector=QUERY, top_k=100)}")
    got = action(VECTOR, wide, query_vector=QUERY, top_k=3, offset=100)
    assert got["heavy"].to_pylist() == [heavy[id] for id in nearest(data, QUERY, 103)[100:]]
    assert max(map(fetched, (narrow, wide, joined))) < data.nbytes / 10


def test_arguments_may_be_quoted_pairs(lake: Lake, table: Table) -> None:
    pairs = f'"table"="{table}", "column"="vec", "query_vector"="{QUERY.tolist()}", "top_k"="3"'
    assert lake.sql.column(f"SELECT id FROM vector_search({pairs}) ORDER BY _distance") == BEST[:3]


@pytest.mark.parametrize("form", [list, json.dumps])
def test_the_vector_and_top_k_may_be_parameters(lake: Lake, table: Table, form: type) -> None:
    sql = (
        f"SELECT id FROM vector_search(table => '{table}', query_vector => ?, top_k => ?) ORDER BY _distance"
    )
    with lake.sql.connection.cursor() as cursor:
        for k, query in enumerate(points(3, 7), 2):
            cursor.execute(sql, [form(query.tolist()), k])
            assert [id for (id,) in cursor.fetchall()] == nearest(DATA, query, k)


def test_the_text_may_be_a_parameter(lake: Lake, action: Asker, table: Table) -> None:
    sql = f"SELECT id FROM full_text_search(table => '{table}', query => $2) WHERE kind <> $1"
    for words in ("oak", 'it\'s "elm"'):
        wanted = {id for id in ids(action(TEXT, table, query=words)) if id % 5 != 1}
        assert set(lake.sql.column(sql, [1, words])) == wanted != set()


def test_an_outer_where_filters_the_chosen_rows(lake: Lake, table: Table) -> None:
    search = call(VECTOR, table, query_vector=QUERY)
    got = lake.sql.column(f"SELECT id FROM {search} WHERE kind < 2 ORDER BY _distance")
    assert got == [id for id in BEST if id % 5 < 2]
    assert lake.sql.value(f"SELECT count(*) FROM {search}") == 10
    assert lake.sql.column(f"SELECT id FROM {search} ORDER BY _distance DESC LIMIT 2") == BEST[:-3:-1]
    assert lake.sql.column(f"SELECT id FROM {search} ORDER BY id LIMIT 2") == sorted(BEST)[:2]


def test_searches_join_with_tables_and_each_other(lake: Lake, action: Asker, table: Table) -> None:
    names = lake.table(pa.table({"kind": range(5), "name": list("abcde")}))
    near = call(VECTOR, table, query_vector=QUERY)
    got = lake.sql.rows(f"SELECT s.id, name FROM {near} s JOIN {names} n USING (kind) ORDER BY s._distance")
    assert got == [(id, "abcde"[id % 5]) for id in BEST]
    oaks = call(TEXT, table, query="oak", top_k=50)
    both = lake.sql.column(f"SELECT id FROM {near} WHERE id IN (SELECT id FROM {oaks})")
    assert set(both) == set(BEST) & set(ids(action(TEXT, table, query="oak", top_k=50))) != set()


def test_a_search_feeds_a_write(lake: Lake, table: Table) -> None:
    copy = lake.name()
    lake.sql.execute(f"CREATE TABLE {copy} AS SELECT id FROM {call(VECTOR, table, query_vector=QUERY)}")
    assert copy.ids() == sorted(BEST)


def test_the_demo_prints_searches_that_find_rows(serve: Servers) -> None:
    demo = serve(command="demo")
    for name in (VECTOR, TEXT):
        [sql] = wait_until(partial(printed, demo, name), f"the demo to print a {name}")
        assert demo.sql.rows(sql)


def printed(server: Server, name: str) -> list[str]:
    return re.findall(rf"SELECT .*{name}.*;", server.output)
