"""What a soak measured, and whether that is flat memory, flat open files and clear errors."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

RIGHT = "right answer"
WITHSTOOD = "hostile statement with one of its named outcomes"
SHED = "ERR_OVERLOADED"
CLEAR_ERRORS = (SHED, "ERR_WRITE_CONFLICT")
GROWTH = 1.10
FILES_LEFT = 16  # the runtime and the caches may open a few for good


class Sample(NamedTuple):
    memory_mib: float
    files: int


@dataclass
class Soak:
    before: Sample
    after: Sample  # once the clients have gone
    samples: list[Sample] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    lasting_results: int = 0  # right answers on the connection that is kept throughout
    upkeep_steps: Counter[str] = field(default_factory=Counter)  # by outcome

    def quarters(self) -> list[Sample]:
        """The medians of each quarter of the run."""
        count = len(self.samples)
        parts = [self.samples[count * part // 4 : count * (part + 1) // 4] for part in range(4)]
        return [
            Sample(median(s.memory_mib for s in part), round(median(s.files for s in part))) for part in parts
        ]

    def growth(self) -> list[str]:
        """The first quarter does not count: the caches fill in it."""
        _, early, _, late = self.quarters()
        pairs = zip(Sample._fields, early, late, strict=True)
        return [f"{name} grew from {old:.0f} to {new:.0f}" for name, old, new in pairs if new > GROWTH * old]

    def problems(self) -> list[str]:
        """All but growth, which only a long run can show."""
        found = [
            f"{count} times: {what}"
            for what, count in self.outcomes.items()
            if what not in (RIGHT, WITHSTOOD, *CLEAR_ERRORS)
        ]
        found += [f"no call ended in: {what}" for what in (RIGHT, WITHSTOOD, SHED) if not self.outcomes[what]]
        if failed := self.upkeep_steps["failed"]:
            found.append(f"{failed} steps of upkeep failed")
        if self.after.files > self.before.files + FILES_LEFT:
            found.append(f"{self.after.files} files are still open, where {self.before.files} were")
        return found
