"""Operators that stack: each takes a relation with the columns `id`, `g` and `x`, and gives another."""

from dataclasses import dataclass
from random import Random

from tools.differential.predicates import COMPARISONS
from tools.differential.syntax import Node, Part, Role, fill, optional, sql
from tools.differential.wide.calls import aggregate, total_order, window
from tools.differential.wide.conditions import condition, membership
from tools.differential.wide.kinds import (
    INTEGER,
    INTERVAL,
    LIST,
    STRUCT,
    STRUCTS,
    Conversion,
    Kind,
    conversion,
    to_interval,
)

JOINS = ("JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
SET_OPERATIONS = ("UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")
GROUPING_SETS = (
    "ROLLUP (a.g, a.x)",
    "CUBE (a.g, a.x)",
    "GROUPING SETS ((a.g), (a.x), ())",
    "a.g, ROLLUP (a.x)",
)


@dataclass(frozen=True)
class Relation:
    tree: Node
    kind: Kind
    unique: bool
    """Whether no two rows have the same `id`."""


def limit(random: Random) -> Node:
    rows = optional(f" LIMIT {random.choice((1, 1, 2, 3, 3, 5, 10))}", label="LIMIT")
    offset = optional(f" OFFSET {random.randint(1, 3)}", label="OFFSET")
    return sql(*random.choice(([rows], [rows], [rows, offset], [rows, offset], [offset])))


class Relations:
    def __init__(self, random: Random, kind: Kind) -> None:
        """`kind` is that of the tables `t` and `u`."""
        self.random = random
        self.kind = kind

    def table(self) -> Relation:
        return Relation(sql(self.random.choice("ttu"), role=Role.RELATION), self.kind, unique=True)

    def _intervals(self) -> Relation:
        """No table stores them."""
        return self._converted(self.table(), to_interval(self.random, self.kind))

    def any(self, depth: int) -> Relation:
        operators = {
            self._filtered: 3,
            self._converted: 6,
            self._sliced: 5,
            self._emptied: 1,
            self._grouped: 3,
            self._with_totals: 2,
            self._distinct: 1,
            self._joined: 3,
            self._unnested: 2,
            self._windowed: 3,
            self._combined: 2,
        }
        relation = self._intervals() if self.random.random() < 0.12 else self.table()
        for operator in self.random.choices(list(operators), list(operators.values()), k=depth):
            relation = operator(relation)
        return relation

    def like(self, a: Relation) -> Relation:
        """Another relation of the same kind."""
        other = self.table() if a.kind is self.kind else self._intervals() if a.kind is INTERVAL else a
        return self.random.choice((self._filtered, self._sliced, *[lambda same: same] * 3))(other)

    def _over(
        self, a: Relation, label: str, template: str, kind: Kind, unique: bool, **parts: Part
    ) -> Relation:
        """In the template, `$a` is the input. An input with repeated ids cannot stand in for one without."""
        source = sql(a.tree, " AS a", role=Role.SUBQUERY if unique and not a.unique else Role.PLAIN)
        query = fill(f"({template})", a=source, **parts)
        return Relation(sql(query, role=Role.RELATION, label=label), kind, unique)

    def _filtered(self, a: Relation) -> Relation:
        if self.random.random() < 0.2:
            test = membership(self.random, a.kind, (self.table() if a.kind is self.kind else a).tree)
        else:
            test = condition(self.random, a.kind)
        return self._over(a, "", "SELECT * FROM $a WHERE $test", a.kind, a.unique, test=test)

    def _converted(self, a: Relation, change: Conversion | None = None) -> Relation:
        change = change or conversion(self.random, a.kind)
        template = "SELECT id, g, $value AS x FROM $a"
        return self._over(a, change.label, template, change.result, a.unique, value=change.text)

    def _sliced(self, a: Relation) -> Relation:
        template = "SELECT * FROM $a ORDER BY $order$limit"
        if self.random.random() < 0.3:
            template = f"WITH q AS ({template}) SELECT * FROM q"
        order = total_order(self.random, unique=a.unique)
        return self._over(
            a, "an inner sort", template, a.kind, a.unique, order=order, limit=limit(self.random)
        )

    def _emptied(self, a: Relation) -> Relation:
        ending = self.random.choice(("WHERE FALSE", "WHERE id < -5", "LIMIT 0"))
        return self._over(a, "no rows", f"SELECT * FROM $a {ending}", a.kind, a.unique)

    def _grouped(self, a: Relation) -> Relation:
        call = aggregate(self.random, a.kind)
        if call.kind is None or self.random.random() < 0.4:
            template = "SELECT min(id) AS id, count(*) AS g, x FROM $a GROUP BY x"
            return self._over(a, f"GROUP BY {a.kind.name}", template, a.kind, a.unique)
        template = "SELECT a.g AS id, count(*) AS g, $call AS x FROM $a GROUP BY a.g"
        return self._over(a, "GROUP BY", template, call.kind, True, call=call.tree)

    def _with_totals(self, a: Relation) -> Relation:
        where = optional(" WHERE FALSE", label="no rows") if self.random.random() < 0.25 else sql()
        template = (
            f"SELECT a.g AS id, count(*) AS g, x FROM $a$where GROUP BY {self.random.choice(GROUPING_SETS)}"
        )
        return self._over(a, "grouping sets", template, a.kind, False, where=where)

    def _distinct(self, a: Relation) -> Relation:
        key = self.random.choice(("g", "x"))
        template = f"SELECT DISTINCT ON ({key}) id, g, x FROM $a ORDER BY {key}, id, g, x"
        return self._over(a, "DISTINCT ON", template, a.kind, a.unique)

    def _joined(self, a: Relation) -> Relation:
        operator = self.random.choice(
            (" = ", " = ", " IS NOT DISTINCT FROM ", self.random.choice(COMPARISONS))
        )
        left, right = self.random.choice((("x", "x"), ("x", "x"), ("x", "x"), ("g", "g"), ("id", "g")))
        g, x = self.random.choices("aab", k=2)
        join = self.random.choice(JOINS)
        template = f"SELECT a.id, {g}.g, {x}.x FROM $a {join} $b AS b ON a.{left}{operator}b.{right}"
        label = f"a join on {a.kind.name if left == 'x' else 'integer'}"
        return self._over(a, label, template, a.kind, False, b=self.like(a).tree)

    def _unnested(self, a: Relation) -> Relation:
        if item := {LIST: INTEGER, STRUCTS: STRUCT}.get(a.kind):
            return self._over(a, "unnest", "SELECT id, g, unnest(x) AS x FROM $a", item, False)
        template = "SELECT id, unnest(l) AS g, x FROM (SELECT id, [g + 9, 2, 5] AS l, x FROM $a)"
        return self._over(a, "unnest", template, a.kind, False)

    def _windowed(self, a: Relation) -> Relation:
        while (call := window(self.random, a.kind, unique=a.unique)).kind is None:
            pass
        return self._over(a, "", "SELECT id, g, $call AS x FROM $a", call.kind, a.unique, call=call.tree)

    def _combined(self, a: Relation) -> Relation:
        operation, key = self.random.choice(SET_OPERATIONS), self.random.choice(("id", "id % 2", "0"))
        side = f"SELECT {key} AS id, {self.random.choice(('g', '1'))} AS g, x FROM"
        template = f"{side} $a {operation} {side} $b AS b"
        return self._over(a, f"{operation} of {a.kind.name}", template, a.kind, False, b=self.like(a).tree)
