"""Calls that are composed by their types from `calls.txt`, over the table `f`."""

import re
from collections import defaultdict
from pathlib import Path
from random import Random

from tools.differential.syntax import Node, Part, listed, optional, sql
from tools.differential.trials import Statement
from tools.differential.wide.oracles import WideQuery


def _read_calls() -> dict[str, list[str]]:
    """The templates of each type."""
    calls: dict[str, list[str]] = defaultdict(list)
    kind = ""
    for line in Path(__file__).with_name("calls.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[([\w ]+)\]", line):
            kind = heading[1]
        elif line and not line.startswith("#"):
            calls[kind].append(line)
    return dict(calls)


CALLS = _read_calls()
RESULTS = [kind for kind in CALLS if f"plain {kind}" in CALLS] + ["last"]


class Functions:
    def __init__(self, random: Random) -> None:
        self.random = random

    def any(self) -> Statement:
        return self.random.choices((self._scalars, self._filter, self._totals, self._windows), (12, 2, 4, 2))[
            0
        ]()

    def _value(self, kind: str, depth: int) -> Node:
        template = self.random.choice(CALLS[kind if depth else f"plain {kind}"])
        template = re.sub(r"<<(.*?)>>", lambda choices: self.random.choice(choices[1].split("|")), template)
        parts: list[Part] = [
            self._value(piece, depth - 1 if self.random.random() < 0.4 else 0) if n % 2 else piece
            for n, piece in enumerate(re.split(r"@(\w+)", template))
        ]
        name = re.search(r"\w+(?=\()", template)
        return sql(*parts, label=(name[0] if name else template) if depth else "")

    def _items(self, values: list[Node]) -> Node:
        return listed(*(sql(value, f" AS c{n}") for n, value in enumerate(values)))

    def _scalars(self) -> Statement:
        kinds = self.random.choices(RESULTS, [len(CALLS[kind]) for kind in RESULTS], k=4)
        return WideQuery(
            "calls", sql("SELECT id, ", self._items([self._value(k, 2) for k in kinds]), " FROM f")
        )

    def _filter(self) -> Statement:
        return WideQuery("a filter", sql("SELECT id FROM f WHERE ", self._value("bool", 2)))

    def _totals(self) -> Statement:
        items = self._items([self._value(kind, 1) for kind in ("total", "total", "grouped total")])
        where = optional(" WHERE ", self._value("bool", 0)) if self.random.random() < 0.3 else ""
        key, groups = self.random.choice((("", ""), ("g, ", " GROUP BY g"), ("g, ", " GROUP BY g")))
        return WideQuery("totals", sql(f"SELECT {key}", items, " FROM f", where, groups))

    def _windows(self) -> Statement:
        window = self.random.choice(("", "PARTITION BY g", "ORDER BY id", "ORDER BY id ROWS 3 PRECEDING"))
        items = self._items([sql(self._value("total", 1), f" OVER ({window})") for _ in range(2)])
        return WideQuery("windows", sql("SELECT id, ", items, " FROM f"))
