"""A service may have one subject, and a token for each tenant. Those are different callers."""

import time

import pytest

from harness.credentials import token
from harness.subscription import Subscription
from suites.policies.tenants import OWN_IDS, OWN_ROWS, reader

ROLES = {"own": reader(OWN_ROWS), "no code": reader(None, "code"), "whole": reader()}
IDS = "SELECT id FROM docs ORDER BY id"
OTHERS = {
    "another claim": (["tenant"], {"tenant": "b"}),
    "no claim": (["tenant"], {}),
    "a list": (["tenant"], {"tenant": ["a"]}),
    "another role": (["own"], {"tenant": "a"}),
    "one more role": (["tenant", "no code"], {"tenant": "a"}),
    "no policy": (["whole"], {"tenant": "a"}),
}


def lasting(seconds, roles, claims):
    return token(*roles, exp=int(time.time()) + seconds, **claims)


def send_too(sql, bearer):
    header = {"adbc.flight.sql.rpc.call_header.authorization": f"Bearer {bearer}"}
    sql.connection.adbc_connection.set_options(**header)


@pytest.mark.parametrize("seconds", [300, 7200])
@pytest.mark.parametrize("other", OTHERS)
def test_two_tokens_whose_policies_differ_are_refused(server, other, seconds):
    sql = server.connect(token=token("tenant", tenant="a"))
    send_too(sql, lasting(seconds, *OTHERS[other]))
    assert sql.fails(IDS).name == "ERR_UNAUTHENTICATED"


def test_the_token_that_a_setting_returned_counts_as_one(server):
    sql = server.connect(headers={"authorization": f"Bearer {token('tenant', tenant='a')}"})
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    send_too(sql, lasting(300, ["tenant"], {"tenant": "b"}))
    assert sql.fails(IDS).name == "ERR_UNAUTHENTICATED"


@pytest.mark.parametrize("seconds", [300, 7200])
def test_a_renewed_token_may_differ_in_what_no_policy_names(server, seconds):
    sql = server.connect(token=token("tenant", "own", tenant="a", jti="1"))
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    send_too(sql, lasting(seconds, ["own", "tenant"], {"tenant": "a", "jti": "2"}))
    assert sql.column(IDS) == OWN_IDS
    assert sql.rows("SHOW VARIABLES LIKE 'time_zone'") == [("time_zone", "Asia/Tokyo")]


def ids_of(sql, statement):
    return [row["query_id"] for row in sql.dicts("SHOW PROCESSLIST") if row["statement"] == statement]


@pytest.mark.parametrize("other", OTHERS)
def test_only_a_token_with_the_same_policies_sees_and_ends_a_statement(server, admin, notes, other):
    statement = f"SUBSCRIBE TO {notes}"
    stranger = server.connect(token=lasting(3600, *OTHERS[other]))
    renewed = server.connect(token=lasting(7200, ["tenant"], {"tenant": "a", "jti": "2"}))
    with Subscription(server.uri, statement, token=token("tenant", tenant="a")) as feed:
        feed.step()
        [id] = ids_of(admin, statement)
        assert ids_of(stranger, statement) == []
        assert stranger.fails(f"KILL QUERY '{id}'").status == "NOT_FOUND"
        assert ids_of(renewed, statement) == [id]
        renewed.execute(f"KILL QUERY '{id}'")
        assert feed.failure().status == "CANCELLED"
