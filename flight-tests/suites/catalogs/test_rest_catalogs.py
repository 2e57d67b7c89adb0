"""REST catalogs against Lance's own server: names, credentials, paging and failures."""

import time

import pytest

from harness.lake import pairs
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.namespace import Namespace
from harness.proxy import Proxy, Response
from harness.wait import free_port, wait_until
from suites.catalogs.version_lists import page


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    with Namespace(tmp_path_factory.mktemp("rest")) as namespace:
        namespace.create_namespace("a")
        namespace.create_namespace("a.b")
        for rows, name in enumerate(["Top", "second", "third", "a.middle", "a.b.deep"], 1):
            namespace.write(name, pairs(range(rows)))
        namespace.write("Top", pairs([9]), "append").tags.create("first", 1)
        yield namespace


@pytest.fixture(scope="module")
def server(serve_module, namespace, module_proxy):
    variants = {
        "plain": {},
        "bearer": {"bearer_token": "${TOKEN}", "headers": {"x-tenant": "blue"}},
        "keyed": {"api_key": "the-api-key"},
        "inner": {"parent": "a", "root_database": "home"},
        "dotted": {"delimiter": "."},
        "hasty": {"timeout": "300ms"},
    }
    catalogs = {name: namespace.catalog(module_proxy.endpoint, **keys) for name, keys in variants.items()}
    catalogs["down"] = namespace.catalog(f"http://127.0.0.1:{free_port()}")
    return serve_module(config={"catalogs": catalogs}, env={"TOKEN": "the-bearer-token"})


@pytest.mark.parametrize(
    ("table", "count"),
    [
        ("top", 2),
        ("Top FOR VERSION AS OF 1", 1),
        ("Top@tag(first)", 1),
        ("Top FOR TIME AS OF '2100-01-01'", 2),
        ("A.MIDDLE", 4),
        ("plain.`a.b`.deep", 5),
        ("dotted.a.b.deep", 5),
        ("`inner`.home.middle", 4),
        ("`inner`.b.deep", 5),
    ],
)
def test_names(server, proxy, table, count):
    assert server.sql.value(f"SELECT count(*) FROM {table}") == count


def test_nested_namespaces_are_databases(server, proxy):
    assert server.sql.column("SHOW DATABASES") == ["a", "a.b", "default"]
    assert server.sql.column("SHOW DATABASES FROM `inner`") == ["b", "home"]
    assert server.sql.column("SHOW TABLES FROM a.b") == ["deep"]
    assert server.sql.fails("SELECT * FROM nothing").name == "ERR_TABLE_NOT_FOUND"
    assert server.sql.fails('SELECT * FROM "a$middle"').name == "ERR_TABLE_NOT_FOUND"
    assert server.sql.fails("SHOW TABLES FROM nowhere").name == "ERR_DATABASE_NOT_FOUND"
    assert "lanceManagedVersioning=false" in server.sql.explain("SELECT * FROM Top")


def test_use_changes_the_catalog(server, proxy):
    session = server.connect()
    session.execute("USE `inner`.home")
    assert session.column("SHOW TABLES") == ["middle"]
    assert server.connect(headers={"catalog": "inner"}).column("SHOW TABLES") == ["middle"]


@pytest.mark.parametrize(
    ("catalog", "sent"),
    [
        ("plain", {}),
        ("bearer", {"authorization": "Bearer the-bearer-token", "x-tenant": "blue"}),
        ("keyed", {"x-api-key": "the-api-key"}),
    ],
)
def test_every_request_carries_the_catalogs_credentials(server, proxy, catalog, sent):
    server.sql.query(f"SELECT * FROM {catalog}.default.second")
    server.sql.query(f"SHOW TABLES FROM {catalog}.default")
    names = ("authorization", "x-tenant", "x-api-key")
    found = [{name: r.headers[name] for name in names if name in r.headers} for r in proxy.requests()]
    assert found == [sent] * max(len(found), 2)


