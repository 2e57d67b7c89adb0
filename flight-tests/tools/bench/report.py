"""What a workload measured and how that compares with its targets, as Markdown and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["s", "bytes", "count", "share"]


@dataclass(frozen=True)
class Row:
    """One figure for each contender."""

    label: str
    unit: Unit
    values: dict[str, float]


@dataclass(frozen=True)
class Target:
    """A figure that must not pass a limit, or with `is_floor` must reach it. With no unit, it is a ratio."""

    label: str
    value: float
    limit: float
    unit: Unit | None
    met: bool
    is_floor: bool = False


@dataclass
class Report:
    name: str
    title: str
    rows: list[Row] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    seconds: float = 0

    def row(self, label: str, values: Mapping[str, float], unit: Unit = "s") -> None:
        self.rows.append(Row(label, unit, dict(values)))

    def target(self, label: str, value: float, limit: float, unit: Unit | None = None) -> None:
        self.targets.append(Target(label, value, limit, unit, bool(value <= limit)))

    def at_least(self, label: str, value: float, limit: float) -> None:
        self.targets.append(Target(label, value, limit, None, bool(value >= limit), is_floor=True))

    def ratio(self, label: str, values: Mapping[str, float], ours: str, peer: str, limit: float) -> None:
        self.target(f"{label}: {ours} / {peer}", values[ours] / values[peer], limit)

    def check(self, right: bool, error: str) -> None:
        """Record a wrong answer, which fails the run."""
        if not right and error not in self.errors:
            self.errors.append(error)

    def markdown(self) -> str:
        parts = [f"## {self.title}"]
        if self.rows:
            names = list(dict.fromkeys(name for row in self.rows for name in row.values))
            cells = [
                [
                    row.label,
                    *(_show(row.values[name], row.unit) if name in row.values else "" for name in names),
                ]
                for row in self.rows
            ]
            parts.append(_table(["", *names], cells))
        if self.targets:
            cells = [
                [
                    t.label,
                    _show(t.value, t.unit),
                    f"at {'least' if t.is_floor else 'most'} {_show(t.limit, t.unit)}",
                    "met" if t.met else "**missed**",
                ]
                for t in self.targets
            ]
            parts.append(_table(["Target", "Measured", "Limit", ""], cells))
        parts += self.notes
        parts += [f"**FAILED:** {error}" for error in self.errors]
        return "\n\n".join(parts) + "\n"


def _show(value: float, unit: Unit | None) -> str:
    match unit:
        case "s":
            return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"
        case "bytes":
            return f"{value / 1e6:,.0f} MB" if value >= 1e7 else f"{value / 1e6:.2f} MB"
        case "count":
            return f"{value:,.0f}"
        case "share":
            return f"{value:.3f}"
        case None:
            return f"{value:.2f}"


def _table(head: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [head, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
