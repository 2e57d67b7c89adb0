"""An empty warehouse with a server on it, on local disk or on a slow object store."""

from dataclasses import dataclass

import lance
import pyarrow.fs

from harness.minio import Minio
from harness.server import Server
from tools.bench.delay import delayed
from tools.bench.stage import Stage

ADDED_SECONDS = 0.02
METRICS = {"metrics_listen": "127.0.0.1:0"}


@dataclass(frozen=True)
class Store:
    """Only the server is slowed down: `dataset` and `files` reach storage directly."""

    server: Server
    fs: pyarrow.fs.FileSystem
    path: str
    storage: dict[str, str] | None = None

    @property
    def is_slow(self) -> bool:
        return self.storage is not None

    def dataset(self, table: str) -> lance.LanceDataset:
        scheme = "s3://" if self.is_slow else ""
        return lance.dataset(f"{scheme}{self.path}/{table}.lance", storage_options=self.storage)

    def files(self, table: str) -> list[pyarrow.fs.FileInfo]:
        found = self.fs.get_file_info(pyarrow.fs.FileSelector(f"{self.path}/{table}.lance", recursive=True))
        return [file for file in found if file.is_file]


def local(stage: Stage) -> Store:
    warehouse = stage.folder()
    return Store(stage.warm(warehouse, telemetry=METRICS), pyarrow.fs.LocalFileSystem(), str(warehouse))


def slow(stage: Stage) -> Store:
    """The state, and so each job of upkeep, is behind the same delay."""
    minio = stage.enter_context(Minio(stage.folder()))
    bucket = minio.bucket()
    catalog = bucket.catalog("warehouse", stage.enter_context(delayed(minio.port, ADDED_SECONDS)))
    server = stage.warm(None, catalogs={"lance": catalog}, state=bucket.uri("state"), telemetry=METRICS)
    return Store(server, minio.fs, f"{bucket.name}/warehouse", bucket.storage())
