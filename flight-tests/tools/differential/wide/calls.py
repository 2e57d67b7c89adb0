"""Random aggregates, sort keys and window functions over the columns `id`, `g` and `x`."""

from dataclasses import dataclass
from random import Random

from tools.differential.syntax import Node, labels, listed, optional, sql
from tools.differential.wide.kinds import (
    BOOLEAN,
    DECIMAL,
    FLOAT,
    INTEGER,
    INTERVAL,
    LIST,
    TEXT,
    TIMESTAMP,
    Kind,
)

DIRECTIONS = ("", "", "", " DESC", " DESC", " NULLS FIRST", " NULLS LAST", " DESC NULLS LAST")
BOUNDS = ("UNBOUNDED PRECEDING", "3 PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW")
BOUNDS_AHEAD = ("1 FOLLOWING", "2 FOLLOWING", "UNBOUNDED FOLLOWING")


@dataclass(frozen=True)
class Call:
    tree: Node
    kind: Kind | None
    """None if nothing may be built on the result, as when it is rounded."""


def _call(text: str, kind: Kind | None) -> Call:
    name = text.split("(")[0] + "".join(f" {word}" for word in ("DISTINCT", "IGNORE NULLS") if word in text)
    return Call(sql(text, label=name), kind)


def total_order(random: Random, *, unique: bool) -> Node:
    """Sort keys under which only equal rows tie."""
    leading = [
        optional(key + random.choice(DIRECTIONS), ", ") for key in ("x", "g") if random.random() < 0.35
    ]
    return sql(*leading, "id" + random.choice(("", "", " DESC")), "" if unique else ", g, x")


def aggregate(random: Random, kind: Kind) -> Call:
    """One that does not depend on the order of its rows."""
    calls: list[tuple[str, Kind | None]] = [("min(x)", kind), ("max(x)", kind)] * 2
    calls += [(text, INTEGER) for text in ("count(*)", "count(x)", "count(DISTINCT x)", "sum(g)")]
    if kind in (INTEGER, FLOAT, DECIMAL):
        calls += [("sum(x)", kind)] * 4 + [("sum(DISTINCT x)", kind)]
    if kind in (INTEGER, FLOAT):
        calls += [("avg(x)", None)]
    if kind is INTEGER:
        calls += [(f"{name}(x)", None) for name in ("var_pop", "var_samp", "stddev_pop", "bit_or", "bit_xor")]
        calls += [(f"{name}(x, id)", None) for name in ("covar_pop", "regr_count", "regr_avgx")]
        calls += [("regr_count(DISTINCT x, x)", None)]
    if kind is BOOLEAN:
        calls += [("bool_and(x)", kind), ("bool_or(x)", kind)]
    call = _call(*random.choice(calls))
    if random.random() < 0.1:
        return Call(sql(call.tree, optional(" FILTER (WHERE id <> 2)", label="FILTER")), call.kind)
    return call


def _positional(random: Random, kind: Kind) -> Call:
    """A window function that needs a total order."""
    nulls = random.choice(("", " IGNORE NULLS"))
    shift = random.choice(("", "", ", 2", ", 3", ", 0", ", -1", f", 1, {random.choice(kind.literals)}"))
    calls = [(f"{name}(x{shift}{nulls})", kind) for name in ("lead", "lead", "lag", "lag")]
    calls += [(f"{name}(x{nulls})", kind) for name in ("first_value", "last_value")]
    calls += [(f"nth_value(x, {random.randint(1, 3)}{nulls})", kind), ("array_agg(g)", LIST)]
    calls += [("row_number()", INTEGER), (f"ntile({random.randint(1, 5)})", INTEGER)]
    calls += [("string_agg(x, '-')", TEXT)] * (kind is TEXT)
    return _call(*random.choice(calls))


def _frame(random: Random, unit: str, *, offsets: bool = True) -> str:
    bounds = [b for b in BOUNDS + BOUNDS_AHEAD if offsets or not b[0].isdigit()]
    start = random.randrange(len(bounds) - 1)
    end = random.randrange(max(start, 1), len(bounds))
    if bounds[start] in BOUNDS and random.random() < 0.3:
        return f" {unit} {bounds[start]}"
    return f" {unit} BETWEEN {bounds[start]} AND {bounds[end]}"


def _peers(random: Random, kind: Kind) -> Node:
    """An order that has ties, with a frame that treats tied rows alike."""
    key, unit = random.choice(("x", "x", "g")), random.choice(("RANGE", "RANGE", "GROUPS", ""))
    is_measured = key == "g" or kind in (INTEGER, DECIMAL, TIMESTAMP)
    frame = _frame(random, unit, offsets=unit == "GROUPS" or is_measured) if unit else ""
    if unit == "RANGE" and key == "x" and kind is TIMESTAMP:
        frame = " ".join(f"INTERVAL '{int(w) * 12} hours'" if w.isdigit() else w for w in frame.split(" "))
    order = sql(f"ORDER BY {key}{random.choice(DIRECTIONS)}", label=f"by {kind.name}" if key == "x" else "")
    return sql(order, optional(frame, label=unit))


def window(random: Random, kind: Kind, *, unique: bool) -> Call:
    form = random.choices(("rows", "positional", "peers", "rank", "whole"), (6, 7, 5, 2, 1))[0]
    if form == "positional":
        call = _positional(random, kind)
    elif form == "rank":
        ranks = (
            ("rank()", INTEGER),
            ("dense_rank()", INTEGER),
            ("percent_rank()", None),
            ("cume_dist()", None),
        )
        call = _call(*random.choice(ranks))
    else:
        call = aggregate(random, kind)
        # In a window, DuckDB may count 1 day and 24 hours as two values.
        while kind is INTERVAL and "count DISTINCT" in labels(call.tree):
            call = aggregate(random, kind)

    if form in ("rows", "positional"):
        frame = optional(_frame(random, "ROWS"), label="ROWS") if random.random() < 0.75 else sql()
        order = sql("ORDER BY ", total_order(random, unique=unique), frame)
    else:
        order = sql() if form == "whole" else _peers(random, kind)
    keys = listed(*random.choice((["g"], ["g"], ["id % 2"], ["x"], ["g", "x"])))
    partition = (
        optional("PARTITION BY ", keys, " ", label="PARTITION BY") if random.random() < 0.25 else sql()
    )
    return Call(sql(call.tree, " OVER (", partition, order, ")"), call.kind)
