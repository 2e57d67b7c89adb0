"""`RETURNING` gives the rows as they were stored, and its ticket never runs the write again."""

import duckdb
import pyarrow as pa
import pytest

from harness import flight_sql
from harness.client import failure
from harness.lake import bag, pairs, tuples
from suites.writes.keys import keyed

STATEMENTS = [
    "INSERT INTO {t} VALUES (4, 4), (5, NULL) RETURNING *",
    "INSERT INTO {t} (id) VALUES ('4') RETURNING v, id + 1 AS next, 'x' AS word",
    "INSERT INTO {t} SELECT id + 3, v FROM {t} RETURNING id",
    "INSERT INTO {t} SELECT * FROM {t} WHERE false RETURNING *",
    "INSERT INTO {t} VALUES (1, 0), (4, 4) ON CONFLICT DO NOTHING RETURNING *",
    "INSERT INTO {t} AS t VALUES (1, 1), (4, 4) ON CONFLICT (id) DO UPDATE SET v = t.v + 1 RETURNING *",
    "INSERT OR REPLACE INTO {t} VALUES (1, 1), (4, 4) RETURNING v",
    "UPDATE {t} SET v = v + 1 WHERE id > 1 RETURNING id, v, v * 2 AS twice",
    "UPDATE {t} SET id = id + 10 RETURNING {t}.id",
    "UPDATE {t} AS t SET v = s.v FROM (VALUES (1, 7)) s(id, v) WHERE s.id = t.id RETURNING t.v",
    "UPDATE {t} SET v = 0 WHERE id > 9 RETURNING v",
    "DELETE FROM {t} WHERE id < 3 RETURNING *",
    "DELETE FROM {t} RETURNING v",
    "DELETE FROM {t} RETURNING 1 AS one",
    "DELETE FROM {t} AS t USING (VALUES (1), (1)) s(id) WHERE s.id = t.id RETURNING t.v",
    "MERGE INTO {t} t USING (VALUES (1), (2), (4)) s(k) ON id = k WHEN MATCHED AND k = 1 THEN DELETE "
    "WHEN MATCHED THEN UPDATE SET v = 0 WHEN NOT MATCHED THEN INSERT VALUES (k, 4) RETURNING id, v",
    "WITH x AS (SELECT 4 AS k) INSERT INTO {t} SELECT k, k FROM x RETURNING *",
    "WITH x AS (SELECT 2 AS k) INSERT OR REPLACE INTO {t} SELECT k, k FROM x RETURNING *",
    "WITH x AS (SELECT 2 AS k) UPDATE {t} SET v = k FROM x WHERE id = k RETURNING v",
    "WITH x AS (SELECT max(id) AS k FROM {t}) DELETE FROM {t} WHERE id IN (FROM x) RETURNING v",
    "WITH x AS (SELECT 2 AS k) MERGE INTO {t} USING x ON id = k WHEN MATCHED THEN DELETE RETURNING v",
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_it_returns_and_leaves_what_duckdb_does(lake, statement):
    table, oracle = keyed(lake, pairs([1, 2, 3]), max_rows_per_file=2), duckdb.connect()
    oracle.execute(f"CREATE TABLE {table.name} (id BIGINT PRIMARY KEY, v BIGINT)")
    oracle.from_arrow(pairs([1, 2, 3])).insert_into(table.name)
    statement = statement.format(t=table.name)
    announced = flight_sql.prepare(lake.server.flight, statement).schema
    assert table.version == 1
    got, wanted = lake.sql.query(statement), oracle.execute(statement).to_arrow_table()
    assert (got.column_names, bag(got)) == (wanted.column_names, bag(wanted))
    assert (announced.names, announced.types) == (got.column_names, got.schema.types)
    assert bag(table.open().to_table()) == bag(oracle.table(table.name).to_arrow_table())


def test_what_is_returned_is_what_was_stored(lake):
    table = lake.name()
    lake.sql.execute(
        f"CREATE TABLE {table} (id UUID DEFAULT gen_random_uuid(), seen TIMESTAMPTZ DEFAULT now(), "
        "x FLOAT, vec FLOAT[2], doc JSON)"
    )
    for statement in (
        f"""INSERT INTO {table} (x, vec, doc) VALUES (0.1, [1, 2], '{{"a":1}}'), (random(), NULL, NULL)""",
        f"UPDATE {table} SET x = random(), id = DEFAULT",
    ):
        returned = lake.sql.rows(f"{statement} RETURNING *")
        assert sorted(returned) == sorted(lake.sql.rows(f"FROM {table}"))


def test_a_ticket_only_repeats_the_rows_on_any_replica(lake, second):
    table = lake.table(pairs([1]))
    ticket = lake.server.flight.ticket(f"UPDATE {table} SET v = v + 1 RETURNING v")
    assert table.rows() == [(1, 11)]
    lake.sql.execute(f"DELETE FROM {table}")
    for server in (lake.server, lake.server, second):
        assert tuples(server.flight.get(ticket)) == [(11,)]
    assert table.version == 3


def test_it_is_no_ticket_and_explaining_it_changes_nothing(lake):
    table, client = lake.table(pairs([1])), lake.server.flight
    for statement in (f"DELETE FROM {table} RETURNING id", f"WITH x AS (SELECT 1) DELETE FROM {table}"):
        assert failure(lambda statement=statement: client.get(statement)).status == "INVALID_ARGUMENT"
        lake.sql.explain(statement)
    assert table.version == 1


def test_parameters(lake):
    table = lake.table(pairs([1]))
    assert lake.sql.rows(f"UPDATE {table} SET v = ? WHERE id = ? RETURNING v + ?", [5, 1, 2]) == [(7,)]
    assert lake.sql.rows(f"INSERT INTO {table} VALUES (?, ?) RETURNING v", pairs([2, 3])) == [(20,), (30,)]
    refused = lake.sql.fails(f"UPDATE {table} SET v = ? WHERE id = ? RETURNING v", pairs([2, 3]))
    assert (refused.status, table.version) == ("UNIMPLEMENTED", 3)


def test_an_update_call_gets_the_count(lake):
    table = lake.table(pairs([1, 2]))
    update = flight_sql.command("CommandStatementUpdate", {1: f"DELETE FROM {table} RETURNING id"})
    assert flight_sql.decode(flight_sql.put(lake.server.flight, update, pa.table({})))[1] == [2]
    assert table.rows() == []


def test_a_write_that_runs_again_returns_its_last_rows(lake, background):
    table = lake.table(pairs([1]), "s3")
    held = lake.proxy.on("PUT", rf"/{table.name}\.lance/_versions/.*\.manifest", times=1).hold()
    ours = background.submit(lake.sql.rows, f"UPDATE {table} SET v = v + 1 RETURNING *")
    held.wait()
    table.open().update({"v": "100"})
    held.release()
    assert ours.result() == table.rows() == [(1, 101)]


@pytest.mark.parametrize(
    "write", ["INSERT INTO {t} VALUES (2, 0)", "UPDATE {t} SET v = 0", "DELETE FROM {t}"], ids=lambda w: w[:6]
)
@pytest.mark.parametrize(
    ("items", "status"),
    [
        ("missing", "INVALID_ARGUMENT"),
        ("1 / (v - v)", "INVALID_ARGUMENT"),
        ("sum(v)", "INVALID_ARGUMENT"),
        ("(SELECT max(id) FROM {t})", "UNIMPLEMENTED"),
        ("repeat('x', 2200000 + v)", "RESOURCE_EXHAUSTED"),
    ],
)
def test_rows_that_cannot_be_returned_are_not_written(lake, write, items, status):
    table = lake.table(pairs([1]))
    assert lake.sql.fails(f"{write} RETURNING {items}".format(t=table)).status == status
    assert table.version == 1


def test_nearly_two_mebibytes_reach_a_stock_client(lake):
    table = lake.table(pairs(range(120_000)))
    assert lake.sql.query(f"DELETE FROM {table} RETURNING *").sort_by("id") == pairs(range(120_000))
