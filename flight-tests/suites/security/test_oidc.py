"""Tokens of an OpenID Connect provider: discovery, cached keys, rotation and outages."""

import pytest
from jwt.algorithms import get_default_algorithms

from harness.credentials import claims_of, new_key, token
from harness.proxy import Proxy, Response
from harness.rpc import Rpc
from harness.wait import wait_until
from suites.security import world


class Provider(Proxy):
    """A proxy with no upstream: its rules answer everything."""

    def __init__(self):
        super().__init__("")
        self.keys, self.published, self.down = {}, set(), False
        self.on().handle(self.answer)

    def answer(self, request, _):
        if self.down:
            return Response(503)
        if request.path == "/.well-known/openid-configuration":
            return Response.of_json({"issuer": self.endpoint, "jwks_uri": f"{self.endpoint}/keys"})
        unusable = [{"kty": "unknown", "kid": "odd"}, {"kty": "oct", "kid": "shared", "k": "eHh4" * 11}]
        return Response.of_json({"keys": unusable + [self.jwk(kid) for kid in sorted(self.published)]})

    def jwk(self, kid):
        key, algorithm = self.keys[kid]
        return get_default_algorithms()[algorithm].to_jwk(key.public_key(), as_dict=True) | {"kid": kid}

    def add(self, kid, algorithm="ES256", published=True):
        self.keys[kid] = new_key(algorithm), algorithm
        if published:
            self.published.add(kid)

    def token(self, kid, **claims):
        key, algorithm = self.keys[kid]
        claims = {"iss": self.endpoint, "aud": "lake"} | claims
        return token("reader", key=key, algorithm=algorithm, kid=kid, **claims)


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.add("first")
        yield provider


@pytest.fixture
def start(serve, warehouse, provider):
    def start(**oidc):
        oidc = {"issuer": provider.endpoint, "audience": "lake"} | oidc
        return serve(warehouse, config=world.config(oidc=oidc))

    return start


def status(server, bearer):
    with Rpc(server.address, bearer) as rpc:
        return rpc.get("SELECT id FROM notes").status


def test_keys_are_discovered_cached_and_checked(start, provider):
    for algorithm in ("RS256", "EdDSA"):
        provider.add(algorithm, algorithm)
    server = start(min_refetch="1h")
    assert {status(server, provider.token(kid)) for kid in provider.keys} == {"OK"}
    for change in ({"iss": "http://other"}, {"iss": None}, {"aud": "web"}, {"aud": None}, {"exp": 1}):
        assert status(server, provider.token("first", **change)) == "UNAUTHENTICATED", change
    shared = token("reader", key="xxx" * 11, kid="shared", iss=provider.endpoint, aud="lake")
    assert status(server, shared) == "UNAUTHENTICATED"
    assert len(provider.requests(path="/keys")) == 1

    for number in range(20):
        provider.add(f"unknown-{number}", published=False)
        assert status(server, provider.token(f"unknown-{number}")) == "UNAUTHENTICATED"
    assert len(provider.requests(path="/keys")) <= 2


def test_a_new_key_is_fetched_at_once(start, provider):
    server = start(min_refetch=0)
    assert status(server, provider.token("first")) == "OK"
    provider.add("second")
    assert status(server, provider.token("second")) == "OK"


def test_keys_outlast_an_outage_but_not_their_withdrawal(start, provider):
    provider.down = True
    server = start(refresh="50ms", min_refetch=0)
    bearer = provider.token("first")
    assert status(server, bearer) in {"UNAUTHENTICATED", "UNAVAILABLE"}
    assert status(server, token("reader")) == "OK"
    provider.down = False
    wait_until(lambda: status(server, bearer) == "OK", "the provider's keys")

    provider.down = True
    provider.forget()
    while len(provider.requests()) < 2:
        assert status(server, bearer) == "OK"

    provider.add("second")
    provider.published.remove("first")
    provider.down = False
    wait_until(lambda: status(server, bearer) == "UNAUTHENTICATED", "the withdrawn key to stop working")


def test_roles_come_from_the_named_claim_and_survive_a_setting(start, provider):
    server = start(roles_claim="realm.groups")
    assert status(server, provider.token("first")) == "NOT_FOUND"
    bearer = provider.token("first", roles=["admin"], realm={"groups": ["reader"]}, exp=4_000_000_000)
    reissued = claims_of(world.set_option(server.address, bearer).headers["authorization"])
    assert (reissued["sub"], reissued["roles"], reissued["exp"]) == ("ada", ["reader"], 4_000_000_000)
    sql = server.connect(token=bearer)
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    assert sql.column("SHOW TABLES") == ["notes"]
