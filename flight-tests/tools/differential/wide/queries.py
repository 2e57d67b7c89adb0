"""The outermost SELECT of a wide query. An ordered one sorts on all that it returns, or on a unique key."""

from random import Random

from tools.differential.syntax import Node, Part, fill, listed, optional, predicate, sql
from tools.differential.trials import Statement
from tools.differential.wide.calls import DIRECTIONS, aggregate, total_order, window
from tools.differential.wide.conditions import condition, membership
from tools.differential.wide.kinds import Kind, conversion
from tools.differential.wide.oracles import ThreeWays, WideQuery
from tools.differential.wide.relations import GROUPING_SETS, JOINS, SET_OPERATIONS, Relation, Relations, limit

RECURSIONS = (
    "SELECT 0 AS n $union SELECT n + 2 FROM r WHERE n < 5",
    "SELECT id AS n FROM $a $union SELECT n + 3 FROM r WHERE n BETWEEN 0 AND 5",
    "SELECT g AS n FROM $a UNION SELECT b.g FROM r JOIN t AS b ON b.id = r.n",
    "SELECT id, 0 AS n FROM $a $union SELECT b.id, n + 1 FROM r JOIN u AS b ON b.g = r.id WHERE n < 2",
    "SELECT x, 0 AS n FROM $a $union SELECT x, n + 1 FROM r WHERE n < 2",
)


def _from(a: Relation) -> Node:
    return sql(" FROM ", a.tree, " AS a")


