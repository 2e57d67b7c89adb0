"""One run: rounds of fresh tables and statements, with the failures gathered by kind."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from tools.differential.answers import Refusal
from tools.differential.rounds import GENERATORS, Finding, Round
from tools.differential.world import Engines


@dataclass(frozen=True)
class Plan:
    """A round depends only on the generator, the seed and its own number, so `first_round` replays one."""

    queries: int
    seed: int
    seconds: float | None = None
    first_round: int = 0
    round_size: int | None = None
    shrunk_kinds: int = 40
    max_kinds: int = 200
    generator: str = "queries"
    count_every: int = 500


@dataclass
class Report:
    queries: int = 0
    with_rows: int = 0
    """Queries that gave a row, and writes that changed one."""
    undefined: int = 0
    """Statements that DuckDB refused. The server had to refuse some too, and to agree with itself."""
    failures: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Report") -> "Report":
        return Report(
            self.queries + other.queries,
            self.with_rows + other.with_rows,
            self.undefined + other.undefined,
            self.failures + other.failures,
            other.examples | self.examples,
        )

    def totals(self) -> str:
        return (
            f"{self.queries} statements, {self.with_rows} with rows, {self.undefined} that DuckDB refused; "
            f"{self.failures.total()} failures of {len(self.failures)} kinds"
        )

    def summary(self) -> str:
        kinds = (f"{count:6} {kind}" for kind, count in self.failures.most_common())
        return "\n".join([*kinds, self.totals()])


def run(engines: Engines, plan: Plan, say: Callable[[str], None] = lambda _: None) -> Report:
    """`say` gets each failure at once, an example of each new kind, and the running count."""
    report, started = Report(), time.monotonic()
    generator = GENERATORS[plan.generator]

    def finished() -> bool:
        late = plan.seconds is not None and time.monotonic() - started > plan.seconds
        return late or report.queries >= plan.queries or len(report.failures) >= plan.max_kinds

    def say_count(note: str) -> None:
        say(f"round {round_number}: {report.totals()}; {note}")

    def record(finding: Finding) -> None:
        kind = finding.kind
        report.failures[kind] += 1
        say_count(f"found {kind}")
        if kind not in report.examples:
            example = finding.example(len(report.examples) < plan.shrunk_kinds)
            title = f"== {kind} (--seed {plan.seed} --first-round {round_number})"
            report.examples[kind] = "\n".join([title, *example])
            say(report.examples[kind] + "\n")

    def play(outcomes: Round) -> None:
        for wanted, finding in islice(outcomes, plan.round_size or generator.round_size):
            report.queries += 1
            report.undefined += isinstance(wanted, Refusal)
            report.with_rows += isinstance(wanted, list) and bool(wanted)
            if finding:
                record(finding)
            if finished():
                break
            if report.queries % plan.count_every == 0:
                say_count("going on")

    round_number = plan.first_round
    try:
        while not finished():
            with closing(generator.round(engines, Random(f"{plan.seed}/{round_number}"))) as outcomes:
                play(outcomes)
            round_number += 1
    except BaseException:
        say_count("ended early")
        raise
    return report
