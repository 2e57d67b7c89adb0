"""A client keeps the token that SET returned, and sends it beside each token that it renews."""

import time

import grpc
import pytest

from harness.credentials import claims_of, token
from harness.flight_sql import encode
from harness.rpc import FLIGHT, action, finish
from harness.wait import wait_until
from suites.security import world


def call(server, bearers, method, message):
    metadata = [("authorization", f"Bearer {bearer}") for bearer in bearers]
    with grpc.insecure_channel(f"ipv4:{server.address}", [("grpc.enable_http_proxy", 0)]) as channel:
        start = channel.stream_stream(f"/{FLIGHT}/{method}")
        return finish(start(iter([message]), metadata=metadata, timeout=60))


def get(server, *bearers, sql="SHOW VARIABLES LIKE 'time_zone'"):
    return call(server, bearers, "DoGet", encode({1: sql}))


def is_in_tokyo(reply):
    assert reply.status == "OK", reply.message
    return b"Asia/Tokyo" in b"".join(reply.messages)


def returned(server, *roles, expired_for=3600, **changes):
    """The token that a setting returns, as it is some time after its expiry."""
    claims = claims_of(world.set_option(server.address, token(*roles)).headers["authorization"])
    return token(**claims | {"exp": int(time.time()) - expired_for} | changes)


@pytest.mark.parametrize("expired_for", [1, 86_400])
def test_an_expired_token_still_carries_its_settings(server, expired_for):
    old, renewed = returned(server, "reader", expired_for=expired_for), token("reader")
    assert is_in_tokyo(get(server, old, renewed))
    assert is_in_tokyo(get(server, renewed, old))


def test_adbc_keeps_its_settings_past_its_first_token(server):
    expiry = int(time.time()) + 6
    sql = server.connect(headers={"authorization": f"Bearer {token('everything', exp=expiry)}"})
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    sql.execute("USE payroll")
    header = {"adbc.flight.sql.rpc.call_header.authorization": f"Bearer {token('everything')}"}
    sql.connection.adbc_connection.set_options(**header)
    wait_until(lambda: time.time() > expiry)
    assert sql.value("SELECT count(*) FROM salaries") == 3
    sql.execute("USE default")
    assert sql.value("SELECT count(*) FROM notes") == 3
    assert sql.rows("SHOW VARIABLES LIKE 'time_zone'") == [("time_zone", "Asia/Tokyo")]


def test_the_next_setting_returns_the_renewed_roles_and_expiry(server):
    bearers = returned(server, "admin"), token("reader", exp=4_000_000_000)
    body = encode({1: {1: "schema", 2: {1: "default"}}})
    reply = call(server, bearers, "DoAction", action("SetSessionOptions", body))
    assert reply.status == "OK", reply.message
    claims = claims_of(reply.headers["authorization"])
    assert (claims["roles"], claims["exp"]) == (["reader"], 4_000_000_000)
    assert is_in_tokyo(get(server, reply.headers["authorization"].removeprefix("Bearer ")))


def test_an_expired_token_gives_no_roles(server):
    old, renewed = returned(server, "admin"), token("reader")
    for bearers in ((old, renewed), (renewed, old)):
        assert get(server, *bearers, sql="SELECT id FROM notes").status == "OK"
        assert get(server, *bearers, sql="SELECT id FROM vault").status == "NOT_FOUND"


def test_an_expired_token_needs_a_valid_one_of_its_subject(server):
    old = returned(server, "reader")
    for bearers in (
        [old],
        [old, token("reader", exp=1)],
        [old, token("reader", sub="bob")],
        [token("reader", sub="bob"), old],
        [old, token("reader", key="y" * 32)],
        [returned(server, "reader", key="y" * 32), token("reader")],
    ):
        assert get(server, *bearers).status == "UNAUTHENTICATED"


def test_an_expired_token_alone_does_not_become_anonymous(serve, warehouse):
    server = serve(warehouse, config=world.config(allow_anonymous=True))
    old = returned(server, "reader")
    anonymous = world.set_option(server.address, None).headers["authorization"].removeprefix("Bearer ")
    assert {get(server, old).status, get(server, old, anonymous).status} == {"UNAUTHENTICATED"}
