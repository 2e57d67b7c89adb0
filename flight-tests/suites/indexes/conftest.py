"""These tests work on a `Lake`. Those that leave jobs or dead servers behind get one of their own."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.client import Sql
from harness.corpus import docs
from harness.lake import Lake
from harness.lake_fixtures import lake, module_lake
from harness.minio import Bucket
from harness.server import Server, Servers
from suites.indexes.rig import Site

__all__ = ["lake", "module_lake"]


@pytest.fixture
def site(tmp_path: Path, bucket: Bucket, serve: Servers) -> Iterator[Site]:
    with Lake(tmp_path, bucket, serve) as own, ThreadPoolExecutor(8) as pool:
        yield Site(own, pool)
        # Ends the statements that a failed test left waiting.
        for server in serve.started:
            server.kill()


@pytest.fixture
def server(site: Site) -> Server:
    """A replica of the site, with the default settings."""
    return site.serve()


@pytest.fixture
def sql(server: Server) -> Sql:
    return server.sql


@pytest.fixture
def stale_index(site: Site) -> None:
    """Gives the site's table the index `i`, and then rows that it lacks."""
    site.table.open().create_scalar_index("id", "BTREE", name="i")
    site.table.write(docs(5, start=20))
