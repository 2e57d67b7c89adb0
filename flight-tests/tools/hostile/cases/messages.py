"""Tickets, handles, uploads and search requests that ask for far more than their own size."""

import json
from functools import partial

import pyarrow as pa

from harness.flight_sql import bind, prepare
from harness.rpc import Rpc
from tools.hostile import ipc
from tools.hostile.case import (
    INVALID,
    OUT_OF_MEMORY,
    TOO_LARGE_A_MESSAGE,
    TOO_MANY_HITS,
    Case,
    Scene,
    accepted,
    unanswerable,
)
from tools.hostile.texts import nested


def cases() -> list[Case]:
    streams = {
        "lz4-old-framing": ipc.OLD_FRAMING + ipc.stream(claim=1 << 62),
        "lz4-claim": ipc.stream(claim=1 << 62),
        "zstd": ipc.stream("zstd"),
        "nulls": ipc.OLD_FRAMING + ipc.stream_of_nulls(1 << 40),
    }
    found = []
    for name, stream in streams.items():
        found += [
            Case(f"ticket-{name}", unanswerable(ipc.ticket(stream)), [INVALID], light=True),
            Case(f"handle-{name}", partial(_handle, stream), [INVALID], light=True),
        ]
    for codec in ipc.FRAMES:
        holds_more = ipc.ingest("lie", codec, claims=20 << 20, holds=3500 << 20)
        claims_more = ipc.ingest("lie", codec, claims=1 << 40, holds=ipc.BLOCK)
        found += [
            Case(f"upload-{codec}-holds-more", partial(_upload, holds_more), [INVALID]),
            Case(f"upload-{codec}-claims-more", partial(_upload, claims_more), [TOO_LARGE_A_MESSAGE]),
        ]
    deep = f'{{"table": "t", "query_vector": {nested("[{}]", "1", 100_000)}}}'.encode()
    return [
        *found,
        Case("search-deep-json", partial(_refused_search, deep), [INVALID], light=True),
        Case("search-300-vectors", partial(_refused_search, _batch(300, 1_000_000)), [TOO_MANY_HITS]),
        Case("search-5000-vectors", partial(_refused_search, _batch(5000, 1_000_000)), [TOO_MANY_HITS]),
        Case("search-most-hits", _most_hits, [OUT_OF_MEMORY]),
    ]


def _handle(stream: bytes, scene: Scene) -> bool:
    bound = bind(scene.client, prepare(scene.client, "SELECT ?"), pa.table({"a": [7]}))
    scene.client.query(ipc.with_parameters(bound.handle, stream))
    return False


def _upload(messages: list[bytes], scene: Scene) -> bool:
    with Rpc(scene.server.address, scene.token) as rpc:
        accepted(rpc.call("DoPut", *messages))
    return False


def _batch(vectors: int, top_k: int) -> bytes:
    request = {"table": "points", "query_vectors": [[-1 - i, 0] for i in range(vectors)], "top_k": top_k}
    return json.dumps(request).encode()


def _refused_search(request: bytes, scene: Scene) -> bool:
    scene.client.search("vector_search", request)
    return False


def _most_hits(scene: Scene) -> bool:
    """The points lie on a line, and every query before its start."""
    ids = scene.client.search("vector_search", _batch(10, 100_000))["id"].to_numpy()
    return bool(len(ids) == 1_000_000 and ids.sum() == 10 * sum(range(100_000)))
