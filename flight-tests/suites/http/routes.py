"""The operations of docs/openapi.yaml, each as a request made from its examples."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import yaml

from harness.proxy import Response
from harness.server import REPOSITORY, Server
from suites.http.wire import call
from suites.security.world import ROWS

DOCUMENT = yaml.safe_load((REPOSITORY / "docs" / "openapi.yaml").read_text())


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    operation: dict[str, Any]

    def __str__(self) -> str:
        return self.path.removeprefix("/v1/").replace("{id}/", "")

    @property
    def grant(self) -> str | None:
        return self.operation.get("x-grant")

    @property
    def is_on_a_table(self) -> bool:
        return self.path.startswith("/v1/table/{id}")

    @property
    def body(self) -> Any:
        content = self.operation.get("requestBody", {}).get("content")
        if content is None:
            return None
        return content["application/json"]["example"] if "application/json" in content else ROWS

    def send(self, server: Server, name: str, end: str = "", **options: Any) -> Response:
        """Calls it on the table or the namespace `name`. The `lancedb` clients `end` their paths with `/`."""
        examples = {p["name"]: p["example"] for p in self.operation.get("parameters", []) if "example" in p}
        query = urlencode(examples, doseq=True).lower()
        path = self.path.format(id=name, index="words") + end + (f"?{query}" if query else "")
        return call(server, path, self.body, method=self.method.upper(), **options)


ROUTES = [
    Route(method, path, item[method])
    for path, item in DOCUMENT["paths"].items()
    for method in ("get", "post")
    if method in item
]
TABLE_ROUTES = [route for route in ROUTES if route.is_on_a_table]
