"""Random INSERT, UPDATE, DELETE and MERGE, judged by their counts and by the tables that they leave."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from tools.differential.answers import Answer, Refusal, rows_of
from tools.differential.names.clauses import Clauses
from tools.differential.names.scopes import Relation, Scope, may_refuse, must_refuse, typed
from tools.differential.names.tables import LAYOUTS
from tools.differential.sandbox import Sandbox
from tools.differential.syntax import Node, Part, Spelling, fill, listed, optional, spell, sql
from tools.differential.trials import Statement
from tools.differential.world import DUCKDB, SERVER, Verdict

MATCHED, BY_SOURCE = " WHEN MATCHED", " WHEN NOT MATCHED BY SOURCE"
NOT_MATCHED = (" WHEN NOT MATCHED", " WHEN NOT MATCHED", " WHEN NOT MATCHED BY TARGET")
UPDATE_ALL, INSERT_ALL = Spelling("UPDATE SET *", "UPDATE BY NAME"), Spelling("INSERT *", "INSERT BY NAME")
CLASH = Refusal("two source rows act on one row of the target")
TABLE, OTHERS = "table", "others"


def _acting_pairs(tree: Node) -> Node | None:
    """From FROM on, the query for the pairs of a target row and a source row that a write acts on."""
    match tree.parts:
        case ("UPDATE ", target, " SET ", _, " FROM ", source, " WHERE ", condition):
            return sql(" FROM ", target, ", ", source, " WHERE ", condition)
        case ("MERGE INTO ", target, " USING ", source, " ON ", condition, *clauses):
            whens = [clause.parts for clause in clauses if isinstance(clause, Node)]
            guards = [sql(" OR TRUE", when[1]) for when in whens if when[:1] == (MATCHED,)]
            return sql(" FROM ", target, ", ", source, " WHERE ", condition, " AND (FALSE", *guards, ")")
    return None


@dataclass(frozen=True, kw_only=True)
class Write(Statement):
    table: str
    qualifier: str = ""
    """The target's alias or full name."""
    may_refuse: bool = False
    """DuckDB lacks the form, and is given its plain meaning."""

    def _clashes(self, sandbox: Sandbox) -> bool:
        """DuckDB lets any one of several source rows act."""
        if (pairs := _acting_pairs(self.tree)) is None:
            return False
        query = sql("SELECT 1", pairs, f" GROUP BY {self.qualifier}.rowid HAVING count(*) > 1")
        clashes = sandbox.ask_oracle(spell(query, duckdb=True))
        return isinstance(clashes, list) and bool(clashes)

    def judge(self, sandbox: Sandbox) -> Verdict:
        before = sandbox.tables[self.table]
        wanted = CLASH if self._clashes(sandbox) else sandbox.ask_oracle(spell(self.tree, duckdb=True))
        got = sandbox.engines.write(spell(self.tree))
        written = sandbox.written()
        left = sandbox.stored(self.table) if self.table in written else rows_of(before.rows)
        native = rows_of(sandbox.native(self.table))
        answers: dict[str, Answer] = {SERVER: got, DUCKDB: wanted}

        if isinstance(got, Refusal):
            is_excused = self.may_refuse or may_refuse(self.tree, got)
            is_right = not got.is_internal and (isinstance(wanted, Refusal) or is_excused)
            checks = {SERVER: is_right, TABLE: self.table not in written}
        elif isinstance(wanted, Refusal):
            checks = {SERVER: wanted is not CLASH and not must_refuse(self.tree, wanted)}
        else:
            checks = {SERVER: got == wanted, TABLE: Counter(left) == Counter(native)}
        if not checks.get(TABLE, True):
            answers |= {TABLE: left, "duckdb's": native}
        if others := [name for name in written if name != self.table]:
            answers[OTHERS], checks[OTHERS] = [(name,) for name in others], False

        for name in others:
            sandbox.settle(name, agreed=False)
        if self.table in written or Counter(native) != Counter(rows_of(before.rows)):
            sandbox.settle(self.table, agreed=Counter(left) == Counter(native))
        return Verdict(answers, tuple(name for name, is_right in checks.items() if not is_right))


