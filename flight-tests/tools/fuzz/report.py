"""How a target's cases ended, and its findings by cause."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

ANSWERED = "answered"
DROPPED = "not sent"
SHOWN_CHARACTERS = 500


@dataclass(frozen=True)
class Finding:
    cause: str
    detail: str
    outcome: str
    shown: str
    replay: str
    count: int = 1

    def __str__(self) -> str:
        return (
            f"FINDING ({self.count} times) {self.cause}\n"
            f"  detail: {self.detail}\n  ended:  {self.outcome}\n"
            f"  input:  {self.shown}\n  replay: {self.replay}"
        )


@dataclass
class Report:
    target: str
    seconds: float = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    findings: dict[str, Finding] = field(default_factory=dict)

    def add(self, finding: Finding) -> None:
        """Of the cases with one cause, keeps the one that is shortest to read."""
        if known := self.findings.get(finding.cause):
            shortest = min(known, finding, key=lambda one: len(one.shown))
            finding = replace(shortest, count=known.count + finding.count)
        self.findings[finding.cause] = finding

    def merge(self, other: "Report") -> None:
        self.seconds = max(self.seconds, other.seconds)
        self.outcomes += other.outcomes
        for finding in other.findings.values():
            self.add(finding)

    def summary(self) -> str:
        cases = self.outcomes.total()
        head = f"{self.target}: {cases} cases in {self.seconds:.0f} s, {len(self.findings)} findings"
        ends = [f"  {count:8} {outcome}" for outcome, count in self.outcomes.most_common()]
        return "\n".join([head, *ends, *map(str, self.findings.values())])


def shortened(text: str) -> str:
    """One printable line, in which a long repetition is written once with its count."""
    text = re.sub(r"(?s)(.{1,60}?)\1{7,}", lambda run: f"«{run[1]}»*{len(run[0]) // len(run[1])}", text)
    if (excess := len(text) - SHOWN_CHARACTERS) > 0:
        half = SHOWN_CHARACTERS // 2
        text = f"{text[:half]} …{excess} more… {text[-half:]}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
