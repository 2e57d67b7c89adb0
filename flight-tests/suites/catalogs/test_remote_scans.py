"""Scans of an object store read narrow columns in long runs, and give the rows that pylance gives."""

import os

import lance
import numpy as np
import pyarrow as pa
import pytest

from harness.proxy import Proxy

ROWS = 1_100_000
ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]


@pytest.fixture(scope="module")
def remote(minio, serve_module):
    bucket = minio.bucket()
    ids = np.arange(ROWS)
    rows = pa.table({"id": ids, "k": ids // 10_000 % 3, "label": pa.array(ids % 1000).cast(pa.string())})
    table = lance.write_dataset(rows, bucket.uri("t.lance"), storage_options=bucket.storage())
    table.delete("id % 1001 = 0 OR (id >= 520000 AND id < 540000)")
    with Proxy(minio.endpoint) as proxy:
        config = {"catalogs": {"lance": bucket.catalog("", proxy.endpoint)}, "cache": {"decoded_bytes": 0}}
        yield serve_module(config=config, wrapper=ONE_CORE), table, proxy


@pytest.mark.parametrize("where", ["true", "k = 1", "id % 5000 = 1", "label = '7'"])
@pytest.mark.parametrize("columns", [["id"], ["label", "id"]])
def test_the_rows_are_those_of_pylance(remote, columns, where):
    server, table, _ = remote
    got = server.flight.get(f"SELECT {', '.join(columns)} FROM t WHERE {where}")
    assert got.columns == table.to_table(columns, filter=where).columns


def test_a_narrow_column_takes_one_request_for_half_a_million_rows(remote):
    server, table, proxy = remote
    # The first read fetches the files' own metadata too.
    server.flight.get("SELECT max(id) FROM t FOR VERSION AS OF 1")
    proxy.forget()
    assert server.flight.get("SELECT sum(id) FROM t FOR VERSION AS OF 1")[0][0].as_py() == sum(range(ROWS))
    # Two for the first fragment, one for the rest.
    assert len(table.get_fragments()) == 2
    assert len(proxy.requests("GET", "/data/")) == 3
