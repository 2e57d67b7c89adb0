"""python -m tools.history --faults 1000 --seed 1"""

import argparse
import contextlib
import io
import os
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from harness.minio import Minio
from harness.server import Servers
from tools.history.record import History
from tools.history.rules import RULE_NAMES, check
from tools.history.run import run

CASES_SHOWN = 5


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.history", description="Checks two replicas under faults."
    )
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    # So that a time limit ends the servers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"

    folder = Path(tempfile.mkdtemp(prefix="lancegate-history-"))
    print(f"working in {folder}", file=sys.stderr)
    # `Servers` ends by printing each server's log, and here there are many.
    with contextlib.redirect_stdout(io.StringIO()), Minio(folder) as minio, Servers(folder) as servers:
        history = run(minio.bucket(), servers, arguments.faults, arguments.seed, _progress)
    print(history.summary())
    broken = check(history)
    for rule, cases in broken.items():
        print(f"\n{rule} is broken {len(cases)} times:", *cases[:CASES_SHOWN], sep="\n  ")
    if broken:
        (folder / "history.pickle").write_bytes(pickle.dumps(history))
        print(f"\nThe history, the table and the servers' logs are in {folder}")
        return 1
    shutil.rmtree(folder)
    print(f"all {len(RULE_NAMES)} rules hold")
    if not (history.shared_commits() and history.upkeep_commits()):
        print("but the run lacks shared commits or commits of upkeep: give it more faults")
        return 1
    return 0


def _progress(history: History) -> None:
    if len(history.faults) % 50 == 0:
        print(f"{len(history.faults)} faults, {len(history.writes)} writes", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
