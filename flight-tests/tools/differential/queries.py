"""Random queries: filters, orderings, limits, aggregates, joins, subqueries and set operations."""

from dataclasses import dataclass
from random import Random

import pyarrow as pa

from tools.differential.columns import Family
from tools.differential.predicates import Predicates
from tools.differential.syntax import Field, Node, Part, Role, Source, listed, optional, predicate, sql
from tools.differential.tables import History


def _is_rounded_by_duckdb(left: pa.DataType, right: pa.DataType) -> bool:
    """Where no decimal of 38 digits holds both, DuckDB compares with a subquery at the lesser scale."""
    if not (pa.types.is_decimal(left) and pa.types.is_decimal(right)):
        return False
    whole_digits = max(side.precision - side.scale for side in (left, right))
    return bool(whole_digits + max(left.scale, right.scale) > 38)


@dataclass(frozen=True)
class Query:
    shape: str
    tree: Node
    ordered: bool = False
    any_rows: int | None = None
    """A LIMIT without ORDER BY: any this many rows of the tree's answer are right."""


def filter_query(source: Source, condition: Node) -> Query:
    return Query("filter", sql(f"SELECT {source.alias}.id FROM ", source, " WHERE ", condition))


class Queries:
    """Each query reads `a`, and perhaps `b`, which may be another snapshot of the same table."""

    def __init__(self, random: Random, tables: dict[str, History]) -> None:
        self.random = random
        self.tables = tables

    def any(self) -> Query:
        shapes = {
            self._filter: 40,
            self._projection: 8,
            self._count: 6,
            self._unordered_limit: 4,
            self._top: 8,
            self._aggregate: 10,
            self._distinct: 3,
            self._join: 10,
            self._three_tables: 5,
            self._subquery: 6,
            self._set_operation: 3,
            self._window: 2,
        }
        shape = self.random.choices(list(shapes), list(shapes.values()))[0]
        return shape(self._source("a"))

    def _source(self, alias: str) -> Source:
        name = self.random.choice(list(self.tables))
        step = self.random.choice(self.tables[name].steps).number
        return Source(name, alias, step if self.random.random() < 0.25 else None)

    def _fields(self, source: Source) -> list[Field]:
        return [Field(source, column) for column in self.tables[source.table].columns]

    def _scalar(self, source: Source) -> Field:
        return self.random.choice(
            [f for f in self._fields(source) if f.column.type.family is not Family.LIST]
        )

    def _condition(self, *sources: Source) -> Node:
        return Predicates(self.random, [f for source in sources for f in self._fields(source)]).any()

    def _where(self, *sources: Source) -> Node:
        return optional(" WHERE ", self._condition(*sources)) if self.random.random() < 0.7 else sql()

    def _pair(self, a: Source) -> tuple[Field, Field]:
        """Two columns that can be compared, one of `a` and one of a new `b`."""
        left = self._scalar(a)
        while True:
            fields = self._fields(self._source("b"))
            if matching := [f for f in fields if f.column.type.family is left.column.type.family]:
                return left, self.random.choice(matching)

    def _sort_key(self, source: Source) -> Node:
        order = self.random.choice((" ASC", " DESC")) + self.random.choice((" NULLS FIRST", " NULLS LAST"))
        return sql(self._scalar(source), order)

    def _filter(self, a: Source) -> Query:
        return filter_query(a, self._condition(a))

    def _projection(self, a: Source) -> Query:
        items: list[Part] = [*self.random.sample(self._fields(a), 3), self._condition(a)]
        named = [sql(item, f" AS v{n}") for n, item in enumerate(items)]
        return Query("projection", sql("SELECT a.id, ", listed(*named), " FROM ", a, self._where(a)))

    def _count(self, a: Source) -> Query:
        return Query("count", sql("SELECT count(*) FROM ", a, self._where(a)))

    def _unordered_limit(self, a: Source) -> Query:
        return Query(
            "limit", sql("SELECT a.id FROM ", a, self._where(a)), any_rows=self.random.choice((0, 1, 2, 5))
        )

    def _top(self, a: Source) -> Query:
        keys = listed(*(self._sort_key(a) for _ in range(self.random.randint(1, 2))))
        limit = optional(
            f" LIMIT {self.random.choice((1, 3, 10))}", optional(f" OFFSET {self.random.randrange(3)}")
        )
        return Query(
            "top", sql("SELECT a.id FROM ", a, self._where(a), " ORDER BY ", keys, ", a.id", limit), True
        )

    def _measure(self, a: Source) -> Node:
        """Sums of floats depend on their order, and the engines widen sums of wide numbers differently."""
        field = self._scalar(a)
        kind = field.column.type
        functions = ["count(", "count(DISTINCT ", "min(", "max("]
        if kind.is_narrow_integer or (pa.types.is_decimal(kind.arrow) and kind.arrow.precision <= 20):
            functions += ["sum(", "sum(", "sum(DISTINCT "]
        if kind.family is Family.BOOLEAN:
            functions += ["bool_and(", "bool_or("]
        only = optional(" FILTER (WHERE ", self._condition(a), ")") if self.random.random() < 0.1 else sql()
        return sql(self.random.choice(functions), field, ")", only)

    def _aggregate(self, a: Source) -> Query:
        measures = listed(*(sql(self._measure(a), f" AS v{n}") for n in range(self.random.randint(1, 3))))
        if self.random.random() < 0.4:
            return Query("aggregate", sql("SELECT ", measures, " FROM ", a, self._where(a)))
        key = self._scalar(a)
        having = optional(" HAVING count(*) > 1") if self.random.random() < 0.3 else sql()
        tree = sql(
            "SELECT ", key, " AS k, ", measures, " FROM ", a, self._where(a), " GROUP BY ", key, having
        )
        return Query("group", tree)

    def _distinct(self, a: Source) -> Query:
        columns = listed(*(sql(self._scalar(a), f" AS v{n}") for n in range(self.random.randint(1, 2))))
        return Query("distinct", sql("SELECT DISTINCT ", columns, " FROM ", a, self._where(a)))

    def _join(self, a: Source) -> Query:
        left, right = self._pair(a)
        b = right.source
        kind = self.random.choice((" JOIN ", " JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN "))
        operator = self.random.choice((" = ", " = ", " = ", " = ", " < ", " IS NOT DISTINCT FROM "))
        key = predicate(left, operator, right) if self.random.random() < 0.8 else predicate("a.id = b.id")
        also = optional(" AND ", self._condition(a, b)) if self.random.random() < 0.3 else sql()
        tree = sql("SELECT a.id AS x, b.id AS y FROM ", a, kind, b, " ON ", key, also, self._where(a, b))
        return Query("join", tree)

    def _three_tables(self, a: Source) -> Query:
        """Joins that the server may reorder, and a semi-join that it may move below them."""
        left, right = self._pair(a)
        b, c = right.source, self._source("c")
        first, second = self.random.choices((" JOIN ", " LEFT JOIN ", " RIGHT JOIN "), (6, 1, 1), k=2)
        link = predicate(f"c.id % 7 = {self.random.choice(('a.id', 'b.id', 'a.id % 3 + b.id % 3'))}")
        also = optional(" AND ", self._condition(a, c)) if self.random.random() < 0.3 else sql()
        member = sql(f"{self.random.choice('abc')}.id IN (SELECT d.id + 1 FROM ", self._source("d"), ")")
        where = sql(" WHERE ", member) if self.random.random() < 0.3 else self._where(a, b, c)
        joins = sql(a, first, b, " ON ", predicate(left, " = ", right), second, c, " ON ", link, also)
        totals = "SELECT count(*) AS n, sum(a.id) AS x, sum(b.id) AS y, sum(c.id) AS z FROM "
        return Query("three tables", sql(totals, joins, where))

    def _subquery(self, a: Source) -> Query:
        left, right = self._pair(a)
        while _is_rounded_by_duckdb(left.column.type.arrow, right.column.type.arrow):
            left, right = self._pair(a)
        b, negation = right.source, self.random.choice(("", "NOT "))
        match self.random.choice(("in", "exists", "scalar", "any")):
            case "any":
                operator = self.random.choice((" = ", " <> ", " < ", " >= ")) + self.random.choice(
                    ("ANY", "ALL")
                )
                test = sql(
                    negation, "(", left, operator, " (SELECT ", right, " FROM ", b, self._where(b), "))"
                )
            case "in":
                test = sql(left, f" {negation}IN (SELECT ", right, " FROM ", b, self._where(b), ")")
            case "exists":
                also = optional(" AND ", self._condition(b))
                test = sql(f"{negation}EXISTS (SELECT 1 FROM ", b, " WHERE ", left, " = ", right, also, ")")
            case _:
                test = sql(left, " >= (SELECT max(", right, ") FROM ", b, self._where(b), ")")
        return Query("subquery", sql("SELECT a.id FROM ", a, " WHERE ", sql(test, role=Role.SUBQUERY)))

    def _set_operation(self, a: Source) -> Query:
        left = self._scalar(a)
        b = Source(a.table, "b", self.random.choice(self.tables[a.table].steps).number)
        operator = self.random.choice((" UNION", " INTERSECT", " EXCEPT")) + self.random.choice(
            (" ", " ALL ")
        )
        first = sql("SELECT ", left, " AS v FROM ", a, self._where(a))
        second = sql("SELECT ", Field(b, left.column), " AS v FROM ", b, self._where(b))
        return Query("set", sql(first, operator, second))

    def _window(self, a: Source) -> Query:
        partition = optional("PARTITION BY ", self._scalar(a), " ")
        rank = sql("rank() OVER (", partition, "ORDER BY ", self._sort_key(a), ")")
        return Query("window", sql("SELECT a.id, ", rank, " AS r FROM ", a, self._where(a)))
