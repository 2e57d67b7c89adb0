"""These tests work on a `Lake`."""

import pytest

from harness.lake import Lake
from harness.lake_fixtures import background, lake, module_lake
from harness.server import Server

__all__ = ["background", "lake", "module_lake"]


@pytest.fixture(scope="module")
def second(module_lake: Lake) -> Server:
    """Another replica."""
    return module_lake.serve()
