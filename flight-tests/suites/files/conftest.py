"""One server that may reach a local folder and a bucket, and a new place in either for each test."""

import uuid
from pathlib import Path

import pyarrow.fs
import pytest

from harness.client import Sql
from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.minio import Bucket, Minio
from harness.server import Server, Servers
from suites.files.places import Place


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It holds `warehouse` and `files`, which are allowed, and `outside`, which is not."""
    folder = tmp_path_factory.mktemp("files")
    for name in ("warehouse", "files", "outside"):
        (folder / name).mkdir()
    return folder


@pytest.fixture(scope="module")
def shared_bucket(minio: Minio) -> Bucket:
    return minio.bucket()


@pytest.fixture(scope="module")
def server(serve_module: Servers, folder: Path, shared_bucket: Bucket) -> Server:
    everything = {right: ["*.*.*"] for right in ("read", "write", "alter")}
    config = {
        "catalogs": {
            "lance": {"warehouse": folder / "warehouse"},
            "remote": shared_bucket.catalog("warehouse"),
        },
        "allowed_locations": [
            folder / "warehouse",
            folder / "files",
            *map(shared_bucket.uri, ("warehouse", "files")),
        ],
        "auth": {"secret": SECRET, "roles": ADMIN_ROLE | {"owner": everything}},
    }
    return serve_module(config=config, env=shared_bucket.minio.wrong_keys())


@pytest.fixture(scope="module")
def sql(server: Server) -> Sql:
    return server.connect(token=token("admin"))


@pytest.fixture(params=["local", "s3"])
def top(request: pytest.FixtureRequest, folder: Path, shared_bucket: Bucket) -> Place:
    """What holds `warehouse`, `files` and `outside`."""
    if request.param == "local":
        return Place(pyarrow.fs.LocalFileSystem(), str(folder))
    return Place(shared_bucket.minio.fs, shared_bucket.name, shared_bucket.minio.endpoint)


@pytest.fixture
def place(top: Place) -> Place:
    return Place(top.fs, f"{top.root}/files/{uuid.uuid4().hex}", top.endpoint)
