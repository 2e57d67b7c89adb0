"""How wide queries are judged: by DuckDB, by the server under other settings, and by the logic of NULL."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

from tools.differential.answers import Answer, Refusal
from tools.differential.sandbox import Sandbox
from tools.differential.syntax import spell, sql
from tools.differential.trials import Statement
from tools.differential.world import DUCKDB, SERVER, Verdict, wrong_forms

FORMS = {
    "unrewritten": {"use-rewrites": "false"},
    "serial": {"partitions": "1"},
    "parallel": {"partitions": "4"},
    SERVER: {},
}
"""The request headers of each form, the plainest first."""
WHOLE, PARTS = "whole", "parts"


def rounded(answer: Answer) -> Answer:
    """The last digits of means and variances depend on the order of the rows."""
    if isinstance(answer, Refusal):
        return answer
    return [tuple(_shortened(v) if isinstance(v, float) else v for v in row) for row in answer]


def _shortened(value: float) -> float:
    """The nudge keeps a fraction such as 1/256 from lying just between two roundings."""
    return float(f"{round(value + 1.37e-9, 7):.9g}")


@dataclass(frozen=True)
class WideQuery(Statement):
    forms: tuple[str, ...] = tuple(FORMS)

    def judge(self, sandbox: Sandbox) -> Verdict:
        wanted = rounded(sandbox.ask_oracle(spell(self.tree, duckdb=True)))
        text = spell(self.tree)
        forms = {form: rounded(sandbox.engines.send(text, FORMS[form])) for form in self.forms}
        wrong = {*wrong_forms(self, forms, wanted)}
        wrong |= {form for form, got in forms.items() if isinstance(got, Refusal) and got.is_internal}
        return Verdict({**forms, DUCKDB: wanted}, tuple(form for form in forms if form in wrong))

    def narrowed(self, verdict: Verdict) -> Self:
        is_judged_by_itself = isinstance(verdict.wanted, Refusal)
        return self if is_judged_by_itself else replace(self, forms=verdict.wrong[-1:])


@dataclass(frozen=True)
class ThreeWays(Statement):
    """The tree is a query, WHERE and `p`. The rows for `p`, `NOT p` and `p IS NULL` are all its rows."""

    def judge(self, sandbox: Sandbox) -> Verdict:
        query, where, test = self.tree.parts
        tests = {"p": test, "NOT p": sql("NOT ", test), "p IS NULL": sql(test, " IS NULL")}
        whole = sandbox.engines.send(spell(query), {})
        answers = {name: sandbox.engines.send(spell(sql(query, where, p)), {}) for name, p in tests.items()}
        answers[WHOLE] = whole
        if isinstance(whole, Refusal):
            return Verdict(answers, (WHOLE,) if whole.is_internal else (), WHOLE)
        if refused := tuple(name for name, got in answers.items() if isinstance(got, Refusal)):
            return Verdict(answers, refused, WHOLE)
        parts = [row for name in tests if isinstance(rows := answers[name], list) for row in rows]
        return Verdict({**answers, PARTS: parts}, () if Counter(parts) == Counter(whole) else (PARTS,), WHOLE)
