"""Values, tests and queries that hold one another, and read the columns of any query around them.

Every relation has the numbers `k` and `n` and the text `s`. `depth` bounds how many more queries may nest.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import TypeVar

from tools.differential.everyday.tables import KEYED
from tools.differential.predicates import COMPARISONS, DISTINCTIONS, TRUTH_TESTS
from tools.differential.syntax import Node, Part, Role, fill, optional, predicate, sql, variants
from tools.differential.wide.calls import DIRECTIONS
from tools.differential.wide.relations import SET_OPERATIONS, limit

T = TypeVar("T")
TOTALS = ("count($x)", "count(*)", "count(*)", "count(DISTINCT $x)", "sum($x)", "min($x)", "max($x)")
GROUPINGS = {
    "ROLLUP ($a.k, $a.s)": "($a.k, $a.s), ($a.k)",
    "CUBE ($a.k, $a.s)": "($a.k, $a.s), ($a.k), ($a.s)",
    "GROUPING SETS (($a.k), ($a.s), ())": "($a.k), ($a.s)",
}
"""Each with its sets but the empty one."""
WINDOWS = (
    "rank() OVER (ORDER BY $a.k)",
    "dense_rank() OVER (PARTITION BY $a.s ORDER BY $a.n DESC)",
    "row_number() OVER (ORDER BY $a.k, $a.s)",
    "count(*) OVER ()",
    "sum($a.n + $x) OVER (PARTITION BY $a.k)",
    "max($a.k - $x) OVER (ORDER BY $a.n)",
    "lag($a.k) OVER (ORDER BY $a.k, $a.s)",
)
FULL_JOIN = (
    "(VALUES (TRUE), (FALSE)) AS {a}_pass(is_first)"
    " LEFT JOIN LATERAL (SELECT *, TRUE AS is_there FROM $left WHERE {a}_pass.is_first) AS {a} ON TRUE"
    " LEFT JOIN LATERAL (SELECT *, TRUE AS is_there FROM $right WHERE CASE WHEN {a}_pass.is_first"
    " THEN {a}.is_there AND $on ELSE NOT EXISTS (SELECT 1 FROM $left WHERE $on) END) AS {b} ON TRUE"
    " JOIN (SELECT 1) AS {a}_kept ON {a}.is_there OR {b}.is_there"
)
"""For DuckDB, which cannot correlate one: first the left join, then the right rows that nothing matches."""


def weighted(random: Random, weights: Mapping[T, float]) -> T:
    return random.choices(list(weights), list(weights.values()))[0]


@dataclass(frozen=True)
class Alias:
    name: str
    is_stored: bool = False
    """Then it also has `id`, the list `l` and the struct `p`."""


Scope = tuple[Alias, ...]
"""The innermost last."""


@dataclass(frozen=True)
class From:
    tree: Node
    own: Scope


class Subqueries:
    def __init__(self, random: Random) -> None:
        self.random = random
        self._serial = count(1)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def _alias(self, *, is_stored: bool = False) -> Alias:
        return Alias(f"a{next(self._serial)}", is_stored)

    def column(self, scope: Scope) -> str:
        alias = self.random.choice(scope)
        names = ("k", "k", "k", "n", "n", "id", "id", "p.v") if alias.is_stored else ("k", "n")
        return f"{alias.name}.{self.random.choice(names)}"

    def value(self, scope: Scope, depth: int) -> Node:
        """A small integer."""
        if depth > 0 and self.chance(0.5):
            return self.nested_value(scope, depth)
        form = weighted(
            self.random,
            {
                "$a": 12,
                "($a + $b)": 2,
                "($a - 1)": 1,
                "coalesce($a, 1)": 1,
                "nullif($a, $b)": 1,
                "(1 + 1)": 1,
            },
        )
        return fill(form, a=self.column(scope), b=self.column(scope))

    def nested_value(self, scope: Scope, depth: int) -> Node:
        """One with a subquery."""
        plain = self.value(scope, 0)
        if self.chance(0.25):
            form = self.random.choice(("CAST($p AS INT)", "CASE WHEN $p THEN $x ELSE 7 END"))
            tree = fill(form, p=self.nested_test(scope, depth), x=plain)
        else:
            form = weighted(self.random, {"$q": 6, "coalesce($q, $x)": 1, "($x + $q)": 1})
            tree = fill(form, q=self._scalar(scope, depth - 1), x=plain)
        return sql(tree, role=Role.VALUE)

    def total(self, own: Scope, scope: Scope, depth: int) -> Node:
        """It reads a column of `own`, since it would belong to an outer query otherwise."""
        x = sql(self.column(own), optional(" + ", self.value(scope, depth)) if self.chance(0.3) else "")
        return fill(self.random.choice(TOTALS), x=x)

    def _scalar(self, outer: Scope, depth: int) -> Node:
        """It gives at most one row."""
        form = weighted(self.random, {"a total": 5, "a first row": 3, "a lookup": 2, "no table": 0.4})
        source = self.table() if form == "a lookup" else self.source(outer, depth)
        scope, where = outer + source.own, self.where(outer, source.own, depth)
        match form:
            case "a total":
                more = optional(" + ", self.column(outer)) if self.chance(0.2) else ""
                total, having = self.total(source.own, scope, depth), self._having(outer, 0.15)
                query = sql(total, more, " FROM ", source.tree, where, having)
            case "a first row":
                order = f" ORDER BY 1{self.random.choice(DIRECTIONS)} LIMIT 1"
                skip = optional(" OFFSET 1", label="OFFSET") if self.chance(0.3) else ""
                query = sql(self._item(outer, source.own, depth), " FROM ", source.tree, where, order, skip)
            case "a lookup":
                key = sql(f" WHERE {source.own[0].name}.id = ", self.value(outer, 0))
                query = sql(self.value(scope, depth), " FROM ", source.tree, key)
            case _:
                query = sql(self.value(outer, depth), optional(" WHERE ", self.test(outer, 0)))
        return sql("(SELECT ", query, ")", role=Role.SUBQUERY, label=form)

    def _item(self, outer: Scope, own: Scope, depth: int) -> Node:
        return self.value(own, 0) if self.chance(0.7) else self.value(outer + own, depth)

    def _having(self, outer: Scope, share: float) -> Node:
        if not self.chance(share):
            return sql()
        bound = self.column(outer) if outer and self.chance(0.6) else str(self.random.randrange(3))
        return optional(" HAVING count(*)", self.random.choice(COMPARISONS), bound, label="HAVING")

    def link(self, left: Scope, right: Scope) -> Node:
        """A comparison between the two."""
        operator = self.random.choice((" = ", " = ", *COMPARISONS, *DISTINCTIONS))
        if self.chance(0.15):
            return predicate(f"{self.random.choice(left).name}.s{operator}{self.random.choice(right).name}.s")
        return predicate(self.value(left, 0), operator, self.value(right, 0))

    def test(self, scope: Scope, depth: int) -> Node:
        if depth > 0 and self.chance(0.5):
            return self.nested_test(scope, depth)
        match weighted(self.random, {"link": 4, "constant": 3, "null": 1}):
            case "link":
                return self.link(scope, scope)
            case "constant":
                return predicate(
                    self.column(scope), self.random.choice(COMPARISONS), str(self.random.randrange(4))
                )
            case _:
                return predicate(self.column(scope), self.random.choice((" IS NULL", " IS NOT NULL")))

    def nested_test(self, scope: Scope, depth: int) -> Node:
        """One with a subquery."""
        test = self._subquery_test(scope, depth - 1)
        if self.chance(0.7):
            return test
        truth = "$p" + self.random.choice(TRUTH_TESTS)
        form = self.random.choice(("$p OR $q", "NOT ($q OR $p)", "$q AND $p", "NOT $p", truth))
        return predicate(fill(form, p=test, q=self.test(scope, depth if self.chance(0.3) else 0)))

    def _subquery_test(self, outer: Scope, depth: int) -> Node:
        form = weighted(self.random, {"EXISTS": 4, "IN": 4, "ANY or ALL": 3, "a row in IN": 2, "a scalar": 2})
        negation, operator = self.random.choice(("", "NOT ")), self.random.choice(COMPARISONS)
        left = self.value(outer, int(depth > 0 and self.chance(0.15)))
        match form:
            case "EXISTS":
                test = sql(f"{negation}EXISTS ", self.rows(outer, depth))
            case "IN":
                test = sql(left, f" {negation}IN ", self._numbers(outer, depth))
            case "ANY or ALL":
                test = sql(left, operator, self.random.choice(("ANY ", "ALL ")), self._numbers(outer, depth))
            case "a row in IN":
                test = self._row_membership(outer, depth, negation)
            case _:
                test = sql(left, operator, self._scalar(outer, depth))
        return predicate(sql(test, role=Role.SUBQUERY), label=form)

    def _numbers(self, outer: Scope, depth: int) -> Node:
        """A query of one column."""
        source = self.source(outer, depth)
        item, where = self._item(outer, source.own, depth), self.where(outer, source.own, depth)
        ending = optional(" ORDER BY 1", limit(self.random)) if self.chance(0.15) else ""
        return sql("(SELECT ", item, " FROM ", source.tree, where, ending, ")")

    def _row_membership(self, outer: Scope, depth: int, negation: str) -> Node:
        """In DuckDB one NULL cell hides that another differs, so it is given the standard's definition."""
        source = self.source(outer, depth)
        (a, b), (x, y) = ([self.column(scope) for _ in range(2)] for scope in (outer, source.own))
        written = f"({a}, {b}) {negation}IN (SELECT {x}, {y} FROM $rows)"
        truth = f"CASE ({a} = {x} AND {b} = {y}) WHEN TRUE THEN 2 WHEN FALSE THEN 0 ELSE 1 END"
        best = f"(SELECT coalesce(max(truth), 0) FROM (SELECT {truth} AS truth FROM $rows) AS pairs)"
        rows = sql(source.tree, self.where(outer, source.own, depth))
        return variants(written, f"{negation}nullif({best}, 1) = 2", rows=rows)

    def where(self, outer: Scope, own: Scope, depth: int) -> Node:
        """Mostly one that correlates."""
        tests = [self.link(own, outer)] if outer and self.chance(0.8) else []
        if self.chance(0.6 if depth else 0.25):
            tests.append(self.test(outer + own, depth))
        if len(tests) == 2:
            tests = [predicate(tests[0], self.random.choice((" AND ", " AND ", " OR ")), tests[1])]
        return optional(" WHERE ", *tests) if tests else sql()

    def table(self, name: str = "") -> From:
        alias = self._alias(is_stored=True)
        return From(sql(f"{name or self.random.choice((*KEYED, *KEYED[:2]))} AS {alias.name}"), (alias,))

    def _relation(self, outer: Scope, depth: int) -> From:
        if depth <= 0 or self.chance(0.5):
            return self.table()
        alias = self._alias()
        return From(sql(self.rows(outer, depth - 1), f" AS {alias.name}"), (alias,))

    def source(self, outer: Scope, depth: int) -> From:
        """What follows FROM."""
        if depth < 0 or self.chance(0.75):
            return self._relation(outer, depth)
        return self.random.choice((self.join, self.join, self.lateral, self._unnested))(outer, depth)

    def join(self, outer: Scope, depth: int) -> From:
        """DuckDB's outer joins take no subquery or outer column in ON, so it gets a lateral one for them."""
        left, right = self._relation(outer, depth), self._relation(outer, depth - 1)
        kind = self.random.choice(("JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"))
        own, on = left.own + right.own, self.link(left.own, right.own)
        written = meant = f"$left {kind} $right ON $on"
        if kind == "FULL JOIN" and outer:
            meant = FULL_JOIN.format(a=own[0].name, b=own[1].name)
        elif kind != "FULL JOIN" and self.chance(0.5):
            on = predicate(on, self.random.choice((" AND ", " OR ")), self.test(outer + own, depth))
            kept, other, alias = (
                ("left", "right", own[1]) if kind == "LEFT JOIN" else ("right", "left", own[0])
            )
            if kind != "JOIN":
                meant = (
                    f"${kept} LEFT JOIN LATERAL (SELECT * FROM ${other} WHERE $on) AS {alias.name} ON TRUE"
                )
        tree = variants(written, meant, left=left.tree, right=right.tree, on=on)
        return From(sql(tree, label=kind), own)

    def lateral(self, outer: Scope, depth: int) -> From:
        left, alias = self.table(), self._alias()
        own = (*left.own, alias)
        written = meant = self.random.choice(
            ("$left, LATERAL $right", "$left LEFT JOIN LATERAL $right ON TRUE")
        )
        if self.chance(0.3):
            kind = self.random.choice(("JOIN", "LEFT JOIN"))
            written = f"$left {kind} LATERAL $right ON $on"
            meant = f"$left {kind} LATERAL (SELECT * FROM $right WHERE $on) AS {alias.name} ON TRUE"
        right = sql(self.rows(outer + left.own, depth - 1), f" AS {alias.name}")
        tree = variants(written, meant, left=left.tree, right=right, on=self.link(left.own, (alias,)))
        return From(sql(tree, label="LATERAL"), own)

    def _unnested(self, outer: Scope, _: int) -> From:
        if not (stored := [alias.name for alias in outer if alias.is_stored]):
            return self.table()
        a, alias = self.random.choice(stored), self._alias()
        call = self.random.choice(
            (f"unnest({a}.l)", f"unnest([{a}.k, {a}.n, 1])", f"generate_series(1, {a}.k)")
        )
        query = f"(SELECT e AS k, e % 2 AS n, 'a' AS s FROM {call} AS items(e)) AS {alias.name}"
        return From(sql(query, label=call.split("(")[0]), (alias,))

    def rows(self, outer: Scope, depth: int) -> Node:
        """A query of `k`, `n` and `s`, in brackets."""
        shapes: dict[Callable[[Scope, int], Node], float] = {
            self._plain: 5,
            self._sliced: 3,
            self._distinct: 1,
            self._grouped: 2,
            self._totals: 1.5,
            self._grouping_sets: 1,
            self._windowed: 2,
            self._combined: 2,
            self._common: 0.7,
        }
        return sql("(", weighted(self.random, shapes)(outer, depth), ")", role=Role.SUBQUERY)

    def _select(self, template: str, outer: Scope, depth: int, label: str = "", meant: str = "") -> Node:
        """`$a` is an alias, `$x` a value, `$total` an aggregate, and `$rest` FROM and WHERE."""
        source = self.source(outer, depth)
        parts: dict[str, Part] = {
            "a": self.random.choice(source.own).name,
            "x": self._item(outer, source.own, depth),
            "total": self.total(source.own, outer + source.own, depth),
            "rest": sql("FROM ", source.tree, self.where(outer, source.own, depth)),
            "having": self._having(outer, 0.3),
        }
        return sql(variants(template, meant or template, **parts), label=label)

    def _plain(self, outer: Scope, depth: int) -> Node:
        return self._select("SELECT $a.k, $x AS n, $a.s $rest", outer, depth)

    def _sliced(self, outer: Scope, depth: int) -> Node:
        order = ", ".join(key + self.random.choice(DIRECTIONS) for key in self.random.sample("123", 3))
        return sql(self._plain(outer, depth), f" ORDER BY {order}", limit(self.random))

    def _distinct(self, outer: Scope, depth: int) -> Node:
        if self.chance(0.6):
            return self._select("SELECT DISTINCT $a.k, $x AS n, $a.s $rest", outer, depth, "DISTINCT")
        template = "SELECT DISTINCT ON ($a.k) $a.k, $a.n, $a.s $rest ORDER BY $a.k, $a.n DESC, $a.s"
        return self._select(template, outer, depth, "DISTINCT ON")

    def _grouped(self, outer: Scope, depth: int) -> Node:
        template = "SELECT $a.k, $total AS n, min($a.s) AS s $rest GROUP BY $a.k$having"
        return self._select(template, outer, depth, "GROUP BY")

    def _totals(self, outer: Scope, depth: int) -> Node:
        template = "SELECT count($a.k) AS k, $total AS n, max($a.s) AS s $rest$having"
        return self._select(template, outer, depth, "totals")

    def _grouping_sets(self, outer: Scope, depth: int) -> Node:
        """In a correlated subquery without rows, DuckDB loses the grand total. It gets that apart."""
        written, sets = self.random.choice(list(GROUPINGS.items()))
        select = "SELECT $a.k, count(*) + grouping($a.k, $a.s) AS n, $a.s $rest GROUP BY "
        meant = f"{select}GROUPING SETS ({sets}) UNION ALL SELECT NULL, count(*) + 3, NULL $rest"
        return self._select(select + written, outer, depth, "grouping sets", meant)

    def _windowed(self, outer: Scope, depth: int) -> Node:
        """Rows that tie in a window's order are alike in all that is returned."""
        call = self.random.choice(WINDOWS)
        return self._select(f"SELECT $a.k, {call} AS n, $a.s $rest", outer, depth, "a window")

    def _combined(self, outer: Scope, depth: int) -> Node:
        operation = self.random.choice(SET_OPERATIONS)
        template = self.random.choice(
            ("SELECT $a.k, $a.n, $a.s $rest", "SELECT $a.k, 1 AS n, 'a' AS s $rest")
        )
        first, second = (
            self._select(template, self.random.choice((outer, outer, ())), depth - 1) for _ in "12"
        )
        return sql(first, f" {operation} ", second, label=operation)

    def _common(self, outer: Scope, depth: int) -> Node:
        name = self._alias().name
        use = self.random.choice(
            ("SELECT * FROM $w", "SELECT x.k, y.n, x.s FROM $w AS x JOIN $w AS y ON x.k <= y.k")
        )
        return sql(f"WITH {name} AS ", self.rows(outer, depth - 1), " ", fill(use, w=name), label="WITH")
