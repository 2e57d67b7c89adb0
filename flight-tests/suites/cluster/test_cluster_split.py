"""How a query is shared out: by fragment, evenly, the same way each time, and only when it is large."""

import re

import pyarrow as pa
import pytest

from harness.lake import pairs, tuples
from harness.minio import Bucket
from harness.server import Servers
from harness.stamps import cut
from harness.wait import wait_until
from harness.windows import KINDS, Oracle, between, events, window
from suites.cluster import tables
from suites.cluster.tables import FRAGMENTS, RIGHT_TOTALS, TOTALS, WIDE
from suites.cluster.trio import Trio


def test_explain_analyze_shows_the_split(trio: Trio) -> None:
    plan = trio.sql().explain("ANALYZE SELECT id % 7, sum(v) FROM wide GROUP BY 1")
    for part in ("DistributedExec", "tasks=3", "NetworkShuffleExec", "output_rows="):
        assert part in plan


def test_each_worker_reads_about_a_third(trio: Trio, warehouse: Bucket) -> None:
    """The bounds are over four standard deviations of a fair hash away."""
    tables.write(warehouse, "crumbs", WIDE, 120)
    assert trio.sql().rows(TOTALS.replace("wide", "crumbs")) == RIGHT_TOTALS
    assert sum(map(len, trio.files_read())) == 120
    read = trio.bytes_read()
    assert all(0.14 < share / sum(read) < 0.53 for share in read), read


def test_a_new_worker_takes_its_share_and_moves_no_other_fragment(serve: Servers, warehouse: Bucket) -> None:
    with Trio(serve, warehouse) as trio:
        trio.replicas[1].kill()
        assert trio.sql().rows(TOTALS) == RIGHT_TOTALS
        before = trio.files_read()
        trio.start(1)

        def shares() -> list[set[str]] | None:
            trio.forget()
            assert trio.sql().rows(TOTALS) == RIGHT_TOTALS
            return trio.files_read() if trio.files_read()[1] else None

        first, taken, last = wait_until(shares, "the new worker to be used")
        assert (first, last) == (before[0] - taken, before[2] - taken)


def test_a_fragment_goes_to_the_same_worker_whoever_is_asked_and_whatever_is_added(
    trio: Trio, warehouse: Bucket
) -> None:
    table = tables.write(warehouse, "growing", WIDE, FRAGMENTS)
    trio.sql(0).query("SELECT sum(v) FROM growing")
    shares = trio.files_read()
    assert all(shares)
    for asked in (1, 2):
        table.write(WIDE.slice(0, 4000))
        trio.forget()
        trio.sql(asked).query("SELECT id % 3, max(v) FROM growing GROUP BY 1")
        assert [files & set().union(*shares) for files in trio.files_read()] == shares


def test_every_worker_reads_the_pinned_snapshot(trio: Trio, warehouse: Bucket) -> None:
    table = tables.write(warehouse, "moving", WIDE, FRAGMENTS)
    ticket = trio.flight().ticket(TOTALS.replace("wide", "moving"))
    table.open().delete("id % 2 = 0")
    table.write(pairs([1]), "overwrite")
    trio.forget()
    assert tuples(trio.flight(1).get(ticket)) == RIGHT_TOTALS
    assert all(trio.files_read())


def test_workers_share_the_statements_time_and_zone(trio: Trio) -> None:
    client = trio.flight(headers={"time-zone": "+05:00"})
    found = client.query(
        "SELECT DISTINCT CASE WHEN v >= 0 THEN now() END = now(), "
        "to_unixtime(to_timestamp(concat('1970-01-01 00:00:0', v - v))) FROM wide"
    )
    assert tuples(found) == [(True, -5 * 3600)]


@pytest.mark.parametrize("stable", [True, False], ids=["stable", "unstable"])
def test_change_reads_are_split_and_right(trio: Trio, warehouse: Bucket, stable: bool) -> None:
    table = tables.write(warehouse, f"changing_{stable}".lower(), WIDE.slice(0, 6000), 6, stable=stable)
    start = cut()
    table.open().delete("id % 10 = 0")
    table.open().update({"v": "v + 1"}, "id % 10 = 1")
    table.write(WIDE.slice(6000, 3000), max_rows_per_file=250)
    sql, oracle = trio.sql(), Oracle(table, 4)
    for kind in KINDS:
        trio.forget()
        found = sql.query(f"SELECT * FROM {between(table, 1, 4, kind)} ORDER BY id")
        assert events(found) == oracle.expected(1, kind)
        assert found["id"].to_pylist() == sorted(found["id"].to_pylist())
        assert kind == "MIN_DELTA" or sum(map(bool, trio.files_read())) > 1
    assert events(sql.query(f"SELECT * FROM {window(table, start, cut())} ORDER BY id")) == oracle.expected(
        1, "DETAIL"
    )


