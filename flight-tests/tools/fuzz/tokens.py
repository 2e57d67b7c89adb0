"""Mutations of SQL by token. Most put like for like, so that the mutant gets past the parser."""

import re
from collections import defaultdict
from collections.abc import Sequence
from random import Random

from tools.fuzz import values

_TOKEN = re.compile(
    r"""--[^\n]*|[xX]?'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\d+(?:\.\d+)?(?:e-?\d+)?|\$?\w+|=>|->>?|::|[<>!]=|<>|\|\||\S"""
)
OPERATORS = "+ - * / % = < > <= >= <> != || & | ^ << >> ~ -> ->> @> AND OR LIKE ILIKE"
TYPES = (
    "BOOLEAN TINYINT SMALLINT INT BIGINT UBIGINT FLOAT DOUBLE DECIMAL(38,37) DECIMAL(76,0) DECIMAL(1,0) TEXT "
    "VARCHAR(1) BYTEA DATE TIME TIMESTAMP TIMESTAMPTZ INTERVAL JSON UUID INT[] TEXT[][] FLOAT[2] FLOAT[0]"
)
CONSTANTS = [
    *[
        "NULL",
        "TRUE",
        "?",
        "$1",
        "$0",
        "$4294967296",
        "[]",
        "[NULL]",
        "[[1], []]",
        "{'a': 1}",
        "(1, 2)",
        "X'ff'",
    ],
    *["1e308", "1e999", "5e-324", "-0.0", "0.5", "9" * 38, "9" * 77, "0." + "0" * 80 + "1", "'NaN'::DOUBLE"],
    *[
        "DATE '9999-12-31'",
        "TIMESTAMP '0001-01-01'",
        "INTERVAL '2147483647 months'",
        "(SELECT 1)",
        "count(*)",
    ],
]
# What goes before and after an expression, any number of times.
WRAPPERS = [
    *[("(", ")"), ("- ", ""), ("NOT ", ""), ("[", "]"), ("{'a': ", "}"), ("(SELECT ", ")"), ("abs(", ")")],
    *[("", " + 1"), ("", " || 'a'"), ("", " OR TRUE"), ("", " IS NULL"), ("", "[1]"), ("", "::TEXT")],
    *[("coalesce(", ", NULL)"), ("nullif(", ", 1)"), ("(", " BETWEEN 1 AND 2)"), ("(", " IN (1, NULL))")],
    *[("CASE WHEN TRUE THEN ", " END"), ("CASE ", " WHEN 1 THEN 2 WHEN 2 THEN 3 END"), ("sum(", ") OVER ()")],
    *[("((", ", 1) IN ((TRUE, 1), (FALSE, 1)))"), ("", " + CASE WHEN TRUE THEN 1 END"), ("unnest(", ")")],
]
QUERY_WRAPPERS = [
    *[("SELECT * FROM (", ")"), ("WITH c AS (", ") SELECT * FROM c, c d"), ("SELECT EXISTS (", ")")],
    *[("SELECT DISTINCT * FROM (", ") ORDER BY 1"), ("EXPLAIN ", ""), ("EXPLAIN ANALYZE ", "")],
    *[
        ("(", ") UNION ALL SELECT NULL"),
        ("SELECT * FROM u WHERE id IN (", ")"),
        ("SELECT count(*) FROM (", ")"),
    ],
]
TYPE_WRAPPERS = [("", "[]"), ("", "[2]"), ("STRUCT<a ", ">"), ("STRUCT<INT, ", ">"), ("ARRAY<", ">")]
# The ways to mutate, with their weights. The first five mostly end in a syntax error.
WAYS = {"drop": 1, "repeat": 1, "chain": 1, "splice": 1, "stray": 1, "swap": 4, "other term": 2}
WAYS |= {"constant": 2, "nest": 2, "cast": 2, "subquery": 1, "extreme": 6}
MOST_CHARACTERS = 1 << 20
_OPERATORS, _TYPES = OPERATORS.split(), TYPES.split()


def split(sql: str) -> list[str]:
    return [token for token in _TOKEN.findall(sql) if not token.startswith("--")]


def _kind(tokens: Sequence[str], at: int) -> str:
    token = tokens[at]
    if token in _OPERATORS:
        return "operator"
    if token in _TYPES:
        return "type"
    if token[0].isdigit():
        return "number"
    if token[0] in "'\"" and len(token) > 1:
        return "text"
    if not token[0].isalpha():
        return "mark"
    if token.isupper():
        return "keyword"
    if at and tokens[at - 1] in {"AS", ")", ".", "@"}:
        return "label"
    if at and tokens[at - 1] in {"FROM", "JOIN", "INTO", "TABLE", "UPDATE"}:
        return "table"
    return "function" if list(tokens[at + 1 : at + 2]) == ["("] else "name"


