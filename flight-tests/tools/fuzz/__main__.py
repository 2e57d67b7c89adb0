"""`python -m tools.fuzz [TARGET…] --seconds N --seed S`, on the binary that `$LANCEGATE_BIN` names."""

import argparse
import os
import sys

from tools.fuzz.run import Plan, run_jobs
from tools.fuzz.targets import TARGETS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; default: all")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=600, help="for each target")
    length.add_argument("--cases", type=int, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case, for a replay")
    parser.add_argument("--jobs", type=int, default=1, help="servers to share a target's cases between")
    parser.add_argument("--timeout", type=int, default=Plan.timeout, help="seconds for one statement")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    os.environ.setdefault("LANCE_LOG", "error")
    seconds = args.seconds if args.cases is None else None
    numbers = range(args.first, sys.maxsize if args.cases is None else args.first + args.cases)
    status = 0
    for target in args.targets or TARGETS:
        report = run_jobs(Plan(target, args.seed, numbers, seconds, args.timeout), args.jobs)
        print(report.summary(), flush=True)
        status |= bool(report.findings)
    return status


if __name__ == "__main__":
    sys.exit(main())
