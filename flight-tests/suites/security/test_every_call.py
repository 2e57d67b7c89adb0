"""Every RPC, action and Flight SQL command, with no token, a bad one, an old one and one with no grant."""

import json
import re
import time

import pytest

from harness.credentials import token
from harness.flight_sql import bind, command, encode, prepare, statement
from harness.rpc import FLIGHT, HEALTH, REFLECTION, Rpc, action, descriptor, upload
from suites.security.world import ROWS

PUBLIC = {f"{HEALTH}/Check", f"{HEALTH}/Watch"}
# What a caller with no grant on `vault` gets: a refusal, or the admin's status with no trace of the table.
REFUSED, UNSEEN = "refused", "unseen"

METADATA = {
    "CommandGetCatalogs": {},
    "CommandGetDbSchemas": {},
    "CommandGetTables": {5: 1},
    "CommandGetTableTypes": {},
    "CommandGetSqlInfo": {},
    "CommandGetXdbcTypeInfo": {},
    "CommandGetPrimaryKeys": {3: "vault"},
    "CommandGetExportedKeys": {3: "vault"},
    "CommandGetImportedKeys": {3: "vault"},
    "CommandGetCrossReference": {3: "vault", 6: "vault"},
}
READ = "SELECT * FROM vault"
WRITE = "DELETE FROM vault WHERE id < 0"


class Made:
    """What an admin was given, and somebody else got hold of."""

    def __init__(self, client):
        self.ticket = client.ticket(statement(READ))
        self.info = client.info(statement(READ)).serialize()
        self.read = prepare(client, READ)
        self.unbound = prepare(client, f"{READ} WHERE id = ?")
        self.bound = bind(client, self.unbound, ROWS.select(["id"])[:1])
        self.write = prepare(client, WRITE)
        self.metadata = {name: client.ticket(command(name, fields)) for name, fields in METADATA.items()}


def describe(method, packed, verdict=REFUSED):
    return method, lambda made: [descriptor(packed(made) if callable(packed) else packed)], verdict


def act(name, body=b"", verdict=UNSEEN):
    return "DoAction", lambda made: [action(name, body(made) if callable(body) else body)], verdict


def search(name, **arguments):
    return act(name, json.dumps({"table": "vault"} | arguments), REFUSED)


def put(packed, data=None, verdict=REFUSED):
    return "DoPut", lambda made: upload(packed(made) if callable(packed) else packed, data), verdict


