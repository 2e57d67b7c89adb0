"""Arrow data that lies about its size, in tickets, handles and uploads."""

import struct
from collections.abc import Callable

import pyarrow as pa

from harness.flight_sql import command, decode, encode
from harness.rpc import upload

LZ4_MAGIC = b"\x04\x22\x4d\x18"
BLOCK = 128 << 10
# What makes a check of Arrow's present framing stop early, while Arrow reads on in its old one.
OLD_FRAMING = b"\x08" + bytes(11)


def stream(compression: str | None = "lz4", claim: int = 8000) -> bytes:
    """One column of 8,000 bytes, whose lz4 buffer claims to hold `claim`."""
    sink, table = pa.BufferOutputStream(), pa.table({"a": [7] * 1000})
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as out:
        out.write(table)
    return bytes(sink.getvalue()).replace(_int64(8000) + LZ4_MAGIC, _int64(claim) + LZ4_MAGIC)


def stream_of_nulls(rows: int) -> bytes:
    """NULLs need no buffer, so the claim costs nothing."""
    sink, batch = pa.BufferOutputStream(), pa.record_batch({"a": pa.nulls(12_345)})
    with pa.ipc.new_stream(sink, batch.schema) as out:
        out.write(batch)
    return bytes(sink.getvalue()).replace(_int64(12_345), _int64(rows))


def ticket(parameters: bytes) -> bytes:
    return encode({1: 1, 3: parameters})


def parameters_of(handle: bytes) -> bytes:
    """The Arrow stream in a bound handle."""
    return bytes(decode(decode(handle)[2][0])[3][0])


def with_parameters(handle: bytes, parameters: bytes) -> bytes:
    """The command for a handle, with other bytes in place of its Arrow stream."""
    fields = decode(handle)
    statement = decode(fields[2][0]) | {3: [parameters]}
    return command("CommandPreparedStatementQuery", {1: encode(fields | {2: [statement]})})


def ingest(table: str, codec: str, *, claims: int, holds: int) -> list[bytes]:
    """The messages that replace a table by one column of zero bytes. `holds` is a multiple of BLOCK."""
    rows = min(claims, 32 << 20)
    zeros = pa.table({"a": pa.repeat(pa.scalar(0, pa.uint8()), rows)})
    schema, batch = upload(command("CommandStatementIngest", {1: {1: 1, 2: 3}, 2: table}), zeros, codec)
    [header], [honest] = decode(batch)[2], decode(batch)[1000]
    buffer = _int64(claims) + FRAMES[codec](holds // BLOCK)
    body = buffer + bytes(-len(buffer) % 8)
    # The header has the length of the body, and the offset and length of the buffer, which is not padded.
    [place] = [p for p in (_int64(0) + _int64(len(honest) - pad) for pad in range(8)) if p in header]
    before, _, after = header.rpartition(place)
    header = before.replace(_int64(len(honest)), _int64(len(body))) + _int64(0) + _int64(len(buffer)) + after
    return [schema, encode({2: header, 1000: body})]


def _lz4_zeros(blocks: int) -> bytes:
    block = pa.compress(bytes(BLOCK), "lz4_raw", asbytes=True)
    # Independent blocks of up to 4 MiB, with no stated size; then the header's checksum.
    return bytes(LZ4_MAGIC + b"\x60\x70\x73" + (struct.pack("<I", len(block)) + block) * blocks + bytes(4))


def _zstd_zeros(blocks: int) -> bytes:
    def run_of_zeros(is_last: bool) -> bytes:
        return (BLOCK << 3 | 2 | is_last).to_bytes(3, "little") + b"\0"

    # No stated size, and a window of one block.
    return b"\x28\xb5\x2f\xfd\x00\x38" + run_of_zeros(False) * (blocks - 1) + run_of_zeros(True)


FRAMES: dict[str, Callable[[int], bytes]] = {"lz4": _lz4_zeros, "zstd": _zstd_zeros}


def _int64(value: int) -> bytes:
    return struct.pack("<q", value)
