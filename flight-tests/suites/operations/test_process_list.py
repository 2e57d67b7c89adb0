"""SHOW PROCESSLIST, KILL QUERY and CancelFlightInfo."""

import pytest

from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.endless import ENDLESS_RESULT, ENDLESS_WORK, stall
from harness.flight_sql import decode, encode
from harness.processes import listed
from harness.rpc import Rpc, action, descriptor, finish
from harness.wait import wait_until


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    roles = ADMIN_ROLE | {"reader": {"read": ["*.*.*"]}}
    return serve_module(warehouse, config={"auth": {"secret": SECRET, "roles": roles}})


@pytest.fixture
def root(server):
    root = server.connect(token=token("admin", sub="root"))
    yield root
    wait_until(lambda: not listed(root), "the list to empty")


@pytest.fixture
def ada(server, root):
    with Rpc(server.address, token("reader")) as rpc:
        yield rpc


def test_the_list_shows_a_stream(root, ada):
    call = stall(ada)
    [row] = listed(root)
    assert list(row) == ["query_id", "user", "state", "elapsed_ms", "rows", "statement"]
    assert (row["user"], row["state"].lower(), row["statement"]) == ("ada", "running", ENDLESS_RESULT)
    assert row["rows"] > 0 and row["elapsed_ms"] >= 0
    call.cancel()


@pytest.mark.parametrize("killer", [token("admin", sub="root"), token("reader")], ids=["admin", "owner"])
def test_kill_ends_work_that_sends_nothing(server, root, ada, killer):
    call = ada.stream(ENDLESS_WORK)
    [row] = wait_until(lambda: listed(root))
    server.connect(token=killer).execute(f"KILL QUERY '{row['query_id']}'")
    reply = finish(call)
    assert (reply.status, reply.name) == ("CANCELLED", "ERR_CANCELLED")
    assert row["query_id"] in reply.message


def test_another_user_neither_sees_nor_kills(server, root, ada):
    call = stall(ada)
    [row] = listed(root)
    bob = server.connect(token=token("reader", sub="bob"))
    assert listed(bob) == []
    assert bob.fails(f"KILL QUERY '{row['query_id']}'").name == bob.fails("KILL QUERY 'none'").name
    assert len(listed(root)) == 1
    call.cancel()


def test_cancel_flight_info(server, root, ada):
    [info] = ada.call("GetFlightInfo", descriptor(ENDLESS_RESULT)).messages
    ticket = decode(decode(decode(info)[3][0])[1][0])[1][0]
    call = stall(ada, ticket)
    cancel = action("CancelFlightInfo", encode({1: info}))
    with Rpc(server.address, token("reader", sub="bob")) as bob:
        bob.call("DoAction", cancel)
    assert len(listed(root)) == 1
    [result] = ada.call("DoAction", cancel).messages
    cancelled, cancelling = [1], [2]
    assert decode(decode(result)[1][0])[1] in (cancelled, cancelling)
    assert finish(call).name == "ERR_CANCELLED"
