"""Whole statements: the places where a subquery may stand, mixed with the forms and the functions."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from tools.differential.everyday.forms import Forms
from tools.differential.everyday.functions import Functions
from tools.differential.everyday.subqueries import Scope, Subqueries, weighted
from tools.differential.names.writes import Write
from tools.differential.syntax import Node, fill, listed, sql
from tools.differential.trials import Statement
from tools.differential.wide.oracles import WideQuery
from tools.differential.world import SERVER

WRITES = {
    "UPDATE": "UPDATE $target SET n = $value WHERE $test",
    "DELETE": "DELETE FROM $target WHERE $test",
    "MERGE": "MERGE INTO $target USING u AS b ON b.id = $a.id"
    " WHEN MATCHED AND $test THEN UPDATE SET n = $value WHEN MATCHED THEN DELETE",
}


class EverydayStatements:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.forms = Forms(random)
        self.functions = Functions(random)

    def any(self) -> Statement:
        shapes: dict[Callable[[Subqueries, int], Statement], float] = {
            self._select_list: 18,
            self._filter: 14,
            self._joins: 12,
            self._groups: 6,
            self._sort: 3,
            self._window: 2,
            self._nested: 4,
            self._write: 3,
            lambda *_: self.forms.any(): 16,
            lambda *_: self.functions.any(): 22,
        }
        depth = self.random.choice((1, 1, 1, 2, 2, 2, 3))
        statement = weighted(self.random, shapes)(Subqueries(self.random), depth)
        if isinstance(statement, WideQuery):
            return replace(
                statement, forms=("unrewritten", self.random.choice(("serial", "parallel")), SERVER)
            )
        return statement

    def _select_list(self, make: Subqueries, depth: int) -> Statement:
        source = make.source((), int(make.chance(0.3)))
        makers = self.random.choices((make.nested_value, make.nested_test), k=self.random.choice((1, 1, 2)))
        items = listed(*(sql(item(source.own, depth), f" AS c{n}") for n, item in enumerate(makers)))
        return WideQuery("a select list", sql(f"SELECT {_shown(source.own)}, ", items, " FROM ", source.tree))

    def _filter(self, make: Subqueries, depth: int) -> Statement:
        source = make.source((), int(make.chance(0.3)))
        test = make.nested_test(source.own, depth)
        return WideQuery("a filter", sql(f"SELECT {_shown(source.own)} FROM ", source.tree, " WHERE ", test))

    def _joins(self, make: Subqueries, depth: int) -> Statement:
        source = self.random.choice((make.join, make.lateral))((), depth)
        return WideQuery("a join", sql(f"SELECT {_shown(source.own)} FROM ", source.tree))

    def _groups(self, make: Subqueries, depth: int) -> Statement:
        """Above the groups, a subquery reads only their keys."""
        source = make.table()
        keys = (replace(source.own[0], is_stored=False),)
        form = self.random.choice(
            (
                "SELECT $a.k, sum($inner) AS c FROM $source GROUP BY $a.k",
                "SELECT count(*) FILTER (WHERE $filter) AS c FROM $source",
                "SELECT $inner AS c, count(*) AS m FROM $source GROUP BY 1",
                "SELECT $a.k, count(*) + $value AS c FROM $source GROUP BY $a.k, $a.n, $a.s",
                "SELECT $a.k, count(*) AS c FROM $source GROUP BY $a.k, $a.n, $a.s HAVING $test",
            )
        )
        parts: dict[str, Node] = {
            "inner": make.nested_value(source.own, depth),
            "filter": make.nested_test(source.own, depth),
            "value": make.nested_value(keys, depth),
            "test": make.nested_test(keys, depth),
        }
        return WideQuery("groups", fill(form, a=keys[0].name, source=source.tree, **parts))

    def _sort(self, make: Subqueries, depth: int) -> Statement:
        source = make.table()
        form = "SELECT $a.id FROM $source ORDER BY $key, $a.id" + self.random.choice(("", " LIMIT 3"))
        tree = fill(form, a=source.own[0].name, source=source.tree, key=make.nested_value(source.own, depth))
        return WideQuery("a sort", tree, ordered=True)

    def _window(self, make: Subqueries, depth: int) -> Statement:
        source = make.table()
        call = self.random.choice(
            ("sum($x) OVER (ORDER BY $a.id)", "count(*) OVER (PARTITION BY $x)", "rank() OVER (ORDER BY $x)")
        )
        x = make.nested_value(source.own, depth)
        tree = fill(f"SELECT $a.id, {call} AS c FROM $source", a=source.own[0].name, source=source.tree, x=x)
        return WideQuery("a window", tree)

    def _nested(self, make: Subqueries, depth: int) -> Statement:
        return WideQuery("a nested query", sql("SELECT * FROM ", make.rows((), depth), " AS q"))

    def _write(self, make: Subqueries, depth: int) -> Statement:
        target, verb = make.table("t"), self.random.choice(list(WRITES))
        value, test = make.nested_value(target.own, min(depth, 2)), make.test(target.own, min(depth, 2))
        tree = fill(WRITES[verb], target=target.tree, a=target.own[0].name, value=value, test=test)
        return Write(verb, tree, table="default.t")


def _shown(scope: Scope) -> str:
    return ", ".join(f"{alias.name}.{name} AS {alias.name}{name}" for alias in scope for name in "kns")
