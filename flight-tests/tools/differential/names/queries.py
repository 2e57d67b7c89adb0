"""Random queries in which the names are the difficulty: joins, stars, subqueries and output aliases."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from tools.differential.answers import Answer, Refusal, Rows, agrees
from tools.differential.names.clauses import USING, Clauses
from tools.differential.names.scopes import BAD_NAME, Scope, may_refuse, must_refuse, typed
from tools.differential.sandbox import Sandbox
from tools.differential.syntax import Node, Part, Spelling, fill, labels, listed, optional, spell, sql
from tools.differential.trials import Statement
from tools.differential.world import DUCKDB, SERVER, Verdict


def _without_column_order(rows: Rows) -> tuple[Counter[str], Counter[str]]:
    """The values of each row and of each column."""

    def contents(lines: Rows) -> Counter[str]:
        return Counter(repr(sorted(map(repr, line))) for line in lines)

    return contents(rows), contents(list(zip(*rows, strict=True)))


@dataclass(frozen=True)
class NameQuery(Statement):
    def judge(self, sandbox: Sandbox) -> Verdict:
        wanted = sandbox.ask_oracle(spell(self.tree, duckdb=True))
        got = sandbox.engines.send(spell(self.tree), {})
        return Verdict({SERVER: got, DUCKDB: wanted}, () if self._is_right(got, wanted) else (SERVER,))

    def _is_right(self, got: Answer, wanted: Answer) -> bool:
        if isinstance(got, Refusal):
            return not got.is_internal and (isinstance(wanted, Refusal) or may_refuse(self.tree, got))
        if isinstance(wanted, Refusal):
            return not must_refuse(self.tree, wanted)
        if self.shape == "star" and USING in labels(self.tree):
            # The server puts the keys first, and DuckDB leaves them where the left table has them.
            return _without_column_order(got) == _without_column_order(wanted)
        return agrees(got, wanted, ordered=self.ordered, any_rows=None)


class NameQueries:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.clauses = Clauses(random)

    def any(self) -> NameQuery:
        self.clauses = Clauses(self.random)
        common = self.clauses.with_clause()
        shapes = {self._columns: 6, self._star: 5, self._subquery: 5, self._groups: 3, self._sorted: 2}
        shape = self.random.choices(list(shapes), list(shapes.values()))[0]
        sizes = (1, 2, 2, 2, 3, 3, 4) if shape in (self._columns, self._star) else (1, 1, 2)
        scope = self.clauses.scope(self.random.choice(sizes))
        if len(scope.relations) < 3 and self.clauses.chance(0.1):
            scope = scope.beside(self.clauses.scope(self.random.choice((1, 2)), scope.relations))
        query = shape(scope)
        return NameQuery(query.shape, sql(common, query.tree), query.ordered)

    def _select(self, items: Part, scope: Scope) -> Node:
        return sql("SELECT ", items, " FROM ", scope.text, self.clauses.where(scope, 0.3))

    def _columns(self, scope: Scope) -> NameQuery:
        """The items have no aliases, so several may be called the same."""
        items = [self.clauses.value(scope) for _ in range(self.random.randint(1, 4))]
        relation = self.random.choice(scope.relations)
        items.append(scope.name(self.random, relation, self.random.choice(list(relation.columns))))
        if self.clauses.chance(0.1):
            items = [sql("count(*)")]
        return NameQuery("columns", self._select(listed(*items), scope))

    def _star(self, scope: Scope) -> NameQuery:
        star: Part = "*"
        names = scope.unique_numbers
        if self.clauses.chance(0.4):
            relation = self.random.choice(scope.relations)
            qualifier = self.random.choice(relation.qualifiers)
            is_sound = sum(qualifier in other.qualifiers for other in scope.relations) == 1
            if len(qualifier) > 1:
                # DuckDB takes one name before a star.
                columns = (spell(typed(self.random, (*qualifier, c)), duckdb=True) for c in relation.columns)
                star, names = Spelling(spell(typed(self.random, qualifier)) + ".*", ", ".join(columns)), []
            else:
                star = sql(typed(self.random, qualifier), ".*", label="" if is_sound else BAD_NAME)
                names = relation.numbers
        extra = [scope.number(self.random)] if self.clauses.chance(0.3) else []
        return NameQuery("star", self._select(listed(sql(star, self._changes(scope, names)), *extra), scope))

    def _changes(self, scope: Scope, names: list[str]) -> Node:
        """What may follow a star that covers these columns."""
        if not names:
            return sql()
        chosen: list[Part] = [typed(self.random, (n,)) for n in self.random.sample(names, len(names))]
        if self.clauses.chance(0.05):
            chosen[-1] = sql("missing", label=BAD_NAME)
        changes = []
        if self.clauses.chance(0.35):
            changes.append(optional(" EXCLUDE (", chosen.pop(), ")", label="EXCLUDE"))
        if chosen and self.clauses.chance(0.35):
            value = self.clauses.value(scope)
            changes.append(optional(" REPLACE (", value, " + 10 AS ", chosen.pop(), ")", label="REPLACE"))
        return sql(*changes)

    def _subquery(self, scope: Scope) -> NameQuery:
        items = [scope.number(self.random), scope.key(self.random)]
        if self.clauses.chance(0.25):
            return NameQuery("subquery", self._select(listed(*items, self.clauses.total(scope)), scope))
        test = self.clauses.subquery_test(scope)
        return NameQuery("subquery", sql("SELECT ", listed(*items), " FROM ", scope.text, " WHERE ", test))

    def _groups(self, scope: Scope) -> NameQuery:
        """An output alias has the name of a column. Both outputs are sorted on, so the order is fixed."""
        if not scope.unique_numbers:
            return self._columns(scope)
        name = self.random.choice(scope.unique_numbers)
        owner = next(relation for relation in scope.relations if name in relation.numbers)
        items, key, tests, order = self.random.choice(
            (
                ("-$c AS $n, count(*) AS m", "$n", ("$n > 1", "$c > 1", "m > 1"), ("$n", "$n + 0", "$c")),
                ("$other AS k, sum($c) AS $n", "k", ("sum($n) > 2", "k > 1"), ("$n, k", "sum($n), k")),
                ("$other % 2 AS $n, count($c) AS m", "1", ("count($n) > 1", "m > 1"), ("$n", "m, $n")),
                ("$other AS k, max($c) AS $n", "$other", ("$n > 2", "max($c) > 2"), ("$n DESC, k",)),
            )
        )
        parts = {
            "n": typed(self.random, (name,)),
            "c": scope.name(self.random, owner, name),
            "other": scope.number(self.random),
        }
        # A quoted name must match in letter case, so it would miss an alias in another case.
        if spell(parts["c"]) == f'"{name}"':
            parts["n"] = name
        having = optional(fill(f" HAVING {self.random.choice(tests)}", **parts), label="HAVING")
        tree = sql(
            self._select(fill(items, **parts), scope),
            fill(f" GROUP BY {key}", **parts),
            having if self.clauses.chance(0.5) else "",
            fill(f" ORDER BY {self.random.choice(order)}", **parts),
        )
        return NameQuery("groups", tree, ordered=True)

    def _sorted(self, scope: Scope) -> NameQuery:
        """Two columns swap their names. Whichever a key means, both are sorted on."""
        if len(scope.unique_numbers) < 2:
            return self._columns(scope)
        first, second = (typed(self.random, (n,)) for n in self.random.sample(scope.unique_numbers, 2))
        order = self.random.choice(("$a, $b", "$a DESC, $b", "$a + 0, $b + 0", "-$a, -$b", "2, 1", "ALL"))
        items = fill("$a AS $b, -$b AS $a", a=first, b=second)
        limit = optional(" LIMIT 3") if self.clauses.chance(0.3) else sql()
        tree = sql(self._select(items, scope), fill(f" ORDER BY {order}", a=first, b=second), limit)
        return NameQuery("sorted", tree, ordered=True)
