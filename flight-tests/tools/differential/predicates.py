"""Random predicates over the columns in scope."""

from dataclasses import dataclass
from random import Random

import pyarrow as pa

from tools.differential.columns import Family
from tools.differential.literals import label, like_pattern, literal, quote, substring
from tools.differential.syntax import Field, Node, Part, Role, Spelling, predicate, sql

COMPARISONS = (" = ", " = ", " <> ", " < ", " <= ", " > ", " >= ")
DISTINCTIONS = (" IS DISTINCT FROM ", " IS NOT DISTINCT FROM ")
TRUTH_TESTS = (" IS TRUE", " IS NOT TRUE", " IS FALSE", " IS NOT FALSE", " IS NULL", " IS NOT NULL")
REGEXES = ("oak", "^oak", "oak$", "oak|walnut", "o.k", "(?i)OAK", "^a?$", "oaks?", "^(a|ab)$", "z{3}a", ".*")


@dataclass
class Predicates:
    random: Random
    fields: list[Field]

    def any(self) -> Node:
        """Half of them stay on one column, where ranges and lists get merged."""
        focus = self.random.choice(self.fields) if self.random.random() < 0.5 else None
        return self._tree(self.random.choice((0, 0, 1, 1, 2, 3)), focus)

    def _tree(self, depth: int, focus: Field | None) -> Node:
        if depth == 0:
            return self._leaf(focus or self.random.choice(self.fields))

        def child() -> Node:
            return self._tree(self.random.randrange(depth), focus)

        form = self.random.choices(("AND", "OR", "NOT", "IS", "CASE", "="), (8, 8, 5, 2, 1, 1))[0]
        match form:
            case "NOT":
                return predicate("NOT ", child())
            case "IS":
                return predicate(child(), self.random.choice(TRUTH_TESTS))
            case "CASE":
                return predicate("CASE WHEN ", child(), " THEN ", child(), " ELSE ", child(), " END")
            case _:
                return predicate(child(), f" {form} ", child())

    def _leaf(self, field: Field) -> Node:
        pick, kind = self.random.choice, field.column.type
        negation = pick(("", "", " NOT"))
        form = self.random.choices(
            ("compare", "null", "in", "between", "distinct", "column", "special"), (8, 2, 4, 2, 1, 2, 6)
        )[0]
        if form == "null":
            return predicate(field, f" IS{negation} NULL")
        if form == "special" or kind.family is Family.LIST:
            return self._special(field)
        match form:
            case "in":
                items = [literal(self.random, kind) for _ in range(pick((1, 2, 3, 4, 6)))]
                return predicate(field, f"{negation} IN (", sql(*items, role=Role.LIST), ")")
            case "between":
                low, high = literal(self.random, kind), literal(self.random, kind)
                return predicate(field, f"{negation} BETWEEN ", low, " AND ", high)
            case "distinct":
                return predicate(field, pick(DISTINCTIONS), literal(self.random, kind))
            case "column":
                other = pick([f for f in self.fields if f.column.type.family is kind.family])
                return predicate(field, pick(COMPARISONS + DISTINCTIONS), other)
            case _:
                return self._compare(field, literal(self.random, kind))

    def _compare(self, left: Part, right: Part) -> Node:
        if self.random.random() < 0.2:
            left, right = right, left
        return predicate(left, self.random.choice(COMPARISONS), right)

    def _special(self, field: Field) -> Node:
        """Functions, casts and operators that only some types have."""
        pick, kind = self.random.choice, field.column.type
        value = literal(self.random, kind)
        match kind.family:
            case Family.BOOLEAN:
                return predicate(field, pick(("", *TRUTH_TESTS)))
            case Family.STRING:
                return self._text(field)
            case Family.LIST:
                if self.random.random() < 0.5 or value == "NULL":
                    return predicate("array_has(", field, ", ", label(self.random), ")")
                return predicate(pick(("array_has_any(", "array_has_all(")), field, ", ", value, ")")
            case Family.FLOAT:
                before, after = pick(
                    (("abs(", ")"), ("(-", ")"), ("floor(", ")"), ("(", " * 2)"), ("(", ")"))
                )
                if self.random.random() < 0.2:
                    return predicate("isnan(", field, ")")
                return self._compare(sql(before, "CAST(", field, " AS DOUBLE)", after), value)
            case Family.EXACT if kind.is_narrow_integer:
                operation = pick(("", " + 1", " - 7", " * -2", " % 3"))
                wider = "BIGINT" if operation else pick(("BIGINT", "DOUBLE", "DECIMAL(20, 2)"))
                return self._compare(sql("(CAST(", field, f" AS {wider}){operation})"), value)
            case Family.EXACT if pa.types.is_integer(kind.arrow):
                return self._compare(sql("TRY_CAST(", field, " AS INT)"), value)
            case Family.TIMESTAMP | Family.DATE:
                return self._calendar(field)
            case _:
                chosen = sql("(CASE WHEN ", self._tree(0, None), " THEN ", field, " END)")
                return self._compare(chosen, value)

    def _text(self, field: Field) -> Node:
        pick = self.random.choice
        match pick(("like", "like", "like", "function", "function", "regex", "length", "lower")):
            case "like":
                operator = pick((" LIKE ", " LIKE ", " NOT LIKE ", " ILIKE ", " NOT ILIKE "))
                return predicate(field, operator, like_pattern(self.random))
            case "function":
                function = pick(("contains(", "contains(", "starts_with(", "ends_with("))
                return predicate(function, field, ", ", quote(substring(self.random)), ")")
            case "regex":
                return predicate(
                    Spelling("regexp_like(", "regexp_matches("), field, f", {quote(pick(REGEXES))})"
                )
            case "length":
                return self._compare(sql("length(", field, ")"), str(self.random.randrange(5)))
            case _:
                before, after = pick((("lower(", ")"), ("coalesce(", ", 'oak')"), ("(", " || 's')")))
                return self._compare(sql(before, field, after), literal(self.random, field.column.type))

    def _calendar(self, field: Field) -> Node:
        pick = self.random.choice
        day: Part = field
        if field.column.type.arrow == pa.timestamp("ns"):
            # DuckDB first rounds nanoseconds towards zero, which moves the end of 1969 into 1970.
            day = sql(
                Spelling("", "make_timestamp(floor(epoch_ns("), field, Spelling("", ") / 1000)::BIGINT)")
            )
        match pick(("year", "date", "timestamp")):
            case "year":
                return self._compare(
                    sql("EXTRACT(YEAR FROM ", day, ")"), pick(("1", "1969", "1970", "2026", "9999"))
                )
            case "date":
                date = pick(("1969-12-31", "1970-01-01", "1970-01-02"))
                return self._compare(sql("CAST(", day, " AS DATE)"), f"DATE '{date}'")
            case _:
                moment = pick(("1969-12-31 23:59:59.5", "1970-01-01 00:00:00", "1970-01-01 12:00:00"))
                return self._compare(field, f"TIMESTAMP '{moment}'")
