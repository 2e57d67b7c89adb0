"""Which bearer tokens get in: shared secrets, public keys and claims."""

import base64
import hmac
import json
import time

import jwt
import pytest

from harness.credentials import SECRET, claims_of, new_key, public_pem, token
from harness.rpc import Rpc
from harness.server import run
from suites.security import world

OLD_SECRET = "the-previous-secret-0123456789-0123456789"
NOW = int(time.time())


def status(server, bearer):
    with Rpc(server.address, bearer) as rpc:
        return rpc.get("SELECT id FROM notes").status


def part(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def with_part(bearer, at, value):
    parts = bearer.split(".")
    parts[at] = part(value)
    return ".".join(parts)


ADMIN_CLAIMS = {"sub": "ada", "exp": NOW + 7200, "roles": ["admin"]}
REFUSED = {
    "no expiry": token("admin", exp=None),
    "expired": token("admin", exp=NOW - 600),
    "expiry as text": token("admin", exp="never"),
    "not yet valid": token("admin", nbf=NOW + 7200),
    "no subject": token("admin", sub=None),
    "another secret": token("admin", key=OLD_SECRET),
    "another algorithm": token("admin", algorithm="HS512"),
    "unsigned": jwt.encode(ADMIN_CLAIMS, None, "none"),
    "signature cut off": with_part(token("admin"), 2, b""),
    "claims changed": with_part(token("reader"), 1, ADMIN_CLAIMS),
    "a key that the server lacks": token("admin", key=new_key("EdDSA"), algorithm="EdDSA"),
    "dots": "..",
    "long": "a" * 6000,
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_token_is_refused(server, case):
    assert status(server, REFUSED[case]) == "UNAUTHENTICATED"


def test_subject_expiry_and_roles_are_enough(server):
    assert server.connect(token=token("reader")).value("SELECT count(*) FROM notes") == 3
    assert status(server, token("reader", nbf=NOW - 5, iss="anyone", aud="anything")) == "OK"


@pytest.mark.parametrize("roles", [[], ["undefined"], ["Admin"], None])
def test_the_default_is_to_deny(server, roles):
    assert status(server, token(roles=roles)) == "NOT_FOUND"


def test_the_scheme_has_any_letter_case(server):
    with Rpc(server.address) as rpc:
        assert rpc.get("SELECT 1", headers={"authorization": f"bearer {token()}"}).status == "OK"


def test_the_token_command(server, tmp_path):
    line = ["token", "--config", server.config_path, "--subject", "bob", "--role", "reader", "--role", "read"]
    before = int(time.time())
    made = run(*line, "--ttl", "2h", home=tmp_path).stdout.strip()
    claims = claims_of(made)
    assert (claims["sub"], claims["roles"]) == ("bob", ["reader", "read"])
    assert before <= claims["exp"] - 7200 <= time.time()
    assert status(server, made) == "OK"


def test_secrets_overlap_and_the_new_one_signs(serve, warehouse):
    server = serve(warehouse, config=world.config(previous_secrets=[OLD_SECRET]))
    assert status(server, token("reader")) == status(server, token("reader", key=OLD_SECRET)) == "OK"
    client = server.connect_flight()
    _, bearer = client.client.authenticate_basic_token("ada", world.PASSWORD)
    assert claims_of(bearer.decode())["sub"] == "ada"


@pytest.mark.parametrize("algorithm", ["RS256", "ES256", "EdDSA"])
def test_a_public_key_with_issuer_and_audience(serve, warehouse, algorithm):
    key = new_key(algorithm)
    server = serve(warehouse, config=world.config(public_key=public_pem(key), issuer="us", audience="lake"))
    good = {"iss": "us", "aud": "lake"}
    for signer in ({"key": key, "algorithm": algorithm}, {"key": SECRET}):
        assert status(server, token("reader", **signer, **good)) == "OK"
        assert status(server, token("reader", **signer, iss="us", aud=["web", "lake"])) == "OK"
        for change in ({"iss": "them"}, {"iss": None}, {"aud": "web"}, {"aud": None}, {"exp": NOW - 600}):
            assert status(server, token("reader", **signer, **good | change)) == "UNAUTHENTICATED", change
    assert status(server, token("reader", key=new_key(algorithm), algorithm=algorithm, **good)) != "OK"

    # The key decides the algorithm: the public key is no HS256 secret.
    signed = f"{part({'alg': 'HS256', 'typ': 'JWT'})}.{part(ADMIN_CLAIMS | good)}"
    signature = hmac.digest(public_pem(key).encode(), signed.encode(), "sha256")
    assert status(server, f"{signed}.{part(signature)}") == "UNAUTHENTICATED"

    # The server's own tokens meet its own demands.
    sql = server.connect(options={"username": "ada", "password": world.PASSWORD})
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    assert sql.value("SELECT count(*) FROM notes") == 3


def test_anonymous_beside_a_secret_is_a_role(serve, warehouse):
    roles = world.ROLES | {"anonymous": {"read": world.NOTES}}
    server = serve(warehouse, config=world.config(allow_anonymous=True, roles=roles))
    server.sql.execute("SET time_zone = 'Asia/Tokyo'")
    assert server.sql.column("SHOW TABLES") == ["notes"]
    assert server.sql.fails("DELETE FROM notes").status == "PERMISSION_DENIED"
    assert status(server, REFUSED["expired"]) == "UNAUTHENTICATED"


def test_an_open_servers_settings_token_opens_no_guarded_one(serve, server, warehouse):
    reply = world.set_option(serve(warehouse).address, None)
    assert status(server, reply.headers["authorization"].removeprefix("Bearer ")) == "UNAUTHENTICATED"


def test_a_token_that_carries_settings_keeps_identity_and_expiry(server):
    original = token("reader", exp=int(time.time()) + 300)
    reply = world.set_option(server.address, original)
    kept = ("sub", "roles", "exp")
    assert [claims_of(reply.headers["authorization"])[k] for k in kept] == [
        claims_of(original)[k] for k in kept
    ]


def test_a_cookie_is_no_credential(server):
    cookie = world.set_option(server.address, token("admin")).headers["set-cookie"].split(";")[0]
    with Rpc(server.address) as rpc:
        assert rpc.get("SELECT 1", headers={"cookie": cookie}).status == "UNAUTHENTICATED"
        headers = {"cookie": cookie, "authorization": f"Bearer {token('reader')}"}
        assert rpc.get("SELECT * FROM vault", headers=headers).status == "NOT_FOUND"
