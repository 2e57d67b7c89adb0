"""No buffer of a result holds a hidden value: neither a dictionary, nor the place under a NULL."""

import json
import struct

import lance
import pyarrow as pa
import pytest

from harness.credentials import token
from suites.http.wire import HTTP, SCAN, arrow_rows, call
from suites.policies import tenants
from suites.policies.tenants import OWN_ROWS, TENANT, reader
from suites.search.asking import VECTOR, request

IDS = range(12)
OWN = [id for id in IDS if id % 3 == 0]
# The same eight bytes as text, as a BIGINT, as a DOUBLE and as two FLOATs.
SECRET = b"SECRET!!"
TEXTS = [str(id) if id in OWN else f"{SECRET.decode()} of row {id}" for id in IDS]
WORDS = pa.array(TEXTS).dictionary_encode()
OFFSETS = pa.array(range(len(IDS) + 1), pa.int32())


def numbers(form):
    return [struct.unpack(form, bytes(8) if id in OWN else SECRET) for id in IDS]


DICTIONARIES = {
    "word": WORDS,
    "small_keys": WORDS.cast(pa.dictionary(pa.int8(), pa.string())),
    "large_words": WORDS.cast(pa.dictionary(pa.int32(), pa.large_string())),
    "number_words": pa.array([value for (value,) in numbers("<q")]).dictionary_encode(),
    "word_list": pa.ListArray.from_arrays(OFFSETS, WORDS),
    "word_struct": pa.StructArray.from_arrays([WORDS], ["x"]),
    "word_structs": pa.ListArray.from_arrays(OFFSETS, pa.StructArray.from_arrays([WORDS], ["x"])),
}
MASKED = DICTIONARIES | {
    "string": pa.array(TEXTS),
    "large_string": pa.array(TEXTS, pa.large_string()),
    "bytes": pa.array(TEXTS, pa.binary()),
    "fixed_bytes": pa.array([text.ljust(8)[:8].encode() for text in TEXTS], pa.binary(8)),
    "whole": pa.array([value for (value,) in numbers("<q")]),
    "fraction": pa.array([value for (value,) in numbers("<d")]),
    "embedding": pa.array(numbers("<ff"), pa.list_(pa.float32(), 2)),
    "strings": pa.array([[text, text] for text in TEXTS]),
    "wholes": pa.array(numbers("<q"), pa.list_(pa.int64())),
    "record": pa.array([{"x": text, "n": n} for text, (n,) in zip(TEXTS, numbers("<q"), strict=True)]),
    "records": pa.array([[{"x": text}] for text in TEXTS]),
    "document": pa.array([json.dumps(text) for text in TEXTS], pa.json_()),
}
BOTH = token("own", "public", tenant="a")
READS = {
    "scan": "SELECT id, {c} FROM {t}",
    "lookup": "SELECT id, {c} FROM {t} WHERE id IN (3, 4)",
    "limit": "SELECT id, {c} FROM {t} LIMIT 2",
    "sorted": "SELECT id, {c} FROM {t} ORDER BY id DESC LIMIT 3",
    "changes": "SELECT id, {c} FROM {t}@incr()",
    "detail": "SELECT id, {c} FROM {t}@incr(incrementType => 'DETAIL')",
    "appends": "SELECT id, {c} FROM {t}@incr(incrementType => 'APPEND_ONLY')",
    "vector": "SELECT id, {c} FROM vector_search('{t}', column => 'vec', query_vector => [0, 1])",
    "text": "SELECT id, {c} FROM full_text_search('{t}', column => 'body', query => 'oak')",
}
ROUTES = [*READS, "subscription", "action", "http"]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("buffers")
    plain = {
        "id": IDS,
        "tenant": ["a" if id in OWN else "b" for id in IDS],
        "body": ["oak"] * len(IDS),
        "vec": pa.array([[id, 1] for id in IDS], pa.list_(pa.float32(), 2)),
    }
    for name, columns in (("dictionaries", DICTIONARIES), ("dossiers", MASKED)):
        lance.write_dataset(pa.table(plain | columns), folder / f"{name}.lance", enable_stable_row_ids=True)
    roles = {"own": reader(OWN_ROWS), "public": reader(None, *MASKED)}
    return serve_module(folder, config=tenants.config(**roles) | HTTP)


def raw(array):
    """Every buffer, with those of the dictionaries at any depth."""
    parts = []
    if pa.types.is_dictionary(array.type):
        parts = [array.dictionary]
    elif pa.types.is_struct(array.type):
        parts = [array.field(at) for at in range(array.type.num_fields)]
    elif pa.types.is_nested(array.type):
        parts = [array.values]
    return b"".join([buffer.to_pybytes() for buffer in array.buffers() if buffer] + [*map(raw, parts)])


