"""Writers that meet: each statement acts as if it had run alone, and no update is lost."""

import threading

import pyarrow as pa
import pytest

from harness.lake import PLACES, pairs
from harness.processes import listed
from harness.wait import wait_until

UPSERT = (
    "MERGE INTO {t} t USING (SELECT 5 AS id) s ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET v = t.v + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)"
)
BUMP = "UPDATE {t} SET v = v + 1 WHERE id = 1"
RIVALS = {
    "append": lambda table: table.write(pairs([5])),
    "update": lambda table: table.open().update({"v": "v + 100"}, "id = 1"),
    "update a neighbour": lambda table: table.open().update({"v": "v + 100"}, "id = 2"),
    "delete": lambda table: table.open().delete("id = 1"),
    "delete a neighbour": lambda table: table.open().delete("id = 2"),
    "upsert": lambda table: table.open().merge_insert("id").when_not_matched_insert_all().execute(pairs([5])),
    "overwrite": lambda table: table.write(pairs([1], 7), "overwrite"),
    "compact": lambda table: table.open().optimize.compact_files(),
    "drop a column": lambda table: table.open().drop_columns(["v"]),
    "add a column": lambda table: table.open().add_columns({"w": "id * 2"}),
}


def hold_commit(lake, table):
    return lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()


