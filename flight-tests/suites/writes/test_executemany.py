"""`executemany` of a write is one commit, with the effect of running it for each row in order."""

import random
from collections import Counter
from datetime import datetime, timedelta

import duckdb
import pyarrow as pa
import pytest

from harness.client import failure
from harness.lake import PLACES, bag, pairs
from harness.windows import KINDS, Oracle, between, events

DAY = datetime(2026, 1, 1)
IDS = [*range(10), 3, None]
DATA = pa.table(
    {
        "id": pa.array(IDS, pa.int64()),
        "v": pa.array([None if i == 4 else 3 * i for i in range(len(IDS))], pa.int64()),
        "seen": pa.array([DAY + timedelta(days=i % 5) for i in range(len(IDS))], pa.timestamp("us")),
    }
)
VALUES = "MERGE INTO {t} t USING (VALUES (?, ?)) s(id, v) ON t.id = s.id "
SELECT = "MERGE INTO {t} t USING (SELECT ? AS id, ? AS v) s ON t.id = s.id "
INSERT = " WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)"
# Each statement with its parameters: a key, a number, a key as text, or a time as text.
STATEMENTS = {
    "update": ("UPDATE {t} SET v = v + ? WHERE id = ?", "nk"),
    "update of the key": ("UPDATE {t} SET id = ? WHERE id = ?", "kk"),
    "update of a range": ("UPDATE {t} SET v = v - ? WHERE v > ?", "nn"),
    "update of every row": ("UPDATE {t} SET v = 2 * v + ?", "n"),
    "update of NULL keys": ("UPDATE {t} SET v = ? WHERE id IS NOT DISTINCT FROM ?", "nk"),
    "update by a text key": ("UPDATE {t} SET v = v + ? WHERE id = ?", "nK"),
    "update by a text time": ("UPDATE {t} SET v = v + ? WHERE seen = ?", "nT"),
    "update from itself": ("UPDATE {t} SET v = (SELECT max(v) FROM {t}) + ? WHERE id = ?", "nk"),
    "delete": ("DELETE FROM {t} WHERE id = ?", "k"),
    "delete by text": ("DELETE FROM {t} WHERE id > ? AND seen <= ?", "KT"),
    "delete of the least": ("DELETE FROM {t} WHERE v = (SELECT min(v) FROM {t} WHERE v > ?)", "n"),
    "upsert of values": (VALUES + "WHEN MATCHED THEN UPDATE SET v = t.v + s.v" + INSERT, "kn"),
    "upsert of a query": (SELECT + "WHEN MATCHED THEN UPDATE SET v = s.v" + INSERT, "kn"),
    "merge that only inserts": (VALUES + INSERT, "kn"),
    "merge that toggles": (VALUES + "WHEN MATCHED THEN DELETE" + INSERT, "kn"),
    "merge with conditions": (
        SELECT + "WHEN MATCHED AND t.v > s.v THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v + ? "
        "WHEN NOT MATCHED AND s.v > 5 THEN INSERT (id, v) VALUES (s.id, s.v)",
        "knn",
    ),
    "merge that moves the key": (VALUES + "WHEN MATCHED THEN UPDATE SET id = t.id + 1" + INSERT, "kn"),
    "merge by source": (
        VALUES
        + "WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = t.v + 1",
        "kn",
    ),
    "insert of a query": ("INSERT INTO {t} (id, v) SELECT ?, ?", "kn"),
    "insert of its own count": ("INSERT INTO {t} (id, v) SELECT ?, count(*) FROM {t}", "k"),
    "insert unless present": (
        "INSERT INTO {t} (id, v) SELECT $1, $2 WHERE NOT EXISTS (SELECT 1 FROM {t} WHERE id = $1)",
        "kn",
    ),
}
# Whether row ids are stable, and whether the columns have indexes. A statement gets one pair of these.
LAYOUTS = [[(True, True), (False, False)], [(False, True), (True, False)]]
UPSERT = VALUES + "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"


def parameters(seed, kinds, count=10):
    """Keys repeat, miss and are NULL."""
    rng = random.Random(seed)
    draws = {
        "k": lambda: rng.choice([None, 3, 3, 11, 11, *range(13)]),
        "n": lambda: rng.randrange(25),
        "K": lambda: str(rng.randrange(2, 12)),
        "T": lambda: str(DAY + timedelta(days=rng.randrange(4))),
    }
    return pa.table({str(i): [draws[kind]() for _ in range(count)] for i, kind in enumerate(kinds)})


def each(rows):
    return [list(row.values()) for row in rows.to_pylist()]


def many(sql, statement, rows):
    with sql.connection.cursor() as cursor:
        cursor.executemany(statement, rows)
        return cursor.rowcount


def in_duckdb(statement, kinds, rows):
    """The sum of the counts, and the table."""
    types = iter({"T": "TIMESTAMP"}.get(kind, "BIGINT") for kind in kinds)
    typed = "".join(f"?::{next(types)}" if char == "?" else char for char in statement.format(t="items"))
    with duckdb.connect() as duck:
        duck.from_arrow(DATA).create("items")
        count = sum(duck.execute(typed, row).fetchone()[0] for row in each(rows))
        return count, Counter(duck.execute("SELECT * FROM items").fetchall())


def new_table(lake, stable, indexed):
    table = lake.table(DATA, stable=stable, max_rows_per_file=5)
    if indexed:
        table.open().create_scalar_index("id", "BTREE")
        table.open().create_scalar_index("v", "BITMAP")
    return table


