"""Fixtures that every area of the suite shares."""

import os
from collections.abc import Iterator

import pytest

from harness.minio import Bucket, Minio
from harness.server import Servers

# The tests' own S3 clients must use only the keys and endpoints that they are given.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost," + os.environ.get("NO_PROXY", "")
os.environ.setdefault("LANCE_LOG", "error")

# A file stays on one worker. These start first, so that no worker is left alone with one at the end.
SLOWEST = [
    "suites/writes/test_write_faults.py",
    "tools/history/test_history.py",
    "suites/dialect/test_operators.py",
    "suites/writes/test_drop_races.py",
    "suites/java/test_java_clients.py",
    "tools/differential/test_differential.py",
    "tools/differential/test_generators.py",
    "tools/fuzz/test_fuzz.py",
    "suites/functions/test_functions.py",
    "suites/limits/test_spilling.py",
    "suites/indexes/test_index_outcomes.py",
    "suites/deploy/test_chart_install.py",
]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    ranks = {config.rootpath / file: rank for rank, file in enumerate(SLOWEST)}
    if missing := [str(file) for file in ranks if not file.exists()]:
        raise pytest.UsageError(f"SLOWEST in conftest.py names files that are gone: {missing}")
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


@pytest.fixture
def serve(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Servers]:
    """Starts servers that end with the test: `serve(warehouse, config={...})`."""
    with Servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="module")
def serve_module(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Servers]:
    """Like `serve`, for servers that a whole module shares."""
    with Servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio: Minio) -> Bucket:
    """A new, empty bucket."""
    return minio.bucket()
