"""A user who only looks up keys, in a process of its own so that it never waits for the caller's GIL.

For each line that it is sent, the process prints its lookups since the line before.
"""

import json
import random
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import lance
import pyarrow as pa
from pyarrow import flight

from harness.client import Failure
from harness.lake import pairs

KEYS = 100_000
DEADLINE_SECONDS = 2


class Lookups(NamedTuple):
    seconds: list[float]
    problems: list[str]


def write_keys(warehouse: Path) -> None:
    """The table `t` that it reads: pairs, with an index on `id`."""
    lance.write_dataset(pairs(range(KEYS)), warehouse / "t.lance").create_scalar_index("id", "BTREE")


class Bystander:
    def __init__(self, uri: str, token: str, pause: float) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "harness.bystander", uri, token, str(pause)],
            cwd=Path(__file__).parent.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.take()  # The first lookup connects and opens the table.

    def take(self) -> Lookups:
        """The lookups since the last call. It waits for the one under way, so there is at least one."""
        assert self._process.stdin and self._process.stdout
        print(file=self._process.stdin, flush=True)
        return Lookups(*json.loads(self._process.stdout.readline()))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _look_up(uri: str, token: str, pause: float) -> None:
    client, rng, lookups = flight.FlightClient(uri), random.Random(1), Lookups([], [])
    options = flight.FlightCallOptions(
        DEADLINE_SECONDS, headers=[(b"authorization", f"Bearer {token}".encode())]
    )
    while True:
        id, start = rng.randrange(KEYS), time.perf_counter()
        try:
            found = client.do_get(flight.Ticket(f"SELECT v FROM t WHERE id = {id}"), options).read_all()
            if found["v"].to_pylist() != [10 * id]:
                lookups.problems.append(f"a wrong answer for the key {id}")
        except pa.ArrowException as error:
            lookups.problems.append(Failure.of(error).message)
        lookups.seconds.append(time.perf_counter() - start)
        if select.select([sys.stdin], [], [], pause)[0]:
            if not sys.stdin.readline():
                return  # The caller has ended, however that happened.
            print(json.dumps(lookups), flush=True)
            lookups = Lookups([], [])


if __name__ == "__main__":
    _look_up(sys.argv[1], sys.argv[2], float(sys.argv[3]))
