"""Mutations of numbers and bytes, and the odd texts that all targets share."""

from random import Random

EDGES = [
    2**bits + step for bits in (7, 8, 15, 16, 20, 24, 28, 31, 32, 40, 53, 62, 63, 64) for step in (-1, 0)
]
FLOATS = [
    0.0,
    -0.0,
    0.5,
    -1.0,
    5e-324,
    1e-40,
    65520.0,
    3.5e38,
    1.7e308,
    float("inf"),
    -float("inf"),
    float("nan"),
]
TEXTS = [
    *["", " ", "\0", "%", "_", "\\", ".", "*", "'", '"', "`", "$", "(", "{}", "[]", "a.b.c.d", "%%%_%\\"],
    # Letters whose length changes with their case, marks, and the ends of Unicode.
    *["é", "İ", "ß", "ﬃ", "𝄞", "e\u0301\u0301", "\u202e", "\ufeff", "\u00a0", "\U0010ffff", "\u0663"],
    *[
        "0",
        "-1",
        "NaN",
        "1e999",
        "18446744073709551616",
        "+24:00",
        "-00:60",
        "Europe/Oslo",
        "9999999999 years",
    ],
    *["0000-00-00", "0001-01-01", "9999-12-31 23:59:60", "+262143-01-01", "2026-03-29 02:30", "1677-09-21"],
    *["%Y%", "%999999999d", "(a*)*b", "a{99999}", "$[-1]", "_rowid", "_distance", "_score"],
]
# A mutant of this many characters is mutated no further: repeats of repeats would exhaust the fuzzer itself.
LARGE = 2000


def rounds(rng: Random) -> range:
    """How many mutations to stack. Mostly one, since each makes an early refusal more likely."""
    return range(rng.choice([1, 1, 1, 1, 1, 1, 2, 2, 2, 4]))


def many(rng: Random) -> int:
    """A count of repeats: mostly small, sometimes around a limit, and seldom large."""
    return rng.choices([2, 3, 9, 40, 130, 255, 257, 1100, 20_000], [20, 15, 15, 15, 10, 5, 5, 4, 1])[0]


def number(rng: Random, old: int) -> int:
    near = [0, 1, -1, old - 1, old + 1, old - 8, old + 8, old * 2, old // 2, -old, rng.randrange(32)]
    near = [value for value in near if value != old]
    return rng.choice(near) if rng.random() < 0.55 else rng.choice(EDGES) * rng.choice([1, 1, 1, -1])


def text(rng: Random, old: str) -> str:
    at, odd = rng.randint(0, len(old)), rng.choice(TEXTS)
    repeated = ((old or odd)[:50] + rng.choice(["", " "])) * many(rng)
    return rng.choice([odd, odd, old[:at], old[:at] + odd + old[at:], old.swapcase(), repeated])


def overwrite(data: bytearray, at: int, size: int, value: int) -> None:
    data[at : at + size] = (value % 256**size).to_bytes(size, "little")


def read(data: bytes | bytearray, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little", signed=True)


def raw(rng: Random, old: bytes) -> bytes:
    """One change that knows nothing of the structure. Most keep the length."""
    data, at = bytearray(old), rng.randrange(len(old) or 1)
    match rng.randrange(10):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.randint(1, 8)]
        case 2:
            data[at:at] = rng.choice([rng.randbytes(rng.randint(1, 8)), old[at : at + 16] * many(rng)])
        case 3 | 4 | 5:
            size = rng.choice([1, 2, 4, 8])
            at -= at % size
            overwrite(data, at, size, number(rng, read(data, at, size)))
        case _:
            overwrite(data, at, 1, read(data, at, 1) ^ 1 << rng.randrange(8))
    return bytes(data)
