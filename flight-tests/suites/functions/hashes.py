"""`hash`, computed as docs/functions.md describes it."""

import math
from datetime import date, time
from decimal import Decimal
from typing import Any

from xxhash import xxh3_64_intdigest

from suites.functions.answers import plain_value


def hash_of(*values: Any) -> int:
    return _whole_hash(*values) >> 1


def _whole_hash(*values: Any) -> int:
    seed = 0
    for value in values:
        seed = xxh3_64_intdigest(_bytes_of(value), seed)
    return int(seed)


def _bytes_of(value: Any) -> bytes:
    match value:
        case None:
            return b"\xff"
        case bytes():
            return value
        case list():
            return b"".join(_whole_hash(item).to_bytes(8, "little") for item in value)
        case dict():
            return _whole_hash(*value.values()).to_bytes(8, "little")
        case _:
            return _text_of(value).encode()


def _text_of(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float() if not math.isfinite(value):
            return "NaN" if math.isnan(value) else str(value)
        case float() | Decimal():
            digits = f"{Decimal(str(value or 0)):f}"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case date() | time():
            return str(plain_value(value))
        case _:
            return str(value)
