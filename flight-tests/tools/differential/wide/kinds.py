"""The kinds of value that the column `x` may hold, and the expressions that turn one into another."""

import math
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from random import Random
from typing import Any

import pyarrow as pa

from tools.differential.sandbox import Table
from tools.differential.syntax import Spelling


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    literals: tuple[str, ...]
    arrow: pa.DataType | None = None
    """How it is stored. The other kinds are only computed."""
    values: tuple[Any, ...] = field(default=(), repr=False)


def _dates(keyword: str, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{keyword} '{text}'" for text in texts)


_DAYS = ("1961-06-05", "2024-02-29", "2024-03-01", "2024-03-09", "2900-01-01")
_MOMENTS = (
    *("1961-06-05 09:30:00", "2020-01-01 00:00:00", "2024-03-09 18:00:00"),
    *("2024-03-10 06:00:00", "2024-03-11 06:00:00", "2024-04-10 12:00:00.5"),
)
_SPANS = ("1 day", "24 hours", "36 hours", "-2 hours", "30 days", "1 month", "45 days", "90 minutes")
_PAIR = pa.struct({"w": pa.int64(), "k": pa.int64()})
_PAIRS = tuple({"w": w, "k": k} for w, k in ((4, 1), (4, None), (None, 1), (None, None), (2, 7), (4, 5)))

INTEGER = Kind("integer", ("0", "2", "3", "7", "-3"), pa.int64(), (-3, 0, 1, 2, 3, 5, 7, 20, 22, 300))
# No large value is negative, so a sum is the same in any order.
FLOAT = Kind(
    "float",
    ("0.0", "1.0", "2.5", "'NaN'::DOUBLE"),
    pa.float64(),
    (math.nan, math.inf, 1e20, -0.0, 0.0, -1.5, 0.5, 1.0, 2.0, 3.0, 9.0),
)
DECIMAL = Kind(
    "decimal",
    ("0.1", "1", "-9.25", "2"),
    pa.decimal128(3, 2),
    tuple(map(Decimal, ("-9.25", "-0.50", "0.00", "0.10", "1.00", "1.55", "9.75"))),
)
TEXT = Kind("text", ("'a'", "'b'", "''", "'10'"), pa.string(), ("", "a", "b", "B", "c", "ab", "10", "9"))
BOOLEAN = Kind("boolean", ("TRUE", "FALSE"), pa.bool_(), (True, False))
DATE = Kind("date", _dates("DATE", _DAYS), pa.date32(), tuple(map(date.fromisoformat, _DAYS)))
TIMESTAMP = Kind(
    "timestamp",
    _dates("TIMESTAMP", _MOMENTS),
    pa.timestamp("us"),
    tuple(map(datetime.fromisoformat, _MOMENTS)),
)
TIME = Kind("time", _dates("TIME", ("06:00:00", "12:00:00")))
INTERVAL = Kind("interval", _dates("INTERVAL", _SPANS))
LIST = Kind(
    "list",
    ("[1, 5]", "[1, NULL]", "[5]", "[6, 7]"),
    pa.list_(pa.int64()),
    ([], [5], [6, 7], [None], [1, None], [1, 5], [1], [None, 1], [7, 7]),
)
STRUCT = Kind("struct", ("{'w': 4, 'k': 1}", "{'w': 4, 'k': 5}", "{'w': 2, 'k': 7}"), _PAIR, _PAIRS)
STRUCTS = Kind("list of structs", ("[{'w': 4, 'k': 1}]",), pa.list_(_PAIR), ([], *([p] for p in _PAIRS)))

STORED = {INTEGER: 8, FLOAT: 3, DECIMAL: 1, TEXT: 2, BOOLEAN: 0.5, DATE: 1, TIMESTAMP: 5, LIST: 3, STRUCT: 2}
STORED[STRUCTS] = 0.5
"""How often each is the kind of a round's tables."""


@dataclass(frozen=True)
class Conversion:
    label: str
    result: Kind
    server: str
    duckdb: str = ""

    @property
    def text(self) -> Spelling:
        return Spelling(self.server, self.duckdb or self.server)


_SPAN_BY_ID = " ".join(f"WHEN {n} THEN {span}" for n, span in enumerate(INTERVAL.literals))
_FROM_ANY = (
    Conversion("intervals", INTERVAL, f"CASE id {_SPAN_BY_ID} END"),
    Conversion("a new list", LIST, "[g, id % 2]"),
    Conversion("a new struct", STRUCT, "{'w': g, 'k': id % 2}"),
    Conversion("IS NULL", BOOLEAN, "x IS NULL"),
)
_FROM = {
    INTEGER: (
        Conversion("a narrowing cast", INTEGER, "CAST(TRY_CAST(x AS TINYINT) AS BIGINT)"),
        Conversion("a narrowing cast", BOOLEAN, "CAST(x AS BOOLEAN)"),
        Conversion("a cast to text", TEXT, "CAST(x AS TEXT)"),
        Conversion("negation", INTEGER, "-x"),
        Conversion("arithmetic", INTEGER, "x * 0"),
        Conversion("arithmetic", INTEGER, "x - g"),
        Conversion("arithmetic", INTEGER, "x % 3"),
        Conversion("arithmetic", INTEGER, "x / 2", "x // 2"),
        Conversion("exclusive or", INTEGER, "x ^ x", "xor(x, x)"),
        Conversion("abs", INTEGER, "abs(x)"),
        Conversion("coalesce", INTEGER, "coalesce(x, g)"),
        Conversion("round", INTEGER, "round(x + 9007199254740993) - 9007199254740993"),
        Conversion("array_has", BOOLEAN, "array_has([x, 3], 7)"),
    ),
    FLOAT: (
        Conversion("a narrowing cast", INTEGER, "TRY_CAST(x AS INT)", "TRY_CAST(trunc(x) AS INT)"),
        Conversion("power", FLOAT, "power(x, 0)"),
        Conversion("arithmetic", FLOAT, "x * 0"),
        Conversion("floor", FLOAT, "floor(x)"),
        Conversion("array_distinct", INTEGER, "array_length(array_distinct([coalesce(x, 1), 0.0]))"),
    ),
    DECIMAL: (
        Conversion("a narrowing cast", INTEGER, "CAST(x AS INT)", "CAST(trunc(x) AS INT)"),
        Conversion("a narrowing cast", DECIMAL, "CAST(x AS DECIMAL(9, 1))"),
        Conversion("floor", DECIMAL, "floor(x)"),
        Conversion("ceil", DECIMAL, "ceil(x)"),
        Conversion("ifnull", DECIMAL, "ifnull(x, 0) * 3"),
    ),
    TEXT: (
        Conversion("a narrowing cast", INTEGER, "TRY_CAST(x AS INT)"),
        Conversion("lower", TEXT, "lower(x)"),
        Conversion("length", INTEGER, "length(x)"),
        Conversion("||", TEXT, "x || 'b'"),
    ),
    BOOLEAN: (Conversion("NOT", BOOLEAN, "NOT x"), Conversion("a cast", INTEGER, "CAST(x AS INT)")),
    DATE: (
        Conversion("a cast", TIMESTAMP, "CAST(x AS TIMESTAMP)"),
        Conversion("a narrowing cast", BOOLEAN, "TRY_CAST(x AS TIMESTAMP(9)) IS NULL"),
        Conversion("extract", INTEGER, "extract(month FROM x)"),
    ),
    TIMESTAMP: (
        Conversion("a narrowing cast", TIME, "CAST(x AS TIME)"),
        Conversion("a narrowing cast", DATE, "CAST(x AS DATE)"),
        Conversion("date_trunc", TIMESTAMP, "date_trunc('month', x)"),
        Conversion("extract", INTEGER, "extract(hour FROM x)"),
        Conversion("plus an interval", TIMESTAMP, "x + INTERVAL '36 hours'"),
        Conversion("a difference", INTERVAL, "x - TIMESTAMP '2024-03-09 06:00:00'"),
        Conversion("a difference", INTERVAL, "TIMESTAMP '2024-03-11 18:00:00' - x"),
        Conversion("a difference", INTEGER, "extract(hour FROM x - TIMESTAMP '1950-01-01 00:00:00')"),
    ),
    TIME: (Conversion("extract", INTEGER, "extract(hour FROM x)"),),
    INTERVAL: (
        Conversion("negation", INTERVAL, "-x"),
        # DuckDB tells -1 day +12 hours from -12 hours, so no interval gets parts of two signs.
        Conversion(
            "plus an interval",
            INTERVAL,
            "CASE WHEN x >= INTERVAL '0 hours' THEN x + INTERVAL '12 hours' ELSE x + x END",
        ),
    ),
    LIST: (
        Conversion("an item", INTEGER, "x[1]"),
        Conversion("length", INTEGER, "length(x)"),
        Conversion("array_has", BOOLEAN, "array_has(x, 5)"),
        Conversion("array_has_any", BOOLEAN, "array_has_any([1, 7], x)"),
        Conversion("array_any_value", INTEGER, "array_any_value(x)", "list_any_value(x)"),
    ),
    STRUCT: (
        Conversion("a field", INTEGER, "x['w']"),
        Conversion("nullif", INTEGER, "nullif(x, {'w': 4, 'k': 1})['w']"),
        Conversion("a new list", STRUCTS, "[x]"),
    ),
    STRUCTS: (Conversion("an item", STRUCT, "x[1]"),),
}


def conversion(random: Random, kind: Kind) -> Conversion:
    return random.choice(_FROM_ANY if random.random() < 0.2 else _FROM[kind])


def to_interval(random: Random, kind: Kind) -> Conversion:
    return random.choice([change for change in _FROM_ANY + _FROM[kind] if change.result is INTERVAL])


def random_table(random: Random, kind: Kind) -> Table:
    """`id` is unique, `g` has few values, and `x` is of the kind. NULLs often come in runs."""
    size = random.choice((0, 1, 2, 4, 6, 6, 6, 8, 8, 8, 8, 8, 12, 12, 12))
    pool = random.choices(kind.values, k=random.choice((3, 30)))
    nulls = random.choice((0, 0.2, 0.2, 0.4, 0.6))
    rows = [
        {
            "id": n,
            "g": random.choice((0, 1, 1, 2, 2, 3, None)),
            "x": None if random.random() < nulls else random.choice(pool),
        }
        for n in random.sample(range(size), size)
    ]
    schema = pa.schema({"id": pa.int64(), "g": pa.int64(), "x": kind.arrow})
    return Table(pa.Table.from_pylist(rows, schema), random.choice((3, 5, 1000)))
