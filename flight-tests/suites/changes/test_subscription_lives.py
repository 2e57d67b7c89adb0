"""What a subscription costs while it waits, and each way in which it ends."""

import time
from contextlib import ExitStack
from itertools import islice

import pytest
from lance_namespace import DeregisterTableRequest

from harness.credentials import SECRET, token
from harness.lake import pairs
from harness.namespace import Namespace
from harness.processes import listed, settle
from harness.subscription import Subscription
from harness.wait import wait_until


def idle(server, table, **options):
    """A subscription that has sent its first offset."""
    feed = Subscription(server.uri, f"SUBSCRIBE TO {table} FROM 'now'", **options)
    assert feed.step() == []
    return feed


def test_idle_ones_hold_no_turn_and_outlast_the_time_limit(lake):
    server = lake.serve({"limits": {"running": 1, "queued": 8}, "server": {"keepalive": "200ms"}})
    table = lake.table(pairs([1]))
    with ExitStack() as stack:
        feeds = [stack.enter_context(idle(server, table, headers={"query-timeout": "2"})) for _ in range(4)]
        settle(server, running=0, queued=0)
        wait_until(lambda: min(row["elapsed_ms"] for row in listed(server.sql)) > 2500, "the limit to pass")
        server.sql.execute(f"INSERT INTO {table} VALUES (2, 20)")
        assert [feed.changes("id") for feed in feeds] == [[("insert", 2)]] * 4
    wait_until(lambda: not listed(server.sql), "the list to empty")


def test_the_time_that_a_subscriber_takes_to_read_is_not_limited(lake):
    """The rows are more than the buffers on the way hold."""
    table, count = lake.name(), 100_000
    lake.sql.execute(f"CREATE TABLE {table} AS SELECT range, repeat('x', 1000) AS v FROM range({count})")
    reader = lake.server.connect_flight(headers={"query-timeout": "4"}).stream(f"SUBSCRIBE TO {table}")
    kinds = (kind for chunk in reader for kind in chunk.data["_change_type"].to_pylist())
    assert next(kinds) == "insert"
    time.sleep(5)
    assert list(islice(kinds, count)) == ["insert"] * (count - 1) + ["offset"]
    reader.cancel()


def test_a_commit_wakes_more_subscribers_than_may_queue(lake):
    server, table = lake.serve({"limits": {"running": 1, "queued": 1}}), lake.table(pairs([1]))
    with ExitStack() as stack:
        feeds = [stack.enter_context(idle(server, table)) for _ in range(12)]
        table.write(pairs([2]))
        assert [feed.changes("id") for feed in feeds] == [[("insert", 2)]] * 12


def test_the_subscribers_of_a_table_share_one_watcher(lake):
    """A table with one subscriber is the clock."""
    lonely, popular = lake.table(pairs([1]), "s3"), lake.table(pairs([1]), "s3")

    def requests(table):
        return len(lake.proxy.requests(path=f"/{table.name}[.]lance"))

    with ExitStack() as stack:
        for table in (lonely, *[popular] * 20):
            stack.enter_context(idle(lake.server, table))
        lake.proxy.forget()
        wait_until(lambda: requests(lonely) >= 3, "the watcher to look")
        assert requests(popular) <= 3 * requests(lonely)


def test_a_fault_of_storage_loses_nothing(lake):
    """The stream may ride it out or end. Either way the commit comes once."""
    table = lake.table(pairs([1]), "s3")
    with idle(lake.server, table) as feed:
        fault = lake.proxy.on(path=f"/{table.name}[.]lance").fail(503)
        fault.wait()
        table.write(pairs([2]))
        fault.release()
        try:
            assert feed.changes("id") == [("insert", 2)]
            return
        except OSError as error:
            assert "ERR_STORAGE" in str(error)
    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} FROM '{feed.offset}'") as feed:
        assert feed.changes("id") == [("insert", 2)]


def test_kill_query(lake):
    table = lake.table(pairs([1]))
    with idle(lake.server, table) as feed:
        [row] = [row for row in listed(lake.sql) if f"{table} " in row["statement"]]
        lake.sql.execute(f"KILL QUERY '{row['query_id']}'")
        assert feed.failure().name == "ERR_CANCELLED"