@pytest.mark.parametrize(
    ("statement", "rival", "count", "rows"),
    [
        (BUMP, "update", 1, [(1, 111), (2, 20), (3, 30)]),
        (BUMP, "update a neighbour", 1, [(1, 11), (2, 120), (3, 30)]),
        (BUMP, "delete", 0, [(2, 20), (3, 30)]),
        (BUMP, "delete a neighbour", 1, [(1, 11), (3, 30)]),
        (BUMP, "append", 1, [(1, 11), (2, 20), (3, 30), (5, 50)]),
        (BUMP, "overwrite", 1, [(1, 8)]),
        (BUMP, "compact", 1, [(1, 11), (2, 20), (3, 30)]),
        (BUMP, "add a column", 1, [(1, 11, 2), (2, 20, 4), (3, 30, 6)]),
        ("DELETE FROM {t} WHERE v = 10", "update", 0, [(1, 110), (2, 20), (3, 30)]),
        ("DELETE FROM {t} WHERE id = 1", "delete", 0, [(2, 20), (3, 30)]),
        ("DELETE FROM {t} WHERE id = 1", "delete a neighbour", 1, [(3, 30)]),
        ("DELETE FROM {t} WHERE id = 1", "compact", 1, [(2, 20), (3, 30)]),
        (UPSERT, "append", 1, [(1, 10), (2, 20), (3, 30), (5, 51)]),
        (UPSERT, "upsert", 1, [(1, 10), (2, 20), (3, 30), (5, 51)]),
        ("INSERT INTO {t} VALUES (4, 4)", "append", 1, [(1, 10), (2, 20), (3, 30), (4, 4), (5, 50)]),
        ("INSERT INTO {t} VALUES (4, 4)", "overwrite", 1, [(1, 7), (4, 4)]),
        ("INSERT INTO {t} (id) VALUES (4)", "drop a column", 1, [(1,), (2,), (3,), (4,)]),
        ("INSERT OVERWRITE {t} SELECT id, v + 1 FROM {t}", "update", 3, [(1, 111), (2, 21), (3, 31)]),
        ("TRUNCATE {t}", "update", 3, []),
        ("OPTIMIZE TABLE {t}", "update", None, [(1, 110), (2, 20), (3, 30)]),
        ("ALTER TABLE {t} RENAME COLUMN v TO w", "append", None, [(1, 10), (2, 20), (3, 30), (5, 50)]),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_commit_that_pylance_overtakes(lake, background, statement, rival, count, rows):
    table = lake.table(pairs([1, 2, 3]), "s3", max_rows_per_file=2)
    held = hold_commit(lake, table)
    ours = background.submit(lake.sql.rows, statement.format(t=table))
    held.wait()
    RIVALS[rival](table)
    held.release()
    [(reported, *_)] = ours.result()
    assert table.rows() == rows
    assert count in (None, reported)


def test_an_overtaken_ingest_is_not_lost(lake, background):
    table = lake.table(pairs([1]), "s3")
    held = hold_commit(lake, table)
    ours = background.submit(lake.sql.ingest, table.name, pairs([2]), "append", catalog_name="s3")
    held.wait()
    table.write(pairs([3]))
    held.release()
    assert (ours.result(), table.ids()) == (1, [1, 2, 3])


@pytest.mark.parametrize("mode", ["create", "create_append"])
def test_the_second_creator_of_a_table_loses(lake, background, mode):
    table = lake.name("s3")
    held = hold_commit(lake, table)
    ours = background.submit(lake.sql.ingest, table.name, pairs([2]), mode, catalog_name="s3")
    held.wait()
    table.write(pairs([3]), "create")
    held.release()
    assert "ERR_ALREADY_EXISTS" in str(ours.exception())
    assert table.ids() == [3]
    if mode == "create_append":
        assert lake.sql.ingest(table.name, pairs([2]), mode, catalog_name="s3") == 1
        assert table.ids() == [2, 3]


def test_an_ingest_fails_if_its_table_is_replaced_under_it(lake, background):
    table = lake.table(pairs([1]), "s3")
    held = hold_commit(lake, table)
    ours = background.submit(lake.sql.ingest, table.name, pairs([2]), "append", catalog_name="s3")
    held.wait()
    table.write(pa.table({"word": ["a"]}), "overwrite")
    held.release()
    assert "ERR_WRITE_CONFLICT" in str(ours.exception())
    assert table.rows() == [("a",)]


@pytest.mark.parametrize("place", ["local", "s3", "managed"])
def test_a_creator_that_fails_spares_the_table_of_one_that_did_not(lake, second, background, place):
    table, give_up = lake.name(place), threading.Event()

    def batches():
        yield from pairs([1]).to_batches()
        give_up.wait(60)
        raise RuntimeError("the source broke")

    reader = pa.RecordBatchReader.from_batches(pairs([]).schema, batches())
    loser = background.submit(lake.server.connect().ingest, table.name, reader, catalog_name=table.catalog)
    wait_until(lambda: listed(lake.sql))
    if place == "managed":
        # Of two that declare a name at the same moment, the namespace refuses one.
        wait_until(lambda: "is declared" in second.sql.fails(f"SELECT * FROM {table}").message)
    second.sql.execute(f"CREATE TABLE {table} AS SELECT 7 AS id")
    give_up.set()
    assert loser.exception()
    wait_until(lambda: not listed(lake.sql))
    assert table.ids() == [7]


def test_retries_are_bounded(lake):
    table = lake.table(pairs([1]), "s3")

    def overtake(request, forward):
        RIVALS["update"](table)
        return forward(request)

    rule = lake.proxy.on("PUT", r"\.manifest", times=10).handle(overtake)
    refused = lake.serve({"limits": {"write_retries": 2}}).sql.fails(BUMP.format(t=table))
    assert (refused.status, refused.name) == ("ABORTED", "ERR_WRITE_CONFLICT")
    assert (len(rule.hits), table.rows()) == (3, [(1, 310)])


def test_a_commit_outlives_its_client(lake, background):
    table, client = lake.table(pairs([1]), "s3"), lake.server.connect()
    held = hold_commit(lake, table)
    committed = lake.server.metric("commits_total", outcome="committed")
    with client.connection.cursor() as cursor:
        ours = background.submit(cursor.execute, BUMP.format(t=table))
        held.wait()
        cursor.adbc_cancel()
        assert ours.exception()
    held.release()
    wait_until(lambda: lake.server.metric("commits_total", outcome="committed") == committed + 1)
    assert lake.sql.rows(f"SELECT * FROM {table}") == table.rows() == [(1, 11)]


@pytest.mark.parametrize("place", PLACES)
def test_two_replicas_and_pylance_lose_no_update(lake, second, background, place):
    table, rounds = lake.table(pairs([1], 0), place), 3

    def through(server):
        sql = server.connect()
        for _ in range(rounds):
            assert sql.value(BUMP.format(t=table)) == 1
            assert sql.value(UPSERT.format(t=table)) == 1

    def directly():
        for step in range(rounds):
            table.open().update({"v": "v + 1"}, "id = 1", conflict_retries=100)
            table.write(pa.table({"id": [100 + step], "v": [0]}))

    writers = [background.submit(through, server) for server in (lake.server, lake.server, second)]
    for writer in [*writers, background.submit(directly)]:
        writer.result()
    assert table.rows() == [(1, 4 * rounds), (5, 3 * rounds), *((100 + step, 0) for step in range(rounds))]