ACTIONS = {
    "CreatePreparedStatement": act(
        "CreatePreparedStatement", command("ActionCreatePreparedStatementRequest", {1: READ}), REFUSED
    ),
    "ClosePreparedStatement": act(
        "ClosePreparedStatement",
        lambda made: command("ActionClosePreparedStatementRequest", {1: made.read.handle}),
    ),
    "SetSessionOptions": act("SetSessionOptions", encode({1: {1: "time_zone", 2: {1: "UTC"}}})),
    "GetSessionOptions": act("GetSessionOptions"),
    "CloseSession": act("CloseSession"),
    "CancelFlightInfo": act("CancelFlightInfo", lambda made: encode({1: made.info})),
    "CancelQuery": act("CancelQuery", lambda made: command("ActionCancelQueryRequest", {1: made.info})),
    "BeginTransaction": act("BeginTransaction", command("ActionBeginTransactionRequest")),
    "unknown action": act("NoSuchAction"),
    "vector_search": search("vector_search", query_vector=[1, 0]),
    "full_text_search": search("full_text_search", query="red"),
    "hybrid_search": search("hybrid_search", query_vector=[1, 0], query="red"),
}
CALLS = {
    **ACTIONS,
    "handshake": ("Handshake", lambda _: [b""], UNSEEN),
    "list flights": ("ListFlights", lambda _: [b""], UNSEEN),
    "list actions": ("ListActions", lambda _: [b""], UNSEEN),
    "exchange": ("DoExchange", lambda _: upload(statement(READ)), UNSEEN),
    "reflection": (f"{REFLECTION}/ServerReflectionInfo", lambda _: [encode({7: "*"})], UNSEEN),
    "older reflection": (
        f"{REFLECTION}/ServerReflectionInfo".replace("v1", "v1alpha"),
        lambda _: [encode({7: "*"})],
        UNSEEN,
    ),
    "unknown service": ("no.Such/Method", lambda _: [b""], UNSEEN),
    "info": describe("GetFlightInfo", statement(READ)),
    "info of plain SQL": describe("GetFlightInfo", READ),
    "info of a write": describe("GetFlightInfo", statement(WRITE)),
    "info of a handle": describe("GetFlightInfo", lambda made: made.read.command),
    "info of a bound handle": describe("GetFlightInfo", lambda made: made.bound.command),
    "info of a write's handle": describe("GetFlightInfo", lambda made: made.write.command),
    "poll": describe("PollFlightInfo", statement(READ)),
    "schema": describe("GetSchema", statement(READ)),
    "schema of a handle": describe("GetSchema", lambda made: made.read.command),
    "get a ticket": ("DoGet", lambda made: [encode({1: made.ticket})], REFUSED),
    "get plain SQL": ("DoGet", lambda _: [encode({1: READ})], REFUSED),
    "update": put(command("CommandStatementUpdate", {1: WRITE})),
    "update by handle": put(lambda made: command("CommandPreparedStatementUpdate", {1: made.write.handle})),
    "ingest": put(command("CommandStatementIngest", {1: {1: 2, 2: 2}, 2: "vault"}), ROWS),
    **{
        f"info of {name}": describe("GetFlightInfo", command(name, fields), UNSEEN)
        for name, fields in METADATA.items()
    },
    **{
        f"get {name}": ("DoGet", lambda made, name=name: [encode({1: made.metadata[name]})], UNSEEN)
        for name in METADATA
    },
}


@pytest.fixture(scope="module")
def call(server):
    made = Made(server.connect_flight(token=token("admin", sub="root")))
    with Rpc(server.address) as rpc:

        def call(name, bearer):
            method, messages, _ = CALLS[name]
            headers = {"authorization": f"Bearer {bearer}"} if bearer else {}
            return rpc.call(method, *messages(made), headers=headers)

        yield call


def test_the_table_has_every_rpc_and_action(server):
    with Rpc(server.address, token("admin")) as rpc:
        served = rpc.methods()
    tried = {method if "/" in method else f"{FLIGHT}/{method}" for method, _, _ in CALLS.values()}
    assert f"{FLIGHT}/DoGet" in served
    assert served - PUBLIC - tried == set()
    client = server.connect_flight(token=token("admin"))
    assert {listed.type for listed in client.client.list_actions(client.options)} <= set(ACTIONS)


@pytest.mark.parametrize("name", CALLS)
def test_a_call_needs_a_good_token(call, name):
    for bearer in (
        None,
        "nonsense",
        token("admin", key="x" * 32),
        token("admin", exp=int(time.time()) - 600),
    ):
        reply = call(name, bearer)
        assert (reply.status, reply.name, reply.messages) == ("UNAUTHENTICATED", "ERR_UNAUTHENTICATED", [])
        assert "authorization" not in reply.headers


@pytest.mark.parametrize("name", CALLS)
def test_a_call_needs_the_grant(call, name):
    # The admin goes first, which also warms every cache that could answer in place of a check.
    allowed, denied = call(name, token("admin", sub="root")), call(name, token("owner"))
    if CALLS[name][2] == REFUSED:
        assert allowed.status == "OK", allowed.message
        assert (denied.status, denied.name, denied.messages) == ("NOT_FOUND", "ERR_TABLE_NOT_FOUND", [])
    else:
        assert denied.status == allowed.status
        sent = b"".join(CALLS[name][1](None)) if name.startswith("info of") else b""
        hidden = set(re.findall(rb"vault|payroll|salaries", b"".join(denied.messages)))
        assert hidden <= set(re.findall(rb"vault", sent))


def test_health_needs_no_token(server):
    with Rpc(server.address) as rpc, Rpc(server.address, "nonsense") as other:
        assert rpc.health() == other.health() == "SERVING"
