"""`ON CONFLICT` leaves the rows that DuckDB's does."""

import random

import duckdb
import pyarrow as pa
import pytest

from harness.client import failure
from harness.lake import bag, pairs
from harness.windows import Oracle, between, events
from suites.writes.keys import ingest, key_of, keyed, many

# Of `(a, b, v, w)`, whose key is `a` or `(a, b)`.
UPSERTS = [
    "INSERT INTO {t} AS t {rows} ON CONFLICT DO NOTHING",
    "INSERT OR IGNORE INTO {t} {rows}",
    "INSERT OR REPLACE INTO {t} {rows}",
    "INSERT INTO {t} AS t {rows} ON CONFLICT ({key}) DO UPDATE SET v = excluded.v",
    "INSERT INTO {t} AS t {rows} ON CONFLICT DO UPDATE SET v = t.v + excluded.v, w = t.v",
    "INSERT INTO {t} AS t {rows} ON CONFLICT ({key}) DO UPDATE SET w = excluded.w WHERE t.v < excluded.v",
    "INSERT INTO {t} AS t {rows} ON CONFLICT ({key}) DO UPDATE SET v = coalesce(w, 0) + 1",
    "INSERT INTO {t} {rows}",
]
UPDATE = "INSERT INTO {t} AS t VALUES %s ON CONFLICT (id) DO UPDATE SET v = t.v + excluded.v"


def random_rows(rng, key, count):
    """No two have the same key."""
    drawn = ([rng.randrange(9), rng.randrange(2), *rng.choices([None, 1, 2, 3], k=2)] for _ in range(count))
    return list({tuple(row[: len(key)]): row for row in drawn}.values())


@pytest.mark.parametrize(("seed", "key", "stable"), [(1, "a", False), (2, "ab", True)])
def test_random_upserts_against_duckdb(lake, seed, key, stable):
    rng, table, oracle = random.Random(seed), lake.name(), duckdb.connect()
    columns = f"(a BIGINT, b INT NOT NULL, v BIGINT, w BIGINT DEFAULT 7, PRIMARY KEY ({', '.join(key)}))"
    lake.sql.execute(f'CREATE TABLE {table} {columns} PROPERTIES ("stable_row_ids"="{str(stable).lower()}")')
    oracle.execute(f"CREATE TABLE {table.name} {columns}")
    for step in range(2 * len(UPSERTS)):
        width, form = rng.choice([3, 4]), rng.choice(["values", "query", "parameters"])
        rows = [row[:width] for row in random_rows(rng, key, rng.randint(1, 4))]
        values = "VALUES " + ", ".join(str(tuple(row)).replace("None", "NULL") for row in rows)
        source = {
            "values": values,
            "query": f"SELECT * FROM ({values}) s WHERE true",
            "parameters": f"VALUES ({', '.join('?' * width)})",
        }[form]
        source = f"({', '.join('abvw'[:width])}) {source}"
        statement = UPSERTS[step % len(UPSERTS)].format(t=table.name, rows=source, key=", ".join(key))
        if form == "parameters":
            rows += [row[:width] for row in random_rows(rng, key, 2)]

        def ours(statement=statement, rows=rows, form=form):
            return many(lake.sql, statement, rows) if form == "parameters" else lake.sql.value(statement)

        oracle.begin()
        try:
            runs = rows if form == "parameters" else [None]
            count = sum(oracle.execute(statement, row).fetchone()[0] for row in runs)
        except duckdb.ConstraintException:
            oracle.rollback()
            assert failure(ours).name == "ERR_DUPLICATE_KEY", (statement, rows)
        else:
            oracle.commit()
            assert ours() == count, (statement, rows)
        wanted = oracle.table(table.name).to_arrow_table()
        assert bag(table.open().to_table()) == bag(wanted), (statement, rows)
        if step % 5 == 4:
            delete = f"DELETE FROM {table.name} WHERE a % 3 = {rng.randrange(3)}"
            assert lake.sql.value(delete) == oracle.execute(delete).fetchone()[0]
        if step == 7:
            lake.sql.execute(f"OPTIMIZE TABLE {table}")


