"""The fields of times, the distances between them, and their patterns, in a session whose zone is UTC."""

from datetime import date, datetime
from typing import Any

import pyarrow as pa

from suites.functions.answers import REFUSED
from suites.functions.arguments import DATES, INSTANTS, TIMES, TIMESTAMPS, doubles, integers, pool, texts
from suites.functions.calls import FAR_YEAR, Call, Difference, strict
from suites.functions.table.times import EPOCHS, printed, since_epoch

FIELDS = {
    "year": "",
    "isoyear": "",
    "quarter": "",
    "month": "",
    "week": "weekofyear",
    "yearweek": "",
    "day": "dayofmonth",
    "dayofweek": "weekday",
    "isodow": "",
    "dayofyear": "",
    "hour": "",
    "minute": "",
    "second": "",
    "millisecond": "",
    "microsecond": "",
    "decade": "",
    "century": "",
    "millennium": "",
    "era": "",
    "epoch": "",
    "julian": "",
    "dayname": "",
    "monthname": "",
    "days_in_month": "",
    "last_day": "",
    "date": "",
    "epoch_us": "",
}
ENDS = pool(
    pa.timestamp("us"),
    datetime(2024, 1, 31, 12),
    datetime(2024, 2, 29, 12),
    datetime(2023, 2, 28, 11, 59, 59, 999_999),
    datetime(2021, 1, 3),
    datetime(2000, 3, 30, 23, 30),
    datetime(1999, 12, 31, 0, 0, 0, 500),
)
PARTS = texts(
    *[
        "month",
        "millennium",
        "century",
        "decade",
        "year",
        "isoyear",
        "quarter",
        "week",
        "day",
        "hour",
        "minute",
    ],
    *["second", "millisecond", "microsecond", "DAYS", "mon", "fortnight"],
)
PATTERNS = ["%a %A %b %B %-d/%-m/%y %I %p", "%j %U %W %V %G %u %w", "%f %g %%z|%c|%x|%X"]
READINGS = {
    "%d.%m.%Y %H:%M": ["29.02.2024 13:14", "1.2.1969 3:04", "30.02.2024 00:00", "29.02.2024", ""],
    "%Y-%m-%d %H:%M:%S.%f": ["2024-02-29 13:14:15.678901", "1969-12-31 23:59:59.5"],
    "%b %-d, %y %I %p": ["Feb 9, 24 01 PM", "dec 31, 69 12 AM", "Jan 1, 68 12 PM"],
    "%Y-%m": ["2024-02", "2024-13"],
    "%Y %j": ["2024 060"],
    "%H:%M": ["13:14", "24:01"],
    "%Y-%m-%dT%H:%M%z": ["2024-02-29T13:14+05:30", "2024-02-29T13:14-08"],
}
FIELDS_OF_A_TIME = [
    integers(2024, 1),
    integers(2, 13),
    integers(29),
    integers(13, -1),
    integers(14),
    doubles(15.678901, 61.0),
]


def built(year: int, month: int, day: int, hour: int, minute: int, seconds: float) -> Any:
    try:
        return datetime(year, month, day, hour, minute, int(seconds), round(seconds % 1 * 1e6))
    except ValueError:
        return REFUSED


NO_PART = Difference(
    "An unknown part is not noticed beside NULL",
    lambda part, *ends: part == "fortnight" and None in ends,
    lambda *_: None,
)

