"""Intervals that are computed from numbers."""

from fractions import Fraction
from math import inf, isfinite, nan
from typing import Any

from suites.dialect.values import DAY
from suites.functions.answers import REFUSED
from suites.functions.arguments import DECIMALS, GREATEST, doubles, integers
from suites.functions.calls import Call, Rule, strict

AMOUNTS = integers(3, 0, -14, 100_000, GREATEST)
SHARES = doubles(1.5, 0.0, -0.25, 1e300, inf, nan)
UNITS = "millennia centuries decades years quarters months weeks days hours minutes seconds milliseconds"
HOUR = DAY // 24


def times(nanoseconds: int) -> Rule:
    """As in PostgreSQL, the length is multiplied, at 30 days a month."""

    def rule(number: Any) -> Any:
        return int(Fraction(number) * nanoseconds) if isfinite(number) and abs(number) < 2**62 else REFUSED

    return strict(rule)


def over(nanoseconds: int) -> Rule:
    return strict(lambda number: int(nanoseconds / Fraction(number)) if number else REFUSED)


CALLS = [
    *(Call(f"to_{unit}", AMOUNTS, duck=f"to_{unit}({{0}}::INT)") for unit in UNITS.split()),
    Call("to_microseconds", integers(3, 0, -14, 2**53)),
    Call("to_seconds", SHARES, right=times(10**9)),
    *(Call(f"INTERVAL ({{0}}) {unit}", AMOUNTS) for unit in ["DAY", "MONTHS", "HOUR", "YEAR"]),
    Call("TIMESTAMP '2024-01-31' + INTERVAL ({0} + 1) MONTH", integers(0, -3, 12)),
    Call("DATE '2024-01-31' + {0} * INTERVAL '1 hour'", integers(5, 0, -25)),
    *(
        Call(sql, kind, right=times(33 * DAY + 4 * HOUR))
        for sql in ["{0} * INTERVAL '1 month 3 days 4 hours'", "INTERVAL '1 month 3 days 4 hours' * {0}"]
        for kind in [AMOUNTS, SHARES, DECIMALS]
    ),
    Call("INTERVAL '1 month 3 days' / {0}", integers(2, 0, -8, 1000), right=over(33 * DAY)),
    *(
        Call(
            f"{name}({{0}} * INTERVAL '13 months 3 days 4 hours 5 minutes 6 seconds')", integers(1, 0, -7, 99)
        )
        for name in ["year", "month", "day", "hour", "second", "decade", "epoch_ms"]
    ),
]
