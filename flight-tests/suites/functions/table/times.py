"""Functions of dates and times, in a session whose zone is UTC."""

from datetime import date, datetime, time, timedelta
from math import inf, nan
from typing import Any

from suites.functions.answers import REFUSED, OrRefused
from suites.functions.arguments import (
    DATES,
    GREATEST,
    INSTANTS,
    LEAST,
    TIMES,
    TIMESTAMPS,
    doubles,
    integers,
    texts,
)
from suites.functions.calls import FAR, FAR_YEAR, Call, Rule, strict

EPOCH = datetime(1970, 1, 1)
DATE_PARTS = ["year", "isoyear", "quarter", "month", "week", "day", "dow", "isodow", "doy", "epoch"]
TIME_PARTS = ["hour", "minute", "second", "millisecond", "microsecond"]
UNITS = ["year", "quarter", "month", "week", "day", *TIME_PARTS]
NANOSECONDS = {"_seconds": 10**9, "_millis": 10**6, "_micros": 10**3, "_nanos": 1}
EPOCHS = integers(1_700_000_000, 0, -1, 10**10, -(10**10), GREATEST, LEAST)
WRITTEN = texts(
    "2024-02-29 13:14:15.678901",
    "1969-12-31 23:59:59.5",
    "2024-02-29",
    "9999-12-31T00:00:00",
    "2023-02-29",
    "",
)
DOTTED = texts("29.02.2024 13:14", "31.12.1969 23:59", "01.01.9999 00:00", "30.02.2024 00:00", "")
DOTS = "'%d.%m.%Y %H:%M'"


def since_epoch(unit: int) -> Rule:
    """A count of units. A time outside the years 1 to 9999 may be refused."""
    return strict(lambda n: n * unit if abs(n * unit) < 10**20 else OrRefused(n * unit))


def parsed(unit: int, pattern: str | None = None) -> Rule:
    """The nanoseconds of a written time, cut down to the unit."""

    def rule(text: str) -> Any:
        try:
            at = datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text)
        except ValueError:
            return REFUSED
        return (at - EPOCH) // timedelta(microseconds=1) * 1000 // unit * unit

    return strict(rule)


def printed(at: date, pattern: str) -> Any:
    return REFUSED if pattern == "%Q" else at.strftime(pattern.replace("%Y", f"{at.year:04}"))


def built(kind: type) -> Rule:
    def rule(*fields: int) -> Any:
        try:
            return kind(*fields)
        except (ValueError, OverflowError):
            return REFUSED

    return strict(rule)


