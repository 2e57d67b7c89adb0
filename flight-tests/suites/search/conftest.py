"""These tests work on a `Lake`, and many ask both ways: as an action and in SQL."""

import pytest

from harness.lake import Lake
from harness.lake_fixtures import background, lake, module_lake
from suites.search.asking import Asker

__all__ = ["background", "lake", "module_lake"]


@pytest.fixture
def action(lake: Lake) -> Asker:
    return Asker(lake.server, in_sql=False)


@pytest.fixture(params=["action", "sql"])
def ask(lake: Lake, request: pytest.FixtureRequest) -> Asker:
    return Asker(lake.server, in_sql=request.param == "sql")
