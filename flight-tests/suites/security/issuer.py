"""An OpenID Connect provider on loopback, whose keys and tokens a test shapes."""

from typing import Any

from jwt.algorithms import get_default_algorithms

from harness.credentials import new_key, token
from harness.proxy import Forward, Proxy, Request, Response

AUDIENCE = "lake"


class Issuer(Proxy):
    """`published` is its key set, by key id."""

    def __init__(self) -> None:
        super().__init__("")
        self.published: dict[str, dict[str, Any]] = {}
        self._keys: dict[str, tuple[Any, str]] = {}
        self.on().handle(self._answer_request)

    def _answer_request(self, request: Request, _: Forward) -> Response:
        if request.path == "/.well-known/openid-configuration":
            return Response.of_json({"issuer": self.endpoint, "jwks_uri": f"{self.endpoint}/keys"})
        return Response.of_json({"keys": list(self.published.values())})

    def add(self, kid: str, algorithm: str = "ES256", /, **fields: Any) -> None:
        """Publishes a new key, with `fields` in its JWK."""
        key = new_key("RS256" if algorithm[:2] in ("RS", "PS") else algorithm)
        self._keys[kid] = key, algorithm
        jwk = get_default_algorithms()[algorithm].to_jwk(key.public_key(), as_dict=True)
        self.published[kid] = {name: jwk[name] for name in jwk if name != "key_ops"} | {"kid": kid} | fields

    def token(self, kid: str, algorithm: str | None = None, **claims: Any) -> str:
        """A claim given as None is left out."""
        key, own = self._keys[kid]
        claims = {"iss": self.endpoint, "aud": AUDIENCE, "roles": None} | claims
        return token(key=key, algorithm=algorithm or own, kid=kid, **claims)

    def options(self, **keys: Any) -> dict[str, Any]:
        """The table `auth.oidc`."""
        return {"issuer": self.endpoint, "audience": AUDIENCE} | keys
