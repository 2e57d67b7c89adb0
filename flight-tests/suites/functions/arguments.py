"""The values that functions are called with. The first of each pool is an ordinary one."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf, nan
from typing import Any

import pyarrow as pa

LEAST, GREATEST = -(2**63), 2**63 - 1
SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.uint64(): "BIGINT UNSIGNED",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "TEXT",
    pa.binary(): "BYTEA",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}


@dataclass(frozen=True, eq=False)
class Pool:
    kind: pa.DataType
    values: list[Any]


def pool(kind: pa.DataType, *values: Any) -> Pool:
    """Every pool holds NULL too."""
    return Pool(kind, [*values, None])


def texts(*values: str) -> Pool:
    return pool(pa.string(), *values)


def integers(*values: int) -> Pool:
    return pool(pa.int64(), *values)


def doubles(*values: float) -> Pool:
    return pool(pa.float64(), *values)


def decimals(precision: int, scale: int, *values: str) -> Pool:
    return pool(pa.decimal128(precision, scale), *map(Decimal, values))


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{sql_type(kind.value_type)}[]"
    return f"DECIMAL({kind.precision}, {kind.scale})" if pa.types.is_decimal(kind) else SQL_TYPES[kind]


def literal(value: Any, kind: pa.DataType) -> str:
    """A constant of exactly that type."""
    match value:
        case None:
            inner = "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case int() if kind == pa.int64() and value != LEAST:
            return str(value)
        case list() if value:
            return "[" + ", ".join(literal(item, kind.value_type) for item in value) + "]"
        case list():
            inner = "[]"
        case Decimal():
            inner = f"'{value:f}'"
        case _:
            inner = f"'{value}'"
    return f"CAST({inner} AS {sql_type(kind)})"


BOOLEANS = pool(pa.bool_(), True, False)
INTEGERS = integers(12, 0, 1, -1, -18, 2**53 + 1, GREATEST, LEAST)
TINY_INTEGERS = pool(pa.int8(), 12, 0, -1, 127, -128)
UNSIGNED = pool(pa.uint64(), 12, 0, 2**64 - 1)
COUNTS = integers(2, 0, 1, -1, -2, 7, -7)
POSITIONS = integers(2, 0, 1, -1, -2, 7, -7, 2**32 + 1, GREATEST, LEAST)
DOUBLES = doubles(0.5, 0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 1e-300, 1e300, -1e300, inf, -inf, nan)
FEW_DOUBLES = doubles(2.0, 0.0, 1.0, -0.5, -3.0, 1e300, inf, nan)
FLOATS = pool(pa.float32(), 0.5, 0.0, -2.5, 2.0**127, inf, nan)
DECIMALS = decimals(4, 2, "1.25", "0", "-0.5", "2.5", "99.99", "-99.99")
WIDE_DECIMALS = decimals(38, 2, "1.25", "-0.5", "9" * 36 + ".99", "-12345678901234567890.55")

TEXTS = texts("banana", "", " a b ", "Ünï 日本🙂", "a,b,,c", "100%_\\")
PARTS = texts("a", "", "an", ",", "日", "%", "banana split")
BYTES = pool(pa.binary(), b"banana", b"", b"\x00\xff", b"a")

DATES = pool(
    pa.date32(), date(2024, 2, 29), date(1970, 1, 1), date(1969, 12, 31), date(2021, 1, 3), date.min, date.max
)
TIMESTAMPS = pool(
    pa.timestamp("us"),
    datetime(2024, 2, 29, 13, 14, 15, 678_901),
    datetime(1970, 1, 1),
    datetime(1969, 12, 31, 23, 59, 59, 500_001),
    datetime(1900, 5, 6, 7, 8, 9),
    datetime(1, 1, 1, 12),
    datetime.max,
)
INSTANTS = pool(pa.timestamp("us", "UTC"), *(at.replace(tzinfo=UTC) for at in TIMESTAMPS.values if at))
TIMES = pool(pa.time64("us"), time(13, 14, 15, 678_901), time.min, time.max)

LISTS = pool(pa.list_(pa.int64()), [3, 1, 2, 1], [], [None], [1, None, -5, None], [GREATEST, LEAST], [1])
ITEMS = integers(1, 9, -5, LEAST)
TEXT_LISTS = pool(pa.list_(pa.string()), ["b", "a", "b"], [], [None], ["", None, "日"])
TEXT_ITEMS = texts("b", "", "z")
DOUBLE_LISTS = pool(pa.list_(pa.float64()), [2.5, -1.0], [], [nan, 1.0, None, -inf], [-0.0, 0.0], [-nan, 2.0])
DOUBLE_ITEMS = doubles(2.5, 0.0, nan)
NESTED_LISTS = pool(pa.list_(pa.list_(pa.int64())), [[1, 2], [3, 4]], [], [[]], [None, [1]], [[1], [2, None]])
VECTORS = pool(
    pa.list_(pa.float64()), [3.0, 4.0], [-1.0, 0.5], [0.0, 0.0], [], [1.0], [1.0, None], [nan, 1.0]
)
