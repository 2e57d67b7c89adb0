"""Cuts a failing query, and then its tables, down to a case small enough to read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tools.differential.queries import Query, filter_query
from tools.differential.syntax import Field, Node, Role, Source, smaller, spell, walk
from tools.differential.tables import History
from tools.differential.world import INDEXED, Engines, Verdict, World

MAX_REBUILDS = 80


@dataclass(frozen=True)
class Case:
    tables: dict[str, History]
    query: Query
    verdict: Verdict

    @property
    def fields(self) -> set[Field]:
        return {part for part in walk(self.query.tree) if isinstance(part, Field)}

    @property
    def kind(self) -> str:
        """Failures of one kind probably have one cause."""
        if self.verdict.has_wrong_rows:
            about = {f.column.type.family.value for f in self.fields}
            if self.verdict.wrong == (INDEXED,):
                about |= {
                    s.index
                    for f in self.fields
                    for s in self.tables[f.source.table].steps
                    if s.column == f.column
                }
            return f"{self.verdict.symptom} in {self.query.shape} on {', '.join(sorted(about))}"
        return self.verdict.symptom

    def describe(self) -> Iterator[str]:
        def name(source: Source) -> str:
            return source.table + ("" if source.after_step is None else f"[after step {source.after_step}]")

        for table, history in self.tables.items():
            first, *rest = history.describe()
            yield f"{table} {first}"
            yield from rest
        yield spell(self.query.tree, name) + (
            "" if self.query.any_rows is None else f" LIMIT {self.query.any_rows}"
        )
        yield from self.verdict.describe(ordered=self.query.ordered)


def _same_trouble(new: Verdict, old: Verdict) -> bool:
    return bool(new.wrong) and new.symptom == old.symptom


def _smaller_queries(query: Query) -> Iterator[Query]:
    if query.shape != "filter":
        for part in walk(query.tree):
            if isinstance(part, Node) and part.role is Role.PREDICATE:
                sources = {p.source for p in walk(part) if isinstance(p, Field)}
                if len(sources) == 1:
                    yield filter_query(sources.pop(), part)
    for tree in smaller(query.tree):
        yield replace(query, tree=tree)


def shrink_query(world: World, case: Case) -> Case:
    while True:
        for query in _smaller_queries(case.query):
            if _same_trouble(verdict := world.judge(query), case.verdict):
                case = replace(case, query=query, verdict=verdict)
                break
        else:
            return case


def _without_unused(case: Case) -> dict[str, History]:
    tables = {}
    for name in sorted({part.table for part in walk(case.query.tree) if isinstance(part, Source)}):
        history = case.tables[name]
        used = {field.column for field in case.fields if field.source.table == name}
        columns = tuple(c for c in history.columns if c in used)
        steps = tuple(s for s in history.steps if s.column is None or s.column in used)
        tables[name] = replace(history, columns=columns, steps=steps)
    return tables


def _without_step(history: History, number: int) -> History:
    return replace(history, steps=tuple(step for step in history.steps if step.number != number))


def _without_rows(history: History, ids: set[int]) -> History:
    steps = []
    for step in history.steps:
        rows = tuple(row for row in step.rows if row["id"] not in ids)
        if rows or not step.rows:
            steps.append(replace(step, rows=rows))
    return replace(history, steps=tuple(steps))


def shrink_tables(engines: Engines, case: Case) -> Case:
    """Every attempt writes the tables anew, so their number is bounded."""
    rebuilds = 0

    def attempt(tables: dict[str, History]) -> None:
        nonlocal case, rebuilds
        rebuilds += 1
        if rebuilds <= MAX_REBUILDS:
            with World(engines, tables) as world:
                if _same_trouble(verdict := world.judge(case.query), case.verdict):
                    case = replace(case, tables=tables, verdict=verdict)

    attempt(_without_unused(case))
    for name in list(case.tables):
        for step in reversed(case.tables[name].steps):
            attempt(case.tables | {name: _without_step(case.tables[name], step.number)})
        for pieces in (2, 4, 8, 16):
            ids = sorted({row["id"] for step in case.tables[name].steps for row in step.rows})
            for piece in range(min(pieces, len(ids))):
                attempt(case.tables | {name: _without_rows(case.tables[name], set(ids[piece::pieces]))})
    return case
