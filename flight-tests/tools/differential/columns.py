"""The column types under test, each with its awkward values and the indexes Lance builds on it."""

import math
import struct
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from typing import Any

import pyarrow as pa

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MS_PER_DAY = 86_400_000

ORDERED = ("BTREE", "BITMAP", "ZONEMAP")
HASHED = (*ORDERED, "BLOOMFILTER")
TEXTUAL = (*HASHED, "NGRAM", "NGRAM", "INVERTED")


class Family(Enum):
    """Columns of one family can be compared with each other."""

    BOOLEAN = "boolean"
    EXACT = "exact"
    FLOAT = "float"
    STRING = "string"
    BINARY = "binary"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    INSTANT = "instant"
    DURATION = "duration"
    LIST = "list"


@dataclass(frozen=True)
class ColumnType:
    """Temporal values are counts of the type's own unit."""

    arrow: pa.DataType
    family: Family
    values: tuple[Any, ...] = field(compare=False, repr=False)
    indexes: tuple[str, ...] = ORDERED
    oracle: pa.DataType | None = None
    """A lossless stand-in, where DuckDB lacks the type."""

    def array(self, values: list[Any]) -> pa.Array:
        if pa.types.is_float16(self.arrow):
            return pa.array(values, pa.float32()).cast(self.arrow)
        return pa.array(values, self.arrow)

    @property
    def is_narrow_integer(self) -> bool:
        """Whether sums and products stay far from overflowing a BIGINT."""
        return bool(pa.types.is_integer(self.arrow) and self.arrow.bit_width <= 32)


def _integer(arrow: pa.DataType) -> ColumnType:
    bits = arrow.bit_width
    signed = pa.types.is_signed_integer(arrow)
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    values = {low, low + 1, -7, -1, 0, 1, 2, 3, 7, 100, 2**24 + 1, 2**53, 2**53 + 1, 2**63, high - 1, high}
    return ColumnType(arrow, Family.EXACT, tuple(sorted(v for v in values if low <= v <= high)), HASHED)


