"""Users and roles are read again when the configuration file changes, or on SIGHUP."""

import signal

import pytest

from harness.credentials import basic, password_hash, token
from harness.rpc import Rpc
from harness.server import to_toml
from harness.subscription import Subscription
from harness.wait import wait_until
from suites.security import world

REFUSED = "ERR_UNAUTHENTICATED"
NOTES = "lance.default.notes"


def user(password="pw", role="reader", **more):
    return {"password_hash": password_hash(password), "roles": [role]} | more


def log_in(server, name, password="pw"):
    with Rpc(server.address) as rpc:
        reply = rpc.call("Handshake", b"", headers=basic(name, password))
    return reply.headers.get("authorization", "").removeprefix("Bearer ")


def refusal(server, bearer, table="notes"):
    with Rpc(server.address, bearer) as rpc:
        return rpc.get(f"SELECT id FROM {table}").name


def replace(server, config):
    """As Kubernetes and editors do: the file is never half written."""
    draft = server.config_path.with_suffix(".new")
    draft.write_text(config if isinstance(config, str) else to_toml(config))
    draft.replace(server.config_path)


def test_a_token_from_a_password_follows_its_user(serve, warehouse):
    users = {name: user() for name in ("kept", "removed", "rekeyed", "promoted")}
    server = serve(warehouse, config=world.config(users=users))
    bearers = {name: log_in(server, name) for name in users}
    after_a_setting = world.set_option(server.address, bearers["removed"]).headers["authorization"]
    assert refusal(server, bearers["promoted"], "vault") == "ERR_TABLE_NOT_FOUND"

    users = {"kept": user(), "rekeyed": user("new"), "promoted": user(role="everything"), "added": user()}
    replace(server, world.config(users=users))
    wait_until(lambda: refusal(server, bearers["removed"]), "the file to be read")
    assert {name: refusal(server, bearer) for name, bearer in bearers.items()} == {
        "kept": None,
        "removed": REFUSED,
        "rekeyed": REFUSED,
        "promoted": None,
    }
    assert refusal(server, after_a_setting.removeprefix("Bearer ")) == REFUSED
    assert refusal(server, bearers["promoted"], "vault") is None
    assert (log_in(server, "removed"), log_in(server, "rekeyed")) == ("", "")
    assert {refusal(server, log_in(server, *login)) for login in (["added"], ["rekeyed", "new"])} == {None}


def test_a_new_policy_holds_for_old_tickets_and_ends_subscriptions(serve, warehouse):
    world.copy_table(warehouse, "work/fed")
    server = serve(warehouse, config=world.config())
    client = server.connect_flight(token=token("reader"))
    ticket = client.ticket("SELECT id FROM notes")
    with (
        Subscription(server.uri, "SUBSCRIBE TO notes FROM 'now'", token=token("reader")) as feed,
        Subscription(server.uri, "SUBSCRIBE TO work.fed FROM 'now'", token=token("read")) as bystander,
    ):
        narrowed = {"reader": {"read": [NOTES], "rows": {NOTES: "id = 2"}}}
        replace(server, world.config(roles=world.ROLES | narrowed))
        server.process.send_signal(signal.SIGHUP)
        assert feed.failure().name == REFUSED
        assert client.get(ticket)["id"].to_pylist() == [2]
        server.connect(token=token("admin")).execute("DELETE FROM work.fed WHERE id = 1")
        assert bystander.changes("id") == [("delete", 1)]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("[auth\n", "lancegate.toml"),
        (world.config(roles={"reader": {"reed": [NOTES]}}), "reed"),
        (world.config(roles={"reader": {"read": [NOTES], "rows": {NOTES: "id = = 1"}}}), "reader"),
    ],
    ids=["syntax", "key", "condition"],
)
def test_a_broken_file_keeps_the_old_roles(serve, warehouse, broken, cause):
    server = serve(warehouse, config=world.config())
    before = len(server.log)
    replace(server, broken)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: cause in server.log[before:], "the cause to be logged")
    assert refusal(server, token("reader")) is None

    replace(server, world.config(roles=world.ROLES | {"reader": {"read": ["lance.default.vault"]}}))
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: refusal(server, token("reader")) == "ERR_TABLE_NOT_FOUND", "the mended file")


def test_nothing_else_is_read_again(serve, warehouse):
    server = serve(warehouse, config=world.config())
    roles = world.ROLES | {"new": {"read": [NOTES]}, "anonymous": {"admin": True}}
    changed = world.config(roles=roles, secret="another secret, of more than 32 bytes", allow_anonymous=True)
    replace(server, changed | {"limits": {"sql_bytes": 4}})
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: refusal(server, token("new")) is None, "the new role")
    assert refusal(server, None) == REFUSED


def test_a_file_that_loses_its_auth_does_not_open_the_server(serve, warehouse):
    server = serve(warehouse, config=world.config())
    before = len(server.log)
    replace(server, "")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.log[before:], "the file to be read")
    assert refusal(server, None) == REFUSED


def test_sighup_does_not_end_a_server_without_a_file(serve, warehouse):
    server = serve(warehouse)
    server.process.send_signal(signal.SIGHUP)
    assert server.sql.value("SELECT count(*) FROM notes") == 3
    assert server.stop() == 0
