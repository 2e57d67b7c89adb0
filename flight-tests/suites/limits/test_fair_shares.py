"""Turns and places in the queue are shared between users, and a role may have limits of its own."""

from contextlib import ExitStack

import pytest

from harness.credentials import SECRET, token
from harness.endless import ENDLESS_WORK, HOLDABLE, ROWS, hold
from harness.processes import settle
from harness.rpc import Rpc, finish

LOOKUP = "SELECT v FROM t WHERE id = 7"
JOIN = "SELECT count(*) FROM t a JOIN t b USING (id)"  # It needs a long turn, and soon ends.
# A list of 32 MB, which cannot spill.
HUNGRY = "SELECT cardinality(array_agg(value)) FROM generate_series(1, 4000000)"
LIMITS = {
    "reader": {},
    "one": {"running": 1},
    "two": {"running": 2},
    "small": {"memory_bytes": "4MiB"},
    "large": {"memory_bytes": "512MiB"},
    "hasty": {"query_timeout": "200ms"},
    "patient": {"query_timeout": "1h"},
}


@pytest.fixture
def start(serve, warehouse):
    roles = {name: {"read": ["*.*.*"]} | limits for name, limits in LIMITS.items()}
    config = HOLDABLE | {"auth": {"secret": SECRET, "roles": roles}}
    return lambda **limits: serve(warehouse, config=config | {"limits": limits})


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda server, user, *roles: stack.enter_context(
            Rpc(server.address, token(*roles or ["reader"], sub=user))
        )


def enqueue(server, rpc, sql, place):
    call = rpc.stream(sql)
    settle(server, queued=place)
    return call


def test_a_short_statement_does_not_wait_behind_long_ones(start, connect):
    server = start(running=4)
    ada, bob = connect(server, "ada"), connect(server, "bob")
    calls = [*hold(server, ada, 4), enqueue(server, ada, ENDLESS_WORK, 1)]
    assert [rpc.get(LOOKUP).status for rpc in (bob, ada)] == ["OK", "OK"]
    settle(server, running=4, queued=1)
    assert not any(call.done() for call in calls)


def test_a_user_with_no_turn_gets_a_spare_one_for_a_long_statement(start, connect):
    server = start(running=4)
    ada, bob = connect(server, "ada"), connect(server, "bob")
    calls = [*hold(server, ada, 4), bob.stream(ENDLESS_WORK)]
    settle(server, running=5, queued=0)
    calls.append(bob.stream(ENDLESS_WORK))
    settle(server, running=5, queued=1)
    assert not any(call.done() for call in calls)


def test_a_freed_turn_goes_to_the_user_who_holds_fewest(start, connect):
    # A spare turn stays free for planning, so both are queued for a long turn before any is freed.
    server = start(running=8)
    ada, bob = connect(server, "ada"), connect(server, "bob")
    held = [*hold(server, ada, 8), bob.stream(ENDLESS_WORK)]
    next(held[-1])
    settle(server, running=9, queued=0)
    earlier, later = enqueue(server, ada, ENDLESS_WORK, 1), enqueue(server, bob, JOIN, 2)
    held[0].cancel()
    held[1].cancel()
    assert finish(later).status == "OK"
    settle(server, running=8, queued=0)
    assert not earlier.done()


def test_a_newcomer_pushes_out_the_newest_of_a_user_who_fills_the_queue(start, connect):
    server = start(running=1, queued=3)
    ada, bob = connect(server, "ada"), connect(server, "bob")
    [held] = hold(server, ada)
    *older, newest = [enqueue(server, ada, LOOKUP, place) for place in (1, 2, 3)]
    newcomer = bob.stream(JOIN)
    assert finish(newest).name == "ERR_OVERLOADED"
    settle(server, queued=3)
    # Two against one is as even as three places can be.
    assert [rpc.get(JOIN).name for rpc in (bob, ada)] == ["ERR_OVERLOADED"] * 2
    held.cancel()
    assert [finish(call).status for call in (*older, newcomer)] == ["OK"] * 3


@pytest.mark.parametrize(("roles", "turns"), [(["one"], 1), (["one", "reader"], 1), (["one", "two"], 2)])
def test_a_roles_turns_are_for_each_of_its_users(start, connect, roles, turns):
    server = start(running=3)
    ada, bob = connect(server, "ada", *roles), connect(server, "bob", *roles)
    held = hold(server, ada, turns)
    waiting = enqueue(server, ada, LOOKUP, 1)
    assert bob.get(LOOKUP).status == "OK"
    settle(server, running=turns, queued=1)
    held[0].cancel()
    assert finish(waiting).status == "OK"


def test_a_roles_memory(start):
    server = start(memory_bytes="1GiB")
    for roles in (["small"], ["small", "reader"]):
        session = server.connect(token=token(*roles))
        failed = session.fails(HUNGRY)
        assert (failed.name, "memory_bytes" in failed.message) == ("ERR_MEMORY_LIMIT", True)
        assert session.value("SELECT count(*) FROM t") == ROWS
    for roles in (["reader"], ["small", "large"]):
        assert server.connect(token=token(*roles)).value(HUNGRY) == 4_000_000


def test_a_roles_timeout(start, connect):
    server = start()
    for roles in (["hasty"], ["hasty", "reader"]):
        reply = connect(server, "ada", *roles).get(ENDLESS_WORK, headers={"query-timeout": "3600"})
        assert (reply.name, "query_timeout" in reply.message) == ("ERR_TIMEOUT", True)
    settle(server, running=0)
    [lasting] = hold(server, connect(server, "bob", "hasty", "patient"))
    # This one starts later, so the hasty role's time is up for both when it ends.
    assert connect(server, "ada", "hasty").get(ENDLESS_WORK).name == "ERR_TIMEOUT"
    settle(server, running=1)
    assert not lasting.done()
