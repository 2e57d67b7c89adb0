"""Tokens and keys as Cognito, Entra ID, Auth0 and Keycloak shape them, and the keys' withdrawal."""

import functools

import pytest

from harness.credentials import token
from harness.rpc import Rpc
from harness.wait import wait_until
from suites.security import world
from suites.security.issuer import AUDIENCE, Issuer

ROLES = world.ROLES | {"Admins": {"admin": True}, "Data Admins": {"read": world.NOTES}}
AUTH0_ROLES = "https://lake.example.com/roles"
COGNITO = {"aud": None, "client_id": AUDIENCE, "token_use": "access", "cognito:groups": ["reader"]}


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        issuer.add("named", "RS256", alg="RS256", use="sig")
        issuer.add("unnamed", "RS256", use="sig", x5t="unnamed", issuer=issuer.endpoint)
        issuer.add("encrypting", "RS256", alg="RSA-OAEP", use="enc")
        for algorithm in ("PS256", "PS512", "RS512"):
            issuer.add(algorithm, algorithm, alg=algorithm, use="sig")
        yield issuer


@pytest.fixture(scope="module")
def reading(serve_module, warehouse, issuer):
    """The server that takes roles from a claim."""

    @functools.cache
    def start(claim):
        return serve_module(
            warehouse, config=world.config(roles=ROLES, oidc=issuer.options(roles_claim=claim))
        )

    return start


def status(server, bearer, table="notes"):
    with Rpc(server.address, bearer) as rpc:
        return rpc.get(f"SELECT id FROM {table}").status


SHAPES = {
    "Cognito access": ("cognito:groups", "named", COGNITO | {"scope": "openid email", "username": "ada"}),
    "Cognito id": ("cognito:groups", "named", {"token_use": "id", "cognito:groups": ["reader"]}),
    "Entra ID": (
        "roles",
        "unnamed",
        {"roles": ["reader"], "azp": "app", "tid": "tenant", "ver": "2.0", "nbf": 1},
    ),
    "Auth0": (
        AUTH0_ROLES,
        "named",
        {"sub": "auth0|42", "aud": [AUDIENCE, "https://example.com/userinfo"], AUTH0_ROLES: ["reader"]},
    ),
    "Auth0 with a client_id": (AUTH0_ROLES, "named", {"client_id": "app", AUTH0_ROLES: ["reader"]}),
    "Keycloak": (
        "realm_access.roles",
        "PS256",
        {
            "aud": ["account", AUDIENCE],
            "typ": "Bearer",
            "realm_access": {"roles": ["offline_access", "reader"]},
        },
    ),
    "Keycloak PS512": ("realm_access.roles", "PS512", {"realm_access": {"roles": ["reader"]}}),
    "Keycloak RS512": ("realm_access.roles", "RS512", {"realm_access": {"roles": ["reader"]}}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_providers_token_gives_its_roles(reading, issuer, shape):
    claim, kid, claims = SHAPES[shape]
    server, bearer = reading(claim), issuer.token(kid, **claims)
    assert (status(server, bearer), status(server, bearer, "vault")) == ("OK", "NOT_FOUND")
    sql = server.connect(token=bearer)
    sql.execute("SET time_zone = 'Asia/Tokyo'")
    assert sql.column("SHOW TABLES") == ["notes"]


@pytest.mark.parametrize(
    "change",
    [
        {"client_id": None},
        {"client_id": "another-app"},
        {"client_id": ""},
        {"client_id": "another-app", "aud": "another-api"},
        {"client_id": "another-app", "aud": []},
        {"client_id": None, "azp": AUDIENCE},
        # The client asked for this token to call another service.
        {"aud": "another-api"},
    ],
    ids=str,
)
def test_a_token_for_another_audience_is_refused(reading, issuer, change):
    assert status(reading("cognito:groups"), issuer.token("named", **COGNITO | change)) == "UNAUTHENTICATED"


@pytest.mark.parametrize(
    ("kid", "algorithm"), [("PS256", "RS256"), ("named", "PS256"), ("encrypting", "RS256")]
)
def test_a_key_serves_only_its_own_algorithm(reading, issuer, kid, algorithm):
    assert status(reading("roles"), issuer.token(kid, algorithm, roles=["reader"])) == "UNAUTHENTICATED"


@pytest.mark.parametrize("claim", ["roles", "cognito:groups", AUTH0_ROLES])
@pytest.mark.parametrize("roles", ["Data Admins", ["Data Admins"]], ids=str)
def test_a_roles_name_is_never_split(reading, issuer, claim, roles):
    server, bearer = reading(claim), issuer.token("named", **{claim: roles})
    assert (status(server, bearer), status(server, bearer, "vault")) == ("OK", "NOT_FOUND")


def test_a_roles_name_is_not_split_in_a_token_of_our_own(reading):
    server, bearer = reading("roles"), token(roles="Data Admins")
    assert (status(server, bearer), status(server, bearer, "vault")) == ("OK", "NOT_FOUND")


@pytest.mark.parametrize("claim", ["scope", "scp"])
def test_scopes_are_separated_by_spaces(reading, issuer, claim):
    for scopes in ("openid reader email", ["openid", "reader"]):
        assert status(reading(claim), issuer.token("named", **{claim: scopes})) == "OK"


def test_returned_tokens_end_with_the_key_of_the_token_that_bought_them(serve, warehouse):
    def handshake(bearer):
        with Rpc(server.address, bearer) as rpc:
            return rpc.call("Handshake", b"").headers["authorization"].removeprefix("Bearer ")

    def setting(bearer):
        return world.set_option(server.address, bearer).headers["authorization"].removeprefix("Bearer ")

    def bought_with(kid):
        bearer = issuer.token(kid, roles=["reader"])
        return [bearer, handshake(bearer), setting(bearer), setting(handshake(bearer))]

    def statuses(replica, bearers):
        return {status(replica, bearer) for bearer in bearers}

    with Issuer() as issuer:
        issuer.add("withdrawn")
        issuer.add("kept")
        config = world.config(oidc=issuer.options(refresh="50ms", min_refetch=0))
        server, other = serve(warehouse, config=config), serve(warehouse, config=config)
        withdrawn, kept = bought_with("withdrawn"), bought_with("kept")
        assert statuses(other, withdrawn[1:]) == statuses(server, withdrawn) == {"OK"}
        del issuer.published["withdrawn"]
        # This replica sees only returned tokens, so they alone must make it fetch the keys again.
        wait_until(lambda: statuses(other, withdrawn[1:]) == {"UNAUTHENTICATED"}, "the tokens to end", 10)
        wait_until(lambda: statuses(server, withdrawn) == {"UNAUTHENTICATED"}, "the tokens to end", 10)
        assert statuses(server, kept) == statuses(other, kept) == {"OK"}
