"""A disk that fills up, and a table to cache."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.minio import Minio
from harness.proxy import Proxy
from suites.faults.cached import CachedTable
from suites.faults.disk import Disk, build_library


@pytest.fixture(scope="session")
def full_disk_library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_library(tmp_path_factory.mktemp("library"), "full_disk")


@pytest.fixture
def disk(tmp_path: Path, full_disk_library: Path) -> Disk:
    return Disk(tmp_path, full_disk_library)


@pytest.fixture(scope="module")
def cached(minio: Minio) -> Iterator[CachedTable]:
    with Proxy(minio.endpoint) as proxy:
        yield CachedTable(minio.bucket(), proxy)
