"""These tests work on a `Lake`, with replicas whose upkeep is on."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.client import Sql
from harness.lake import Lake
from harness.lake_fixtures import background, lake, module_lake
from harness.minio import Bucket
from harness.server import Server, Servers
from suites.upkeep.rig import EAGER

__all__ = ["background", "lake", "module_lake"]


@pytest.fixture(scope="module")
def server(module_lake: Lake) -> Server:
    """A replica that tidies a table up as soon as a write to it has ended."""
    return module_lake.serve(EAGER)


@pytest.fixture
def sql(server: Server) -> Sql:
    return server.sql


@pytest.fixture
def own_lake(tmp_path: Path, bucket: Bucket, serve: Servers) -> Iterator[Lake]:
    """For a test whose tables no other test's replica may keep."""
    with Lake(tmp_path, bucket, serve) as own:
        yield own