def test_one_key_twice_in_a_statement(lake):
    table = keyed(lake, pairs([1]))
    for values in ("(1, 1), (1, 2)", "(5, 1), (5, 2)"):
        assert lake.sql.fails(UPDATE.format(t=table) % values).name in (
            "ERR_INVALID_ARGUMENT",
            "ERR_DUPLICATE_KEY",
        )
    assert lake.sql.value(f"INSERT INTO {table} VALUES (5, 1), (1, 0), (5, 2) ON CONFLICT DO NOTHING") == 1
    assert (table.rows(), table.version) == ([(1, 10), (5, 1)], 2)


def test_executemany_is_one_commit_in_order(lake):
    table = keyed(lake, pairs([1]))
    upsert = f"INSERT INTO {table} VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET v = 10 * v + excluded.v + ?"
    assert many(lake.sql, upsert, [(5, 1, 0), (1, 2, 0), (5, 3, 0), (5, 0, 4)]) == 4
    assert (table.rows(), table.version) == ([(1, 102), (5, 134)], 2)


def test_an_upsert_is_an_update_to_a_change_read(lake):
    table = keyed(lake, pairs([1, 2]))
    lake.sql.execute(f"INSERT INTO {table} VALUES (1, 0) ON CONFLICT DO NOTHING")
    lake.sql.execute(UPDATE.format(t=table) % "('1', 1), (3.0, 3)")
    found = events(lake.sql.query(f"FROM {between(table, 1, None)}"))
    assert found == Oracle(table, 2).expected(1, "DETAIL")
    assert sorted(found) == [(1, 10, "update_before", 2), (1, 11, "update_after", 2), (3, 3, "insert", 2)]


@pytest.mark.parametrize(
    ("has_key", "statement", "word"),
    [
        (False, UPDATE % "(1, 1)", "primary key"),
        (False, "INSERT OR REPLACE INTO {t} VALUES (1, 1)", "primary key"),
        (True, "INSERT INTO {t} VALUES (1, 1) ON CONFLICT (v) DO NOTHING", "primary key"),
        (True, "INSERT OVERWRITE {t} VALUES (1, 1) ON CONFLICT DO NOTHING", "OVERWRITE"),
        (True, UPDATE % "(1.5, 1)", "1.5"),
        (True, UPDATE % "(1)", "values"),
    ],
)
def test_what_is_refused(lake, has_key, statement, word):
    table = keyed(lake, pairs([1]), key=["id"] if has_key else [])
    assert word in lake.sql.fails(statement.format(t=table)).message
    assert table.version == 1


@pytest.mark.parametrize("size", [4, 24_000])
@pytest.mark.parametrize("action", ["update", "nothing"])
def test_an_ingest_upserts_a_frame_in_one_commit(lake, action, size):
    table = keyed(lake, pairs(range(size)).append_column("note", pa.array(["kept"] * size)))
    sent = range(size // 2, 3 * size // 2)
    frame = pa.Table.from_batches(pairs(sent, -1).select(["v", "id"]).to_batches(max_chunksize=size // 4))
    count = ingest(lake.server.flight, table, frame, on_conflict=action)
    changed = sent if action == "update" else range(size, sent.stop)
    wanted = [(i, -1 if i in changed else 10 * i, "kept" if i < size else None) for i in range(sent.stop)]
    assert (count, table.version) == (len(changed), 2)
    assert table.rows() == wanted


def test_an_ingest_that_upserts_may_make_its_table(lake):
    table, client = lake.name(), lake.server.flight
    for rows in (pairs([1, 2]), pairs([2, 3], 0)):
        ingest(client, table, rows, "create_append", on_conflict="update", primary_key="id")
    assert (table.rows(), key_of(table)) == ([(1, 10), (2, 0), (3, 0)], ["id"])


def test_an_ingest_refuses_an_action_that_it_cannot_take(lake):
    plain, table, client = lake.table(pairs([1])), keyed(lake, pairs([1])), lake.server.flight
    for target, action in ((plain, "update"), (table, "merge")):
        refused = failure(
            lambda target=target, action=action: ingest(client, target, pairs([1]), on_conflict=action)
        )
        assert (refused.status, target.version) == ("INVALID_ARGUMENT", 1)