def test_it_needs_read_and_ends_with_its_token(lake):
    table = lake.table(pairs([1]))
    roles = {"reader": {"read": [str(table)]}, "writer": {"write": [str(table)]}}
    server = lake.serve({"auth": {"secret": SECRET, "roles": roles}})
    for role, status in (("writer", "PERMISSION_DENIED"), ("stranger", "NOT_FOUND")):
        assert server.connect(token=token(role)).fails(f"SUBSCRIBE TO {table}").status == status
    expiry = int(time.time()) + 4
    with idle(server, table, token=token("reader", exp=expiry)) as feed:
        assert feed.failure().name == "ERR_UNAUTHENTICATED"
        assert time.time() >= expiry - 1


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        ("ADD COLUMN w BIGINT", ["id", "v", "w"]),
        ("DROP COLUMN v", ["id"]),
        ("RENAME COLUMN v TO w", ["id", "w"]),
    ],
)
def test_other_columns_end_it_and_its_offset_goes_on_with_them(lake, change, columns):
    table = lake.table(pairs([1]))
    with idle(lake.server, table) as feed:
        lake.sql.execute(f"ALTER TABLE {table} {change}")
        lake.sql.execute(f"INSERT INTO {table} (id) VALUES (2)")
        assert feed.failure().name == "ERR_SCHEMA_CHANGED"
    for kind in ("MIN_DELTA", "DETAIL"):
        text = f"SUBSCRIBE TO {table} FROM '{feed.offset}' WITH (incrementType = '{kind}')"
        with Subscription(lake.server.uri, text) as resumed:
            assert resumed.schema.names[:-4] == columns
            assert resumed.changes("id") == [("insert", 2)]


def test_detail_resumes_from_before_a_change_of_columns(lake):
    table = lake.table(pairs([1]))
    with idle(lake.server, table) as feed:
        pass
    table.write(pairs([2]))
    lake.sql.execute(f"ALTER TABLE {table} RENAME COLUMN v TO w")
    lake.sql.execute(f"INSERT INTO {table} VALUES (3, 30)")
    text = f"SUBSCRIBE TO {table} FROM '{feed.offset}' WITH (incrementType = 'DETAIL')"
    with Subscription(lake.server.uri, text) as resumed:
        assert [resumed.changes("id", "w") for _ in range(2)] == [[("insert", 2, 20)], [("insert", 3, 30)]]


@pytest.mark.parametrize("place", ["local", "s3"])
@pytest.mark.parametrize("is_made_again", [False, True], ids=["dropped", "made again"])
def test_a_drop_ends_it(lake, place, is_made_again):
    table = lake.table(pairs([1]), place)
    with idle(lake.server, table) as feed:
        lake.sql.execute(f"DROP TABLE {table}")
        if is_made_again:
            table.write(pairs([1]), "create", enable_stable_row_ids=True)
        assert feed.failure().name in ("ERR_TABLE_NOT_FOUND", "ERR_INCR_WINDOW_EXPIRED")


@pytest.mark.parametrize("is_made_again", [False, True], ids=["deregistered", "made again"])
def test_it_ends_when_a_namespace_gives_up_the_name(serve, tmp_path, is_made_again):
    """The table's files stay as they are."""
    with Namespace(tmp_path) as namespace:
        namespace.create_namespace("a")
        namespace.write("a.t", pairs([1]))
        with idle(serve(config={"catalogs": {"rest": namespace.catalog()}}), "rest.a.t") as feed:
            namespace.write("a.t", pairs([2]), "append")
            assert feed.changes("id") == [("insert", 2)]
            time.sleep(1)  # Until it idles: each step is followed by one more lookup of the name.
            namespace.client.deregister_table(DeregisterTableRequest(id=["a", "t"]))
            if is_made_again:
                namespace.write("a.t", pairs([7]))
            assert feed.failure().name in ("ERR_TABLE_NOT_FOUND", "ERR_INCR_WINDOW_EXPIRED")


def test_a_shutdown_ends_it_without_waiting_for_the_grace(lake):
    server, table = lake.serve({"server": {"shutdown_grace": "1h"}}), lake.table(pairs([1]))
    with idle(server, table) as feed:
        assert server.stop() == 0
        failed = feed.failure()
    assert (failed.name, failed.status) == ("ERR_SHUTTING_DOWN", "UNAVAILABLE")
