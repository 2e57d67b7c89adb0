"""A managed table's version that a statement names costs one request, however long the history is."""

import pytest

from harness.lake import pairs
from harness.namespace import Namespace


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    with Namespace(tmp_path_factory.mktemp("managed"), managed=True) as namespace:
        namespace.write("t", pairs([1]))
        for number in (2, 3):
            namespace.write("t", pairs([number]), "append")
        yield namespace


@pytest.fixture(scope="module")
def server(serve_module, namespace, module_proxy):
    return serve_module(config={"catalogs": {"managed": namespace.catalog(module_proxy.endpoint)}})


def described(proxy):
    return [request.json()["version"] for request in proxy.requests("POST", "/version/describe")]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_explicit_version_is_one_request(server, proxy, version):
    for _ in ("cold", "warm"):
        proxy.forget()
        found = server.flight.get(f"SELECT max(id) AS id FROM t FOR VERSION AS OF {version}")
        assert found["id"].to_pylist() == [version]
        assert (described(proxy), proxy.requests(path="/version/list")) == ([version], [])


def test_no_call_of_a_prepared_statement_lists_versions(server, proxy):
    assert server.sql.value("SELECT max(id) FROM t FOR VERSION AS OF 2") == 2
    assert (set(described(proxy)), proxy.requests(path="/version/list")) == ({2}, [])


def test_a_version_that_the_namespace_lacks_is_not_found(server, proxy):
    failed = server.flight.fails(lambda: server.flight.get("SELECT * FROM t FOR VERSION AS OF 9"))
    assert failed.name == "ERR_SNAPSHOT_NOT_FOUND"
    assert "in the namespace" in failed.message
    assert described(proxy) == [9]