@pytest.mark.parametrize("source", ["wide", "wide@incr()"])
def test_a_read_that_only_streams_stays_local(trio: Trio, source: str) -> None:
    found = trio.sql().column(f"SELECT id FROM {source} WHERE id % 1000 = 0")
    assert sorted(found) == list(range(0, len(WIDE), 1000))
    assert list(map(bool, trio.files_read())) == [True, False, False]


@pytest.mark.parametrize("source", ["wide", "wide@incr()"])
@pytest.mark.parametrize(
    ("query", "right"),
    [
        ("SELECT count(*) FROM (SELECT row_number() OVER () AS n FROM {}) WHERE n = 1", 1),
        ("SELECT count(*) FROM (SELECT rank() OVER (ORDER BY id) AS n FROM {}) WHERE n = 1", 1),
        ("SELECT count(*) FROM (SELECT id FROM {} ORDER BY v LIMIT 5) WHERE id >= 0", 5),
        ("SELECT count(*) FROM (SELECT id FROM {} OFFSET 10) WHERE id >= 0", len(WIDE) - 10),
        ("SELECT count(*) FROM small s LEFT JOIN {} w ON w.id + 3 < s.id", 40),
    ],
    ids=["numbering", "rank", "top", "offset", "loop-join"],
)
def test_what_needs_one_partition_sees_all_shares(trio: Trio, source: str, query: str, right: int) -> None:
    assert trio.sql().value(query.format(source)) == right


def test_a_write_from_a_large_scan_commits_once(trio: Trio) -> None:
    sql = trio.sql()
    sql.execute("CREATE TABLE copied AS SELECT * FROM wide")
    assert sql.rows(TOTALS.replace("wide", "copied")) == RIGHT_TOTALS
    assert sql.column("SELECT version FROM lance_versions('copied')") == [1]


@pytest.mark.parametrize("value", ["v / (id - id)", "split_part('a', 'b', id - id)"])
def test_an_error_on_a_worker_keeps_its_name(trio: Trio, value: str) -> None:
    failed = trio.sql().fails(f"SELECT max({value}) FROM wide")
    assert failed.name == "ERR_INVALID_ARGUMENT"
    assert "zero" in failed.message


@pytest.mark.parametrize("word", ["task", "URL", "channel", "Worker::execute_task timed-out"])
def test_a_callers_word_is_no_lost_worker(trio: Trio, word: str) -> None:
    sql = f"SELECT max(to_date('{word}' || CAST(id AS TEXT), '%Y-%m-%d')) FROM wide"
    assert "DistributedExec" in trio.sql().explain(sql)
    failed = trio.sql().fails(sql)
    assert (failed.name, word in failed.message) == ("ERR_INVALID_ARGUMENT", True)


def test_a_query_takes_as_many_workers_as_its_size_warrants(serve: Servers, warehouse: Bucket) -> None:
    tables.write(warehouse, "wider", pa.concat_tables([WIDE] * 4), FRAGMENTS)
    with Trio(serve, warehouse, min_bytes="350KiB") as trio:
        sql = trio.sql()
        assert sql.value("SELECT sum(v) FROM small") == 660
        assert [bool(proxy.requests(path="small")) for proxy in trio.proxies] == [True, False, False]
        assert "DistributedExec" not in sql.explain("SELECT sum(v) FROM small")
        for table, workers in (("wide", 2), ("wider", 3)):
            query = TOTALS.replace("wide", table)
            assert max(map(int, re.findall(r"tasks=(\d+)", sql.explain(query)))) == workers
            trio.forget()
            sql.query(query)
            assert sum(map(bool, trio.files_read())) == workers


def test_without_a_cluster_nothing_is_split(serve: Servers, warehouse: Bucket) -> None:
    sql = serve(config={"catalogs": {"lance": warehouse.catalog()}}).sql
    assert "DistributedExec" not in sql.explain(f"ANALYZE {TOTALS}")