def telling(rows):
    """The columns that hold the secret."""
    return [name for name in rows.column_names if any(SECRET in raw(chunk) for chunk in rows[name].chunks)]


def read(server, bearer, route, table, columns):
    if route == "http":
        reply = call(server, f"/v1/table/{table}/query/", SCAN | {"k": len(IDS)}, token=bearer)
        assert reply.status == 200, reply.body
        return arrow_rows(reply.body)
    client = server.connect_flight(token=bearer)
    if route == "action":
        return client.search(VECTOR, request(table, column="vec", query_vector=[0, 1]))
    if route == "subscription":
        feed = client.stream(f"SUBSCRIBE TO {table}")
        first = feed.read_chunk().data
        feed.cancel()
        return pa.Table.from_batches([first])
    return client.get(READS[route].format(t=table, c=", ".join(columns)))


def values(rows, columns):
    return {row["id"]: [row[name] for name in columns] for row in rows.to_pylist() if row["id"] is not None}


def test_the_secret_is_found_where_it_is_shown(server):
    assert telling(read(server, token("admin"), "scan", "dossiers", MASKED)) == list(MASKED)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("bearer", "table", "columns"),
    [(token("own", tenant="a"), "dictionaries", DICTIONARIES), (BOTH, "dossiers", MASKED)],
    ids=["hidden rows", "masked values"],
)
def test_a_result_holds_no_hidden_value(server, route, bearer, table, columns):
    rows = read(server, bearer, route, table, columns)
    assert telling(rows) == []
    whole = values(read(server, token("admin"), "scan", table, columns), columns)
    got = values(rows, columns)
    assert got.keys() & OWN
    assert got == {id: whole[id] if id in OWN else [None] * len(columns) for id in got}


@pytest.mark.parametrize(
    "value",
    [
        "CAST(word AS TEXT)",
        "upper(word)",
        "word_struct.x",
        "word_list[1]",
        "unnest(word_list)",
        "coalesce(word, word)",
        "[word]",
    ],
)
@pytest.mark.parametrize("roles", [["own"], ["own", "public"]], ids="+".join)
def test_a_computed_value_holds_none(server, roles, value):
    client = server.connect_flight(token=token(*roles, tenant="a"))
    assert telling(client.get(f"SELECT {value} FROM dossiers")) == []


@pytest.mark.parametrize("value", ["record.x", "record.n", "strings[1]", "whole + 0", "embedding[1:2]"])
def test_a_part_of_a_masked_value_holds_none(server, value):
    assert telling(server.connect_flight(token=BOTH).get(f"SELECT {value} FROM dossiers")) == []


@pytest.mark.parametrize("word", ["word", "small_keys", "word_struct.x", "word_list[1]"])
@pytest.mark.parametrize("roles", [["own"], ["own", "public"]], ids="+".join)
def test_a_cast_does_not_fail_on_a_hidden_word(server, roles, word):
    sql, number = server.connect(token=token(*roles, tenant="a")), f"CAST({word} AS INT)"
    near = f"'dossiers', column => 'vec', query_vector => [0, 1], top_k => 12, filter => {number} >= 0"
    words = f"'dossiers', column => 'body', query => 'oak', top_k => 12, filter => {number} >= 0"
    assert sql.value(f"SELECT sum({number}) FROM dossiers") == sum(OWN)
    sources = [
        f"dossiers WHERE {number} >= 0",
        f"dossiers@incr() WHERE {number} >= 0",
        f"vector_search({near})",
        f"full_text_search({words})",
    ]
    # A caller with masked columns has no postfilter.
    if roles == ["own"]:
        sources += [
            f"vector_search({near}, prefilter => false)",
            f"full_text_search({words}, prefilter => false)",
        ]
    for source in sources:
        assert sql.column(f"SELECT id FROM {source} ORDER BY id") == OWN, source


def test_a_cast_in_a_write_does_not_fail_on_a_hidden_word(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("writes")
    (folder / "work").mkdir()
    rows = pa.table({"id": IDS, "tenant": ["a" if id in OWN else "b" for id in IDS], "email": TEXTS})
    lance.write_dataset(rows.append_column("word", WORDS), folder / "work/words.lance")
    sql = serve(folder, config=tenants.config()).connect(token=TENANT)
    assert sql.value("UPDATE work.words SET id = CAST(word AS INT) + 100 WHERE id > 3") == 2
    assert sql.value("DELETE FROM work.words WHERE CAST(word AS INT) > 0") == 3
