"""`printf` and `format`, against Python's `%` and `str.format`."""

from math import inf, nan

from suites.functions.answers import REFUSED
from suites.functions.arguments import BOOLEANS, DATES, DECIMALS, INTEGERS, TIMESTAMPS, doubles, texts
from suites.functions.calls import Call, strict
from suites.functions.table.text import FEW_TEXTS

NUMBERS = doubles(1234.5678, 0.0, -0.0, 2.5, -1e-7, 1e21, -inf, nan)
OF_C = [
    (texts("%d", "%5d|%%", "%-5d|", "%+05d", "% d", "%.3d", "%x", "%#X", "%o", "%s", "%.1f"), INTEGERS),
    (texts("%f", "%.2f", "%10.0f|", "%-+9.1f|", "%e", "%.2E", "%g", "%.3g", "%G"), NUMBERS),
    (texts("%s", "<%9s>", "<%-9s>", "%.2s", "{%s}"), FEW_TEXTS),
]
OF_PYTHON = [
    (
        texts(
            "{}",
            "{0}{0}",
            "{{{:5}}}",
            "{:<5d}|",
            "{:*^7}",
            "{:+06d}",
            "{:,}",
            "{:x}",
            "{:#b}",
            "{:#06x}",
            "{:.1f}",
        ),
        INTEGERS,
    ),
    (texts("{}", "{:.2f}", "{:,.1f}", "{:>12.3e}", "{:g}", "{:+.0f}"), NUMBERS),
    (texts("{:.1%}"), doubles(0.1234, -2.0)),
    (texts("{}", "{:9}|", "{:>9}", "{:日^9}", "{:.2}", "%s {}"), FEW_TEXTS),
]
MISTAKES = {
    "printf": texts("%d", "%s %s", "%", "%q", "%0$s", "%99999s"),
    "format": texts("{:d}", "{} {}", "{", "{1}", "{name}", "{:99999}"),
}

CALLS = [
    *(Call("printf", *pools, right=strict(lambda pattern, value: pattern % value)) for pools in OF_C),
    *(Call("format", *pools, right=strict(str.format)) for pools in OF_PYTHON),
    *(Call(name + "({0}, 'a')", bad, right=strict(lambda _: REFUSED)) for name, bad in MISTAKES.items()),
    Call("printf('%2$s %1$,d %3$c', {0}, {1}, 65)", INTEGERS, FEW_TEXTS),
    Call("printf('%s %.1f', {0}, {1})", BOOLEANS, DECIMALS),
    Call("format('{{}} {{}}', {0}, {1})", TIMESTAMPS, DATES),
    Call("format", FEW_TEXTS),
    # PostgreSQL's form.
    Call("format('%1$s %1$s', {0})", FEW_TEXTS, right=strict(lambda text: f"{text} {text}")),
    Call("format('%s, %s%%', {0}, 5)", texts("a", ""), right=strict(lambda text: f"{text}, 5%")),
]
