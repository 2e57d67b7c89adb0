"""Logging in by user and password."""

import time

import pytest
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from harness.client import failure
from harness.credentials import basic, claims_of, password_hash
from harness.rpc import Rpc
from harness.server import run
from suites.security import world


def login(server, headers):
    with Rpc(server.address) as rpc:
        return rpc.call("Handshake", b"", headers=headers)


def test_adbc_logs_in(server):
    sql = server.connect(options={"username": "ada", "password": world.PASSWORD})
    assert sql.column("SHOW TABLES") == ["notes"]
    wrong = failure(lambda: server.connect(options={"username": "ada", "password": "wrong"}))
    assert "ERR_UNAUTHENTICATED" in wrong.message


def test_the_first_setting_after_a_login_holds(server):
    sql = server.connect(options={"username": "ada", "password": world.PASSWORD})
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    assert dict(sql.rows("SHOW VARIABLES"))["time_zone"] == "Asia/Tokyo"


def test_a_login_is_good_on_another_replica(serve, server, warehouse):
    other = serve(warehouse, config=world.config(token_ttl="10m"))
    before = int(time.time())
    bearer = login(other, basic("ada", world.PASSWORD)).headers["authorization"]
    claims = claims_of(bearer)
    assert (claims["sub"], claims["roles"]) == ("ada", ["reader"])
    assert before <= claims["exp"] - 600 <= time.time()
    assert server.connect(token=bearer.removeprefix("Bearer ")).column("SHOW TABLES") == ["notes"]


def test_a_wrong_password_and_an_unknown_user_look_alike(server):
    wrong, unknown = (login(server, basic(user, "guess")) for user in ("ada", "eve"))
    assert wrong.status == unknown.status == "UNAUTHENTICATED"
    assert wrong.message.split("(query")[0] == unknown.message.split("(query")[0]


@pytest.mark.parametrize("header", ["Basic", "Basic !!!", "Basic YWRh", "Basic //79", "Digest abc", ""])
def test_a_malformed_login(server, header):
    assert login(server, {"authorization": header}).status == "UNAUTHENTICATED"


def test_failures_are_throttled_for_that_user_alone(serve, warehouse):
    users = {name: {"password_hash": password_hash(name), "roles": []} for name in ("ada", "bob")}
    server = serve(warehouse, config=world.config(users=users))
    replies = [login(server, basic("ada", f"guess {number}")) for number in range(30)]
    assert "too many" not in replies[0].message
    assert any("too many" in reply.message for reply in replies)
    assert "OK" not in {reply.status for reply in replies}
    assert login(server, basic("bob", "bob")).status == "OK"


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_hash_password(tmp_path, ending):
    made = run("hash-password", home=tmp_path, stdin=world.PASSWORD + ending)
    assert made.stdout.startswith("$argon2id$")
    Argon2id.verify_phc_encoded(world.PASSWORD.encode(), made.stdout.strip())


def test_hash_password_salts_and_wants_a_password(tmp_path):
    assert len({run("hash-password", home=tmp_path, stdin="same").stdout for _ in range(2)}) == 2
    empty = run("hash-password", home=tmp_path, stdin="\n")
    assert (empty.returncode != 0, empty.stdout) == (True, "")
