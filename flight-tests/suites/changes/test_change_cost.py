"""The cost of a change read, counted in storage requests."""

import random
import re

import pyarrow as pa
import pytest

from harness.lake import pairs
from harness.stamps import cut
from harness.subscription import Subscription
from harness.windows import KINDS, between, window

UNCACHED = {"cache": {"decoded_bytes": 0}, "incremental": {"clock_margin_ms": 0}}


@pytest.fixture(scope="module")
def sql(module_lake):
    return module_lake.serve(UNCACHED, state_on_s3=True).sql


def data_reads(lake, sql, query):
    """The rows, and the requests that fetched data files for them."""
    lake.proxy.forget()
    return sql.rows(query), lake.proxy.requests("GET", r"\.lance/data/")


def fetched(requests):
    ranges = (re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["range"]) for request in requests)
    return sum(int(found[2]) - int(found[1]) + 1 for found in ranges)


@pytest.mark.parametrize("stable", [True, False])
def test_a_compaction_reads_no_data_file(lake, sql, stable):
    table = lake.table(pairs(range(8)), "s3", stable=stable, max_rows_per_file=2)
    table.open().delete("id = 3")
    table.open().optimize.compact_files()
    table.open().create_scalar_index("id", "BTREE")
    for kind in KINDS:
        assert data_reads(lake, sql, f"SELECT * FROM {between(table, 2, None, kind)}") == ([], [])


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
def test_only_the_files_that_changed_are_read(lake, sql, kind):
    table = lake.table(pairs(range(40)), "s3", max_rows_per_file=4)
    table.open().update({"v": "0"}, "id = 5")
    table.write(pairs([99]))
    rows, requests = data_reads(lake, sql, f"SELECT id FROM {between(table, 1, None, kind)} ORDER BY id")
    assert rows == [(5,), (5,), (99,)]
    assert len({request.path for request in requests}) == 3


def test_a_change_beside_a_compaction_does_not_read_the_table(lake, sql):
    noise = random.Random(1)
    data = pa.table({"id": range(2000), "payload": [noise.randbytes(1000) for _ in range(2000)]})
    table = lake.table(data, "s3", max_rows_per_file=500)
    table.open().delete("id = 5")
    table.open().optimize.compact_files()
    for kind in "MIN_DELTA", "DETAIL":
        rows, requests = data_reads(lake, sql, f"SELECT id, payload FROM {between(table, 1, None, kind)}")
        assert rows == [(5, data["payload"][5].as_py())]
        assert fetched(requests) < data.nbytes / 4, kind


@pytest.mark.parametrize("kind", KINDS)
def test_projections_and_filters_are_pushed_down(lake, sql, kind):
    noise = random.Random(1)
    data = pa.table({"id": range(2000), "payload": [noise.randbytes(2000) for _ in range(2000)]})
    table = lake.table(data[:1], "s3")
    table.write(data[1:])
    relation = between(table, 1, 2, kind)
    for query, count in (f"SELECT id FROM {relation}", 1999), (f"SELECT * FROM {relation} WHERE id = 7", 1):
        rows, requests = data_reads(lake, sql, query)
        assert len(rows) == count
        assert fetched(requests) < data.nbytes / 4, query


def test_a_sealed_window_writes_nothing_and_an_empty_one_reads_no_data(lake, sql):
    table = lake.table(pairs([1]), "s3")
    start, end = cut(), cut()
    sql.query(f"SELECT * FROM {window(table, None, end)}")
    assert data_reads(lake, sql, f"SELECT * FROM {window(table, start, end)}") == ([], [])
    assert lake.proxy.requests("PUT|POST|DELETE") == []


def test_finding_a_seal_takes_a_logarithmic_number_of_requests(lake, sql):
    table, ends = lake.table(pairs([0])), [cut()]
    for poll in range(1, 129):
        if poll == 40:
            table.write(pairs([40]))
        ends.append(cut())
        lake.proxy.forget()
        sql.query(f"SELECT id FROM {window(table, *ends[-2:])}")
        assert len(lake.proxy.requests()) <= (8 if poll > 1 else 30), (
            "a poll costs the same however many came before"
        )

    newcomer = lake.serve(UNCACHED, state_on_s3=True).sql
    lake.proxy.forget()
    assert newcomer.column(f"SELECT id FROM {window(table, ends[20], ends[90])}") == [40]
    # One search for the last seal and one for each bound, at up to twice log2(128) each.
    assert len(lake.proxy.requests()) <= 3 * 2 * 7 + 3
    assert lake.proxy.requests("GET", "list-type") == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_subscriber_that_is_behind_does_not_look_the_table_up_for_each_commit(lake, sql, kind):
    commits, table = 70, lake.table(pairs([0]), "s3")
    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} FROM 'now'") as feed:
        feed.step()
    for key in range(1, commits + 1):
        table.write(pairs([key]))
    lake.proxy.forget()
    text = f"SUBSCRIBE TO {table} FROM '{feed.offset}' WITH (incrementType = '{kind}')"
    with Subscription(lake.server.uri, text) as feed:
        assert [feed.changes("id") for _ in range(commits)] == [[("insert", n + 1)] for n in range(commits)]
    requests = lake.proxy.requests(path=f"/{table.name}[.]lance")
    assert len(requests) <= 5 * commits
    assert sum("list-type" in request.path for request in requests) < commits / 2


def test_a_subscriber_that_is_behind_traces_replaced_columns_once(lake):
    commits, table = 40, lake.table(pairs([0]), "s3")
    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} FROM 'now'") as feed:
        feed.step()
    for key in range(1, commits + 1):
        table.write(pairs([key]))
    lake.sql.execute(f"ALTER TABLE {table} RENAME COLUMN v TO w")
    lake.sql.execute(f"ALTER TABLE {table} ALTER COLUMN w TYPE INT")
    lake.proxy.forget()
    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} FROM '{feed.offset}'") as feed:
        found = [feed.changes("w") for _ in range(commits)]
    assert found == [[("insert", 10 * key)] for key in range(1, commits + 1)]
    assert len(lake.proxy.requests(path=f"/{table.name}[.]lance")) <= 10 * commits
