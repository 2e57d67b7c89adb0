"""A warehouse that all of the area's tests share, and three replicas on it."""

from collections.abc import Iterator

import pytest

from harness.minio import Bucket, Minio
from harness.server import Servers
from suites.cluster import tables
from suites.cluster.trio import Trio


@pytest.fixture(scope="session")
def warehouse(minio: Minio) -> Bucket:
    bucket = minio.bucket()
    tables.write_all(bucket)
    return bucket


@pytest.fixture(scope="module")
def module_trio(serve_module: Servers, warehouse: Bucket) -> Iterator[Trio]:
    with Trio(serve_module, warehouse) as trio:
        yield trio


@pytest.fixture
def trio(module_trio: Trio) -> Trio:
    """The module's replicas, with no request or fault left over from another test."""
    for proxy in module_trio.proxies:
        proxy.clear()
    return module_trio
