"""python -m tools.hostile [--only NAME...] [--large]"""

import argparse
import os
import signal
import sys
from contextlib import closing
from fnmatch import fnmatch
from itertools import groupby

os.environ.setdefault("LANCE_LOG", "error")  # Read when pylance is imported.

from tools.hostile.case import Case
from tools.hostile.cases import all_cases
from tools.hostile.rig import Rig


def arguments() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(
        prog="python -m tools.hostile",
        description="Sends hostile statements to the optimised binary that LANCEGATE_BIN names. Linux only.",
    )
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="NAME", help="names, or patterns: 'tpch-*'"
    )
    parser.add_argument("--large", action="store_true", help="add the cases that need TPC-H at scale 10")
    parser.add_argument("--watchdog", action="store_true", help="make no cgroup, even where one can be made")
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    options = parser.parse_args()
    cases = all_cases(options.large)
    if unknown := [only for only in options.only if not any(fnmatch(case.name, only) for case in cases)]:
        parser.error(f"no case {unknown[0]}: see --list, with or without --large")
    return options, [case for case in cases if any(fnmatch(case.name, only) for only in options.only)]


def main() -> int:
    options, cases = arguments()
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    # So that a time limit ends the server and removes its cgroup too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    missed = []
    for setup, group in groupby(cases, lambda case: case.setup):
        with closing(Rig(setup, options.watchdog)) as rig:
            print(f"\n{setup}, capped by {rig.capped_by}")
            print(f"{'':32} {'outcome':20} {'seconds':>7} {'peak MB':>7} {'bystander ms':>12}", flush=True)
            for case in group:
                result = rig.run(case)
                print(
                    f"{case.name:32} {result.outcome:20} {result.seconds:7.2f} {result.peak_bytes / 1e6:7.0f}"
                    f" {result.bystander_seconds * 1e3:12.0f}",
                    *(f"    MISSED: {miss}" for miss in result.misses),
                    sep="\n",
                    flush=True,
                )
                missed += [case.name] if result.misses else []
    print(f"\n{len(cases) - len(missed)} of {len(cases)} cases passed.")
    if missed:
        print("Missed:", *missed)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