class Writes:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.clauses = Clauses(random)

    def any(self) -> Write:
        shapes = {self._insert: 20, self._update: 24, self._delete: 14, self._merge: 40, self._unusual: 2}
        return self.random.choices(list(shapes), list(shapes.values()))[0](self.clauses.any_table())

    def _write(self, shape: str, table: str, target: Relation, *parts: Part) -> Write:
        return Write(shape, sql(*parts), table=table, qualifier=".".join(target.path))

    def _names(self, names: list[str]) -> Node:
        return self._joined([typed(self.random, (name,)) for name in names])

    def _joined(self, parts: list[Part]) -> Node:
        """In brackets, as a list that cannot be cut."""
        return sql("(", parts[0], *(sql(", ", part) for part in parts[1:]), ")")

    def _some(self, target: Relation) -> list[str]:
        return self.random.sample(list(target.columns), self.random.randint(1, min(3, len(target.columns))))

    def _value(self, fields: tuple[str, ...], scope: Scope | None, among: Scope | None = None) -> Part:
        """For a column with these fields. It stays small, so that later writes go on finding matches."""
        if self.clauses.chance(0.06):
            return "NULL"
        if fields:
            items = (f"'{field}': {self.random.randint(1, 4)}" for field in fields)
            return f"{{{', '.join(items)}}}"
        if scope is None or self.clauses.chance(0.2):
            return str(self.random.randint(1, 6))
        value = self.clauses.value(scope, among)
        return fill("($value) % 6 + 1", value=value) if self.clauses.chance(0.3) else value

    def _insert(self, table: str) -> Write:
        target = Relation("", (), LAYOUTS[table])
        form = self.random.choice(("values", "values", "select", "select", "by name", "star"))
        names = list(target.columns) if self.clauses.chance(0.3) else self._some(target)
        columns = sql(" ", self._names(names)) if names != list(target.columns) else sql()
        if form == "values":
            rows = [self._joined([self._value(target.columns[n], None) for n in names]) for _ in range(2)]
            body = sql(columns, " VALUES ", listed(*rows))
        elif form == "star":
            source = self._source_within(target)
            body = sql(" BY NAME SELECT * FROM ", source.text, self.clauses.where(source.scope, 0.7))
        else:
            body = self._inserted_query(target, names, columns, by_name=form == "by name")
        name = typed(self.random, ("lance", *table.split("."))[self.random.randrange(2) :])
        return Write("INSERT", sql("INSERT INTO ", name, body), table=table)

    def _inserted_query(self, target: Relation, names: list[str], columns: Node, *, by_name: bool) -> Node:
        """By position, the query's columns have misleading names."""
        clauses = Clauses(self.random)
        common, scope = clauses.with_clause(), clauses.scope(self.random.choice((1, 1, 2)))
        aliases = names if by_name else self.random.sample(names, len(names))
        values = [self._value(target.columns[name], scope) for name in names]
        items = [sql(v, " AS ", typed(self.random, (a,))) for v, a in zip(values, aliases, strict=True)]
        query = sql(common, "SELECT ", listed(*items), " FROM ", scope.text, clauses.where(scope, 0.7))
        return sql(" BY NAME " if by_name else sql(columns, " "), query)

    def _source_within(self, target: Relation, taken: tuple[Relation, ...] = ()) -> Relation:
        """A source that has no column which the target lacks."""
        if self.clauses.chance(0.3):
            return self.clauses.derived(self.random.sample(target.numbers, len(target.numbers)), taken)
        tables = [name for name, columns in LAYOUTS.items() if set(columns) <= set(target.columns)]
        return self.clauses.table(self.random.choice(tables), taken)

    def _assignments(self, target: Relation, scope: Scope, among: Scope | None = None) -> Node:
        names = self._some(target)
        values = [self._value(target.columns[name], scope, among) for name in names]
        if len(names) > 1 and self.clauses.chance(0.3):
            return sql(self._names(names), " = ", self._joined(values), label="a tuple")
        return listed(*(sql(typed(self.random, (n,)), " = ", v) for n, v in zip(names, values, strict=True)))

    def _filter(self, scope: Scope) -> Node:
        if self.clauses.chance(0.05):
            return sql()
        test = (
            self.clauses.subquery_test(scope) if self.clauses.chance(0.5) else self.clauses.condition(scope)
        )
        return optional(" WHERE ", test)

    def _others(self, target: Relation) -> Scope:
        others = self.clauses.scope(self.random.choice((1, 1, 1, 2)), (target,))
        if self.clauses.chance(0.1):
            return others.beside(self.clauses.relation((target, *others.relations)).scope)
        return others

    def _update(self, table: str) -> Write:
        target = self.clauses.table(table)
        if self.clauses.chance(0.5):
            others = self._others(target)
            assignments = self._assignments(target, target.scope.beside(others))
            rest = (" FROM ", others.text, " WHERE ", self.clauses.link(target.scope, others))
            return self._write(
                "UPDATE FROM", table, target, "UPDATE ", target.text, " SET ", assignments, *rest
            )
        if self.clauses.chance(0.25):
            assignments = sql(self.random.choice(target.numbers), " = ", self.clauses.total(target.scope))
        else:
            assignments = self._assignments(target, target.scope)
        where = self._filter(target.scope)
        return self._write("UPDATE", table, target, "UPDATE ", target.text, " SET ", assignments, where)

    def _delete(self, table: str) -> Write:
        target = self.clauses.table(table)
        if self.clauses.chance(0.5):
            return self._write(
                "DELETE", table, target, "DELETE FROM ", target.text, self._filter(target.scope)
            )
        others = self._others(target)
        rest = (" USING ", others.text, " WHERE ", self.clauses.link(target.scope, others))
        return self._write("DELETE USING", table, target, "DELETE FROM ", target.text, *rest)

    def _merge(self, table: str) -> Write:
        target, has_stars = self.clauses.table(table), self.clauses.chance(0.35)
        source = self._source_within(target, (target,)) if has_stars else self.clauses.relation((target,))
        kinds = self.random.choices(
            (MATCHED, self.random.choice(NOT_MATCHED), BY_SOURCE), (3, 2, 1), k=self.random.randint(1, 4)
        )
        whens = []
        for n, kind in enumerate(kinds):
            # No clause may follow one of its kind that has no condition.
            is_guarded = kind in kinds[n + 1 :] or self.clauses.chance(0.3)
            whens.append(self._when(kind, target, source, is_guarded=is_guarded, has_stars=has_stars))
        link = self.clauses.link(target.scope, source.scope)
        parts = ("MERGE INTO ", target.text, " USING ", source.text, " ON ", link, *whens)
        return self._write("MERGE", table, target, *parts)

    def _when(
        self, kind: str, target: Relation, source: Relation, *, is_guarded: bool, has_stars: bool
    ) -> Node:
        """A clause with one row, not two, names that row's columns as if the other table were not there."""
        scope = target.scope.beside(source.scope)
        if kind != MATCHED:
            scope = target.scope if kind == BY_SOURCE else source.scope
        guard = sql(" AND ", self.clauses.condition(scope)) if is_guarded else sql()
        action: Part
        if has_stars and kind != BY_SOURCE and self.clauses.chance(0.7):
            action = sql(UPDATE_ALL if kind == MATCHED else INSERT_ALL, label="a star")
        elif kind in NOT_MATCHED:
            names = list(target.columns) if self.clauses.chance(0.3) else self._some(target)
            values = self._joined([self._value(target.columns[name], scope) for name in names])
            columns = sql(self._names(names), " ") if names != list(target.columns) else sql()
            action = sql("INSERT ", columns, "VALUES ", values)
        elif self.clauses.chance(0.3):
            action = "DELETE"
        else:
            action = sql("UPDATE SET ", self._assignments(target, scope))
        return optional(kind, guard, " THEN ", action, label=kind.removeprefix(" WHEN "))

    def _unusual(self, _: str) -> Write:
        """Forms that the server may refuse, but must not take for something else."""
        field, value = self.random.choice(("v", "id")), self.random.randint(5, 9)
        updated = f"s = struct_update(s, {field} := {value})"
        if self.clauses.chance(0.5):
            assignments = self.random.choice(
                (
                    Spelling(f"(s.{field}, x) = ({value}, 1)", f"{updated}, x = 1"),
                    Spelling(f"s.{field} = {value}", updated),
                )
            )
            tree = sql("UPDATE t SET ", assignments, " WHERE s IS NOT NULL")
            return Write("UPDATE of a field", tree, table="default.t", may_refuse=True)
        action = Spelling(f"UPDATE SET *, v = {value}", f"UPDATE SET id = b.id, v = {value}")
        when = sql(MATCHED, "", " THEN ", action)
        tree = sql(
            "MERGE INTO ",
            "archive.t AS a",
            " USING ",
            "(SELECT id, v FROM t) AS b",
            " ON ",
            "a.id = b.id",
            when,
        )
        return Write("MERGE with SET * and more", tree, table="archive.t", qualifier="a", may_refuse=True)