def _decimal(arrow: pa.DataType, oracle: pa.DataType | None = None) -> ColumnType:
    high, one = 10**arrow.precision - 1, 10**arrow.scale
    units = (-high, -one, -1, 0, 1, one, one + 1, 3 * one // 2, 2 * one, 10**21 + 1, 10**21 + 2, high)
    values = tuple(Decimal(f"{u}e-{arrow.scale}") for u in units if abs(u) <= high)
    return ColumnType(arrow, Family.EXACT, values, ORDERED, oracle)


def _floats(code: str, *extremes: float) -> tuple[float, ...]:
    special = (math.nan, math.copysign(math.nan, -1), math.inf, -math.inf, 0.0, -0.0)
    plain = (0.1, 1.0, 1.5, -4.0, 3.0, *extremes, *(-e for e in extremes))
    return special + tuple(struct.unpack(code, struct.pack(code, v))[0] for v in plain)


def _timestamp(unit: str, zone: str | None = None) -> ColumnType:
    second = PER_SECOND[unit]
    clock_changes = (1_772_953_200, 1_793_511_000, 1_793_514_600)
    ends = (-9 * 10**9, 9 * 10**9) if unit == "ns" else (-62_135_500_000, 253_402_200_000)
    seconds = (0, 1, -1, 5 * 3600, 86_399, 86_400, 31_536_000, *clock_changes, *ends)
    values = (*(s * second for s in seconds), 1, -1, second // 2, second + 1)
    family = Family.INSTANT if zone else Family.TIMESTAMP
    oracle = None if unit == "ns" else pa.timestamp("us", zone)
    return ColumnType(pa.timestamp(unit, zone), family, values, HASHED, oracle)


def _time(arrow: pa.DataType) -> ColumnType:
    second = PER_SECOND[arrow.unit]
    tick = max(1, second // 10**6)  # DuckDB's TIME stops at microseconds.
    values = (0, tick, second // 2, second, 43_200 * second, 86_400 * second - tick)
    return ColumnType(arrow, Family.TIME, values, HASHED, pa.time64("us"))


STRINGS = (
    *("", " ", "a", "A", "a ", "ab", "oak", "Oak", "oaks", "oak tree", "cloak", "walnut", "NULL"),
    *("it's", '"a"', "100%", "a_b", "a\\b", "a\nb", "a.b", "1", "10", "9"),
    *(
        "\u00e9",
        "\u00c9",
        "e\u0301",
        "stra\u00dfe",
        "\u65e5\u672c\u8a9e",
        "\U0001f333 oak",
        "\uffff",
        "\U0010ffff",
    ),
    *("z" * 70, "z" * 70 + "a"),
)
BYTES = (b"", b"\x00", b"\x00\x00", b"a", b"ab", b"a\x00", b"\x7f", b"\x80", b"\xff", b"\xff\xff")
DAYS = (-719_162, -1, 0, 1, 364, 365, 11_016, 20_000, 2_932_896)
LABELS = ((), ("a",), ("a", "b"), ("b", "b"), ("c", None), (None,), ("", "oak"))

TYPES: tuple[ColumnType, ...] = (
    *[ColumnType(pa.bool_(), Family.BOOLEAN, (True, False))] * 3,
    *map(_integer, (pa.int8(), pa.int16(), pa.int32(), pa.int64())),
    *map(_integer, (pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64())),
    *map(_decimal, (pa.decimal128(5, 2), pa.decimal128(18, 0), pa.decimal128(20, 6), pa.decimal128(38, 2))),
    _decimal(pa.decimal256(30, 4), pa.decimal128(30, 4)),
    ColumnType(pa.float16(), Family.FLOAT, _floats("e", 65504, 6e-8), ORDERED, pa.float32()),
    *[ColumnType(pa.float32(), Family.FLOAT, _floats("f", 3.4028234e38, 1e-45, 2**24), HASHED)] * 2,
    *[ColumnType(pa.float64(), Family.FLOAT, _floats("d", 1.7976931348623157e308, 5e-324, 2**53), HASHED)]
    * 2,
    *[ColumnType(pa.string(), Family.STRING, STRINGS, TEXTUAL)] * 3,
    ColumnType(pa.large_string(), Family.STRING, STRINGS, TEXTUAL),
    ColumnType(pa.dictionary(pa.int32(), pa.string()), Family.STRING, STRINGS, ("ZONEMAP",), pa.string()),
    ColumnType(pa.binary(), Family.BINARY, BYTES, HASHED),
    ColumnType(pa.large_binary(), Family.BINARY, BYTES, HASHED),
    ColumnType(pa.binary(2), Family.BINARY, tuple(b for b in BYTES if len(b) == 2), ORDERED, pa.binary()),
    ColumnType(pa.date32(), Family.DATE, DAYS, HASHED),
    ColumnType(pa.date64(), Family.DATE, tuple(d * MS_PER_DAY for d in DAYS), HASHED, pa.date32()),
    *map(_time, (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))),
    *map(_timestamp, PER_SECOND),
    _timestamp("s", "+05:30"),
    _timestamp("ms", "UTC"),
    _timestamp("us", "America/New_York"),
    ColumnType(pa.duration("ms"), Family.DURATION, (0, 1, -1, 500, 1000, 3_600_000, -3_600_000)),
    ColumnType(pa.list_(pa.string()), Family.LIST, LABELS, ("LABEL_LIST",)),
)


@dataclass(frozen=True)
class Column:
    """A nested column is stored as the only field, `v`, of a struct."""

    name: str
    type: ColumnType
    nested: bool = False

    @property
    def path(self) -> str:
        return f"{self.name}.v" if self.nested else self.name

    def array(self, values: list[Any], *, for_oracle: bool = False) -> pa.Array:
        array = self.type.array(values)
        if for_oracle and self.type.oracle is not None:
            array = array.cast(self.type.oracle)
        return pa.StructArray.from_arrays([array], ["v"]) if self.nested else array