def test_create_catalog_takes_the_same_options_as_properties(serve, tmp_path, proxy):
    sql = serve(tmp_path, config={"allowed_locations": [proxy.endpoint]}).sql
    sql.execute(f"""CREATE CATALOG c PROPERTIES (
        "type" = "lance", "lance.catalog.type" = "rest", "lance.rest.uri" = "{proxy.endpoint}",
        "lance.rest.security.type" = "api_key", "lance.rest.api-key" = "k",
        "lance.rest.header.x-tenant" = "t",
        "lance.namespace.parent" = "a.b", "lance.namespace.delimiter" = ".",
        "lance.namespace.root_database" = "home", "read_only" = "true")""")
    assert sql.value("SELECT count(*) FROM c.home.deep") == 5
    assert {(r.headers["x-api-key"], r.headers["x-tenant"]) for r in proxy.requests()} == {("k", "t")}
    assert sql.fails("DELETE FROM c.home.deep").name == "ERR_READ_ONLY"
    sql.execute("USE c")
    assert sql.column("SHOW TABLES") == ["deep"]


def test_listings_follow_pages(server, proxy):
    proxy.on("GET", "/table/list").handle(lambda request, _: page(request, "tables", ["Top", "x", "y"], 1))
    assert server.sql.column("SHOW TABLES") == ["Top", "x", "y"]


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        (Response(500, b"the-bearer-token is fine, but /srv/x.lance is not"), "ERR_NAMESPACE"),
        (Response(200, b"<html>"), "ERR_NAMESPACE"),
        (Response(401), "ERR_STORAGE_ACCESS_DENIED"),
        (Response.of_json({"error": "no", "code": 15}, 403), "ERR_STORAGE_ACCESS_DENIED"),
        (None, "ERR_NAMESPACE"),
    ],
)
def test_a_namespace_that_fails_and_recovers(server, proxy, reply, name):
    rule = proxy.on().handle(lambda *_: reply)
    failed = server.sql.fails("SELECT * FROM bearer.default.second")
    assert failed.name == name
    assert not any(word in failed.message for word in ("the-bearer-token", "/srv", "127.0.0.1"))
    rule.release()
    assert server.sql.value("SELECT count(*) FROM bearer.default.second") == 2


def test_a_namespace_that_hangs_is_given_up_on(server, proxy):
    proxy.on().hold()
    failed = server.sql.fails("SELECT * FROM hasty.default.second")
    assert failed.name == "ERR_NAMESPACE"
    assert "timeout" in failed.message


def test_a_catalog_that_is_down_does_not_hide_the_others(server, proxy):
    assert server.sql.fails("SHOW TABLES FROM down.default").name == "ERR_NAMESPACE"
    assert "deep" in server.sql.column("SELECT table_name FROM information_schema.tables")


def test_vended_credentials_are_used_and_renewed_before_they_expire(serve, bucket):
    """MinIO knows only the second key, so a read succeeds only once the first has been replaced."""
    with (
        Namespace(bucket.uri(), storage=bucket.storage()) as namespace,
        Proxy(namespace.uri) as proxy,
        Proxy(bucket.minio.endpoint) as store,
    ):
        namespace.write("t", pairs([1]))
        keys = {"aws_access_key_id": "expires-soon", "aws_secret_access_key": SECRET_KEY}

        def vend(body):
            return body | {"storage_options": keys | {"expires_at_millis": str(expiry)}}

        proxy.on("POST", "/t/describe").rewrite(vend)
        storage = {"aws_endpoint": store.endpoint, "aws_region": "us-east-1"}
        catalog = namespace.catalog(proxy.endpoint, storage=storage)
        sql = serve(config={"catalogs": {"rest": catalog}}, env=bucket.minio.wrong_keys()).sql
        expiry = int(time.time() * 1000) + 3000
        assert sql.fails("SELECT * FROM t").name == "ERR_STORAGE_ACCESS_DENIED"
        assert "Credential=expires-soon/" in store.requests()[0].headers["authorization"]
        old_expiry, expiry = expiry, expiry + 3_600_000
        keys["aws_access_key_id"] = ACCESS_KEY
        wait_until(lambda: time.time() * 1000 > old_expiry)
        store.forget()
        assert sql.rows("SELECT * FROM t") == [(1, 10)]
        assert all(f"Credential={ACCESS_KEY}/" in r.headers["authorization"] for r in store.requests())
        assert all(r.json().get("vend_credentials") for r in proxy.requests("POST", "/t/describe"))
