"""A local folder behind the read calls of S3, GCS and Azure. Each folder in it is a bucket.

It stands in where no real server is at hand, and where MinIO would take minutes to fill.
"""

import json
import os
import re
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from harness.minio import ACCESS_KEY, REGION, SECRET_KEY
from harness.proxy import Proxy, Request, Response

PAGE = 1000
MODIFIED = "Thu, 01 Jan 2026 00:00:00 GMT"


class FolderStore(Proxy):
    def __init__(self, root: Path) -> None:
        super().__init__("")
        self._root = root

    def catalog(self, scheme: str, bucket: str) -> dict[str, Any]:
        """A `[catalogs.NAME]` table. `scheme` is `s3`, `gs` or `az`."""
        account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
        storage = {
            "s3": {
                "aws_endpoint": self.endpoint,
                "aws_region": REGION,
                "aws_access_key_id": ACCESS_KEY,
                "aws_secret_access_key": SECRET_KEY,
            },
            "gs": {"google_service_account_key": json.dumps(account | {"gcs_base_url": self.endpoint})},
            "az": {
                "azure_storage_endpoint": self.endpoint,
                "azure_storage_account_name": "tests",
                "azure_storage_account_key": "dGVzdHM=",
            },
        }[scheme]
        return {"warehouse": f"{scheme}://{bucket}", "storage": storage | {"allow_http": "true"}}

    def forward(self, request: Request) -> Response:
        target = urlsplit(request.target)
        path, query = self._root / unquote(target.path).strip("/"), dict(parse_qsl(target.query))
        if request.method not in ("GET", "HEAD"):
            response = Response(403)
        elif "list-type" in query or query.get("comp") == "list":
            response = _list(path, query)
        else:
            response = _read(path, request.headers.get("range")) if path.is_file() else Response(404)
        request.status = response.status
        return response


class HierarchicalStore(FolderStore):
    """Azure with a hierarchical namespace. It takes writes, and a folder stays until it is itself deleted."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._one_at_a_time = threading.Lock()

    def forward(self, request: Request) -> Response:
        path = self._path(request.target)
        with self._one_at_a_time:
            if source := request.headers.get("x-ms-copy-source"):
                response = _copy(self._path(source), path, request)
            elif request.method == "PUT":
                response = _write(path, request)
            elif request.method == "DELETE":
                response = Response(_delete(path))
            elif request.method == "POST" and "comp=batch" in request.target:
                response = self._delete_batch(request.body.decode())
            elif "comp=list" not in request.target and path.is_dir():
                headers = {"etag": _tag(path), "last-modified": MODIFIED, "x-ms-meta-hdi_isfolder": "true"}
                response = Response(200, b"", headers)
            else:
                response = super().forward(request)
        request.status = response.status
        return response

    def _path(self, target: str) -> Path:
        return self._root / unquote(urlsplit(target).path).strip("/")

    def _delete_batch(self, body: str) -> Response:
        parts = [
            f"--reply\r\nContent-ID: {number}\r\n\r\nHTTP/1.1 {_delete(self._path(target))} Done\r\n\r\n"
            for number, target in enumerate(re.findall(r"^DELETE (\S+)", body, re.MULTILINE))
        ]
        headers = {"content-type": "multipart/mixed; boundary=reply"}
        return Response(202, "".join([*parts, "--reply--\r\n"]).encode(), headers)


def _write(file: Path, request: Request) -> Response:
    if "comp=" in request.target:
        return Response(400, b"only whole blobs can be put here")
    if file.is_dir() or (file.exists() and request.headers.get("if-none-match") == "*"):
        return Response(409)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(request.body)
    return Response(201, b"", {"etag": _tag(file)})


def _copy(source: Path, file: Path, request: Request) -> Response:
    return _write(file, replace(request, body=source.read_bytes())) if source.is_file() else Response(404)


def _delete(path: Path) -> int:
    if not path.exists():
        return 404
    if path.is_file():
        path.unlink()
    elif any(path.iterdir()):
        return 409
    else:
        path.rmdir()
    return 202


def _tag(file: Path) -> str:
    return f'"{file.stat().st_mtime_ns}"'


def _read(file: Path, wanted: str | None) -> Response:
    content = file.read_bytes()
    size = len(content)
    headers = {"etag": _tag(file), "last-modified": MODIFIED, "content-length": str(size)}
    if not (bounds := re.fullmatch(r"bytes=(\d*)-(\d*)", wanted or "")):
        return Response(200, content, headers)
    first, last = bounds.groups()
    start, end = (int(first), min(int(last or size) + 1, size)) if first else (max(size - int(last), 0), size)
    return Response(206, content[start:end], headers | {"content-range": f"bytes {start}-{end - 1}/{size}"})


def _keys(bucket: Path, prefix: str, shallow: bool) -> list[str]:
    """A folder's key ends in a slash."""
    keys = []
    for parent, folders, files in os.walk(bucket / prefix.rpartition("/")[0]):
        start = f"{parent}/".removeprefix(f"{bucket}/")
        keys += [start + name for name in files]
        if shallow:
            keys += [f"{start}{name}/" for name in folders]
            break
    return sorted(key for key in keys if key.startswith(prefix))


def _list(bucket: Path, query: dict[str, str]) -> Response:
    after = query.get("continuation-token") or query.get("marker") or query.get("start-after", "")
    keys = [key for key in _keys(bucket, query.get("prefix", ""), "delimiter" in query) if key > after]
    size = int(query.get("max-keys") or query.get("maxresults") or PAGE)
    token = escape(keys[size - 1]) if len(keys) > size else None
    folders = [escape(key) for key in keys[:size] if key.endswith("/")]
    files = [(escape(key), bucket / key) for key in keys[:size] if not key.endswith("/")]
    if "comp" in query:
        body = "".join(f"<BlobPrefix><Name>{key}</Name></BlobPrefix>" for key in folders) + "".join(
            f"<Blob><Name>{key}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified>"
            f"<Content-Length>{file.stat().st_size}</Content-Length><Content-Type>x</Content-Type>"
            f"<Etag>{_tag(file)}</Etag></Properties></Blob>"
            for key, file in files
        )
        more = f"<NextMarker>{token}</NextMarker>" if token else ""
        return Response(200, f"<EnumerationResults><Blobs>{body}</Blobs>{more}</EnumerationResults>".encode())
    body = "".join(f"<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>" for key in folders) + "".join(
        f"<Contents><Key>{key}</Key><Size>{file.stat().st_size}</Size><ETag>{_tag(file)}</ETag>"
        "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        for key, file in files
    )
    more = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    return Response(200, f"<ListBucketResult>{body}{more}</ListBucketResult>".encode())