class WideQueries:
    def __init__(self, random: Random, kind: Kind) -> None:
        self.random = random
        self.relations = Relations(random, kind)

    def any(self) -> Statement:
        shapes = {
            self._rows: 8,
            self._filter: 7,
            self._membership: 12,
            self._sorted: 12,
            self._window: 20,
            self._stacked_windows: 2,
            self._opposite_windows: 2,
            self._totals: 4,
            self._groups: 5,
            self._constant_group: 2,
            self._grouping_sets: 3,
            self._top_groups: 4,
            self._repeated_key: 5,
            self._distinct_on: 2,
            self._set_operation: 3,
            self._recursion: 2,
            self._three_ways: 8,
        }
        shape = self.random.choices(list(shapes), list(shapes.values()))[0]
        return shape(self.relations.any(self.random.choice((0, 0, 1, 1, 1, 2, 2, 3))))

    def _chance(self, share: float) -> bool:
        return self.random.random() < share

    def _columns(self) -> list[str]:
        return self.random.choice((["x"], ["x"], ["id"], ["g"], ["x", "g"], ["id", "x"], ["id", "g", "x"]))

    def _order_by(self, *keys: str) -> Node:
        order = ", ".join(key + self.random.choice(DIRECTIONS) for key in keys)
        return sql(f" ORDER BY {order}", limit(self.random) if self._chance(0.4) else "")

    def _rows(self, a: Relation) -> Statement:
        change = conversion(self.random, a.kind)
        items = listed("id", "g", "x", sql(change.text, " AS y", label=change.label))
        return WideQuery("rows", sql("SELECT ", items, _from(a)))

    def _filter(self, a: Relation) -> Statement:
        return WideQuery("a filter", sql("SELECT id", _from(a), " WHERE ", condition(self.random, a.kind, 2)))

    def _membership(self, a: Relation) -> Statement:
        test = membership(self.random, a.kind, self.relations.like(a).tree)
        if self._chance(0.3):
            test = predicate(condition(self.random, a.kind), self.random.choice((" AND ", " OR ")), test)
        return WideQuery("a filter", sql("SELECT id", _from(a), " WHERE ", test))

    def _sorted(self, a: Relation) -> Statement:
        if self._chance(0.3):
            change = conversion(self.random, a.kind)
            item = sql(change.text, " AS y", label=change.label)
            return WideQuery("a sort", sql("SELECT ", item, _from(a), self._order_by("y")), ordered=True)
        keys = self._columns()
        order = sql(self._order_by(*keys), label=f"by {a.kind.name}" if "x" in keys else "")
        return WideQuery("a sort", sql("SELECT ", listed(*keys), _from(a), order), ordered=True)

    def _window(self, a: Relation) -> Statement:
        count = self.random.choice((1, 1, 2)) if a.unique else 1
        calls = [window(self.random, a.kind, unique=a.unique) for _ in range(count)]
        items = listed(*(sql(call.tree, f" AS w{n}") for n, call in enumerate(calls)))
        if calls[0].kind and self._chance(0.2):
            tree = sql("SELECT ", calls[0].tree, " AS w", _from(a), self._order_by("w"))
            return WideQuery("a sorted window", tree, ordered=True)
        if a.unique and self._chance(0.6):
            ending = sql(" ORDER BY id", limit(self.random) if self._chance(0.6) else "")
            return WideQuery("a window", sql("SELECT id, ", items, _from(a), ending), ordered=True)
        return WideQuery("a window", sql("SELECT id, ", items, _from(a)))

    def _stacked_windows(self, _: Relation) -> Statement:
        """Windows that look ahead, in the order in which LIMIT takes the rows."""
        ahead = "OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)"
        behind = "OVER (ORDER BY id ROWS UNBOUNDED PRECEDING)"
        calls = (
            f"sum(g) {ahead}",
            f"count(x) {ahead}",
            f"lead(g) {behind}",
            f"lead(g IGNORE NULLS) {behind}",
        )
        source: Part = self.relations.table().tree
        for call in self.random.choices(calls, k=self.random.randint(1, 2)):
            source = sql(f"(SELECT id, {call} AS g, x FROM ", source, ")", label=call.split(" OVER")[0])
        tree = sql("SELECT id, g FROM ", source, " ORDER BY id", limit(self.random))
        return WideQuery("stacked windows", tree, ordered=True)

    def _opposite_windows(self, a: Relation) -> Statement:
        a = a if a.unique else self.relations.table()
        call = self.random.choice(
            ("array_agg(g)", "array_agg(g)", "first_value(x)", "lag(x)", "nth_value(x, 2)")
        )
        frame = self.random.choice(("", "", " ROWS 1 PRECEDING", " ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING"))
        items = f"{call} OVER (ORDER BY id{frame}) AS p, {call} OVER (ORDER BY id DESC{frame}) AS q"
        tree = sql(f"SELECT id, {items}", _from(a), " ORDER BY id", label=call.split("(")[0])
        return WideQuery("opposite windows", tree, ordered=True)

    def _measures(self, a: Relation) -> Node:
        calls = [aggregate(self.random, a.kind).tree for _ in range(self.random.randint(1, 3))]
        if self._chance(0.2):
            order = total_order(self.random, unique=a.unique)
            calls.append(sql("array_agg(g ORDER BY ", order, ")", label="array_agg"))
        return sql(listed(*(sql(call, f" AS m{n}") for n, call in enumerate(calls))), label=a.kind.name)

    def _totals(self, a: Relation) -> Statement:
        return WideQuery("totals", sql("SELECT ", self._measures(a), _from(a)))

    def _groups(self, a: Relation) -> Statement:
        keys = ", ".join(self._columns())
        having = optional(" HAVING count(x) > 1") if self._chance(0.2) else sql()
        tree = sql(f"SELECT {keys}, ", self._measures(a), _from(a), f" GROUP BY {keys}", having)
        return WideQuery("groups", tree)

    def _constant_group(self, a: Relation) -> Statement:
        key, by = (
            self.random.choice(("'late'", "1 + 1", "NULL")),
            self.random.choice(("k", "1", "k, g")),
        )
        where = self.random.choice((sql("id < 0"), condition(self.random, a.kind)))
        tree = sql(f"SELECT {key} AS k, count(*) AS n", _from(a), " WHERE ", where, f" GROUP BY {by}")
        return WideQuery("a constant group", tree)

    def _grouping_sets(self, a: Relation) -> Statement:
        items = listed("g", "x", "grouping(g) AS l", "grouping(g, x) AS m", "count(*) AS n", "sum(id) AS s")
        having = self.random.choice(("g IS NULL", "g = 1", "x IS NOT NULL", "count(*) < 2"))
        ending = optional(f" HAVING {having}", label="HAVING") if self._chance(0.4) else sql()
        tree = sql("SELECT ", items, _from(a), f" GROUP BY {self.random.choice(GROUPING_SETS)}", ending)
        return WideQuery("grouping sets", tree)

    def _top_groups(self, a: Relation) -> Statement:
        """The groups' keys are left out, since any of those that tie may be chosen."""
        function, direction = self.random.choice((("max", " DESC"), ("min", " ASC")))
        key, value = self.random.choice((("id", "x"), ("g", "x"), ("id", "g"), ("x", "g")))
        order = direction + self.random.choice(("", " NULLS FIRST", " NULLS LAST", " NULLS LAST"))
        top = sql(f"SELECT {key}, {function}({value}) AS m", _from(a), f" GROUP BY {key} ORDER BY m{order}")
        tree = sql("SELECT m FROM (", top, f" LIMIT {self.random.choice((1, 2, 5, 20))})", label=a.kind.name)
        return WideQuery("top groups", tree)

    def _repeated_key(self, a: Relation) -> Statement:
        """A column that was unique until a join or `unnest` repeated its rows."""
        key = self.random.choice(("g", "x"))
        groups = sql(f"(SELECT {key} AS k, [max(id) + 9, 2, 5] AS l", _from(a), f" GROUP BY {key}) AS p")
        if self._chance(0.6):
            join = f" {self.random.choice(JOINS)} "
            pairs = sql(groups, join, self.relations.like(a).tree, f" AS b ON b.{key} = p.k")
            rows = sql("(SELECT k, b.id AS e FROM ", pairs, ")", label="a join")
        else:
            rows = sql("(SELECT k, unnest(l) AS e FROM ", groups, ")", label="unnest")
        form = self.random.choice(
            (
                "SELECT DISTINCT k FROM $rows",
                "SELECT DISTINCT k FROM $rows",
                "SELECT k, count(*) AS n FROM $rows GROUP BY k, e",
                "SELECT k, e FROM $rows ORDER BY k, e",
            )
        )
        return WideQuery("a repeated key", fill(form, rows=rows), ordered="ORDER" in form)

    def _distinct_on(self, a: Relation) -> Statement:
        key = self.random.choice(("g", "x"))
        on, order = self.random.choice((key, key, "1")), total_order(self.random, unique=a.unique)
        tree = sql(f"SELECT DISTINCT ON ({on}) {key}, id", _from(a), f" ORDER BY {key}, ", order)
        return WideQuery("DISTINCT ON" + " a position" * (on == "1"), tree, ordered=True)

    def _set_operation(self, a: Relation) -> Statement:
        b = self.relations.like(a)
        if self._chance(0.3):
            operation = self.random.choice((" UNION BY NAME ", " UNION ALL BY NAME "))
            tree = sql("SELECT g, id", _from(a), operation, "SELECT x, g", _from(b), " ORDER BY ALL")
            return WideQuery("UNION BY NAME", tree, ordered=True)
        keys, operation = self._columns(), self.random.choice(SET_OPERATIONS)
        select = f"SELECT {', '.join(keys)}"
        tree = sql(select, _from(a), f" {operation} ", select, _from(b), self._order_by(*keys))
        return WideQuery(f"{operation} of {a.kind.name}", tree, ordered=True)

    def _recursion(self, a: Relation) -> Statement:
        union = self.random.choice(("UNION", "UNION ALL"))
        body = fill(self.random.choice(RECURSIONS), a=a.tree, union=union)
        use = self.random.choice(
            (
                "* FROM r",
                "count(*) FROM r",
                "n FROM r WHERE n > 1",
                "p.n FROM r AS p JOIN r AS q ON p.n = q.n + 1",
            )
        )
        return WideQuery("a recursion", sql("WITH RECURSIVE r AS (", body, f") SELECT {use}"))

    def _three_ways(self, a: Relation) -> Statement:
        test = condition(self.random, a.kind, 2)
        if self._chance(0.2):
            test = membership(self.random, a.kind, self.relations.like(a).tree)
        return ThreeWays("three ways", sql(sql("SELECT id, g, x", _from(a)), " WHERE ", test))
