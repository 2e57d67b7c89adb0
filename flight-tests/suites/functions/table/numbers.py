"""Functions of numbers."""

import math
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal
from typing import Any

import numpy as np

from suites.functions.answers import REFUSED, OrRefused
from suites.functions.arguments import (
    DECIMALS,
    DOUBLES,
    FEW_DOUBLES,
    FLOATS,
    GREATEST,
    INTEGERS,
    LEAST,
    TINY_INTEGERS,
    UNSIGNED,
    WIDE_DECIMALS,
    decimals,
    doubles,
    integers,
)
from suites.functions.calls import Call, Difference, Rule, strict, where

PLACES = integers(1, 0, -1, 30, -30, 400, -400)
SMALL = integers(4, 1, 0, -8)
EXACT = Context(prec=1000)


def rounded(mode: str) -> Rule:
    """Rounds the digits that the number prints with. What outgrows 64 bits or 38 digits may be refused."""

    def rule(number: Any, places: int = 0) -> Any:
        if not math.isfinite(number):
            return number
        exact = Decimal(str(number)).quantize(Decimal(1).scaleb(-places), mode, EXACT)
        result = type(number)(exact)
        is_wide = not isinstance(number, float) and not LEAST <= result <= GREATEST and result != number
        return OrRefused(result) if is_wide else result

    return strict(rule)


def outside_domain(function: Rule) -> list[Difference]:
    def value(*numbers: Any) -> float:
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, numbers)))

    is_outside = where(lambda *numbers: not math.isfinite(value(*numbers)))
    return [Difference("NaN or an infinity, as IEEE 754 has it", is_outside, value)]


def logarithm(base: float, number: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.log(number) / np.log(base))


PARTIAL_FUNCTIONS: dict[str, Rule] = {
    "acos": np.arccos,
    "asin": np.arcsin,
    "atanh": np.arctanh,
    "sqrt": np.sqrt,
    "cos": np.cos,
    "sin": np.sin,
    "tan": np.tan,
    "cot": lambda x: 1 / np.tan(x),
    "ln": np.log,
    "log": np.log10,
    "log10": np.log10,
    "log2": np.log2,
}
DOMAINS = {name: outside_domain(function) for name, function in PARTIAL_FUNCTIONS.items()}
OF_ONE_DOUBLE = "acos acosh asin asinh atan atanh cbrt cos cosh cot degrees exp ln log log10 log2 radians"
OF_ONE_DOUBLE += " sin sinh sqrt tan tanh"
ROUNDINGS = {"round": ROUND_HALF_UP, "trunc": ROUND_DOWN, "floor": ROUND_FLOOR, "ceil": ROUND_CEILING}
EVERY_KIND = [INTEGERS, TINY_INTEGERS, UNSIGNED, DOUBLES, FLOATS, DECIMALS, WIDE_DECIMALS]
ZERO_BELOW_ZERO = Difference(
    "As in PostgreSQL, zero has no negative power", where(lambda x, y: x == 0 and y < 0), lambda *_: REFUSED
)
NO_REAL_POWER = Difference(
    "PostgreSQL refuses a root of a negative number", where(lambda x, y: x < 0 and y % 1)
)
SIGN_OF_NAN = Difference("As for PostgreSQL's NUMERIC", where(math.isnan), lambda _: math.nan)
NO_REMAINDER = Difference("An error, as in PostgreSQL", where(lambda _, y: y == 0), lambda *_: REFUSED)
BIGINT_FACTORIAL = Difference("The result is a BIGINT", where(lambda n: n > 20))

