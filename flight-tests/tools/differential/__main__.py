"""`python -m tools.differential --queries N --seed S`, on the binary that `$LANCEGATE_BIN` names."""

import argparse
import sys

from tools.differential.jobs import run_job, run_jobs
from tools.differential.rounds import GENERATORS
from tools.differential.run import Plan
from tools.differential.world import CACHES


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.differential", description=__doc__)
    generators = parser.add_mutually_exclusive_group()
    for name, generator in GENERATORS.items():
        generators.add_argument(f"--{name}", type=int, metavar="N", help=generator.about)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, help="stop after this long, even with statements left")
    parser.add_argument("--first-round", type=int, default=0, help="replay a round that a failure names")
    parser.add_argument("--shrink", type=int, default=40, help="kinds of failure whose tables are shrunk")
    parser.add_argument("--caches", choices=CACHES, default="default")
    parser.add_argument("--jobs", type=int, default=1, help="servers to share the statements between")
    args = parser.parse_args()
    counts = ((name, count) for name in GENERATORS if (count := getattr(args, name)) is not None)
    name, count = next(counts, ("queries", 1000))
    plan = Plan(count, args.seed, args.seconds, args.first_round, shrunk_kinds=args.shrink, generator=name)
    report = run_job(plan, args.caches) if args.jobs == 1 else run_jobs(plan, args.caches, args.jobs)
    print(report.summary())
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
