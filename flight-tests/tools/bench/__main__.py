"""The command: run workloads, print each one's tables as it ends, and save the figures."""

import argparse
import dataclasses
import json
import os
import platform
import subprocess
import sys
import time
import traceback
from pathlib import Path

os.environ.setdefault("LANCE_LOG", "error")  # Read when pylance is imported.

from harness.server import binary
from tools.bench import chart, data
from tools.bench.report import Report
from tools.bench.stage import Stage
from tools.bench.workloads import DEFAULT, WORKLOADS


def arguments() -> argparse.Namespace:
    listing = "\n".join(
        f"  {name:<12} {'' if name in DEFAULT else '(only by name) '}{title(name)}" for name in WORKLOADS
    )
    parser = argparse.ArgumentParser(
        prog="python -m tools.bench",
        description="Measure the binary that LANCEGATE_BIN names. Linux only.\n"
        "A wrong answer fails the run; a missed target does not.",
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", default=DEFAULT)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="size of the data; targets are set for 1")
    parser.add_argument("--json", type=Path, default=data.root() / "results.json", help="default %(default)s")
    parser.add_argument("--chart", type=Path, help=f"draw {', '.join(chart.SUITES)} into this SVG file")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload {unknown[0]}: choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive")
    if options.chart and chart.SUITES.keys().isdisjoint(options.workloads):
        parser.error(f"--chart needs one of {', '.join(chart.SUITES)}")
    return options


def title(name: str) -> str:
    return (WORKLOADS[name].__doc__ or name).splitlines()[0].rstrip(".")


def machine() -> str:
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    ]
    model = models[0].partition(":")[2].strip() if models else platform.machine()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return f"{len(os.sched_getaffinity(0))} cores of {model}, {memory / 2**30:.0f} GiB"


def run(name: str, scale: float, rounds: int) -> Report:
    report = Report(name, f"{name}: {title(name)}")
    start = time.perf_counter()
    try:
        with Stage(scale, rounds) as stage:
            WORKLOADS[name](stage, report)
    except Exception as error:  # The other workloads are still worth their figures.
        traceback.print_exc()
        report.errors.append(f"{type(error).__name__}: {error}")
    report.seconds = time.perf_counter() - start
    return report


def main() -> int:
    options = arguments()
    version = subprocess.run(
        [binary(), "--version"], capture_output=True, text=True, check=True
    ).stdout.strip()
    setting = {"version": version, "machine": machine(), "scale": options.scale, "rounds": options.rounds}
    print(
        "# {version} on {machine}; scale {scale:g}, medians of {rounds} rounds\n".format(**setting),
        flush=True,
    )
    options.json.parent.mkdir(parents=True, exist_ok=True)
    reports: list[Report] = []
    for name in options.workloads:
        reports.append(run(name, options.scale, options.rounds))
        print(reports[-1].markdown(), flush=True)
        saved = setting | {"workloads": [dataclasses.asdict(report) for report in reports]}
        options.json.write_text(json.dumps(saved, indent=1) + "\n")
    met = [target.met for report in reports for target in report.targets]
    failed = [report.name for report in reports if report.errors]
    seconds = sum(report.seconds for report in reports)
    print(f"{sum(met)} of {len(met)} targets met in {seconds:.0f} s. Saved to {options.json}.")
    if failed:
        print(f"Failed: {', '.join(failed)}.")
    elif options.chart:
        options.chart.write_text(chart.draw(map(dataclasses.asdict, reports)))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
