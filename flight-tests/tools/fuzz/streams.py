"""Arrow IPC streams as lists of messages, and mutations that make their headers and bodies lie."""

from collections.abc import Iterable
from functools import cache
from random import Random

import pyarrow as pa

from tools.fuzz import values
from tools.fuzz.flatbuffers import Slot, slots

Part = tuple[bytes, bytes]  # a message's header and body
CODECS = [None, "lz4", "zstd"]


def parts_of(batches: list[pa.RecordBatch], codec: str | None) -> list[Part]:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=codec, emit_dictionary_deltas=True, use_threads=False)
    with pa.ipc.new_stream(sink, batches[0].schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)
    messages = pa.ipc.MessageReader.open_stream(sink.getvalue())
    return [(message.metadata.to_pybytes(), message.body.to_pybytes()) for message in messages]


def framed(parts: Iterable[Part], marker: bytes = b"\xff" * 4) -> bytes:
    """The bytes of the stream. Before Arrow 0.15 the marker was empty."""
    padded = ((header + bytes(-(len(header) + len(marker) + 4) % 8), body) for header, body in parts)
    return b"".join(marker + len(header).to_bytes(4, "little") + header + body for header, body in padded)


@cache
def _zeros(codec: str) -> bytes:
    """A small frame that expands to far more than any seed claims."""
    return bytes(pa.compress(bytes(32 << 20), codec, asbytes=True))


def _lie(rng: Random, data: bytearray, slot: Slot) -> str:
    old = values.read(data, slot.at, slot.size)
    # Tags and units are small numbers.
    new = rng.randrange(28) if slot.size <= 2 and rng.random() < 0.7 else values.number(rng, old)
    values.overwrite(data, slot.at, slot.size, new)
    return f"{slot.name} {old} -> {values.read(data, slot.at, slot.size)}"


def _mutate_part(rng: Random, sound: bytes, part: Part, codec: str | None) -> tuple[Part, str]:
    header, body = map(bytearray, part)
    found = slots(sound)
    offsets = [slot for slot in found if slot.name.endswith(".offset") and values.read(sound, slot.at + 8, 8)]
    way = rng.randrange(14)
    if way < 6 and offsets:
        buffer = rng.choice(offsets)
        start, length = (values.read(sound, buffer.at + skip, 8) for skip in (0, 8))
        name = buffer.name.removesuffix(".offset")
        if codec and way == 0:
            content = body[start : start + 8] + _zeros(codec)
            values.overwrite(header, buffer.at, 8, len(body))
            values.overwrite(header, buffer.at + 8, 8, len(content))
            body += content + bytes(-len(content) % 8)
            [total] = (slot for slot in found if slot.name == "bodyLength")
            values.overwrite(header, total.at, 8, len(body))
            note = f"{name} expands to 32 MiB"
        elif codec and way < 3:
            note = _lie(rng, body, Slot(f"the claimed size of {name}", start, 8))
        else:
            # Offsets, keys, views and run ends are all aligned numbers.
            size = rng.choice([1, 4, 4, 8])
            at = rng.randrange(length) // size * size
            note = _lie(rng, body, Slot(f"{size} bytes at {at} of {name}", start + at, size))
    elif way == 6:
        return (values.raw(rng, part[0]), part[1]), "raw bytes of the header"
    elif way == 7 and body:
        return (part[0], values.raw(rng, part[1])), "raw bytes of the body"
    elif way == 8 and (
        lengths := [s for s in found if s.name.endswith(".length") and "buffers" not in s.name]
    ):
        # One wrong length contradicts the others, so all of them tell the same lie.
        rows = values.number(rng, values.read(sound, lengths[0].at, 8))
        counts = [s for s in found if s.name.endswith("null_count")] if rng.random() < 0.5 else []
        for slot in lengths + counts:
            values.overwrite(header, slot.at, 8, rows)
        note = f"every length{' and null count' if counts else ''} -> {rows}"
    else:
        note = _lie(rng, header, rng.choices(found, [1 if slot.is_framing else 25 for slot in found])[0])
    return (bytes(header), bytes(body)), note


def mutate(rng: Random, sound: list[Part], codec: str | None) -> tuple[list[Part], str]:
    """The mutant, and what was done to it."""
    parts, notes = list(sound), []
    for _ in values.rounds(rng):
        # A schema that is refused hides the batches.
        at = 0 if rng.random() < 0.25 else rng.randrange(1, len(parts))
        parts[at], note = _mutate_part(rng, sound[at][0], parts[at], codec)
        notes.append(f"message {at}: {note}")
    if rng.random() < 0.1:
        order = [0, *rng.choices(range(len(parts)), k=rng.randint(0, len(parts) + 1))]
        parts = [rng.choice([parts, sound])[at] for at in order]
        notes.append(f"the messages {order}")
    return parts, "; ".join(notes)
