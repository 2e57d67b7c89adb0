"""Literals at and just beside a column's values: finer than its unit, past its range, in other zones."""

import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal, localcontext
from random import Random
from typing import Any

import pyarrow as pa

from tools.differential.columns import MS_PER_DAY, PER_SECOND, STRINGS, ColumnType, Family
from tools.differential.syntax import Part, Spelling

EPOCH = datetime(1970, 1, 1)
NUDGES_US = (0, 0, 0, 0, 1, -1, 500_000, -500_000)


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literal(random: Random, kind: ColumnType) -> Part:
    if random.random() < 0.03:
        return "NULL"
    value = random.choice(kind.values)
    match kind.family:
        case Family.BOOLEAN:
            return str(value).upper()
        case Family.EXACT:
            return _exact(random, value)
        case Family.FLOAT:
            return _float(random, value)
        case Family.STRING:
            return quote(value if random.random() < 0.8 else value[:-1])
        case Family.BINARY:
            return Spelling(f"X'{value.hex()}'", f"unhex('{value.hex()}')")
        case Family.DATE:
            days = value // MS_PER_DAY if pa.types.is_date64(kind.arrow) else value
            return random.choice(("DATE ", "DATE ", "")) + quote(str(date(1970, 1, 1) + timedelta(days)))
        case Family.TIME:
            micros = _micros(random, kind, value) % (86_400 * 10**6)
            return f"TIME '{(EPOCH + timedelta(microseconds=micros)).time()}'"
        case Family.TIMESTAMP | Family.INSTANT:
            return _timestamp(random, kind, value)
        case Family.DURATION:
            return f"INTERVAL '{value} milliseconds'"
        case Family.LIST:
            return f"[{', '.join(label(random) for _ in range(random.randint(1, 2)))}]"


def label(random: Random) -> str:
    return quote(random.choice(("a", "b", "c", "", "oak", "absent")))


def _exact(random: Random, value: Any) -> str:
    with localcontext(prec=60):
        nudged = Decimal(value) + Decimal(
            random.choice(("0", "0", "0", "0", "1", "-1", "0.5", "-0.5", "0.001", "0.0"))
        )
    # DuckDB reads a literal of more than 38 digits as a double, and so cannot be the judge of one.
    return format(nudged if len(nudged.as_tuple().digits) <= 38 else Decimal(value), "f")


def _float(random: Random, value: float) -> Spelling:
    """DuckDB would narrow a bare literal to a FLOAT column's type, so it gets a double."""
    if random.random() < 0.3:
        value = random.choice((0, 1, 3, 2**24 + 1, 0.1, 1e40, -1e40, 1e-60, 65520.0))
    text = repr(value)
    cast = f"CAST('{text}' AS DOUBLE)"
    return Spelling(text if math.isfinite(value) else cast, cast)


def _micros(random: Random, kind: ColumnType, value: int) -> int:
    return value * 10**6 // PER_SECOND[kind.arrow.unit] + random.choice(NUDGES_US)


def _timestamp(random: Random, kind: ColumnType, value: int) -> str:
    """The session's zone is UTC, so that is what a spelling without an offset means."""
    moment = EPOCH + timedelta(microseconds=_micros(random, kind, value))
    spellings = [f"TIMESTAMP '{moment}'", f"TIMESTAMP '{moment}'", f"'{moment}'", f"DATE '{moment.date()}'"]
    if kind.family is Family.INSTANT:
        zone = timezone(timedelta(minutes=random.choice((0, -300, 330))))
        local = moment.replace(tzinfo=UTC).astimezone(zone)
        spellings += [f"TIMESTAMPTZ '{local}'", f"TIMESTAMPTZ '{local}'", f"'{local.isoformat()}'"]
    return random.choice(spellings)


def substring(random: Random) -> str:
    text = random.choice(STRINGS)
    start = random.choice((0, 0, 1))
    return text[start : start + random.choice((1, 2, 3, 4, 80))]


def like_pattern(random: Random) -> Spelling:
    """A backslash escapes by default, as in PostgreSQL; DuckDB has to be told."""
    core = substring(random).replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
    pattern = quote(
        random.choice(("{}%", "{}%", "%{}%", "%{}%", "%{}", "{}", "_{}%", "{}_", "%{}%k%")).format(core)
    )
    return Spelling(pattern, pattern + " ESCAPE '\\'")
