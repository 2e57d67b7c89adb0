"""Draw our warm time over native DuckDB's as an SVG: a strip for each suite, and a dot for each query.

From saved figures: `python -m tools.bench.chart CHART.svg RESULTS.json...`
"""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

SUITES = {"tpch": "TPC-H", "tpcds": "TPC-DS", "web": "Web analytics"}
# Shorter queries are mostly planning and round trips, so no target holds them to a ratio.
LONG_SECONDS = 0.1

WIDTH, LEFT, RIGHT, TOP, STRIP = 720, 130, 690, 36, 72
# Middle tones, which can be read on white and on black.
GREY, BLUE, ORANGE = "#777f89", "#2f81f7", "#d9620f"

Seconds = Mapping[str, Mapping[str, float]]


def draw(workloads: Iterable[Mapping[str, Any]]) -> str:
    """`workloads` are reports as they are saved. One that failed has no figures worth drawing."""
    saved = {report["name"]: report["rows"] for report in workloads if not report["errors"]}
    suites = {
        title: {row["label"]: row["values"] for row in saved[name]}
        for name, title in SUITES.items()
        if name in saved
    }
    if not suites:
        raise ValueError(f"a chart needs the figures of one of {', '.join(SUITES)}")
    powers = [math.log2(_ratio(row)) for rows in suites.values() for row in rows.values()]
    axis = range(min(-2, math.floor(min(powers))), max(2, math.ceil(max(powers))) + 1)
    bottom = TOP + STRIP * len(suites)
    title = "Warm time, lancegate over DuckDB on its own format. Left of 1, lancegate is faster."
    parts = [f"<title>{title}</title>", _text(10, 20, title, "start"), *_grid(axis, bottom)]
    for number, (name, rows) in enumerate(suites.items()):
        parts += _strip(axis, TOP + STRIP * (number + 0.5), name, rows)
    parts += _legend(bottom + 42)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 56}" '
        f'viewBox="0 0 {WIDTH} {bottom + 56}" role="img" font-family="sans-serif" font-size="13">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _ratio(row: Mapping[str, float]) -> float:
    return row["warm"] / row["native"]


def _x(axis: range, ratio: float) -> float:
    return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - axis[0]) / (axis[-1] - axis[0])


def _grid(axis: range, bottom: int) -> Iterator[str]:
    for power in axis:
        x, opacity = _x(axis, 2.0**power), 0.25 if power else 1
        yield f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="{GREY}" stroke-opacity="{opacity}"/>'
        yield _text(x, bottom + 16, f"1/{2**-power}" if power < 0 else str(2**power))


def _strip(axis: range, y: float, name: str, rows: Seconds) -> Iterator[str]:
    yield _text(10, y + 4, name, "start")
    queries = sorted((label for label in rows if label != "Sum"), key=lambda label: _ratio(rows[label]))
    for place, label in enumerate(queries):
        # Neighbours go to different heights, so that they do not hide each other.
        row, height = rows[label], y + 5 * (place * 3 % 7 - 3)
        yield _dot(_x(axis, _ratio(row)), height, row["warm"] > LONG_SECONDS, f"{label}: {_ratio(row):.2f}")
    total = _ratio(rows["Sum"])
    yield _bar(_x(axis, total), y, 20)
    yield _text(_x(axis, total), y - 24, f"{total:.2f}", colour=ORANGE)


def _legend(y: int) -> Iterator[str]:
    yield _bar(LEFT, y - 4, 8) + _text(LEFT + 10, y, "sum of the queries", "start")
    yield _dot(LEFT + 160, y - 4, True) + _text(LEFT + 170, y, "a query", "start")
    short = f"one that takes lancegate {LONG_SECONDS * 1e3:.0f} ms or less"
    yield _dot(LEFT + 255, y - 4, False) + _text(LEFT + 265, y, short, "start")


def _dot(x: float, y: float, is_filled: bool, hint: str = "") -> str:
    paint = f'stroke="{BLUE}" fill="{BLUE if is_filled else "none"}"'
    title = hint and f"<title>{escape(hint)}</title>"
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" {paint}>{title}</circle>'


def _bar(x: float, y: float, reach: int) -> str:
    return f'<path d="M{x:.0f} {y - reach:.0f}v{2 * reach}" stroke="{ORANGE}" stroke-width="3"/>'


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = GREY) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


if __name__ == "__main__":
    chart, *results = map(Path, sys.argv[1:])
    chart.write_text(draw(report for file in results for report in json.loads(file.read_text())["workloads"]))
