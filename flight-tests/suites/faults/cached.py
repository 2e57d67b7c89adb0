"""A table in an object store, and servers whose only cache of its data is the one on disk."""

from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa

from harness.minio import Bucket
from harness.proxy import Proxy
from harness.server import Server, Servers
from harness.wait import wait_until

# More than the part of the cache that is kept in memory.
ROWS = 450_000


class CachedTable:
    def __init__(self, bucket: Bucket, proxy: Proxy) -> None:
        # Random numbers are stored as they are, so Lance itself would not notice a flipped bit.
        self.data = pa.table({"id": np.arange(ROWS), "v": np.random.default_rng(1).integers(0, 2**63, ROWS)})
        lance.write_dataset(
            self.data, bucket.uri("t.lance"), storage_options=bucket.storage(), max_rows_per_file=ROWS // 3
        )
        self._catalog = bucket.catalog("", proxy.endpoint)
        self._proxy = proxy

    def serve(self, servers: Servers, folder: Path, **options: Any) -> Server:
        config = {
            "catalogs": {"lance": self._catalog},
            "cache": {"disk_path": folder, "disk_bytes": "32MiB", "decoded_bytes": 0},
        }
        return servers(config=config, **options)

    def read(self, server: Server) -> int:
        """Checks a whole scan, and returns how many requests for data reached the object store."""
        self._proxy.forget()
        found = server.flight.get("SELECT id, v FROM t").sort_by("id")
        assert found.columns == self.data.columns
        return len(self._proxy.requests("GET", "/data/"))

    def warm(self, server: Server) -> None:
        wait_until(lambda: self.read(server) == 0, "the cache to hold the whole table")
