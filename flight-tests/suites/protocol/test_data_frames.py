"""No reply has an empty DATA frame. gRPC's C core counts them, and breaks a connection at the 16,384th."""

import socket
import struct

import pytest

from harness.flight_sql import command, encode
from harness.rpc import FLIGHT, Rpc, action, descriptor

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 7, 8
END_STREAM, END_HEADERS = 1, 4
INITIAL_WINDOW_SIZE = 4
WINDOW = 2**30


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def data_frames(server, method, message):
    """Makes one call over bare HTTP/2, and returns the size of each DATA frame of the reply."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/{FLIGHT}/{method}",
        ":authority": server.address,
        "content-type": "application/grpc",
        "te": "trailers",
    }
    # HPACK literals, with no index and no Huffman code.
    block = b"".join(
        bytes([0, len(name), *name.encode(), len(value), *value.encode()]) for name, value in headers.items()
    )
    with socket.create_connection(("127.0.0.1", server.port), 60) as peer, peer.makefile("rb") as reply:
        peer.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, WINDOW))
            + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", WINDOW))
            + frame(HEADERS, END_HEADERS, 1, block)
            + frame(DATA, END_STREAM, 1, struct.pack(">BI", 0, len(message)) + message)
        )
        sizes = []
        while True:
            head = reply.read(9)
            payload, kind, flags = reply.read(int.from_bytes(head[:3])), head[3], head[4]
            assert kind not in (RST_STREAM, GOAWAY), payload
            if kind == DATA:
                sizes.append(len(payload))
            if kind in (DATA, HEADERS) and flags & END_STREAM:
                return sizes


def get(ticket):
    return "DoGet", encode({1: ticket})


MANY = "SELECT id, repeat('x', 20000) AS pad FROM multi_frag"
CALLS = {
    "a constant": (*get("SELECT 1"), "OK"),
    "a table": (*get("SELECT * FROM people"), "OK"),
    "many frames": (*get(MANY), "OK"),
    "no rows": (*get("SELECT * FROM people WHERE id < 0"), "OK"),
    "empty buffers": (*get("SELECT '' AS text, NULL AS nothing"), "OK"),
    "a listing": (*get("SHOW TABLES"), "OK"),
    "a failure to plan": (*get("SELECT * FROM nothing"), "NOT_FOUND"),
    "a failure to run": (*get("SELECT 1 / (id - id) FROM people"), "INVALID_ARGUMENT"),
    "metadata": (*get(command("CommandGetCatalogs")), "OK"),
    "GetFlightInfo": ("GetFlightInfo", descriptor("SELECT 1"), "OK"),
    "ListFlights": ("ListFlights", b"", "OK"),
    "DoAction": ("DoAction", action("GetSessionOptions"), "OK"),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_data_frame_is_empty(sample, name):
    method, message, status = CALLS[name]
    with Rpc(sample.address) as rpc:
        assert rpc.call(method, message).status == status
    sizes = data_frames(sample, method, message)
    assert sizes or status != "OK"
    assert 0 not in sizes