CALLS = [
    *(Call(name, TIMESTAMPS, aliases=aliases) for name, aliases in FIELDS.items()),
    *(Call(name, DATES) for name in ["yearweek", "century", "dayname", "last_day", "epoch_ms", "julian"]),
    *(Call(name, INSTANTS) for name in ["hour", "date", "last_day", "epoch_us"]),
    *(Call(name, TIMES) for name in ["minute", "epoch_us"]),
    Call("date_part('years', {0}) + date_part('Mins', {0}) + extract(DAYS FROM {0})", TIMESTAMPS),
    Call("date_trunc('months', {0})", TIMESTAMPS),
    Call("epoch_ms", TIMESTAMPS),
    Call("epoch_ns", ENDS),
    Call("epoch_ms", EPOCHS, right=since_epoch(10**6)),
    Call("make_timestamp", EPOCHS, right=since_epoch(10**3)),
    Call("make_timestamp_ms", EPOCHS, right=since_epoch(10**6)),
    Call("make_timestamp_ns", EPOCHS, right=since_epoch(1)),
    *(Call(name, *FIELDS_OF_A_TIME, right=strict(built)) for name in ["make_timestamp", "make_timestamptz"]),
    Call("date_diff", PARTS, ENDS, ENDS, but=[NO_PART], aliases="datediff"),
    Call("date_sub", PARTS, ENDS, ENDS, but=[NO_PART], aliases="datesub"),
    *(
        Call(f"{name}('{part}', {{0}}, {{1}})", TIMESTAMPS, DATES)
        for name in ["date_diff", "date_sub"]
        for part in ["month", "day", "second"]
    ),
    Call("date_add({0}, INTERVAL '1 month 2 hours')", ENDS),
    Call("date_add", pool(pa.date32(), date(2024, 2, 29)), pool(pa.int32(), 1, -366)),
    Call("age", ENDS, ENDS),
    Call("age({0}) = age(current_date, {0})", ENDS, right=strict(lambda _: True)),
    Call("ago(INTERVAL '1 hour') = now() - INTERVAL '1 hour'", right=lambda: True),
    Call("get_current_timestamp() = now()", aliases="transaction_timestamp"),
    Call("get_current_time() = current_time", right=lambda: True),
    Call("current_localtimestamp() = CAST(now() AS TIMESTAMP)"),
    Call("localtimestamp = CAST(now() AS TIMESTAMP)", name="localtimestamp"),
    *(Call(f"strftime({{0}}, '{pattern}')", ENDS) for pattern in PATTERNS),
    Call("strftime", ENDS, texts("%Y-%m-%d", "", "%Q"), right=strict(printed)),
    *(Call("strftime({0}, '%Y-%m-%d %H:%M:%S.%f')", kind) for kind in [TIMESTAMPS, DATES]),
    Call("strftime({0}, '%H %z %Z')", INSTANTS),
    Call("strftime({0}, '%n')", TIMESTAMPS, right=strict(lambda at: f"{at:%f}000")),
    Call("strftime('%d/%m', {0})", DATES),
    *(
        Call(f"{name}({{0}}, '{pattern}')", written)
        for pattern, values in READINGS.items()
        for written in [texts(*values)]
        for name in (["strptime", "try_strptime"] if "" in values else ["strptime"])
    ),
    Call("try_strptime({0}, '%Y-%m')", texts("2024-03", "-22024-03", "-1-03")),
    Call("strptime({0}, ['%d.%m.%Y', '%Y-%m-%d'])", texts("29.02.2024", "2024-02-29", "02/29/2024")),
    *(
        Call(f"time_bucket(INTERVAL '{width}', {{0}}{rest})", kind, but=[FAR_YEAR])
        for width, rest, kind in [
            ("15 minutes", "", TIMESTAMPS),
            ("1 week", "", TIMESTAMPS),
            ("5 months", "", TIMESTAMPS),
            ("2 days", "", DATES),
            ("1 year", "", DATES),
            ("5 hours", "", INSTANTS),
            ("1 day", ", INTERVAL '6 hours'", TIMESTAMPS),
            ("1 month", ", INTERVAL '3 days'", ENDS),
            ("10 days", ", TIMESTAMP '2024-01-01 06:00:00'", TIMESTAMPS),
            ("3 months", ", DATE '2024-02-15'", DATES),
            ("0 days", "", ENDS),
            ("-1 day", "", ENDS),
            ("1 month 1 day", "", ENDS),
        ]
    ),
]
