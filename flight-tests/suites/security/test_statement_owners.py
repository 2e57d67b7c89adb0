"""Callers that merely share a name neither see nor end each other's statements."""

import pytest

from harness.credentials import ADMIN_ROLE, SECRET, basic, password_hash, token
from harness.endless import ENDLESS_RESULT, stall, warehouse
from harness.flight_sql import decode, encode
from harness.rpc import Rpc, action, descriptor, finish
from harness.wait import wait_until
from suites.security.issuer import Issuer
from suites.security.world import set_option

__all__ = ["warehouse"]


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        issuer.add("key")
        yield issuer


@pytest.fixture(scope="module")
def server(serve_module, warehouse, issuer):
    auth = {
        "secret": SECRET,
        "allow_anonymous": True,
        "oidc": issuer.options(),
        "users": {"ada": {"password_hash": password_hash("password"), "roles": ["reader"]}},
        "roles": ADMIN_ROLE | {name: {"read": ["*.*.*"]} for name in ("reader", "anonymous")},
    }
    return serve_module(warehouse, config={"auth": auth})


@pytest.fixture(scope="module")
def bearers(server, issuer):
    def returned(reply):
        return reply.headers["authorization"].removeprefix("Bearer ")

    oidc = issuer.token("key", roles=["reader"])
    with Rpc(server.address) as rpc:
        local = returned(rpc.call("Handshake", b"", headers=basic("ada", "password")))
    return {
        "anonymous": None,
        "named anonymous": token("reader", sub="anonymous"),
        "local": local,
        "oidc": oidc,
        "oidc after SET": returned(set_option(server.address, oidc)),
        "oidc renewed": issuer.token("key", roles=["reader"], exp=4_000_000_000),
    }


@pytest.fixture
def running(admin):
    """Gives the ids of the endless statements."""

    def running():
        return [
            row["query_id"] for row in admin.dicts("SHOW PROCESSLIST") if row["statement"] == ENDLESS_RESULT
        ]

    yield running
    wait_until(lambda: not running(), "the list to empty")


def sees(rpc, query_id):
    reply = rpc.get("SHOW PROCESSLIST")
    assert reply.status == "OK", reply.message
    return query_id.encode() in b"".join(reply.messages)


def kill(rpc, query_id):
    return rpc.call("GetFlightInfo", descriptor(f"KILL QUERY '{query_id}'")).status


@pytest.mark.parametrize(
    ("owner", "stranger"),
    [
        ("anonymous", "anonymous"),
        ("anonymous", "named anonymous"),
        ("named anonymous", "anonymous"),
        ("local", "oidc"),
        ("oidc", "local"),
        ("local", "oidc after SET"),
    ],
)
def test_a_namesake_neither_sees_nor_ends_a_statement(server, bearers, running, owner, stranger):
    with Rpc(server.address, bearers[owner]) as own, Rpc(server.address, bearers[stranger]) as other:
        [info] = own.call("GetFlightInfo", descriptor(ENDLESS_RESULT)).messages
        call = stall(own, decode(decode(decode(info)[3][0])[1][0])[1][0])
        [query_id] = running()
        assert not sees(other, query_id)
        assert kill(other, query_id) == kill(other, "none") != "OK"
        cancel = action("CancelFlightInfo", encode({1: info}))
        # Only the ticket tells one anonymous caller from another.
        if owner != stranger:
            other.call("DoAction", cancel)
        assert running() == [query_id]
        assert sees(own, query_id) == (owner != "anonymous")
        assert own.call("DoAction", cancel).status == "OK"
        assert finish(call).name == "ERR_CANCELLED"


@pytest.mark.parametrize(
    ("first", "second"), [("local", "local"), ("oidc", "oidc after SET"), ("oidc after SET", "oidc renewed")]
)
def test_a_user_ends_a_statement_from_another_connection(server, bearers, running, first, second):
    with Rpc(server.address, bearers[first]) as one, Rpc(server.address, bearers[second]) as other:
        call = stall(one)
        [query_id] = running()
        assert sees(other, query_id)
        assert kill(other, query_id) == "OK"
        assert finish(call).name == "ERR_CANCELLED"
