"""docs/consumer.py, run as a program beside two replicas and pylance, all writing."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from harness.lake import bag, pairs
from harness.server import REPOSITORY
from harness.stamps import cut, iso
from harness.wait import free_port
from harness.windows import SIGNS

PROGRAM = [sys.executable, REPOSITORY / "docs" / "consumer.py"]


class Consumer:
    """Keeps a copy of a table from the program's output. It holds only whole commits."""

    def __init__(self, table, offset=None):
        self.table, self.copy, self.offset = table, Counter(), offset

    @contextmanager
    def running(self, server):
        """Runs the program from the last offset."""
        command = [*PROGRAM, server.uri, str(self.table), "--interval", "0.05"]
        command += ["--start", self.offset] if self.offset else []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as self._program:
            try:
                yield
            finally:
                self._program.kill()

    def read_until(self, done):
        pending = []
        for record in map(json.loads, self._program.stdout):
            if "offset" not in record:
                assert list(record)[-3:] == ["_change_type", "_commit_version", "_commit_timestamp"]
                pending.append(record)
                continue
            for row in pending:
                self.copy[row["id"], row["v"]] += SIGNS[row["_change_type"]]
            assert min(self.copy.values(), default=0) >= 0
            pending, self.offset = [], record["offset"]
            if done():
                return
        raise AssertionError(f"the consumer ended with status {self._program.wait()}")

    def read_to(self, id):
        self.read_until(lambda: self.copy[id, 10 * id])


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

    with consumer.running(replicas[0]):
        consumer.read_to(0)
        writers = [background.submit(through, s.connect(), 100 * n) for n, s in enumerate(replicas, 1)]
        writers.append(background.submit(directly))
        consumer.read_until(lambda: table.version > 15)
    with consumer.running(replicas[1]):
        for writer in writers:
            writer.result()
        table.write(pairs([-1]))
        consumer.read_to(-1)
    assert +consumer.copy == bag(table.open().to_table())


def test_it_goes_on_after_a_shutdown_a_crash_and_a_new_column(lake):
    address, table = f"127.0.0.1:{free_port()}", lake.table(pairs([0]))
    server, consumer = lake.serve(listen=address), Consumer(table)
    with consumer.running(server):
        consumer.read_to(0)
        for id, end in enumerate(("stop", "kill"), 1):
            getattr(server, end)()
            table.write(pairs([id]))
            server = lake.serve(listen=address)
            consumer.read_to(id)
        server.sql.execute(f"ALTER TABLE {table} ADD COLUMN w BIGINT")
        server.sql.execute(f"INSERT INTO {table} VALUES (3, 30, 0)")
        consumer.read_to(3)
    assert +consumer.copy == bag(pairs(range(4)))


def test_it_starts_from_a_time_and_retries_when_storage_fails(lake):
    table = lake.table(pairs([1]), "s3")
    consumer = Consumer(table, iso(cut()))
    table.write(pairs([2]))
    fault = lake.proxy.on(path=f"/{table.name}[.]lance/data/", times=8).fail(500)
    with consumer.running(lake.server):
        consumer.read_to(2)
    assert (bool(fault.hits), +consumer.copy) == (True, {(2, 20): 1})


def test_it_stops_when_its_history_is_gone(lake):
    table = lake.table(pairs([1]))
    start = iso(cut())
    table.write(pairs([2]), "overwrite")
    lake.sql.execute(f"VACUUM {table} RETAIN 0 HOURS")
    command = [*PROGRAM, lake.server.uri, str(table), "--start", start]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "ERR_INCR_WINDOW_EXPIRED" in result.stderr
