"""python -m tools.soak --clients 256 --minutes 20"""

import argparse
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

from harness.server import Servers
from tools.soak.run import run


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.soak", description="Overloads one replica for a long time."
    )
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--calls", type=int, default=100_000, help="that one connection must last for")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    # So that a time limit ends the servers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with tempfile.TemporaryDirectory(prefix="lancegate-soak-") as folder, Servers(Path(folder)) as servers:
        soak = run(servers, arguments.clients, 60 * arguments.minutes, arguments.seed, arguments.calls)
    quarters = {f"quarter {number}": sample for number, sample in enumerate(soak.quarters(), 1)}
    print(f"{'':10} {'memory':>10} {'open files':>11}")
    for when, sample in ({"before": soak.before} | quarters | {"after": soak.after}).items():
        print(f"{when:10} {sample.memory_mib:6.0f} MiB {sample.files:11}")
    print(*(f"{count} calls: {what}" for what, count in soak.outcomes.most_common()), sep="\n")
    print(f"one connection gave {soak.lasting_results} results")
    print(*(f"{count} steps of upkeep: {what}" for what, count in soak.upkeep_steps.items()), sep="\n")
    problems = soak.problems() + soak.growth()
    if not soak.upkeep_steps["done"]:
        problems.append("upkeep did nothing")
    print(*[f"FAILED: {problem}" for problem in problems] or ["passed"], sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
