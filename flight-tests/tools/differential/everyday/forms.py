"""Queries in the forms that go beyond plain SELECT, over the tables `t`, `u` and `v`."""

from random import Random

from tools.differential.everyday.subqueries import Subqueries, weighted
from tools.differential.syntax import Node, fill, listed, optional, sql, variants
from tools.differential.trials import Statement
from tools.differential.wide.calls import DIRECTIONS
from tools.differential.wide.oracles import WideQuery

EXCLUSIONS = ("CURRENT ROW", "GROUP", "TIES", "NO OTHERS")
STARTS = ("UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW")
ENDS = ("CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING", "UNBOUNDED FOLLOWING")
WHOLE_SAMPLES = (
    "TABLESAMPLE BERNOULLI (100 PERCENT)",
    "TABLESAMPLE RESERVOIR (9999 ROWS) REPEATABLE (1)",
    "USING SAMPLE 9999",
    "USING SAMPLE 100% (bernoulli, 7)",
)


class Forms:
    def __init__(self, random: Random) -> None:
        self.random = random

    def any(self) -> Statement:
        shapes = {
            self._aliases: 3,
            self._unnest: 4,
            self._bags: 3,
            self._asof: 4,
            self._pivot: 2,
            self._unpivot: 2,
            self._sample: 1,
            self._from_first: 1,
            self._exclusion: 4,
            self._ordered_window: 2,
            self._distinct_on: 1,
        }
        shape = weighted(self.random, shapes)
        return WideQuery(shape.__name__.strip("_").replace("_", " "), shape(Subqueries(self.random)))

    def _pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def _rows(self, make: Subqueries) -> Node:
        return make.rows((), 0) if make.chance(0.5) else sql(f"(SELECT k, n, s FROM {self._pick(*'tuv')})")

    def _aliases(self, make: Subqueries) -> Node:
        source = make.table()
        form = self._pick(
            "SELECT $x AS c, c * 2 AS d, c + d AS e FROM $source",
            "SELECT $x AS c, c + $y AS d FROM $source WHERE d > 1",
            "SELECT $x AS c FROM $source WHERE c IS NULL OR c <> $y",
            "SELECT $x AS k, k + 1 AS d FROM $source WHERE k > 0",
            "SELECT $x + id AS c, count(*) AS m, m + 1 AS d FROM $source WHERE c > 1 GROUP BY c",
            "SELECT s, sum($x) AS c, c * 2 AS d FROM $source GROUP BY s HAVING c > 1",
            "SELECT $x AS c, sum(c) OVER (ORDER BY id) AS d FROM $source",
        )
        return fill(form, source=source.tree, x=make.value(source.own, 0), y=make.value(source.own, 0))

    def _unnest(self, make: Subqueries) -> Node:
        source = make.table()
        call = self._pick(
            "unnest(l)",
            "unnest($a.l)",
            "unnest([$a.k, $a.n])",
            "unnest(l[2:])",
            "generate_series(1, $a.k)",
            "generate_series($a.k, $a.n)",
            "range($a.n)",
        )
        items, alias = self.random.choice((("e", "AS x(e)"), ("e, o", "WITH ORDINALITY AS x(e, o)")))
        join = self._pick(", %s", " CROSS JOIN %s", " CROSS JOIN LATERAL %s", " JOIN %s ON e <> id")
        if make.chance(0.3):
            join = " LEFT JOIN LATERAL %s ON TRUE"
        where = optional(" WHERE e ", self._pick("> 1", "IS NULL", "= k")) if make.chance(0.3) else ""
        joined = fill(join % f"{call} {alias}", a=source.own[0].name)
        return sql(f"SELECT id, {items} FROM ", source.tree, joined, where)

    def _bags(self, make: Subqueries) -> Node:
        select = f"SELECT {self._pick('k', 'k', 's', 'k, s', 'k % 2 AS k', 'k, n, s')} FROM "
        tree = sql(select, self._rows(make), " AS q")
        for _ in range(self.random.choice((1, 1, 2))):
            operation = self._pick("EXCEPT ALL", "EXCEPT ALL", "INTERSECT ALL", "INTERSECT ALL", "UNION ALL")
            tree = sql(tree, f" {operation} ", select, self._rows(make), " AS q", label=operation)
        return tree

    def _asof(self, make: Subqueries) -> Node:
        """Any of the right rows with one key and time may be taken, so there is only one."""
        right = sql("(SELECT s, k, sum(n) AS n FROM ", self._rows(make), " AS q GROUP BY s, k) AS b")
        operator = self._pick(">=", ">=", ">", "<=", "<")
        time = self._pick(f"a.k {operator} b.k", f"b.k {operator} a.n", f"a.k + 1 {operator} b.k")
        items, on = self.random.choice(
            (
                ("a.*, b.k AS bk", f"ON {time}"),
                ("a.*, b.k AS bk, b.n AS bn", f"ON a.s = b.s AND {time}"),
                ("a.*, b.k AS bk, b.n AS bn", f"ON {time} AND b.s = a.s"),
                ("s, k, a.n, b.n AS bn", "USING (s, k)"),
            )
        )
        join = self._pick("ASOF JOIN", "ASOF LEFT JOIN")
        # DuckDB mixes up the columns of an EXCEPT ALL or an INTERSECT ALL that it joins directly.
        left = variants("$rows", "(SELECT k, n, s FROM $rows)", rows=self._rows(make))
        return sql(f"SELECT {items} FROM ", left, f" AS a {join} ", right, f" {on}", label=join)

    def _pivot(self, make: Subqueries) -> Node:
        totals = self._pick("sum(n)", "count(*)", "max(n)", "count(n) AS c, min(n) AS m")
        values = self._pick("s IN ('a', 'b')", "s IN ('c' AS x, 'z' AS y, 'a')", "k IN (1, 2, 3)")
        columns = self._pick("k, n, s", f"n, {values[0]}")
        return sql(
            f"SELECT * FROM (SELECT {columns} FROM ",
            self._rows(make),
            f" AS q) PIVOT ({totals} FOR {values})",
        )

    def _unpivot(self, make: Subqueries) -> Node:
        nulls, columns = (
            self._pick("", "INCLUDE NULLS ", "EXCLUDE NULLS "),
            self._pick("k, n", "n", "n AS 'x', k"),
        )
        where = optional(" WHERE amount > 1") if make.chance(0.3) else ""
        return sql(
            "SELECT * FROM ", self._rows(make), f" UNPIVOT {nulls}(amount FOR what IN ({columns}))", where
        )

    def _sample(self, make: Subqueries) -> Node:
        """The engines draw different rows, so it asks only for what is certain."""
        source = sql(self._rows(make), " AS q") if make.chance(0.5) else make.table().tree
        if make.chance(0.5):
            return sql("SELECT k, n, s FROM ", source, " ", self._pick(*WHOLE_SAMPLES))
        rows = self.random.randint(1, 5)
        sample = self._pick(
            f"TABLESAMPLE ({rows} ROWS)", f"USING SAMPLE reservoir({rows} ROWS) REPEATABLE (3)"
        )
        return sql("SELECT count(*) FROM ", source, f" {sample}")

    def _from_first(self, make: Subqueries) -> Node:
        source = make.table()
        form = self._pick(
            "FROM $source WHERE $test",
            "FROM $source SELECT k, s WHERE $test",
            "WITH w AS MATERIALIZED (FROM $source WHERE $test) FROM w WHERE k > 0 UNION ALL FROM w",
        )
        return fill(form, source=source.tree, test=make.test(source.own, 1))

    def _frame(self, unit: str) -> str:
        return f"{unit} BETWEEN {self._pick(*STARTS)} AND {self._pick(*ENDS)}"

    def _exclusion(self, _: Subqueries) -> Node:
        """A frame of ROWS needs a unique order, and so does a function that depends on the order."""
        unit = self._pick("ROWS", "RANGE", "GROUPS")
        key, calls = "k", ["sum(n)", "count(*)", "count(n)", "min(s)", "max(n)", "avg(n)"]
        if unit == "ROWS":
            key, calls = self._pick("id", "k, id"), [*calls, "first_value(n)", "last_value(n)", "list(n)"]
        window = (
            f"{self._pick('', 'PARTITION BY s ')}ORDER BY {key}{self._pick('', ' DESC')} {self._frame(unit)}"
        )
        exclusion = optional(f" EXCLUDE {self._pick(*EXCLUSIONS)}", label="EXCLUDE")
        call = self._pick(*calls)
        return sql(
            f"SELECT id, {call} OVER ({window}", exclusion, f") AS w FROM {self._pick(*'tu')}", label=call
        )

    def _ordered_window(self, _: Subqueries) -> Node:
        order = f"ORDER BY {self._pick('k', 'n', 's')}{self._pick(*DIRECTIONS)}, id"
        calls = (f"list(n {order})", f"string_agg(s, '-' {order})", f"first(n {order})", "string_agg(s, '-')")
        window = f"{self._pick('', 'PARTITION BY k ')}ORDER BY id {self._frame('ROWS')}"
        items = listed(
            *(f"{call} OVER ({window}) AS w{n}" for n, call in enumerate(self.random.sample(calls, 2)))
        )
        return sql("SELECT id, ", items, f" FROM {self._pick(*'tu')}")

    def _distinct_on(self, make: Subqueries) -> Node:
        order = f"n{self._pick(*DIRECTIONS)}, k, s"
        return sql(
            f"SELECT DISTINCT ON ({self._pick('k', 's')}) * FROM ",
            self._rows(make),
            f" AS q ORDER BY {order}",
        )
