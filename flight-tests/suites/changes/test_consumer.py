"""docs/consumer.py, run as a program beside two replicas and pylance, all writing."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from harness.lake import bag, pairs
from harness.server import REPOSITORY
from harness.stamps import cut, iso
from harness.windows import SIGNS


class Consumer:
    """Keeps a copy of a table from the program's output. It holds only whole windows."""

    def __init__(self, table):
        self.table, self.copy, self.offset = table, Counter(), None

    def follow(self, server, done):
        """Runs the program from the last offset until `done`."""
        command = [sys.executable, REPOSITORY / "docs" / "consumer.py", server.uri, str(self.table)]
        command += ["--interval", "0.05", *(["--start", self.offset] if self.offset else [])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
            try:
                pending = []
                for record in map(json.loads, program.stdout):
                    if "offset" not in record:
                        pending.append(record)
                        continue
                    for row in pending:
                        self.copy[row["id"], row["v"]] += SIGNS[row["_change_type"]]
                    assert min(self.copy.values(), default=0) >= 0
                    pending, self.offset = [], record["offset"]
                    if done():
                        return
                raise AssertionError(f"the consumer ended with status {program.wait()}")
            finally:
                program.kill()


@pytest.mark.parametrize(("place", "stable"), [("local", False), ("s3", True)])
def test_the_copy_ends_equal_to_the_table(lake, background, place, stable):
    table = lake.table(pairs(range(10)), place, stable=stable)
    replicas = [lake.server, lake.serve()]
    consumer = Consumer(table)

    def through(sql, base):
        for n in range(6):
            sql.execute(f"INSERT INTO {table} VALUES ({base + n}, 0)")
            sql.execute(f"UPDATE {table} SET v = v + 1 WHERE id % 4 = {n % 4}")
            sql.execute(
                f"DELETE FROM {table} WHERE id = {base + n - 3}" if n != 3 else f"OPTIMIZE TABLE {table}"
            )

    def directly():
        for n in range(6):
            table.write(pairs([300 + n]))
            table.open().delete(f"id = {n}", conflict_retries=100)

    writers = []

    def start_writers_and_stop_half_way():
        if not writers:
            writers.extend(
                background.submit(through, s.connect(), 100 * n) for n, s in enumerate(replicas, 1)
            )
            writers.append(background.submit(directly))
        return table.version > 15 or all(writer.done() for writer in writers)

    consumer.follow(replicas[0], start_writers_and_stop_half_way)
    consumer.follow(replicas[1], lambda: all(writer.done() for writer in writers))
    for writer in writers:
        writer.result()
    finished = iso(cut())
    consumer.follow(replicas[0], lambda: consumer.offset >= finished)
    assert +consumer.copy == bag(table.open().to_table())


def test_it_retries_a_refused_window(lake):
    server, table = lake.serve(state_on_s3=True), lake.table(pairs([1]))
    consumer = Consumer(table)
    lake.proxy.on(path="/state/", when=lambda _: server.metric("window_refusals_total") == 0).fail(500)
    consumer.follow(server, lambda: True)
    assert server.metric("window_refusals_total", reason="TSO_RECOVERING") == 1
    assert consumer.copy == {(1, 10): 1}


def test_it_stops_when_its_history_is_gone(lake):
    table = lake.table(pairs([1]))
    start = iso(cut())
    table.write(pairs([2]), "overwrite")
    lake.sql.execute(f"VACUUM {table} RETAIN 0 HOURS")
    command = [
        sys.executable,
        REPOSITORY / "docs" / "consumer.py",
        lake.server.uri,
        str(table),
        "--start",
        start,
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "ERR_INCR_WINDOW_EXPIRED" in result.stderr