CALLS = [
    *(Call(name, DOUBLES, but=DOMAINS.get(name, [])) for name in OF_ONE_DOUBLE.split()),
    *(
        Call(name, kind, but=DOMAINS.get(name, []))
        for name in ["sqrt", "ln", "log", "exp"]
        for kind in [SMALL, DECIMALS]
    ),
    *(Call("abs", kind) for kind in EVERY_KIND),
    *(Call(name, kind, right=rounded(mode)) for name, mode in ROUNDINGS.items() for kind in EVERY_KIND),
    *(
        Call(name, kind, PLACES, right=rounded(ROUNDINGS[name]))
        for name in ["round", "trunc"]
        for kind in [INTEGERS, doubles(1.25, -15.0, 0.0, 1e300, math.inf, math.nan), DECIMALS]
    ),
    *(Call("signum", kind, duck="sign", but=[SIGN_OF_NAN]) for kind in [DOUBLES, INTEGERS, DECIMALS]),
    *(Call("isnan", kind) for kind in [DOUBLES, FLOATS, INTEGERS]),
    *(Call("iszero", kind, duck="{0} = 0") for kind in [DOUBLES, INTEGERS, DECIMALS]),
    Call("nanvl", FEW_DOUBLES, FEW_DOUBLES, duck="CASE WHEN isnan({0}) THEN {1} ELSE {0} END"),
    Call("atan2", FEW_DOUBLES, FEW_DOUBLES),
    Call("log", FEW_DOUBLES, FEW_DOUBLES, right=strict(logarithm)),
    Call("log", integers(2, 10), decimals(10, 2, "8", "0.5", "1000", "12.34")),
    Call("power", FEW_DOUBLES, FEW_DOUBLES, but=[ZERO_BELOW_ZERO], aliases="pow"),
    Call("power", integers(2, 0, -3, 10), integers(3, 0, -1, 64), but=[ZERO_BELOW_ZERO]),
    Call("power", DECIMALS, integers(2, 0, -1, 5), but=[ZERO_BELOW_ZERO]),
    Call("power", DECIMALS, doubles(0.5, 2.0), but=[NO_REAL_POWER]),
    Call("gcd", INTEGERS, INTEGERS),
    Call("lcm", INTEGERS, INTEGERS),
    Call(
        "factorial",
        integers(5, 0, -1, 20, 21, GREATEST, LEAST),
        duck="factorial({0}::INT)",
        but=[BIGINT_FACTORIAL],
    ),
    *(Call("sign", kind) for kind in [DOUBLES, INTEGERS, WIDE_DECIMALS]),
    Call("ceiling", DOUBLES),
    *(Call(name, DOUBLES) for name in ["isinf", "isfinite", "signbit", "even"]),
    *(Call(name, kind) for name in ["isinf", "even"] for kind in [SMALL, DECIMALS]),
    *(
        Call(name, doubles(0.5, 1.0, 5.0, -2.5, 170.0, 1e300, math.inf, math.nan))
        for name in ["gamma", "lgamma"]
    ),
    Call("gamma", doubles(0.0, -0.0), right=strict(lambda zero: math.copysign(math.inf, zero))),
    Call("nextafter({0}, {1}) - {0}", FEW_DOUBLES, FEW_DOUBLES),
    *(Call(name, FEW_DOUBLES, doubles(2.0, -0.75, 1e300)) for name in ["fmod", "fdiv"]),
    *(
        Call("round_even", kind, PLACES, right=rounded(ROUND_HALF_EVEN), aliases="roundbankers")
        for kind in [doubles(1.25, 2.5, -15.0, 0.35, 1e300, math.inf, math.nan), DECIMALS]
    ),
    *(Call("bit_count", kind) for kind in [INTEGERS, TINY_INTEGERS]),
    Call("bit_count", UNSIGNED, right=strict(int.bit_count)),
    *(Call(name, INTEGERS, INTEGERS) for name in ["add", "subtract", "multiply", "divide", "xor"]),
    Call("{0} // {1}", INTEGERS, INTEGERS, name="divide"),
    Call("{0} // {1}", FEW_DOUBLES, FEW_DOUBLES, name="divide"),
    Call("mod", SMALL, SMALL, but=[NO_REMAINDER]),
    Call("mod", DECIMALS, integers(2, -7)),
    *(Call(name, SMALL, SMALL) for name in ["greatest_common_divisor", "least_common_multiple"]),
    Call("pi"),
    Call("random() BETWEEN 0 AND 1", aliases="rand"),
]
