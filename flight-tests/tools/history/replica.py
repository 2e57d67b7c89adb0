"""A replica that reaches storage through a proxy of its own, and can be ended and started again."""

import threading

from harness.minio import Bucket
from harness.proxy import Proxy
from harness.server import Server, Servers

LEASE_SECONDS = 2
# Shorter than many pauses between the writes that one replica gets.
QUIET = "500ms"


class Replica:
    def __init__(self, name: str, servers: Servers, bucket: Bucket, **storage: str) -> None:
        self.name = name
        self.retries = storage.get("client_max_retries") != "0"
        self.bucket = bucket
        self.proxy = Proxy(bucket.minio.endpoint)
        self.lock = threading.Lock()  # held by whoever pauses or ends the process
        self._servers = servers
        self._config = {
            "catalogs": {"lance": bucket.catalog("warehouse", self.proxy.endpoint, **storage)},
            "cache": {"disk_path": servers.folder / f"cache-{name}", "disk_bytes": "64MiB"},
            # Shorter than a long pause, so that jobs are taken from a replica that then wakes.
            "index": {"lease": LEASE_SECONDS, "sweep_interval": LEASE_SECONDS},
            "server": {"shutdown_grace": 2},
            "upkeep": {"quiet": QUIET},
        }
        self.server: Server = self._start()
        self.up = True

    def _start(self) -> Server:
        with _STARTING:
            return self._servers(config=self._config)

    def restart(self, *, gently: bool) -> None:
        self.up = False
        if gently:
            self.server.stop()
        self.server.kill()
        self.server = self._start()
        self.up = True


# `Servers` numbers its folders, which is not for several threads at once.
_STARTING = threading.Lock()
