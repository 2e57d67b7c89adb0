"""Seeded damage to SQL, tickets, handles, actions and Arrow data: an answer or a clear error each time.

LANCEGATE_DAMAGE_SEED and LANCEGATE_DAMAGE_ROUNDS make another or a longer run.
"""

import json
import os
import random
import re

import lance
import pyarrow as pa
import pytest

from harness.flight_sql import bind, command, decode, encode, prepare, statement
from harness.rpc import Rpc, action, descriptor, upload

SEED = int(os.environ.get("LANCEGATE_DAMAGE_SEED", "1"))
ROUNDS = int(os.environ.get("LANCEGATE_DAMAGE_ROUNDS", "200"))

DATA = pa.table(
    {
        "id": [1, 2, None],
        "body": ["red fox", None, "é"],
        "vec": pa.array([[1, 0], [0, 1], [1, 1]], pa.list_(pa.float32(), 2)),
        "tags": [["a"], [], None],
        "point": [{"x": 1}, {"x": None}, {"x": 3}],
    }
)
STATEMENTS = [
    "SELECT id, upper(body), tags[1], point.x FROM t WHERE id < 2 OR body LIKE 'r%' ORDER BY 1 LIMIT 2",
    "WITH c AS (SELECT id, count(*) OVER (ORDER BY id) AS n FROM t) SELECT sum(n) FROM c JOIN t USING (id)",
    "SELECT CAST('2026-01-01' AS TIMESTAMP) + INTERVAL '1 day', 1.5 / 2, substr('abc', 1, 2)",
    "SELECT * FROM t FOR VERSION AS OF 1 a, t FOR TIME AS OF '2200-01-01 00:00:00' b, t@tag(v1) c",
    'SELECT * FROM t@incr("startVersion"="1", "endVersion"="2", "incrementType"="DETAIL")',
    'SELECT * FROM t@incr("startTimestamp"="2020-01-01", "endTimestamp"="2021-01-01")',
    "SELECT * FROM vector_search(table => 't', query_vector => [1, 0], top_k => 2, filter => 'id > 0')",
    "SELECT * FROM full_text_search(table => 't', query => 'red', slop => 0), lance_versions('t')",
    "EXPLAIN ANALYZE SELECT * FROM lance.default.t WHERE id IN (1, 2)",
    "INSERT INTO w (id, body, vec) VALUES (7, 'x', [1, 2])",
    "UPDATE w SET id = id + 1, body = 'y' WHERE id = 1",
    "MERGE INTO w USING t ON w.id = t.id WHEN MATCHED AND t.id < 0 THEN DELETE",
    'CREATE OR REPLACE TABLE n (id BIGINT NOT NULL, vec FLOAT[3]) PROPERTIES ("stable_row_ids"="true")',
    "ALTER TABLE w CREATE TAG x AS OF VERSION 1",
    "VACUUM w RETAIN 168 HOURS DRY RUN",
    'CREATE INDEX i ON missing (vec) USING ANN PROPERTIES ("num_partitions"="2")',
    "RESOLVE LANCE INDEX JOB 7 AS FORCE_RELEASE COMMENT 'why'",
    "SHOW TABLES FROM default LIKE 't%'",
    "SET time_zone = '+01:00'",
]
ODD_TOKENS = [
    "(",
    ")",
    "'",
    '"',
    "`",
    "@",
    "?",
    "$0",
    "$9",
    ";",
    "/*",
    "NULL",
    "*",
    "''",
    '""',
    "\0",
    "𝄞",
    "[]",
]
ODD_NUMBERS = ["0", "-1", "1e999", "0.5", "9223372036854775807", "18446744073709551616"]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("damaged")
    for name in "tw":
        dataset = lance.write_dataset(DATA, warehouse / f"{name}.lance", enable_stable_row_ids=True)
        dataset.create_scalar_index("body", "INVERTED")
        dataset.tags.create("v1", 1)
    return serve_module(warehouse)


@pytest.fixture
def rng():
    return random.Random(SEED)


@pytest.fixture
def send(server):
    """Makes a call. At the test's end, no answer may have been a crash, a hang or a leak."""
    bad, statuses = [], set()

    def send(method, *messages, **options):
        reply = rpc.call(method, *messages, timeout=30, **options)
        assert server.process.poll() is None, (method, messages)
        statuses.add(reply.status)
        broken = reply.status in {"INTERNAL", "UNKNOWN", "UNAVAILABLE", "DEADLINE_EXCEEDED", "DATA_LOSS"}
        if (
            broken
            or (reply.status != "OK" and not reply.name)
            or re.search(r"\.rs:\d|\.lance/", reply.message)
        ):
            bad.append(f"{reply.status} {reply.message} <- {method} {messages!r:.600} {options}")
        return reply

    with Rpc(server.address) as rpc:
        yield send
    assert not bad, "\n".join(bad)
    assert "OK" in statuses and len(statuses) > 1, "the damage is too light or too heavy to show anything"
    assert server.flight.get("SELECT 1").num_rows == 1


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        match rng.randrange(8):
            case 0:
                del data[at:]
            case 1:
                data[at:at] = rng.randbytes(rng.randint(1, 8))
            case 2 | 3:
                data[at : at + 4] = rng.choice([b"\xff\xff\xff\x7f", b"\xff" * 4, bytes(4)])
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def damaged_text(rng, text):
    tokens = re.findall(r"\w+|\s+|.", text)
    at = rng.randrange(len(tokens))
    numbers = [i for i, token in enumerate(tokens) if token.isdigit()]
    match rng.randrange(7):
        case 0:
            del tokens[at:]
        case 1:
            del tokens[at : at + rng.randint(1, 4)]
        case 2:
            tokens[at] = rng.choice(ODD_TOKENS)
        case 3:
            tokens[at:at] = tokens[at : at + rng.randint(1, 8)]
        case 4 | 5 if numbers:
            tokens[rng.choice(numbers)] = rng.choice(ODD_NUMBERS)
        case _:
            tokens[at] = rng.choice(re.findall(r"\w+", rng.choice(STATEMENTS)))
    return "".join(tokens)


