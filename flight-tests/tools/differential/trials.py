"""A statement tried on a sandbox's tables, and cut down with them if it fails."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from tools.differential.answers import Refusal
from tools.differential.queries import Query
from tools.differential.sandbox import Sandbox, Table, Tables
from tools.differential.shrink import MAX_REBUILDS
from tools.differential.syntax import labels, smaller, spell
from tools.differential.world import Verdict


@dataclass(frozen=True)
class Statement(Query):
    """A statement that knows how it is judged."""

    def judge(self, sandbox: Sandbox) -> Verdict:
        raise NotImplementedError

    def narrowed(self, verdict: Verdict) -> Self:
        """The same, but judged only as far as it takes to see this failure again."""
        return self


@dataclass(frozen=True)
class Trial:
    tables: Tables
    statement: Statement
    verdict: Verdict

    @property
    def trouble(self) -> tuple[str, bool] | None:
        """What shrinking must keep."""
        refused = isinstance(self.verdict.wanted, Refusal)
        return (self.verdict.symptom, refused) if self.verdict.wrong else None

    @property
    def kind(self) -> str:
        """Failures of one kind probably have one cause."""
        if not self.verdict.has_wrong_rows:
            return self.verdict.symptom
        features = ", ".join(sorted(labels(self.statement.tree)))
        return f"{self.verdict.symptom} in {self.statement.shape}" + (features and f" with {features}")

    def describe(self) -> Iterator[str]:
        for name, table in self.tables.items():
            yield from table.describe(name)
        yield spell(self.statement.tree)
        yield from self.verdict.describe(ordered=self.statement.ordered)


def attempt(sandbox: Sandbox, tables: Tables, statement: Statement) -> Trial:
    sandbox.load(tables)
    return Trial(tables, statement, statement.judge(sandbox))


def _with_named_tables(trial: Trial) -> Trial:
    text = spell(trial.statement.tree).lower().replace('"', "")

    def is_named(name: str) -> bool:
        return re.search(rf"\b{re.escape(name)}\b", text) is not None or bool(
            re.search(rf"(?<![\w.]){re.escape(name.removeprefix('default.'))}\b(?!\.)", text)
        )

    return replace(trial, tables={name: table for name, table in trial.tables.items() if is_named(name)})


def shrink_statement(sandbox: Sandbox, trial: Trial) -> Trial:
    best = trial
    if (narrow := trial.statement.narrowed(trial.verdict)) != trial.statement:
        best = attempt(sandbox, trial.tables, narrow)
    while best.trouble:
        cuts = (attempt(sandbox, best.tables, replace(narrow, tree=t)) for t in smaller(best.statement.tree))
        if (cut := next((cut for cut in cuts if cut.trouble == best.trouble), None)) is None:
            break
        best = cut
    if narrow != trial.statement:
        best = attempt(sandbox, best.tables, replace(trial.statement, tree=best.statement.tree))
    return _with_named_tables(best if best.trouble else trial)


def shrink_tables(sandbox: Sandbox, trial: Trial) -> Trial:
    """Every attempt writes a table anew, so their number is bounded."""
    narrow = attempt(sandbox, trial.tables, trial.statement.narrowed(trial.verdict))
    rebuilds = 0

    def keeps_failing(name: str, table: Table) -> bool:
        nonlocal narrow, rebuilds
        rebuilds += 1
        if rebuilds > MAX_REBUILDS or not narrow.trouble:
            return False
        cut = attempt(sandbox, {**narrow.tables, name: table}, narrow.statement)
        if cut.trouble == narrow.trouble:
            narrow = cut
        return narrow is cut

    for name in trial.tables:
        keeps_failing(name, Table(narrow.tables[name].rows))
        start, size = 0, len(narrow.tables[name].rows)
        while size:
            table = narrow.tables[name]
            kept = [n not in range(start, start + size) for n in range(len(table.rows))]
            if all(kept):
                start, size = 0, size // 2
            elif not keeps_failing(name, replace(table, rows=table.rows.filter(kept))):
                start += size
    small = attempt(sandbox, narrow.tables, trial.statement)
    return small if small.trouble else trial
