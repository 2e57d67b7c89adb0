"""Ways in which a file goes bad."""

import random
from collections.abc import Callable

DAMAGES: dict[str, Callable[[bytes], bytes]] = {
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "overwritten": lambda content: random.Random(1).randbytes(len(content)),
}


def flipped(content: bytes, positions: range) -> bytes:
    """With the lowest bit of each of these bytes turned over."""
    changed = bytearray(content)
    changed[positions.start : positions.stop : positions.step] = bytes(content[at] ^ 1 for at in positions)
    return bytes(changed)
