"""Three replicas that are each other's workers. Each has a proxy to storage, which shows what it reads."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from harness.client import Flight, Sql
from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.minio import Bucket
from harness.proxy import Proxy, Request
from harness.server import Server, Servers
from harness.wait import free_port

WIDE = "lance.default.wide"
ROLES = ADMIN_ROLE | {
    "narrow": {"read": ["lance.default.small"]},
    "tenant": {"read": [WIDE], "rows": {WIDE: "id % 3 = claim('rest')"}},
    "failing": {"read": [WIDE], "rows": {WIDE: "CAST('secret' || id AS INT) > 0"}},
    "glimpse": {"read": [WIDE], "rows": {WIDE: "id < 30"}, "hide": {WIDE: ["v"]}},
}


class Trio:
    def __init__(
        self,
        servers: Servers,
        bucket: Bucket,
        configs: Sequence[Mapping[str, Any]] = ({}, {}, {}),
        host: str = "127.0.0.1",
        **cluster: Any,
    ) -> None:
        """`configs` has more settings for each replica, and `host` is the address of the worker ports."""
        self._configs = configs
        self.proxies = [Proxy(bucket.minio.endpoint) for _ in range(3)]
        self.workers = [f"{host}:{free_port()}" for _ in range(3)]
        self._servers = servers
        self._bucket = bucket
        self._cluster = {"peers": self.workers, "min_bytes": 0} | cluster
        self.replicas = [self.start(number) for number in range(3)]

    def start(self, number: int, config: Mapping[str, Any] | None = None) -> Server:
        base = {
            "catalogs": {"lance": self._bucket.catalog("", self.proxies[number].endpoint)},
            "auth": {"secret": SECRET, "roles": ROLES},
            "cluster": self._cluster | {"listen": self.workers[number]},
            "cache": {"decoded_bytes": 0},
            "telemetry": {"metrics_listen": "127.0.0.1:0"},
        }
        return self._servers(config=base | dict(self._configs[number]) | dict(config or {}))

    def sql(self, number: int = 0) -> Sql:
        return self.replicas[number].connect(token=token("admin"))

    def flight(
        self, number: int = 0, role: str = "admin", headers: Mapping[str, str] | None = None
    ) -> Flight:
        return self.replicas[number].connect_flight(token=token(role), headers=headers)

    def forget(self) -> None:
        for proxy in self.proxies:
            proxy.forget()

    def files_read(self) -> list[set[str]]:
        """The data files that each replica has read since `forget`."""
        return [{request.path for request in proxy.requests("GET", "/data/")} for proxy in self.proxies]

    def bytes_read(self) -> list[int]:
        def size(request: Request) -> int:
            """Asked again, since the proxy keeps no replies."""
            return len(self.proxies[0].forward(request).body)

        reads = (proxy.requests("GET", "/data/") for proxy in self.proxies)
        return [sum(map(size, requests)) for requests in reads]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for proxy in self.proxies:
            proxy.stop()
