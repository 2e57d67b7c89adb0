"""A join that finds no pair gives no batch, and must still stop when its statement ends."""

import os
import time
from pathlib import Path

import lance
import pytest

from harness.lake import pairs
from harness.wait import wait_until

QUERIES = [
    "SELECT count(*) FROM t a JOIN t b ON a.v + b.v = 7",
    "SELECT count(b.id) FROM t a LEFT JOIN t b ON a.v + b.v = 7",
    "SELECT count(*) FROM t a FULL JOIN t b ON a.v + b.v = 7",
    "SELECT count(*) FROM t a WHERE EXISTS (FROM t b WHERE a.v + b.v = 7)",
    "SELECT count(*) FROM t a WHERE NOT EXISTS (FROM t b WHERE a.v + b.v = 7)",
    # Every row has the same key.
    "SELECT count(*) FROM t a JOIN t b ON a.v % 10 = b.v % 10 AND a.v + b.v = 7",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    lance.write_dataset(pairs(range(1_000_000)), folder / "t.lance")
    return folder


def processor_seconds(server):
    fields = Path(f"/proc/{server.pid}/stat").read_text().rsplit(") ", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("sql", QUERIES)
def test_the_work_ends_with_the_timeout(serve, folder, sql):
    server = serve(folder)
    assert server.connect(headers={"query-timeout": "2"}).fails(sql).name == "ERR_TIMEOUT"
    at_the_timeout = processor_seconds(server)

    def rests():
        before = processor_seconds(server)
        time.sleep(1)
        after = processor_seconds(server)
        assert after - at_the_timeout < 5
        return after - before < 0.05

    wait_until(rests, "the server to rest")
