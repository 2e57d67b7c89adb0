"""`REVOKE TOKENS FOR` ends a subject's earlier tokens and its running statements, on every replica."""

import time

import pytest

from harness.credentials import ADMIN_ROLE, SECRET, basic, password_hash, token
from harness.endless import ENDLESS_WORK, stall, warehouse
from harness.rpc import Rpc, finish
from harness.subscription import Subscription
from harness.wait import wait_until
from suites.security.world import set_option

__all__ = ["warehouse"]

REFUSED = "ERR_UNAUTHENTICATED"
CONFIG = {
    "auth": {
        "secret": SECRET,
        "roles": ADMIN_ROLE | {"reader": {"read": ["*.*.*"]}},
        "users": {"ada": {"password_hash": password_hash("pw"), "roles": ["reader"]}},
    }
}


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse, config=CONFIG)


@pytest.fixture(scope="module")
def other(serve_module, warehouse):
    return serve_module(warehouse, config=CONFIG)


def issued_now(subject):
    return token("reader", sub=subject, iat=int(time.time()))


def refusal(server, bearer):
    with Rpc(server.address, bearer) as rpc:
        return rpc.get("SELECT 1").name


def returned(reply):
    return reply.headers["authorization"].removeprefix("Bearer ")


def log_in(server):
    with Rpc(server.address) as rpc:
        return returned(rpc.call("Handshake", b"", headers=basic("ada", "pw")))


def test_earlier_tokens_end_and_later_ones_work(serve, warehouse, server, other, admin):
    signed = issued_now("ada")
    earlier = [signed, token("reader"), log_in(server), returned(set_option(server.address, signed))]
    bystander = issued_now("Ada")
    assert {refusal(replica, bearer) for replica in (server, other) for bearer in earlier} == {None}

    admin.execute("REVOKE TOKENS FOR 'ada'")
    revoked_at = time.time()
    assert {refusal(server, bearer) for bearer in earlier} == {REFUSED}
    wait_until(lambda: refusal(other, signed), "the other replica to notice")
    started_later = serve(warehouse, config=CONFIG)
    for replica in (other, started_later):
        assert {refusal(replica, bearer) for bearer in earlier} == {REFUSED}

    wait_until(lambda: time.time() > revoked_at + 2, "a later second")
    later = [bystander, issued_now("ada"), log_in(server)]
    later.append(returned(set_option(server.address, later[1])))
    assert {refusal(replica, bearer) for replica in (server, other) for bearer in later} == {None}

    admin.execute("REVOKE TOKENS FOR 'ada'")
    assert refusal(server, later[1]) == REFUSED


def test_a_setting_on_a_replica_that_has_not_noticed_renews_no_token(serve, tmp_path, server, admin):
    """A replica with another state never notices."""
    unaware, bearer = serve(tmp_path, config=CONFIG), issued_now("eve")
    admin.execute("REVOKE TOKENS FOR 'eve'")
    revoked_at = time.time()
    wait_until(lambda: time.time() > revoked_at + 2, "a later second")
    assert refusal(server, returned(set_option(unaware.address, bearer))) == REFUSED


def test_running_statements_end_on_another_replica(other, admin):
    bearer, text = issued_now("bob"), "SUBSCRIBE TO t FROM 'now'"
    with (
        Rpc(other.address, bearer) as rpc,
        Subscription(other.uri, text, token=bearer) as feed,
        Subscription(other.uri, text, token=issued_now("cy")) as bystander,
    ):
        calls = [stall(rpc), rpc.stream(ENDLESS_WORK)]
        admin.execute("REVOKE TOKENS FOR 'bob'")
        assert feed.failure().name == REFUSED
        assert [finish(call).name for call in calls] == [REFUSED] * 2
        admin.execute("INSERT INTO t VALUES (-1, 0)")
        assert bystander.changes("id") == [("insert", -1)]


def test_only_an_admin_revokes(server):
    bearer = issued_now("dee")
    assert server.connect(token=bearer).fails("REVOKE TOKENS FOR 'dee'").name == "ERR_PERMISSION_DENIED"
    assert refusal(server, bearer) is None


def test_it_needs_a_state(serve, tmp_path):
    server = serve(config=CONFIG | {"catalogs": {"lance": {"warehouse": tmp_path, "read_only": True}}})
    assert "state" in server.connect(token=token("admin")).fails("REVOKE TOKENS FOR 'eve'").message
