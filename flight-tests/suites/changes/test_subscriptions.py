"""What `SUBSCRIBE` sends, and that an offset resumes it on any replica with no gap and no repeat."""

from collections import Counter

import pyarrow as pa
import pytest

from harness.lake import PLACES, bag, pairs
from harness.stamps import cut, iso
from harness.subscription import Subscription
from harness.windows import KINDS, Oracle

ADDED = ["_change_type", "_commit_version", "_commit_timestamp", "_offset"]
WRITES = [
    "INSERT INTO {} VALUES (3, 30), (4, 40)",
    "UPDATE {} SET v = v + 1 WHERE id IN (1, 3)",
    "DELETE FROM {} WHERE id IN (2, 4)",
]


@pytest.fixture(scope="module")
def other(module_lake):
    return module_lake.serve()


def subscribe(server, table, clauses="", **options):
    return Subscription(server.uri, f"SUBSCRIBE TO {table} {clauses}", **options)


def events(rows):
    return Counter((row["id"], row["v"], row["_change_type"], row["_commit_version"]) for row in rows)


def next_events(feed):
    while not (rows := feed.step()):
        pass
    return events(rows)


def offset_now(server, table):
    with subscribe(server, table, "FROM 'now'") as feed:
        assert feed.step() == []
        return feed.offset


@pytest.mark.parametrize("place", PLACES)
def test_the_table_and_then_each_writers_commits(lake, other, place):
    table = lake.table(pairs([1, 2]), place)
    with subscribe(lake.server, table, by_info=True) as feed:
        assert feed.schema.names == ["id", "v", *ADDED]
        assert events(feed.step()) == {(1, 10, "insert", 1): 1, (2, 20, "insert", 1): 1}
        lake.sql.execute(f"INSERT INTO {table} VALUES (3, 30)")
        assert feed.changes("id") == [("insert", 3)]
        other.sql.execute(f"UPDATE {table} SET v = 0 WHERE id = 1")
        assert feed.changes("id", "v") == [("update_after", 1, 0), ("update_before", 1, 10)]
        table.write(pairs([4]))
        assert feed.changes("id") == [("insert", 4)]