CALLS = [
    Call("now() = now() AND now() > TIMESTAMP '2025-01-01'"),
    Call("current_timestamp = now()", name="current_timestamp"),
    Call("current_date = CAST(now() AS DATE)", name="current_date"),
    Call("today() = CAST(now() AS DATE)"),
    Call("date_part('hour', current_time) = date_part('hour', now())", name="current_time"),
    *(Call(f"date_part('{part}', {{0}})", TIMESTAMPS) for part in DATE_PARTS + TIME_PARTS),
    *(
        Call(f"date_part('{part}', {{0}})", DATES, aliases="datepart")
        for part in ["year", "week", "epoch", "hour"]
    ),
    *(Call(f"date_part('{part}', {{0}})", TIMES) for part in [*TIME_PARTS, "epoch"]),
    *(Call(f"date_part('{part}', {{0}})", INSTANTS) for part in ["year", "hour", "epoch"]),
    *(Call(f"date_trunc('{unit}', {{0}})", TIMESTAMPS) for unit in UNITS),
    *(Call(f"date_trunc('{unit}', {{0}})", INSTANTS, but=[FAR_YEAR]) for unit in ["month", "day", "second"]),
    *(
        Call(f"date_trunc('{unit}', {{0}})", DATES, but=[FAR_YEAR], aliases="datetrunc")
        for unit in ["year", "week"]
    ),
    *(
        Call(
            f"date_bin(INTERVAL '{stride}', {{0}}, TIMESTAMP '2001-01-01')",
            TIMESTAMPS,
            duck=f"time_bucket(INTERVAL '{stride}', {{0}}, TIMESTAMP '2001-01-01')",
            but=[FAR_YEAR],
        )
        for stride in ["15 minutes", "7 days", "3 months"]
    ),
    *(
        Call(
            f"date_bin(INTERVAL '{stride}', {{0}})",
            TIMESTAMPS,
            right=lambda at: REFUSED if at else OrRefused(None),
        )
        for stride in ["0 seconds", "-1 hour"]
    ),
    Call("date_bin(INTERVAL '1 hour', {0})", TIMESTAMPS, duck="date_trunc('hour', {0})", but=[FAR_YEAR]),
    Call(
        "make_date",
        integers(2024, 1, 9999, 2**32 + 2024),
        integers(2, 0, 13),
        integers(29, 1, -1),
        right=built(date),
        but=[FAR],
    ),
    Call(
        "make_time",
        integers(13, 0, 25, -1, 2**32),
        integers(14, 60),
        integers(15, 0, 61),
        right=built(time),
        but=[FAR],
    ),
    Call("from_unixtime", EPOCHS, right=since_epoch(10**9)),
    Call("from_unixtime({0}, 'Europe/Oslo')", EPOCHS, right=since_epoch(10**9)),
    Call("to_timestamp", EPOCHS, right=since_epoch(10**9)),
    Call("to_timestamp", doubles(1.5, 0.0, -1.5, 1e10, 1e300, inf, nan)),
    Call("to_timestamp", WRITTEN, right=parsed(1000), but=[FAR_YEAR]),
    Call(f"to_timestamp({{0}}, {DOTS})", DOTTED, right=parsed(1000, DOTS.strip("'")), but=[FAR_YEAR]),
    Call("to_timestamp", TIMESTAMPS, duck="{0}", but=[FAR_YEAR]),
    *(Call(f"to_timestamp{suffix}", EPOCHS, right=since_epoch(unit)) for suffix, unit in NANOSECONDS.items()),
    *(
        Call(f"to_timestamp{suffix}", WRITTEN, right=parsed(unit), but=[FAR_YEAR])
        for suffix, unit in NANOSECONDS.items()
    ),
    *(
        Call("to_unixtime", kind, duck="floor(epoch(date_trunc('second', {0})))::BIGINT")
        for kind in [TIMESTAMPS, DATES]
    ),
    Call("to_unixtime", WRITTEN, duck="epoch(date_trunc('second', {0}::TIMESTAMP))::BIGINT", but=[FAR_YEAR]),
    Call("to_date", texts("2024-02-29", "1969-12-31", "0001-01-01", "2023-02-29", ""), duck="{0}::DATE"),
    Call("to_date", TIMESTAMPS, duck="{0}::DATE"),
    Call("to_date", integers(19_000, 0, -1, 2**32), duck="DATE '1970-01-01' + {0}::INT"),
    Call(f"to_date({{0}}, {DOTS})", DOTTED, duck=f"strptime({{0}}, {DOTS})::DATE"),
    Call("to_time", texts("13:14:15", "00:00", "23:59:59.999999", "25:00:00", ""), duck="{0}::TIME"),
    Call("to_time", TIMESTAMPS, duck="{0}::TIME"),
    Call("to_time({0}, '%H.%M')", texts("13.14", "25.00", ""), duck="strptime({0}, '%H.%M')::TIME"),
    Call("to_local_time", INSTANTS, duck="{0}::TIMESTAMP"),
    Call("to_local_time", TIMESTAMPS, duck="{0}"),
    *(
        Call(
            "to_char",
            kind,
            texts("%Y-%m-%d", "%H:%M:%S", "%j %a %b %%", "%Q"),
            right=strict(printed),
            aliases="date_format",
        )
        for kind in [TIMESTAMPS, DATES]
    ),
    Call("to_char({0}, 'YYYY-MM-DD HH24:MI:SS')", TIMESTAMPS, duck="strftime({0}, '%Y-%m-%d %H:%M:%S')"),
    Call("to_char({0}, '%H:%M')", TIMES, right=strict(lambda at: f"{at:%H:%M}")),
]
