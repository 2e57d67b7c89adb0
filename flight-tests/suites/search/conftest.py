"""These tests work on a `Lake`, and many ask both ways: as an action and in SQL."""

from collections.abc import Iterator

import pytest

from harness.embeddings import Embeddings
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


@pytest.fixture(scope="module")
def module_endpoint() -> Iterator[Embeddings]:
    with Embeddings() as endpoint:
        yield endpoint


@pytest.fixture
def endpoint(module_endpoint: Embeddings) -> Iterator[Embeddings]:
    """The module's embedding endpoint, with no rule or request left over from another test."""
    module_endpoint.clear()
    yield module_endpoint
    module_endpoint.clear()
