"""`CREATE CATALOG`, `DROP CATALOG`, `local()` and `s3()`, and the locations that bound them."""

import lance
import pytest

from harness.lake import pairs
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.proxy import Proxy
from harness.wait import wait_until


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("created")
    for folder in ("warehouse", "allowed", "allowed-not"):
        lance.write_dataset(pairs([1, 2]), root / folder / "t.lance")
    lance.write_dataset(pairs([3]), root / "allowed" / "t.lance", mode="append")
    return root


@pytest.fixture(scope="module")
def store(minio):
    bucket = minio.bucket()
    lance.write_dataset(pairs([7]), bucket.uri("in/t.lance"), storage_options=bucket.storage())
    return bucket


@pytest.fixture(scope="module")
def start(serve_module, root, store):
    config = {"allowed_locations": [root / "allowed", store.uri("in"), store.minio.endpoint]}
    return lambda: serve_module(root / "warehouse", config=config, env=store.minio.wrong_keys())


@pytest.fixture(scope="module")
def one(start):
    return start()


@pytest.fixture(scope="module")
def other(start):
    return start()


def listed(properties: dict) -> str:
    return ", ".join(f'"{key}" = "{value}"' for key, value in properties.items())


def create(name: str, warehouse, more: dict | None = None) -> str:
    properties = {"type": "lance", "lance.catalog.type": "filesystem", "warehouse": warehouse} | (more or {})
    return f"CREATE CATALOG {name} PROPERTIES ({listed(properties)})"


def keys(endpoint: str) -> dict[str, str]:
    names = {"s3.access_key": ACCESS_KEY, "s3.secret_key": SECRET_KEY, "s3.region": "us-east-1"}
    return names | {"s3.endpoint": endpoint, "use_path_style": "true"}


def read_s3(uri: str, endpoint: str) -> str:
    return f"SELECT * FROM s3({listed({'uri': uri, 'format': 'lance'} | keys(endpoint))})"


def test_a_catalog_comes_and_goes_on_every_replica(one, other, root):
    assert other.sql.fails("SELECT * FROM c.default.t").status == "NOT_FOUND"
    one.sql.execute(create("c", root / "allowed"))
    assert other.sql.value("SELECT count(*) FROM c.default.t") == 3
    assert ("c", "filesystem") in other.sql.rows("SHOW CATALOGS")
    assert other.sql.fails(create("c", root / "allowed")).name == "ERR_ALREADY_EXISTS"
    other.sql.execute(create("IF NOT EXISTS c", root / "allowed" / "elsewhere"))
    ticket = one.flight.ticket("SELECT * FROM c.default.t")
    other.sql.execute("DROP CATALOG c")
    assert one.sql.fails("SELECT * FROM c.default.t").status == "NOT_FOUND"
    assert one.flight.fails(lambda: one.flight.get(ticket)).status == "NOT_FOUND"
    assert one.sql.fails("DROP CATALOG c").name == "ERR_CATALOG_NOT_FOUND"
    one.sql.execute("DROP CATALOG IF EXISTS c")
    assert lance.dataset(root / "allowed" / "t.lance").count_rows() == 3


def test_a_configured_catalog_is_neither_replaced_nor_dropped(one, root):
    assert one.sql.fails(create("lance", root / "allowed")).name == "ERR_ALREADY_EXISTS"
    assert "config" in one.sql.fails("DROP CATALOG lance").message


def test_credentials_are_stored_encrypted_and_survive_a_restart(one, start, root, store):
    one.sql.execute(create("remote", store.uri("in"), keys(store.minio.endpoint)))
    stored = [file.read_bytes() for file in (root / "warehouse" / "_lancegate").rglob("*") if file.is_file()]
    assert any(b"remote" in content for content in stored)
    assert not any(SECRET_KEY.encode() in content for content in stored)
    assert start().sql.rows("SELECT * FROM remote.default.t") == [(7, 70)]
    assert SECRET_KEY not in one.log


def test_a_replica_with_another_key_says_so_and_serves_the_rest(serve, tmp_path, root):
    config = {"allowed_locations": [root / "allowed"], "state": tmp_path / "state"}
    serve(root / "warehouse", config=config).sql.execute(create("sealed", root / "allowed"))
    stranger = serve(root / "warehouse", config=config, home=tmp_path)
    assert stranger.sql.fails("SELECT * FROM sealed.default.t").name == "ERR_CATALOG_NOT_FOUND"
    assert stranger.sql.value("SELECT count(*) FROM t") == 2
    wait_until(lambda: "another auth.secret" in stranger.log, "the reason to be logged")


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"type": "iceberg"}, "iceberg"),
        ({"lance.catalog.type": "hive"}, "hive"),
        ({"s3.endpiont": "x"}, "did you mean 's3.endpoint'"),
        ({"lance.catalog.type": "rest"}, "lance.rest.uri"),
    ],
)
def test_bad_properties_are_named(one, root, more, named):
    assert named in one.sql.fails(create("bad", root / "allowed", more)).message


def test_local_reads_a_dataset_by_its_path(one, root):
    table = f'local("file_path" = "{root}/allowed/t.lance", "format" = "lance")'
    assert one.sql.value(f"SELECT count(*) FROM {table} a JOIN t USING (id)") == 2
    assert (
        one.sql.value(
            "SELECT count(*) FROM local(file_path => ?, format => 'lance')", [f"{root}/allowed/t.lance"]
        )
        == 3
    )
    assert one.sql.fails(f"SELECT * FROM {table.replace('t.lance', 'u.lance')}").status == "NOT_FOUND"
    assert "csv" in one.sql.fails("SELECT * FROM " + table.replace('"lance"', '"csv"')).message


def test_s3_reads_a_dataset_by_its_uri_and_keeps_the_keys_out_of_plans(one, other, store):
    text = read_s3(store.uri("in/t.lance"), store.minio.endpoint)
    assert other.flight.get(one.flight.ticket(text)).to_pydict() == {"id": [7], "v": [70]}
    assert SECRET_KEY not in one.sql.explain(text)
    assert one.sql.fails(text.replace(SECRET_KEY, "a-wrong-key")).name == "ERR_STORAGE_ACCESS_DENIED"


@pytest.mark.parametrize("folder", ["{}/allowed-not", "{}/allowed/../allowed-not", "file://{}/allowed-not"])
def test_a_folder_outside_allowed_locations_is_refused(one, root, folder):
    folder = folder.format(root)
    for text in (
        f'SELECT * FROM local("file_path"="{folder}/t.lance", "format"="lance")',
        create("out", folder),
    ):
        assert one.sql.fails(text).status in ("PERMISSION_DENIED", "INVALID_ARGUMENT")


def test_an_endpoint_outside_allowed_locations_gets_no_request(one, store):
    with Proxy(store.minio.endpoint) as unlisted:
        rest = {"type": "lance", "lance.catalog.type": "rest", "lance.rest.uri": unlisted.endpoint}
        for text in (
            create("out", store.uri("in"), keys(unlisted.endpoint)),
            create("out", store.uri("inner"), keys(store.minio.endpoint)),
            f"CREATE CATALOG out PROPERTIES ({listed(rest)})",
            read_s3(store.uri("in/t.lance"), unlisted.endpoint),
        ):
            failed = one.sql.fails(text)
            assert (failed.name, "allowed_locations" in failed.message) == ("ERR_PERMISSION_DENIED", True)
        assert unlisted.requests() == []