@pytest.mark.parametrize("stable", [True, False], ids=["stable", "unstable"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_live_and_from_an_offset(lake, other, kind, stable):
    table, option = lake.table(pairs([1, 2]), stable=stable), f"WITH (incrementType = '{kind}')"
    start, steps = offset_now(lake.server, table), []
    with subscribe(lake.server, table, f"{option} FROM '{start}'") as feed:
        for version, write in enumerate(WRITES, 1):
            lake.sql.execute(write.format(table))
            if wanted := Oracle(table, version + 1).expected(version, kind):
                assert next_events(feed) == wanted
                steps.append(wanted)
    with subscribe(other, table, f"FROM '{start}' {option}") as feed:
        assert [next_events(feed) for _ in steps] == steps


def test_only_the_net_change_gets_past_versions_that_are_gone(lake):
    table = lake.table(pairs([1, 2]))
    start = f"FROM '{offset_now(lake.server, table)}'"
    for statement in ["ALTER TABLE {} CREATE TAG kept", *WRITES, "VACUUM {} RETAIN 0 HOURS"]:
        lake.sql.execute(statement.format(table))
    assert table.versions == [1, 4]
    with subscribe(lake.server, table, start) as feed:
        assert next_events(feed) == Oracle(table, 4).expected(1, "MIN_DELTA")
    with subscribe(lake.server, table, f"{start} WITH (incrementType = 'DETAIL')") as feed:
        assert feed.failure().name == "ERR_INCR_WINDOW_EXPIRED"


@pytest.mark.parametrize("kind", KINDS)
def test_without_an_offset_every_kind_starts_with_the_table_as_it_is(lake, kind):
    table = lake.table(pairs([1, 2]))
    table.open().delete("id = 1")
    with subscribe(lake.server, table, f"WITH (incrementType = '{kind}')") as feed:
        assert [(row["_change_type"], row["id"]) for row in feed.step()] == [("insert", 2)]


def test_an_empty_table_gives_an_offset_and_every_column_may_be_null(lake):
    table = lake.name()
    lake.sql.execute(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, vec FLOAT[2] NOT NULL, p STRUCT<a INT>)")
    with subscribe(lake.server, table) as feed:
        assert feed.step() == []
        assert all(feed.schema.field(name).nullable for name in ("id", "vec", "p"))
        lake.sql.execute(f"INSERT INTO {table} VALUES (1, [1, 2], {{'a': 3}})")
        assert feed.changes("id", "vec", "p") == [("insert", 1, [1, 2], {"a": 3})]


@pytest.mark.parametrize(
    "clauses",
    [
        "(v) FROM 'now' WITH (incrementType = 'DETAIL') WHERE id > 3 AND _change_type <> 'delete'",
        "(v) WHERE id > 3 AND _change_type <> 'delete' WITH (incrementType = 'DETAIL') FROM 'now';",
    ],
)
def test_columns_and_a_condition(lake, clauses):
    table = lake.table(pairs([1, 5]))
    with subscribe(lake.server, table, clauses) as feed:
        assert (feed.schema.names, feed.step()) == (["v", *ADDED], [])
        table.write(pairs([2]))
        table.open().delete("id = 5")
        table.write(pairs([3, 4]))
        assert feed.changes("v") == [("insert", 40)]


def test_a_commit_that_is_filtered_out_still_moves_the_offset(lake):
    """Or a consumer of a rare value would keep an offset until it expires."""
    table = lake.table(pairs([1]))
    with subscribe(lake.server, table, "WHERE id < 0") as feed:
        assert feed.step() == []
        first = feed.offset
        table.write(pairs([2]))
        assert (feed.step(), feed.offset != first) == ([], True)


def test_from_a_time(lake):
    table = lake.table(pairs([1]))
    moment = iso(cut())
    table.write(pairs([2]))
    for text in (moment, moment.replace("T", " ").removesuffix("+00:00")):
        with subscribe(lake.server, table, f"FROM '{text}'") as feed:
            assert feed.changes("id") == [("insert", 2)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_before_the_table", [False, True], ids=["later", "before the table"])
def test_from_a_time_each_commit_has_its_offset(lake, kind, is_before_the_table):
    table = lake.table(pairs([1]))
    moment = "2020-01-01" if is_before_the_table else iso(cut())
    for id in (2, 3, 4):
        table.write(pairs([id]))
    steps = [[2], [3], [4]]
    if is_before_the_table:
        steps = [[1, 2, 3, 4]] if kind == "MIN_DELTA" else [[1], *steps]
    with subscribe(lake.server, table, f"FROM '{moment}' WITH (incrementType = '{kind}')") as feed:
        for ids in steps:
            assert feed.changes("id") == [("insert", id) for id in ids]
        table.write(pairs([5]))
        assert feed.changes("id") == [("insert", 5)]


def test_compaction_is_no_change(lake):
    table = lake.table(pairs([1, 2]), stable=False, max_rows_per_file=1)
    with subscribe(lake.server, table, "FROM 'now' WITH (incrementType = 'DETAIL')") as feed:
        feed.step()
        lake.sql.execute(f"OPTIMIZE TABLE {table}")
        assert table.version > 1
        table.write(pairs([3]))
        assert feed.changes("id") == [("insert", 3)]


def test_stock_adbc_with_parameters(lake):
    table = lake.table(pairs([1]))
    start = offset_now(lake.server, table)
    with lake.server.connect().connection.cursor() as cursor:
        cursor.execute(f"SUBSCRIBE TO {table} FROM ? WHERE id > ?", (start, 2))
        rows = (row for batch in cursor.fetch_record_batch() for row in batch.to_pylist())
        for id in (3, 4):
            table.write(pairs([2, id]))
            assert next(row for row in rows if row["_offset"] is None)["id"] == id
            assert next(rows)["_change_type"] == "offset"


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
def test_moving_between_replicas_at_each_offset_loses_and_repeats_nothing(lake, other, background, kind):
    table, copy = lake.table(pairs(range(6))), Counter()
    replicas = [lake.server, other]

    def write(sql, base):
        for n in range(4):
            sql.execute(f"INSERT INTO {table} VALUES ({base + n}, 0)")
            sql.execute(f"UPDATE {table} SET v = v + 1 WHERE id % 3 = {n % 3}")

    def write_all():
        for writer in [background.submit(write, s.connect(), 100 * n) for n, s in enumerate(replicas, 1)]:
            writer.result()
        table.write(pairs([-1]))

    start, writers = "", None
    while not copy[-1, -10]:
        replicas.reverse()
        with subscribe(replicas[0], table, f"{start} WITH (incrementType = '{kind}')") as feed:
            while f"FROM '{feed.offset}'" in (start, "FROM 'None'"):
                feed.replay(copy, "id", "v")
            start = f"FROM '{feed.offset}'"
        writers = writers or background.submit(write_all)
    assert +copy == bag(table.open().to_table())


def test_a_large_commit_comes_whole_before_its_offset(lake):
    table = lake.table(pairs([-1]))
    with subscribe(lake.server, table, "(id) FROM 'now'") as feed:
        feed.step()
        table.write(pairs(range(20_000)), max_rows_per_file=5000)
        assert feed.changes("id") == [("insert", id) for id in range(20_000)]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("SUBSCRIBE TO no_such_table", "ERR_TABLE_NOT_FOUND"),
        ("SUBSCRIBE TO {}@branch(none)", "ERR_SNAPSHOT_NOT_FOUND"),
        ("SUBSCRIBE TO {} (nothing)", "ERR_INVALID_ARGUMENT"),
        ("SUBSCRIBE TO {} WHERE nothing = 1", "ERR_INVALID_ARGUMENT"),
        ("SUBSCRIBE TO {} WITH (incrementType = 'ALL')", "ERR_INVALID_ARGUMENT"),
        ("SUBSCRIBE TO {} WITH (colour = 'red')", "ERR_INVALID_ARGUMENT"),
        ("SUBSCRIBE TO {} FROM ''", "ERR_INVALID_ARGUMENT"),
        ("SUBSCRIBE TO {} FROM 'nonsense'", "ERR_INVALID_ARGUMENT"),
        ("SUBSCRIBE TO {} FROM 'now' FROM 'now'", "ERR_SYNTAX"),
        ("SUBSCRIBE TO {} ORDER BY id", "ERR_SYNTAX"),
        ("SUBSCRIBE TO", "ERR_SYNTAX"),
    ],
)
def test_a_wrong_statement_is_refused(lake, text, name):
    assert refusal(lake.server, text.format(lake.table(pairs([1])))).startswith(name)


def refusal(server, text):
    with pytest.raises(pa.ArrowException) as caught, Subscription(server.uri, text) as feed:
        feed.step()
    message = str(caught.value)
    return message[message.find("ERR_") :]


def test_an_offset_that_is_damaged_or_from_elsewhere_is_refused(lake):
    table, stranger = lake.table(pairs([1])), lake.table(pairs([1]))
    offset = offset_now(lake.server, table)
    for damaged in (offset[:-3], offset[: len(offset) // 2], offset + "!"):
        assert refusal(lake.server, f"SUBSCRIBE TO {table} FROM '{damaged}'").startswith(
            "ERR_INVALID_ARGUMENT"
        )
    assert refusal(lake.server, f"SUBSCRIBE TO {stranger} FROM '{offset}'").startswith(
        ("ERR_INVALID_ARGUMENT", "ERR_INCR_WINDOW_EXPIRED")
    )


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM {}", "VACUUM {} RETAIN 0 HOURS"],
        ["DROP TABLE {}", "CREATE TABLE {} AS SELECT 1::BIGINT AS id, 10::BIGINT AS v"],
    ],
    ids=["vacuumed", "made again"],
)
def test_an_offset_expires_with_its_version(lake, other, statements):
    table = lake.table(pairs([1]))
    offset = offset_now(lake.server, table)
    for statement in statements:
        lake.sql.execute(statement.format(table))
    for server in (lake.server, other):
        assert refusal(server, f"SUBSCRIBE TO {table} FROM '{offset}'").startswith("ERR_INCR_WINDOW_EXPIRED")
