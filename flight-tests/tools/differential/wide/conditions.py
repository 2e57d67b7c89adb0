"""Random conditions on the columns `id`, `g` and `x` of a relation called `a`."""

from random import Random

from tools.differential.predicates import COMPARISONS, DISTINCTIONS, TRUTH_TESTS
from tools.differential.syntax import Node, Part, Role, Spelling, fill, listed, optional, predicate, sql
from tools.differential.wide.kinds import Kind, conversion

GUARDS: tuple[Part, ...] = (
    Spelling("g <> 0 AND 10 / g > 4", "g <> 0 AND 10 // g > 4"),
    Spelling("g = 0 OR 10 / g > 4", "g = 0 OR 10 // g > 4"),
    "id > 0 AND 7 % id = 1",
    Spelling("id < 2 AND CAST(id * 100 AS TINYINT) > 0", "id < 2 AND id > 0"),
    Spelling("CASE WHEN g <> 0 THEN 10 / g > 4 END", "CASE WHEN g <> 0 THEN 10 // g > 4 END"),
)


def condition(random: Random, kind: Kind, depth: int = 1) -> Node:
    if depth == 0 or random.random() < 0.6:
        return _test(random, kind)
    left, right = condition(random, kind, depth - 1), condition(random, kind, depth - 1)
    form = random.choice(("$p AND $q", "$p AND $q", "$p OR $q", "NOT $p", "$p" + random.choice(TRUTH_TESTS)))
    return predicate(fill(form, p=left, q=right))


def _test(random: Random, kind: Kind) -> Node:
    negation = random.choice(("", " NOT"))
    form = random.choices(("key", "value", "converted", "row", "guard"), (4, 6, 4, 2, 1))[0]
    match form:
        case "key":
            return predicate(random.choice(("id", "g")), random.choice(COMPARISONS), str(random.randrange(4)))
        case "value" if random.random() < 0.15:
            return predicate(f"x IS{negation} NULL")
        case "value":
            return _comparison(random, "x", kind, kind.name)
        case "converted":
            change = conversion(random, kind)
            return _comparison(random, sql("(", change.text, ")"), change.result, change.label)
        case "row":
            return _row_comparison(random)
        case _:
            return predicate(random.choice(GUARDS), label="a guard")


def _comparison(random: Random, value: Part, kind: Kind, label: str) -> Node:
    negation, (first, second) = random.choice(("", " NOT")), random.choices(kind.literals, k=2)
    match random.choices(("compare", "in", "between"), (5, 1, 1))[0]:
        case "in":
            return predicate(value, f"{negation} IN (", listed(first, second), ")", label=label)
        case "between":
            return predicate(value, f"{negation} BETWEEN {first} AND {second}", label=label)
        case _:
            return predicate(value, random.choice(COMPARISONS + DISTINCTIONS), first, label=label)


def _row_comparison(random: Random) -> Node:
    """DuckDB is given the standard's definition, under which a NULL that decides makes the result NULL."""
    left, right = random.sample(("id", "g"), 2)
    first, second = random.randrange(4), random.randrange(4)
    operator = random.choice(("<", "<=", ">", ">=", "=", "<>", "IN", "NOT IN"))
    if operator.endswith("IN"):
        pairs = [(first + n, second) for n in range(random.choice((1, 2, 2, 3, 3, 3, 3, 3, 3, 300)))]
        written = f"({', '.join(map(str, pairs))})"
        meaning = f"({left} BETWEEN {first} AND {pairs[-1][0]} AND {right} = {second})"
    elif operator in ("=", "<>"):
        written, meaning = f"({first}, {second})", f"({left} = {first} AND {right} = {second})"
    else:
        written = f"({first}, {second})"
        meaning = f"{left} {operator[0]} {first} OR {left} = {first} AND {right} {operator} {second}"
    negation = "NOT " if operator in ("<>", "NOT IN") else ""
    text = Spelling(f"({left}, {right}) {operator} {written}", negation + meaning)
    return predicate(text, label="a row comparison")


def membership(random: Random, kind: Kind, other: Part) -> Node:
    """A test against the rows of `other`, whose `x` is of the same kind."""
    left, right = random.choice((("x", "x"), ("x", "x"), ("id", "g"), ("g", "g"), ("id", "id")))
    constant = random.choice(("NULL", *(kind.literals if right == "x" else ("1", "7"))))
    forms = (
        ("EXISTS", f"EXISTS (SELECT 1 FROM $b WHERE b.{right} = a.{left}$also)"),
        ("EXISTS", f"NOT EXISTS (SELECT 1 FROM $b WHERE b.{right} = a.{left}$also)"),
        ("EXISTS", "EXISTS (SELECT 1 FROM $b)"),
        ("EXISTS over totals", "EXISTS (SELECT 1 FROM $b WHERE b.id = a.g GROUP BY CUBE (b.g))"),
        ("a scalar subquery", f"{left} < (SELECT max({right}) FROM $b)"),
        ("a scalar subquery", "g >= (SELECT count(x) FROM $b WHERE b.g = a.id)"),
        *[("IN", f"{left} IN (SELECT {right} FROM $b)")] * 2,
        ("NOT IN", f"{left} NOT IN (SELECT {right} FROM $b)"),
        ("NOT IN", f"{left} IS NOT NULL AND {left} NOT IN (SELECT {right} FROM $b)"),
        ("NOT IN", "id > 0 AND id NOT IN (SELECT g FROM $b)"),
        ("a constant NOT IN", f"{constant} NOT IN (SELECT {right} FROM $b)"),
    )
    label, form = random.choice(forms)
    also = optional(" AND ", condition(random, kind, 0)) if random.random() < 0.3 else sql()
    test = sql(fill(form, b=sql(other, " AS b"), also=also), role=Role.SUBQUERY)
    return predicate(test, label=f"{label} on {kind.name}" if left == "x" else label)