@pytest.mark.parametrize("name", STATEMENTS)
def test_it_equals_the_rows_one_by_one(lake, name):
    statement, kinds = STATEMENTS[name]
    rows = parameters(name, kinds)
    wanted = in_duckdb(statement, kinds, rows)
    assert wanted[1] != bag(DATA)
    single = new_table(lake, True, False)
    count = sum(lake.sql.value(statement.format(t=single), row) for row in each(rows))
    assert (count, bag(single.open().to_table())) == wanted
    for layout in LAYOUTS[list(STATEMENTS).index(name) % 2]:
        table = new_table(lake, *layout)
        version = table.version
        count = many(lake.sql, statement.format(t=table), rows)
        assert (count, bag(table.open().to_table())) == wanted, layout
        assert table.version == version + 1, layout
        if layout[1]:
            found = bag(lake.sql.query(f"SELECT * FROM {table} WHERE id IN (3, 4, 11)"))
            assert found == {row: n for row, n in wanted[1].items() if row[0] in (3, 4, 11)}, layout


@pytest.mark.parametrize("place", PLACES)
def test_it_is_one_commit_in_every_place(lake, place):
    table = lake.table(pairs([1, 2]), place)
    version = table.version
    assert many(lake.sql, UPSERT.format(t=table), [(2, 0), (3, 1), (3, 2)]) == 3
    assert (table.rows(), table.version) == ([(1, 10), (2, 0), (3, 2)], version + 1)


def test_rows_that_change_nothing_make_no_version(lake):
    table = lake.table(pairs([1]))
    assert many(lake.sql, f"DELETE FROM {table} WHERE id = ?", [(7,), (8,)]) == 0
    assert table.versions == [1]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE {t} SET v = 60 / ? WHERE id = ?",
        "DELETE FROM {t} WHERE v < 60 / ? AND id = ?",
        "MERGE INTO {t} t USING (SELECT 60 / ? v, ? id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *",
        "INSERT INTO {t} (v, id) SELECT 60 / ?, ?",
    ],
    ids=lambda statement: statement.split()[0],
)
def test_a_row_that_fails_applies_nothing(lake, statement):
    table = lake.table(pairs([1, 2, 3]))
    failed = failure(lambda: many(lake.sql, statement.format(t=table), [(1, 1), (1, 2), (0, 3), (1, 1)]))
    assert (failed.status, "row 3 of the parameters" in failed.message) == ("INVALID_ARGUMENT", True), failed
    assert table.versions == [1]


def test_a_row_does_not_fail_on_a_value_that_an_earlier_one_has_replaced(lake):
    table = lake.table(pairs([0, 1]))
    statement = f"UPDATE {table} SET v = CASE WHEN ? THEN 5 ELSE 60 / v END WHERE id = ?"
    assert many(lake.sql, statement, [(True, 0), (False, 0), (False, 1)]) == 3
    assert table.rows() == [(0, 12), (1, 6)]


def test_a_data_frame_is_upserted(lake):
    table = lake.table(pairs(range(20_000)), max_rows_per_file=8000)
    keys = random.Random(1).sample(range(40_000), 19_990)
    keys += keys[:10]
    frame = pa.table({"id": keys, "v": range(len(keys))}).to_pandas()
    assert many(lake.sql, UPSERT.format(t=table), pa.Table.from_pandas(frame, preserve_index=False)) == 20_000
    wanted = {i: 10 * i for i in range(20_000)} | {key: i for i, key in enumerate(keys)}
    assert (table.rows(), table.versions) == (sorted(wanted.items()), [1, 2])


@pytest.mark.parametrize("stable", [True, False])
def test_a_change_read_gives_the_net_effect(lake, stable):
    table = lake.table(pairs([1, 2, 3]), stable=stable)
    statement = (
        VALUES + "WHEN MATCHED AND s.v < 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * "
        "WHEN NOT MATCHED THEN INSERT *"
    )
    rows = [(1, 5), (1, 6), (2, -1), (7, 1), (7, 2), (8, 1), (8, -1)]
    assert many(lake.sql, statement.format(t=table), rows) == len(rows)
    before, after = ("update_before", "update_after") if stable else ("delete", "insert")
    net = [(1, 10, before, 2), (1, 6, after, 2), (2, 20, "delete", 2), (7, 2, "insert", 2)]
    assert Oracle(table, 2).expected(1, "DETAIL") == Counter(net)
    for kind in KINDS:
        changes = lake.sql.query(f"SELECT * FROM {between(table, 1, 2, kind)}")
        assert events(changes) == Oracle(table, 2).expected(1, kind), kind


@pytest.mark.parametrize(
    ("rival", "wanted"),
    [
        (lambda table: table.open().update({"v": "v + 100"}, "id = 1"), [(1, 113), (2, 20), (3, 4)]),
        (lambda table: table.open().delete("id = 1"), [(1, 3), (2, 20), (3, 4)]),
        (lambda table: table.write(pairs([3])), [(1, 13), (2, 20), (3, 34)]),
    ],
    ids=["update", "delete", "append"],
)
def test_all_rows_run_again_after_a_conflict(lake, rival, wanted):
    table = lake.table(pairs([1, 2]), "s3")

    def come_second(request, forward):
        rival(table)
        return forward(request)

    lake.proxy.on("PUT", r"_versions/.*\.manifest", times=1).handle(come_second)
    statement = STATEMENTS["upsert of values"][0].format(t=table)
    assert many(lake.sql, statement, [(1, 1), (3, 4), (1, 2)]) == 3
    assert (table.rows(), table.versions) == (wanted, [1, 2, 3])
