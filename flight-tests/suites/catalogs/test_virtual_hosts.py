"""`use_path_style` decides whether a bucket is named in a request's path or in its host."""

from dataclasses import replace

import lance
import pytest

from harness.folder_store import FolderStore
from harness.lake import pairs
from harness.minio import ACCESS_KEY, REGION, SECRET_KEY
from suites.faults.disk import build_library


class HostedStore(FolderStore):
    """Also takes requests for `BUCKET.localhost`."""

    def forward(self, request):
        bucket, is_hosted, _ = request.headers["host"].partition(".localhost")
        return super().forward(
            replace(request, target=f"/{bucket}{request.target}") if is_hosted else request
        )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    for number, bucket in enumerate(("one", "two"), 1):
        lance.write_dataset(pairs([number]), root / bucket / "lake" / "t.lance")
    with HostedStore(root) as store:
        yield store


@pytest.fixture(scope="module")
def port(store):
    return store.endpoint.rsplit(":", 1)[1]


@pytest.fixture(scope="module")
def sql(serve_module, tmp_path_factory, store, port):
    allowed = ["s3://one", "s3://two", store.endpoint, f"http://localhost:{port}"]
    env = {"LD_PRELOAD": str(build_library(tmp_path_factory.mktemp("library"), "loopback_names"))}
    return serve_module(
        tmp_path_factory.mktemp("warehouse"), config={"allowed_locations": allowed}, env=env
    ).sql


def properties(endpoint, path_style):
    keys = {"endpoint": endpoint, "region": REGION, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
    style = f', "use_path_style" = "{path_style}"' if path_style else ""
    return ", ".join(f'"s3.{key}" = "{value}"' for key, value in keys.items()) + style


def read(sql, bucket, endpoint, path_style):
    table = f'"uri" = "s3://{bucket}/lake/t.lance", "format" = "lance"'
    return sql.value(f"SELECT id FROM s3({table}, {properties(endpoint, path_style)})")


def hosts(store):
    return {request.headers["host"] for request in store.requests()}


@pytest.mark.parametrize(("bucket", "number", "slash"), [("one", 1, ""), ("two", 2, ""), ("one", 1, "/")])
def test_without_path_style_the_host_names_the_bucket(sql, store, port, bucket, number, slash):
    store.forget()
    assert read(sql, bucket, f"http://localhost:{port}{slash}", "false") == number
    assert hosts(store) == {f"{bucket}.localhost:{port}"}
    assert store.requests(path=f"^/({bucket}|/)") == []


def test_a_created_catalog_names_its_bucket_in_the_host(sql, store, port):
    store.forget()
    keys = properties(f"http://localhost:{port}", "false")
    sql.execute(f'CREATE CATALOG c PROPERTIES ("type" = "lance", "warehouse" = "s3://two/lake", {keys})')
    assert sql.column("SHOW TABLES FROM c.default") == ["t"]
    assert sql.value("SELECT id FROM c.default.t") == 2
    assert hosts(store) == {f"two.localhost:{port}"}


@pytest.mark.parametrize(
    ("host", "path_style"), [("localhost", "true"), ("localhost", None), ("127.0.0.1", "false")]
)
def test_the_path_names_the_bucket_unless_asked_and_at_an_ip_address(sql, store, port, host, path_style):
    store.forget()
    assert read(sql, "one", f"http://{host}:{port}", path_style) == 1
    assert hosts(store) == {f"{host}:{port}"}
