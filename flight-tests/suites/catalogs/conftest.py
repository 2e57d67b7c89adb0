"""These tests share a server on the sample warehouse, and a proxy before a namespace."""

import pytest

from harness.proxy import Proxy
from harness.sample import sample, sample_warehouse, sql

__all__ = ["sample", "sample_warehouse", "sql"]


@pytest.fixture(scope="module")
def module_proxy(namespace):
    """Stands before the `namespace` that the module defines."""
    with Proxy(namespace.uri) as proxy:
        yield proxy


@pytest.fixture
def proxy(module_proxy):
    module_proxy.clear()
    yield module_proxy
    module_proxy.clear()
