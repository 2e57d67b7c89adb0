"""Credentials that a namespace vends serve only the table and the catalog that they were vended for."""

import itertools
import re
import time
from concurrent.futures import ThreadPoolExecutor

import lance
import pytest

from harness.folder_store import FolderStore
from harness.lake import pairs
from harness.minio import REGION, SECRET_KEY
from harness.proxy import Proxy, Response
from harness.wait import wait_until

HOUR = 3600


def key_of(request):
    return re.search(r"Credential=([^/]+)/", request.headers["authorization"])[1]


class Vendor(Proxy):
    """A namespace with the one table `t`, and a store that admits each key to one table until it expires."""

    def __init__(self, root):
        super().__init__("")
        self.folder = "first.lance"
        self.life = HOUR  # in seconds; None for keys without an expiry
        self.tokens = {"red", "blue"}
        self.grants = {}
        self._numbers = itertools.count(1)
        self.on("POST", "/table/t/describe").handle(self._describe)
        self.on().handle(lambda *_: Response.of_json({"namespaces": [], "tables": ["t"]}))
        self.store = FolderStore(root)
        denied = b"<Error><Code>AccessDenied</Code></Error>"
        self.store.on(when=lambda request: not self._admits(request)).fail(403, denied)

    def _describe(self, request, _):
        token = request.headers["authorization"].removeprefix("Bearer ")
        if token not in self.tokens:
            return Response.of_json({"error": "unknown token", "code": 16}, 401)
        key = f"{token}-{next(self._numbers)}"
        expiry = time.time() + (self.life or HOUR)
        self.grants[key] = self.folder, expiry
        options = {
            "aws_endpoint": self.store.endpoint,
            "aws_region": REGION,
            "aws_access_key_id": key,
            "aws_secret_access_key": SECRET_KEY,
        }
        if self.life:
            options["expires_at_millis"] = str(int(expiry * 1000))
        return Response.of_json({"location": f"s3://bucket/{self.folder}", "storage_options": options})

    def _admits(self, request):
        folder, expiry = self.grants.get(key_of(request), ("", 0))
        return folder in request.path and time.time() < expiry

    def catalog(self, token):
        return {"type": "rest", "uri": self.endpoint, "bearer_token": token}

    def callers(self):
        """The bearer tokens for which the keys that reached the store were vended."""
        return {key_of(request).split("-")[0] for request in self.store.requests()}

    def stop(self):
        self.store.stop()
        super().stop()


@pytest.fixture
def vendor(tmp_path):
    for name, ids in (("first", [1]), ("second", [2])):
        lance.write_dataset(pairs(ids), tmp_path / "bucket" / f"{name}.lance")
    with Vendor(tmp_path) as vendor:
        yield vendor


@pytest.fixture
def server(serve, vendor, tmp_path):
    config = {
        "catalogs": {token: vendor.catalog(token) for token in ("red", "blue")},
        "state": tmp_path / "state",
        "cache": {"decoded_bytes": 0},
    }
    env = {
        "AWS_ACCESS_KEY_ID": "nobody",
        "AWS_SECRET_ACCESS_KEY": "not-the-secret-key",
        "AWS_REGION": REGION,
        "AWS_ENDPOINT": vendor.store.endpoint,
    }
    return serve(config=config, env=env)


@pytest.mark.parametrize("life", [HOUR, None])
def test_a_table_made_again_elsewhere_is_read_with_its_own_credentials(server, vendor, life):
    vendor.life = life
    assert server.sql.column("SELECT id FROM t") == [1]
    vendor.folder = "second.lance"
    assert server.sql.column("SELECT id FROM t") == [2]


@pytest.mark.parametrize("life", [HOUR, None])
def test_a_table_made_again_in_its_place_is_read_with_the_new_credentials(server, vendor, tmp_path, life):
    vendor.life = life
    assert server.sql.column("SELECT id FROM t") == [1]
    vendor.grants.clear()
    table = tmp_path / "bucket" / "first.lance"
    table.rename(tmp_path / "dropped")
    lance.write_dataset(pairs([3]), table)
    assert server.sql.column("SELECT id FROM t") == [3]


@pytest.mark.parametrize("life", [HOUR, 30, None])
def test_two_catalogs_on_one_namespace_keep_their_own_credentials(server, vendor, life):
    vendor.life = life
    for catalog in ("red", "blue", "red"):
        vendor.store.forget()
        assert server.sql.column(f"SELECT id FROM {catalog}.default.t") == [1]
        assert vendor.callers() == {catalog}


def test_a_catalog_whose_credentials_are_denied_does_not_borrow_anothers(server, vendor):
    assert server.sql.column("SELECT id FROM red.default.t") == [1]
    vendor.store.on(when=lambda request: key_of(request).startswith("blue")).fail(403)
    assert server.sql.fails("SELECT id FROM blue.default.t").name == "ERR_STORAGE_ACCESS_DENIED"


def test_a_catalog_made_again_renews_with_its_new_token(server, vendor):
    # So close to their expiry, credentials are renewed at each use.
    vendor.life = 30
    for token in ("old", "new"):
        vendor.tokens = {token}
        vendor.forget()
        vendor.store.forget()
        server.sql.execute(f"""CREATE CATALOG c PROPERTIES (
            "type" = "lance", "lance.catalog.type" = "rest", "lance.rest.uri" = "{vendor.endpoint}",
            "lance.rest.security.type" = "bearer", "lance.rest.bearer-token" = "{token}")""")
        assert server.sql.column("SELECT id FROM c.default.t") == [1]
        assert {request.headers["authorization"] for request in vendor.requests()} == {f"Bearer {token}"}
        assert vendor.callers() == {token}
        server.sql.execute("DROP CATALOG c")


def test_a_statement_that_outlasts_its_credentials_renews_them(server, vendor):
    vendor.life = 1.5
    held = vendor.store.on(times=1).hold()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(server.flight.get, "SELECT id FROM t")
        try:
            held.wait()
            vendor.life = HOUR
            last_expiry = max(expiry for _, expiry in vendor.grants.values())
            wait_until(lambda: time.time() > last_expiry)
        finally:
            held.release()
        assert reading.result()["id"].to_pylist() == [1]


@pytest.mark.parametrize("life", [HOUR, None])
def test_fresh_keys_keep_the_manifest_cache(server, vendor, life):
    vendor.life = life
    assert server.sql.column("SELECT id FROM t") == [1]
    assert vendor.store.requests("GET", r"[.]manifest$")
    vendor.store.forget()
    assert server.sql.column("SELECT v FROM t") == [10]
    assert vendor.store.requests("GET", r"[.]manifest$") == []


def test_a_cached_version_is_read_with_the_latest_keys(server, vendor):
    vendor.life = None
    assert server.sql.column("SELECT id FROM t") == [1]
    vendor.grants.clear()
    assert server.sql.column("SELECT v FROM t") == [10]