def damaged_upload(rng, packed, data):
    """Damages the Arrow header or body of one message, and keeps the protobuf around it whole."""
    messages = [dict(decode(message)) for message in upload(packed, data)]
    message = rng.choice(messages)
    field = rng.choice([field for field in (2, 1000) if field in message])
    message[field] = damaged(rng, message[field][0])
    if rng.random() < 0.05:
        messages.insert(rng.randrange(1, len(messages) + 1), rng.choice(messages))
    return map(encode, messages)


def follow(send, packed):
    reply = send("GetFlightInfo", descriptor(packed))
    for message in reply.messages:
        send("DoGet", decode(decode(message)[3][0])[1][0])


def test_sql(send, rng):
    for _ in range(2 * ROUNDS):
        follow(send, statement(damaged_text(rng, rng.choice(STATEMENTS))))


def test_tickets(server, send, rng):
    tickets = [server.flight.ticket(sql) for sql in STATEMENTS[:10]]
    tickets.append(server.flight.ticket(command("CommandGetTables", {3: "t%", 5: 1})))
    for _ in range(ROUNDS):
        send("DoGet", encode({1: damaged(rng, rng.choice(tickets))}))


def test_handles(server, send, rng):
    prepared = prepare(server.flight, "SELECT id FROM t WHERE id = ? OR body = ?")
    bound = bind(server.flight, prepared, DATA.select(["id", "body"])[:1])
    for _ in range(ROUNDS):
        follow(send, command("CommandPreparedStatementQuery", {1: damaged(rng, bound.handle)}))


def test_actions(send, rng):
    vector = {"table": "t", "query_vector": [1, 0], "top_k": 2, "offset": 1, "nprobes": 1, "refine_factor": 1}
    text = {"table": "t", "query": "red", "max_fuzzy_distance": 1, "version": 2, "filter": "id > 0"}
    as_json = {
        "vector_search": vector,
        "full_text_search": text,
        "hybrid_search": vector | text | {"rrf_k": 6},
    }
    as_protobuf = {
        "full_text_search": encode({1: "t", 2: 3, 22: "red", 26: 1}),
        "SetSessionOptions": encode({1: {1: "time_zone", 2: {1: "UTC"}}}),
        "CancelFlightInfo": encode({1: {3: {1: {1: b"ticket"}}}}),
        "CreatePreparedStatement": command("ActionCreatePreparedStatementRequest", {1: "SELECT ?"}),
    }
    for _ in range(ROUNDS // 2):
        name = rng.choice(list(as_json))
        send("DoAction", action(name, damaged_text(rng, json.dumps(as_json[name]))))
        name = rng.choice(list(as_protobuf))
        send("DoAction", action(name, damaged(rng, as_protobuf[name])))


def test_parameters(server, send, rng):
    prepared = prepare(server.flight, "SELECT ?, ?, ?")
    for _ in range(ROUNDS):
        send("DoPut", *damaged_upload(rng, prepared.command, DATA.select(["id", "body", "vec"])[:1]))


def test_ingested_data(server, send, rng):
    data = DATA.append_column("kind", pa.array(["a", "b", "a"]).dictionary_encode())
    replace = command("CommandStatementIngest", {1: {1: 1, 2: 3}, 2: "loaded"})
    for _ in range(ROUNDS):
        # What was accepted must be readable.
        if send("DoPut", *damaged_upload(rng, replace, data)).status == "OK":
            send("DoGet", encode({1: "SELECT * FROM loaded"}))


def test_headers(send, rng):
    issued = send(
        "DoAction", action("SetSessionOptions", encode({1: {1: "time_zone", 2: {1: "UTC"}}}))
    ).headers
    headers = {
        "cookie": issued["set-cookie"],
        "authorization": issued["authorization"],
        "time-zone": "+01:00",
    }
    headers |= {"query-timeout": "100", "arrow-compression": "lz4", "lancegate-endpoints": "2"}
    headers |= {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "schema": "default"}
    for _ in range(ROUNDS // 2):
        name = rng.choice(list(headers))
        value = re.sub(rb"[^!-~]", b"9", damaged(rng, headers[name].encode())).decode()
        send("DoGet", encode({1: "SELECT now()"}), headers={name: value})
