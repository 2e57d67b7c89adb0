"""The parts that queries and writes share: tables, joins, values, conditions and subqueries."""

from dataclasses import dataclass, field
from random import Random

from tools.differential.names.scopes import BAD_NAME, Relation, Scope, typed
from tools.differential.names.tables import LAYOUTS, Columns
from tools.differential.predicates import COMPARISONS
from tools.differential.syntax import Node, Part, Role, Spelling, fill, listed, optional, predicate, sql

JOINS = ("JOIN", "JOIN", "INNER JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "RIGHT JOIN", "FULL JOIN", "FULL JOIN")
ALIASES = ("a", "b", "c", "d", "t", "u", "s", "staging")
USING = "USING"


@dataclass
class Clauses:
    """For one statement. `taken` is what a FROM clause holds already, and a `nested` one derives no table."""

    random: Random
    common_tables: dict[str, Columns] = field(default_factory=dict)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def _alias(self, taken: tuple[Relation, ...]) -> str:
        used = {relation.path[-1] for relation in taken}
        return self.random.choice([alias for alias in ALIASES if alias not in used])

    def table(self, name: str, taken: tuple[Relation, ...] = ()) -> Relation:
        """Without an alias where that is possible, and only as qualified as it need be, or more."""
        path = ("lance", *name.split("."))
        is_short = path[1] == "default" and path[2] not in self.common_tables
        text = typed(self.random, path[self.random.choice((0, 1, 2, 2, 2) if is_short else (0, 1, 1)) :])
        if self.chance(0.15) or any(r.path in (path, path[2:]) for r in taken):
            alias = self._alias(taken)
            return Relation(sql(text, f" AS {alias}"), (alias,), LAYOUTS[name])
        return Relation(text, path, LAYOUTS[name])

    def any_table(self) -> str:
        return self.random.choices(list(LAYOUTS), (4, 4, 2, 2, 1))[0]

    def selection(self, names: list[str]) -> Node:
        """A query that gives these columns."""
        scope = self.scope(self.random.choice((1, 1, 1, 2)), nested=True)
        items = (sql(scope.key(self.random) if n == "id" else self.value(scope), f" AS {n}") for n in names)
        return sql("SELECT ", listed(*items), " FROM ", scope.text, self.where(scope, 0.3))

    def derived(self, names: list[str], taken: tuple[Relation, ...]) -> Relation:
        alias = self._alias(taken)
        if self.chance(0.2):
            text = sql("(", self.selection(names[::-1]), f") AS {alias}({', '.join(names)})")
        else:
            text = sql("(", self.selection(names), f") AS {alias}")
        return Relation(sql(text, label="a derived table"), (alias,), dict.fromkeys(names, ()))

    def _some_columns(self) -> list[str]:
        return self.random.sample(["id", *self.random.sample(("v", "w", "x"), 2)], 3)

    def with_clause(self) -> Node:
        """Now and then, a common table that hides a stored one in all that is generated afterwards."""
        if not self.chance(0.15):
            return sql()
        name, columns = self.random.choice(("t", "t", "u", "staging")), self._some_columns()
        body = self.selection(columns)
        self.common_tables[name] = dict.fromkeys(columns, ())
        return optional(f"WITH {name} AS (", body, ") ", label="WITH")

    def relation(self, taken: tuple[Relation, ...] = (), *, nested: bool = False) -> Relation:
        for name, columns in self.common_tables.items():
            if self.chance(0.5) and all(r.path[-1] != name for r in taken):
                return Relation(typed(self.random, (name,)), (name,), columns)
        if not nested and self.chance(0.15):
            return self.derived(self._some_columns(), taken)
        return self.table(self.any_table(), taken)

    def scope(self, size: int, taken: tuple[Relation, ...] = (), *, nested: bool = False) -> Scope:
        """A chain of joins of about this many relations."""
        scope = self.relation(taken, nested=nested).scope
        for left in reversed(range(size - 1)):
            others = taken + scope.relations
            if left and self.chance(0.2):
                pair = self.scope(2, others, nested=True)
                return self._join(scope, Scope(sql("(", pair.text, ")"), pair.relations, pair.bare))
            scope = self._join(scope, self.relation(others, nested=nested).scope)
        return scope

    def _join(self, left: Scope, right: Scope) -> Scope:
        both = left.beside(right)
        shared = [name for name in dict.fromkeys(left.bare) if name in right.bare]
        sound = [name for name in shared if both.bare.count(name) == 2]
        kind: Part = self.random.choice(JOINS)
        form = self.random.choices(("using", "natural", "on", "cross", "semi"), (10, 3, 4, 1, 1))[0]
        # DuckDB repeats an earlier USING key after a semi join whose right side is a join.
        if form == "semi" and len(right.relations) > 1:
            form = "using"
        if form == "cross":
            return Scope(sql(left.text, optional(" CROSS JOIN ", right.text)), both.relations, both.bare)
        if form == "on" or not shared or (sound != shared and self.chance(0.9)):
            step = optional(" ", kind, " ", right.text, " ON ", self.link(left, right))
            return Scope(sql(left.text, step), both.relations, both.bare)
        if form == "semi":
            word = self.random.choice(("SEMI", "ANTI"))
            kind = Spelling(f"LEFT {word} JOIN", f"{word} JOIN")
        if form == "natural":
            keys, step = shared, optional(" NATURAL ", kind, " ", right.text, label=USING)
        else:
            keys = self.random.sample(shared, min(len(shared), self.random.choice((1, 1, 1, 2))))
            names = listed(*(typed(self.random, (key,)) for key in keys))
            step = optional(" ", kind, " ", right.text, " USING (", names, ")", label=USING)
        text = sql(left.text, step, sql(label="" if set(keys) <= set(sound) else BAD_NAME))
        if form == "semi":
            return Scope(text, left.relations, left.bare)
        return Scope(text, both.relations, (*keys, *(name for name in both.bare if name not in keys)))

    def link(self, left: Scope, right: Scope) -> Node:
        both = left.beside(right)
        equal = predicate(both.key(self.random, left), " = ", both.key(self.random, right))
        return predicate(equal, " AND ", self.test(both)) if self.chance(0.15) else equal

    def value(self, scope: Scope, among: Scope | None = None) -> Node:
        form = self.random.choices(("$a", "$a + $b", "coalesce($a, $b)", "$a + 1"), (12, 1, 1, 1))[0]
        return fill(form, a=scope.number(self.random, among), b=scope.number(self.random, among))

    def test(self, scope: Scope, among: Scope | None = None) -> Node:
        left = scope.number(self.random, among)
        if self.chance(0.15):
            return predicate(left, self.random.choice((" IS NULL", " IS NOT NULL")))
        right = scope.number(self.random, among) if self.chance(0.4) else str(self.random.randint(1, 4))
        return predicate(left, self.random.choice((*COMPARISONS, " <> ", " <> ")), right)

    def condition(self, scope: Scope, among: Scope | None = None) -> Node:
        if self.chance(0.75):
            return self.test(scope, among)
        return predicate(
            self.test(scope, among), self.random.choice((" AND ", " OR ")), self.test(scope, among)
        )

    def where(self, scope: Scope, share: float) -> Node:
        return optional(" WHERE ", self.condition(scope)) if self.chance(share) else sql()

    def _correlated(self, outer: Scope, size: int) -> tuple[Scope, Node]:
        """The subquery's tables, and its text from FROM on."""
        inner = self.scope(size, nested=True)
        link = sql(inner.key(self.random), " = ", outer.from_inside(self.random, inner))
        also = optional(" AND ", self.test(inner)) if self.chance(0.3) else sql()
        return inner, sql(" FROM ", inner.text, " WHERE ", link, also)

    def total(self, outer: Scope) -> Node:
        """A correlated subquery that gives one number."""
        inner, rest = self._correlated(outer, self.random.choice((1, 1, 2)))
        function = self.random.choice(("max", "min", "count"))
        tree = sql(f"(SELECT {function}(", inner.number(self.random), ")", rest, ")")
        return sql(tree, role=Role.SUBQUERY, label="a subquery")

    def subquery_test(self, outer: Scope) -> Node:
        left, negation = outer.key(self.random), self.random.choice(("", "NOT "))
        inner, rest = self._correlated(outer, self.random.choice((1, 1, 2)))
        match self.random.choice(("exists", "exists", "in", "correlated in", "total")):
            case "exists":
                test = sql(f"{negation}EXISTS (SELECT 1", rest, ")")
            case "in":
                query = sql(
                    "SELECT ", inner.number(self.random), " FROM ", inner.text, self.where(inner, 0.5)
                )
                test = sql(left, f" {negation}IN (", query, ")")
            case "correlated in":
                test = sql(left, f" {negation}IN (SELECT ", inner.number(self.random), rest, ")")
            case _:
                test = sql(left, self.random.choice(COMPARISONS), self.total(outer))
        return predicate(sql(test, role=Role.SUBQUERY), label="a subquery")
