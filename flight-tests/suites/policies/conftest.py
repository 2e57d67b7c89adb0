"""A server with policies, and an open one whose tables hold only what tenant `a` may see."""

from collections.abc import Iterator

import pytest

from harness.credentials import token
from harness.server import Servers
from suites.policies import tenants


@pytest.fixture(scope="package")
def warehouse(tmp_path_factory):
    return tenants.write_warehouse(tmp_path_factory.mktemp("shared"), tenants.DOCS)


@pytest.fixture(scope="package")
def serve_package(tmp_path_factory) -> Iterator[Servers]:
    with Servers(tmp_path_factory.mktemp("servers")) as servers:
        yield servers


@pytest.fixture(scope="package")
def twin(serve_package, tmp_path_factory):
    return serve_package(tenants.write_warehouse(tmp_path_factory.mktemp("own"), tenants.OWN_DOCS))


@pytest.fixture(scope="module")
def server(serve_module, warehouse, request):
    """A module adds roles of its own in `ROLES`."""
    return serve_module(warehouse, config=tenants.config(**getattr(request.module, "ROLES", {})))


@pytest.fixture(scope="module")
def admin(server):
    return server.connect(token=token("admin", sub="root"))


@pytest.fixture(scope="module")
def tenant(server):
    return server.connect(token=tenants.TENANT)


@pytest.fixture
def notes(warehouse):
    return tenants.notes(warehouse)