def _end_of_term(tokens: Sequence[str], at: int) -> int:
    """After the token, or after the brackets that it opens or that follow it."""
    depth = 0
    for end in range(at, len(tokens)):
        depth += (tokens[end] in "([{") - (tokens[end] in ")]}")
        if depth <= 0 and list(tokens[end + 1 : end + 2]) != ["("]:
            return end + 1
    return len(tokens)


def _nested(rng: Random, inner: str, wrappers: list[tuple[str, str]]) -> str:
    before, after = rng.choice(wrappers)
    depth = values.many(rng) if rng.random() < 0.3 else 1
    return before * depth + inner + after * depth


class Mutator:
    """Takes its words, and the pieces that it splices in, from a corpus."""

    def __init__(self, corpus: Sequence[str]) -> None:
        self._corpus = [tokens for tokens in map(split, corpus) if tokens]
        words = defaultdict(set, operator=set(_OPERATORS), type=set(_TYPES), mark={"/*", "'", '"', ";", "\0"})
        for tokens in self._corpus:
            for at, token in enumerate(tokens):
                words[_kind(tokens, at)].add(token)
        self._words = {kind: sorted(found) for kind, found in words.items()}

    def mutate(self, rng: Random, sql: str) -> str:
        for _ in values.rounds(rng):
            if len(sql) > values.LARGE:
                break
            sql = " ".join(self._once(rng, split(sql) or ["NULL"]))[:MOST_CHARACTERS]
        return sql

    def _once(self, rng: Random, tokens: list[str]) -> list[str]:
        kinds = [_kind(tokens, at) for at in range(len(tokens))]

        def place(*wanted: str) -> int:
            return rng.choice([at for at, kind in enumerate(kinds) if kind in wanted] or range(len(tokens)))

        # A literal is nearly always an expression. A name may as well be one that is being declared.
        at, term = place(), place("number", "text", *rng.choice([[], ["name", "function"]]))
        span = slice(term, _end_of_term(tokens, term))
        whole = " ".join(tokens[span])
        match rng.choices(list(WAYS), list(WAYS.values()))[0]:
            case "drop":
                del tokens[at : at + rng.choice([1, 1, 2, 4, len(tokens)])]
            case "repeat":
                tokens[at:at] = [" ".join(tokens[at : at + rng.randint(1, 8)])] * values.many(rng)
            case "chain":
                tokens[span] = [rng.choice([", ", ", ", " + ", " AND "]).join([whole] * values.many(rng))]
            case "splice":
                # Crosses over where both statements have the same token.
                other = rng.choice(self._corpus)
                joints = [joint for joint, token in enumerate(other) if token == tokens[at]]
                tokens[at:] = other[rng.choice(joints or range(len(other))) :]
            case "stray":
                tokens[at] = rng.choice(rng.choice([values.TEXTS, self._words.get("keyword", CONSTANTS)]))
            case "swap":
                at = place("operator", "type", "table", "function", "label")
                tokens[at] = rng.choice(self._words.get(kinds[at], CONSTANTS))
            case "other term":
                tokens[term] = rng.choice(self._words.get(kinds[term], CONSTANTS))
            case "constant":
                tokens[span] = [rng.choice(CONSTANTS)]
            case "nest":
                tokens[span] = [_nested(rng, whole, WRAPPERS)]
            case "cast":
                kind = rng.choice(_TYPES)
                kind = _nested(rng, kind, TYPE_WRAPPERS) if rng.random() < 0.3 else kind
                tokens[span] = [f"{rng.choice(['CAST', 'TRY_CAST'])}({whole} AS {kind})"]
            case "subquery" if tokens[0] in {"SELECT", "WITH", "VALUES"}:
                return [_nested(rng, " ".join(tokens), QUERY_WRAPPERS)]
            case _:
                at = place("number", "text")
                tokens[at] = _extreme(rng, tokens[at])
        return tokens


def _extreme(rng: Random, token: str) -> str:
    quote = token[0] if token[0] in "'\"" else ""
    inner = token[1:-1] if quote else token
    if inner.isdecimal() and len(inner) < 100:
        return f"{quote}{values.number(rng, int(inner))}{quote}"
    return (
        quote + values.text(rng, inner).replace(quote, quote * 2) + quote if quote else rng.choice(CONSTANTS)
    )
