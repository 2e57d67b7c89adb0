"""One run: rounds of fresh tables and statements, with the failures gathered by kind."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from tools.differential.answers import Refusal
from tools.differential.rounds import GENERATORS, Finding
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

    def summary(self) -> str:
        lines = [f"{count:6} {kind}" for kind, count in self.failures.most_common()]
        lines.append(
            f"{self.queries} statements, {self.with_rows} with rows, {self.undefined} that DuckDB refused; "
            f"{self.failures.total()} failures of {len(self.failures)} kinds"
        )
        return "\n".join(lines)


def run(engines: Engines, plan: Plan, say: Callable[[str], None] = lambda _: None) -> Report:
    """`say` gets the example of each new kind of failure as soon as it is shrunk."""
    report, started = Report(), time.monotonic()
    generator = GENERATORS[plan.generator]

    def finished() -> bool:
        late = plan.seconds is not None and time.monotonic() - started > plan.seconds
        return late or report.queries >= plan.queries or len(report.failures) >= plan.max_kinds

    def record(finding: Finding, round_number: int) -> None:
        kind = finding.kind
        report.failures[kind] += 1
        if kind not in report.examples:
            example = finding.example(len(report.examples) < plan.shrunk_kinds)
            title = f"== {kind} (--seed {plan.seed} --first-round {round_number})"
            report.examples[kind] = "\n".join([title, *example])
            say(report.examples[kind] + "\n")

    round_number = plan.first_round
    while not finished():
        with closing(generator.round(engines, Random(f"{plan.seed}/{round_number}"))) as outcomes:
            for wanted, finding in islice(outcomes, plan.round_size or generator.round_size):
                report.queries += 1
                report.undefined += isinstance(wanted, Refusal)
                report.with_rows += isinstance(wanted, list) and bool(wanted)
                if finding:
                    record(finding, round_number)
                if finished():
                    break
        round_number += 1
    return report
