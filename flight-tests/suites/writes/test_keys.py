"""No write through the server leaves a primary key in two rows."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.client import Failure, failure
from harness.lake import PLACES, pairs
from suites.writes.keys import DUPLICATE, indexes, ingest, key_of, keyed, kind, many

MERGE = "MERGE INTO {t} t USING (VALUES %s) s(id, v) ON t.v = s.v WHEN %s"
MERGE_INSERT = "NOT MATCHED THEN INSERT *"
START = [(1, 10), (2, 20), (77, 770)]
# Each would leave the key 77 twice.
CLASHES = [
    "INSERT INTO {t} VALUES (77, 0)",
    "INSERT INTO {t} VALUES (5, 0), (77.0, 0)",
    "INSERT INTO {t} (v, id) VALUES (0, '077')",
    "INSERT INTO {t} SELECT id + 75, v FROM {t}",
    "INSERT INTO {t} VALUES (77, 0) RETURNING id",
    "INSERT OVERWRITE {t} VALUES (77, 0), (5, 0), (77, 1)",
    "INSERT OVERWRITE {t} SELECT 77, v FROM {t}",
    "UPDATE {t} SET id = 77 WHERE id = 1",
    "UPDATE {t} SET id = 77 WHERE id > 1",
    MERGE % ("(77, 0)", MERGE_INSERT),
    MERGE % ("(77, 10)", "MATCHED THEN UPDATE SET *"),
    MERGE % ("(77, 770), (77, 0)", f"MATCHED THEN UPDATE SET * WHEN {MERGE_INSERT}"),
    "INSERT INTO {t} VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET id = 77",
    "CREATE OR REPLACE TABLE {t} (PRIMARY KEY (id)) AS SELECT 77 AS id FROM {t}",
]
ALLOWED = {
    "UPDATE {t} SET id = id + 1": [(2, 10), (3, 20), (78, 770)],
    "UPDATE {t} SET id = 3 - id WHERE id < 3": [(1, 20), (2, 10), (77, 770)],
    "UPDATE {t} SET id = id, v = 0": [(1, 0), (2, 0), (77, 0)],
    "INSERT OVERWRITE {t} VALUES (77, 0)": [(77, 0)],
    MERGE % ("(0, 770), (77, 0)", f"MATCHED THEN DELETE WHEN {MERGE_INSERT}"): [(1, 10), (2, 20), (77, 0)],
}
LARGE = 12_000


@pytest.fixture
def table(lake):
    table = keyed(lake, pairs([1, 2, 77]))
    table.open().create_scalar_index("id", "BTREE")
    return table


def test_a_declared_key_is_lances_and_has_an_index(lake):
    table = lake.name()
    lake.sql.execute(f"CREATE TABLE {table} (a INT, v INT, b TEXT, CONSTRAINT pk PRIMARY KEY (B, a))")
    assert key_of(table) == ["b", "a"]
    assert [field.nullable for field in table.open().schema] == [False, True, False]
    assert indexes(table) == {"primary_key": ("BTree", ["b"])}
    lake.sql.execute(f"INSERT OVERWRITE {table} VALUES (1, 1, 'x')")
    assert (key_of(table), indexes(table)) == (["b", "a"], {"primary_key": ("BTree", ["b"])})
    assert kind(lake.sql.fails(f"INSERT INTO {table} VALUES (1, 2, 'x')")) == DUPLICATE


def test_a_table_gets_a_key_by_being_replaced(lake):
    table = lake.table(pairs([1, 2]))
    assert "CREATE OR REPLACE TABLE" in lake.sql.fails(f"ALTER TABLE {table} ADD PRIMARY KEY (id)").message
    lake.sql.execute(f"CREATE OR REPLACE TABLE {table} (PRIMARY KEY (id)) AS SELECT * FROM {table}")
    assert (key_of(table), list(indexes(table)), table.ids()) == (["id"], ["primary_key"], [1, 2])
    assert kind(lake.sql.fails(f"INSERT INTO {table} VALUES (1, 1)")) == DUPLICATE
    lake.sql.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {table} UNION ALL FROM {table}")
    assert (key_of(table), table.ids()) == ([], [1, 1, 2, 2])


def test_where_no_index_can_be_made_the_key_still_holds(lake):
    table = lake.name("managed")
    lake.sql.execute(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY)")
    lake.sql.execute(f"INSERT INTO {table} VALUES (1)")
    assert (kind(lake.sql.fails(f"INSERT INTO {table} VALUES (1)")), indexes(table)) == (DUPLICATE, {})


@pytest.mark.parametrize(
    "definition",
    [
        "(x DOUBLE PRIMARY KEY)",
        "(x INT[] PRIMARY KEY)",
        "(x JSON PRIMARY KEY)",
        "(a INT PRIMARY KEY, b INT PRIMARY KEY)",
        "(a INT, PRIMARY KEY (a, a))",
        "(a INT, PRIMARY KEY (b))",
        "(PRIMARY KEY (a)) AS SELECT NULL::INT AS a",
        "(PRIMARY KEY (a)) AS SELECT 1 AS a FROM range(2)",
    ],
)
def test_a_key_that_cannot_hold_makes_no_table(lake, definition):
    table = lake.name()
    refused = lake.sql.fails(f"CREATE TABLE {table} {definition}")
    assert refused.name in ("ERR_INVALID_ARGUMENT", "ERR_DUPLICATE_KEY")
    assert table.name not in lake.sql.column("SHOW TABLES")


@pytest.mark.parametrize("statement", CLASHES)
def test_a_clash_names_the_key_and_commits_nothing(lake, table, statement):
    version = table.version
    refused = lake.sql.fails(statement.format(t=table))
    assert (kind(refused), "77" in refused.message.split("(query")[0]) == (DUPLICATE, True), refused.message
    assert table.version == version


@pytest.mark.parametrize("statement", ALLOWED)
def test_keys_are_checked_at_the_end_of_the_statement(lake, table, statement):
    lake.sql.execute(statement.format(t=table))
    assert (table.rows(), key_of(table)) == (ALLOWED[statement], ["id"])


def test_bound_rows_and_ingests_are_checked(lake, table):
    sql, version = lake.sql, table.version
    in_batches = pa.concat_tables([pairs([5]), pairs([6]), pairs([5])])
    for number, write in enumerate(
        [
            lambda: sql.execute(f"INSERT INTO {table} VALUES (?, ?)", [77, 0]),
            lambda: many(sql, f"INSERT INTO {table} VALUES (?, ?)", [(5, 0), (77, 0)]),
            lambda: many(sql, f"INSERT INTO {table} VALUES (?, ?)", [(5, 0), (5, 0)]),
            lambda: many(sql, f"INSERT INTO {table} SELECT ?, ?", [(5, 0), (5, 0)]),
            lambda: many(sql, f"UPDATE {table} SET id = ? WHERE id = ?", [(5, 1), (5, 2)]),
            lambda: many(sql, MERGE.format(t=table) % ("(?, ?)", MERGE_INSERT), [(5, 0), (77, 1)]),
            lambda: sql.ingest(table.name, pairs([5, 77]), "append"),
            lambda: sql.ingest(table.name, in_batches, "create_append"),
            lambda: sql.ingest(table.name, pa.table({"id": pa.array([77], pa.int8())}), "append"),
        ]
    ):
        assert (kind(failure(write)), table.version) == (DUPLICATE, version), number


def test_a_key_is_never_null(lake, table):
    for statement in (
        "INSERT INTO {t} (v) VALUES (1)",
        "UPDATE {t} SET id = NULL",
        "INSERT OR IGNORE INTO {t} VALUES (NULL, 1)",
    ):
        assert lake.sql.fails(statement.format(t=table)).status == "INVALID_ARGUMENT"
    assert table.rows() == START


def test_a_key_is_free_once_its_row_is_gone(lake, table):
    for freeing in ("DELETE FROM {t} WHERE id = 77", "UPDATE {t} SET id = 5 WHERE id = 77", "TRUNCATE {t}"):
        lake.sql.execute(freeing.format(t=table))
        lake.sql.execute(f"INSERT INTO {table} VALUES (77, 0)")
        assert kind(lake.sql.fails(f"INSERT INTO {table} VALUES (77, 0)")) == DUPLICATE


@pytest.mark.parametrize("place", PLACES)
def test_in_every_place_and_without_an_index(lake, place):
    table = keyed(lake, pairs([1, 2]), place, stable=place != "local")
    lake.sql.execute(f"UPDATE {table} SET id = id + 1")
    assert kind(lake.sql.fails(f"INSERT INTO {table} VALUES (3, 0)")) == DUPLICATE
    lake.sql.execute(f"INSERT OR REPLACE INTO {table} VALUES (1, 0), (2, 0)")
    assert table.rows() == [(1, 0), (2, 0), (3, 20)]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["a", "A", "a ", ""]),
        pa.array(["it's", "é", "\\", "%"], pa.large_string()),
        pa.array([b"\xff", b"", b"\x00", b"\x00\x00"]),
        pa.array([2**64 - 1, 2**64 - 2, 0, 2**63], pa.uint64()),
        pa.array([2**53, 2**53 + 1, -(2**63), 2**63 - 1]),
        pa.array([Decimal("1.10"), Decimal("1.01"), Decimal("-1.10")], pa.decimal128(20, 2)),
        pa.array([date(1969, 12, 31), date(2026, 1, 1)]),
        pa.array([datetime(2026, 1, 1), datetime(2026, 1, 1, 0, 0, 0, 1)], pa.timestamp("us", "Asia/Tokyo")),
        pa.array([True, False]),
        pa.array([bytes(16), b"0123456789abcdef"], pa.binary(16)),
    ],
    ids=lambda keys: str(keys.type),
)
def test_each_type_tells_its_keys_apart(lake, keys):
    data = pa.table({"id": keys})
    table = keyed(lake, data[:1])
    table.open().create_scalar_index("id", "BTREE")
    lake.sql.ingest(table.name, data[1:], "append")
    for row in range(len(data)):
        assert (
            kind(failure(lambda row=row: lake.sql.ingest(table.name, data.slice(row, 1), "append")))
            == DUPLICATE
        )
    assert lake.sql.value(f"INSERT OR IGNORE INTO {table} FROM {table}") == 0


def test_a_composite_key_clashes_only_as_a_whole(lake):
    table = keyed(lake, pa.table({"a": ["x", "xy"], "b": ["yz", "w"]}), key=["b", "a"])
    table.open().create_scalar_index("b", "BTREE")
    lake.sql.execute(f"INSERT INTO {table} VALUES ('x', 'w'), ('xy', 'yz'), ('xy', 'z'), ('yz', 'x')")
    for statement in ("INSERT INTO {t} VALUES ('xy', 'w')", "UPDATE {t} SET a = 'x' WHERE b = 'w'"):
        assert kind(lake.sql.fails(statement.format(t=table))) == DUPLICATE
    assert len(table.rows()) == 6


@pytest.mark.parametrize("key", [["id"], ["v", "id"]], ids=["single", "composite"])
def test_one_clash_among_many_keys(lake, key):
    table, sql = keyed(lake, pairs(range(0, 2 * LARGE, 2), 0), key=key), lake.sql
    table.open().create_scalar_index(key[0], "BTREE")
    odd = range(1, 2 * LARGE, 2)
    for extra in (2 * LARGE - 2, 1):
        refused = failure(lambda extra=extra: sql.ingest(table.name, pairs([*odd, extra], 0), "append"))
        assert kind(refused) == DUPLICATE
    assert kind(sql.fails(f"UPDATE {table} SET id = id + 2 WHERE id < {2 * LARGE - 2}")) == DUPLICATE
    sql.execute(f"UPDATE {table} SET id = id + 2")
    sql.ingest(table.name, pairs(odd, 0), "append")
    assert table.ids() == list(range(1, 2 * LARGE + 1))


def test_duplicates_that_pylance_wrote_stop_no_other_write(lake):
    table = keyed(lake, pairs([1, 1]))
    lake.sql.execute(f"INSERT INTO {table} VALUES (2, 20)")
    lake.sql.execute(f"UPDATE {table} SET v = 0")
    assert lake.sql.value(f"DELETE FROM {table} WHERE id = 1") == 2


def test_a_key_column_can_only_be_renamed(lake):
    table = keyed(lake, pairs([1]))
    for change in ("DROP COLUMN id", "ALTER COLUMN id TYPE INT", "ALTER COLUMN id DROP NOT NULL"):
        assert "key" in lake.sql.fails(f"ALTER TABLE {table} {change}").message
    lake.sql.execute(f"ALTER TABLE {table} RENAME COLUMN id TO n")
    assert (key_of(table), kind(lake.sql.fails(f"INSERT INTO {table} VALUES (1, 1)"))) == (["n"], DUPLICATE)


def test_a_copy_has_no_key(lake):
    table, copied, ingested = keyed(lake, pairs([1])), lake.name(), lake.name()
    lake.sql.execute(f"CREATE TABLE {copied} AS SELECT t.* FROM {table} t, range(2)")
    assert (key_of(copied), copied.ids()) == ([], [1, 1])
    # A result that repeats a key can be stored again by a client.
    lake.sql.ingest(ingested.name, lake.sql.query(f"SELECT t.* FROM {table} t, range(2)"))
    assert (key_of(ingested), ingested.ids()) == ([], [1, 1])


def test_an_ingest_may_declare_the_key(lake):
    table, client = lake.name(), lake.server.flight
    refused = client.fails(lambda: ingest(client, table, pairs([1, 1]), "create", primary_key="v,id"))
    assert (kind(refused), table.exists()) == (DUPLICATE, False)
    assert ingest(client, table, pairs([1, 2]), "create", primary_key="v,id") == 2
    assert (key_of(table), list(indexes(table))) == (["v", "id"], ["primary_key"])


RACERS = {
    "insert": lambda sql, table: sql.execute(f"INSERT INTO {table} VALUES (5, 1)"),
    "ingest": lambda sql, table: sql.ingest(table.name, pairs([5], 1), "append", catalog_name="s3"),
    "executemany": lambda sql, table: many(sql, f"INSERT INTO {table} VALUES (?, 1)", [(5,), (6,)]),
    "update": lambda sql, table: sql.execute(f"UPDATE {table} SET id = 5 WHERE id = 1"),
}


def overtaken(lake, background, table, ours, theirs):
    """Runs `theirs` while the commit of `ours` is held. Returns the failure of `ours`, if any."""
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    slow = background.submit(ours, lake.server.connect(), table)
    held.wait()
    theirs()
    held.release()
    return Failure.of(error) if (error := slow.exception()) else None


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((ours, "INSERT INTO {t} VALUES (5, 20)") for ours in RACERS),
        ("ingest", "UPDATE {t} SET id = 5 WHERE id = 2"),
    ],
)
def test_of_two_replicas_that_take_one_key_the_slower_fails(lake, second, background, ours, theirs):
    table = keyed(lake, pairs([1, 2]), "s3", max_rows_per_file=1)
    failed = overtaken(
        lake, background, table, RACERS[ours], lambda: second.sql.execute(theirs.format(t=table))
    )
    assert failed and kind(failed) == DUPLICATE
    assert [row for row in table.rows() if row[0] != 2] == [(1, 10), (5, 20)]


@pytest.mark.parametrize("ours", ["ingest", "update"])
def test_a_rival_with_another_key_is_no_conflict(lake, background, ours):
    table = keyed(lake, pairs([1]), "s3")
    rival = pairs([9]).cast(table.open().schema)
    assert overtaken(lake, background, table, RACERS[ours], lambda: table.write(rival)) is None
    assert [id for id in table.ids() if id in (5, 9)] == [5, 9]


def test_an_overtaken_upsert_updates_the_row_of_its_rival(lake, second, background):
    table = keyed(lake, pairs([1]), "s3")
    upsert = f"INSERT INTO {table} AS t VALUES (5, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1"
    failed = overtaken(
        lake, background, table, lambda sql, _: sql.execute(upsert), lambda: second.sql.execute(upsert)
    )
    assert (failed, table.rows()) == (None, [(1, 10), (5, 2)])


@pytest.mark.parametrize("ours", ["insert", "ingest"])
def test_a_key_that_is_declared_under_a_write_holds_against_it(lake, second, background, ours):
    table = lake.table(pairs([5]), "s3")
    declare = f"CREATE OR REPLACE TABLE {table} (PRIMARY KEY (id)) AS FROM {table}"
    assert overtaken(lake, background, table, RACERS[ours], lambda: second.sql.execute(declare))
    assert table.rows() == [(5, 50)]


def test_a_table_whose_index_could_not_be_built_is_not_called_missing(lake, background):
    table = lake.name("s3")
    lake.proxy.on("PUT|POST", rf"/{table.name}\.lance/_indices/").fail(403)
    error = background.submit(
        lake.sql.execute, f"CREATE TABLE {table} (PRIMARY KEY (id)) AS SELECT 1 AS id"
    ).exception()
    assert not error or Failure.of(error).name == "ERR_WRITE_PARTLY_APPLIED"
    assert (kind(lake.sql.fails(f"INSERT INTO {table} VALUES (1)")), indexes(table)) == (DUPLICATE, {})


def test_a_lost_reply_is_no_duplicate(lake):
    table = keyed(lake, pairs([1]), "s3")
    lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).reset(after=True)
    assert lake.sql.value(f"INSERT INTO {table} VALUES (2, 20)") == 1
    assert table.ids() == [1, 2]


def test_of_a_crowd_one_gets_each_key(lake, second, background):
    table = keyed(lake, pairs([0]))
    sessions = [server.connect() for server in (lake.server, second) for _ in range(4)]
    for key in range(1, 4):
        insert = f"INSERT INTO {table} VALUES ({key}, 0)"
        errors = [call.exception() for call in [background.submit(sql.execute, insert) for sql in sessions]]
        assert [kind(Failure.of(error)) for error in errors if error] == [DUPLICATE] * 7
    assert table.ids() == [0, 1, 2, 3]
