"""Reaches a server's HTTP port: with the stock `lancedb` client, with a namespace client, or bare."""

import http.client
import json
import ssl
from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import lance_namespace
import lancedb
import pyarrow as pa

from harness.proxy import Response
from harness.server import Server

HTTP = {"http": {"listen": "127.0.0.1:0"}}
ARROW_STREAM = "application/vnd.apache.arrow.stream"
JSON_ROWS = {"accept": "application/json"}
# The statuses on which a stock client sends a write again.
REPEATED = {409, 429, 500, 502, 503, 504}
SCAN = {"vector": [], "k": 2**63 - 1}


def settings(server: Server, token: str = "none", url: str | None = None, **config: Any) -> dict[str, Any]:
    """For `lancedb.connect` and `connect_async`. The client retries as it always does, but hardly waits."""
    return {
        "api_key": token,
        "host_override": url or server.http_url,
        "sql_host_override": server.uri,
        "client_config": {"retry_config": {"backoff_factor": 0.001, "backoff_jitter": 0.001}} | config,
    }


def connect(server: Server, token: str = "none", catalog: str = "lance", **options: Any) -> Any:
    return lancedb.connect(f"db://{catalog}", **settings(server, token, **options))


def namespace(server: Server, token: str | None = None, **properties: str) -> Any:
    headers = {"headers.Authorization": f"Bearer {token}"} if token else {}
    return lance_namespace.connect("rest", {"uri": server.http_url} | headers | properties)


def arrow_stream(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write(rows)
    return bytes(sink.getvalue())


def arrow_rows(body: bytes) -> pa.Table:
    """Reads an Arrow file or stream."""
    return (pa.ipc.open_file if body.startswith(b"ARROW1") else pa.ipc.open_stream)(body).read_all()


def dial(server: Server, tls: ssl.SSLContext | None = None) -> http.client.HTTPConnection:
    address = urlsplit(server.http_url).netloc
    if tls:
        return http.client.HTTPSConnection(address, timeout=120, context=tls)
    return http.client.HTTPConnection(address, timeout=120)


def call(
    server: Server,
    path: str,
    body: Any = None,
    *,
    method: str = "POST",
    token: str | None = None,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
) -> Response:
    """One request. A table goes as Arrow, bytes go as they are, and anything else goes as JSON."""
    sent = {"x-api-key": token} if token else {}
    if isinstance(body, pa.Table):
        body, sent["content-type"] = arrow_stream(body), ARROW_STREAM
    elif body is not None and not isinstance(body, bytes):
        body, sent["content-type"] = json.dumps(body).encode(), "application/json"
    with closing(dial(server, tls)) as connection:
        connection.request(method, path, body, sent | dict(headers or {}))
        reply = connection.getresponse()
        return Response(reply.status, reply.read(), {name.lower(): text for name, text in reply.getheaders()})


def refusal(reply: Response) -> tuple[int, str]:
    """The status, and the name that the error's message begins with."""
    assert reply.status >= 400, reply
    return reply.status, reply.json()["error"].split(":")[0]
