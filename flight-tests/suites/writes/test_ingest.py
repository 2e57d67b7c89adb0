"""Bulk ingest and many-row inserts, from the clients that people use."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from harness import flight_sql
from harness.client import failure
from harness.lake import pairs, tuples
from harness.processes import listed
from harness.wait import wait_until

EVERY_TYPE = pa.table(
    {
        "flag": [True, None],
        "tiny": pa.array([-128, None], pa.int8()),
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "half": pa.array([1.5, None], pa.float16()),
        "double": [float("inf"), None],
        "money": pa.array([Decimal("12345678901234567890.01"), None], pa.decimal128(38, 2)),
        "Mixed Case": ["żółw", None],
        "long_text": pa.array(["", None], pa.large_string()),
        "bytes": [b"\x00\xff", None],
        "uuid": pa.array([b"0123456789abcdef", None], pa.binary(16)),
        "day": [date(1969, 12, 31), None],
        "clock": [time(23, 59, 59, 999999), None],
        "instant": pa.array([datetime(2026, 3, 1, tzinfo=UTC), None], pa.timestamp("ns", "Asia/Tokyo")),
        "span": [timedelta(days=-1), None],
        "label": pa.array(["a", None]).dictionary_encode(),
        "items": [[1, None], None],
        "long_items": pa.array([["a"], []], pa.large_list(pa.string())),
        "vector": pa.array([[1.0, 2.0], None], pa.list_(pa.float32(), 2)),
        "record": [{"a": 1, "b": {"c": "x"}}, None],
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
    }
)

UPLOAD = """
import sys, time, pyarrow as pa, pyarrow.flight as flight
data = pa.table({"id": range(1000), "v": range(1000)})
client = flight.connect(sys.argv[1])
writer, _ = client.do_put(flight.FlightDescriptor.for_command(bytes.fromhex(sys.argv[2])), data.schema)
writer.write_table(data)
time.sleep(120)
"""


@pytest.mark.parametrize("place", ["local", "s3", "managed"])
@pytest.mark.parametrize(
    ("mode", "if_missing", "if_present"),
    [
        ("create", [7, 8], "ALREADY_EXISTS"),
        ("append", "NOT_FOUND", [1, 7, 8]),
        ("replace", [7, 8], [7, 8]),
        ("create_append", [7, 8], [1, 7, 8]),
    ],
)
def test_modes(lake, place, mode, if_missing, if_present):
    def check(table, expected):
        def ingest():
            return lake.sql.ingest(
                table.name, pairs([7, 8]), mode, catalog_name=table.catalog, db_schema_name="default"
            )

        before = table.exists() and table.versions
        if isinstance(expected, str):
            assert failure(ingest).status == expected
            assert (table.exists() and table.versions) == before
        else:
            assert ingest() == 2
            assert table.ids() == expected

    check(lake.name(place), if_missing)
    check(lake.table(pairs([1]), place), if_present)


@pytest.mark.parametrize(
    ("mode", "status"), [("create_append", "ALREADY_EXISTS"), ("append", "INVALID_ARGUMENT")]
)
def test_a_table_with_other_columns(lake, mode, status):
    table = lake.table(pairs([1]))
    failed = failure(lambda: lake.sql.ingest(table.name, pa.table({"colour": ["red"]}), mode))
    assert (failed.status, "colour" in failed.message, table.ids()) == (status, True, [1])


def test_a_stream_of_batches_is_one_commit_in_order(lake):
    table, data = lake.name(), pairs(range(50_000))
    reader = pa.RecordBatchReader.from_batches(data.schema, data.to_batches(1000))
    assert lake.sql.ingest(table.name, reader) == 50_000
    assert table.versions == [1]
    assert table.open().to_table() == data
    assert table.open().has_stable_row_ids


def test_no_rows_make_an_empty_table(lake):
    table = lake.name()
    # For a table without batches ADBC sends nothing at all, not even its name.
    assert lake.sql.ingest(table.name, pairs([1]).to_batches()[0].slice(0, 0)) == 0
    assert table.open().to_table() == pairs([])


def test_replace_takes_the_new_schema_and_keeps_history(lake):
    table = lake.table(pairs([1]))
    lake.sql.ingest(table.name, pa.table({"word": ["a"]}), "replace")
    assert table.open().to_table().to_pylist() == [{"word": "a"}]
    assert table.rows(1) == [(1, 10)]


def test_every_type_survives_each_way_in(lake):
    ingested, copied, theirs = lake.name(), lake.name(), lake.table(EVERY_TYPE)
    lake.sql.ingest(ingested.name, EVERY_TYPE)
    lake.sql.execute(f"CREATE TABLE {copied} AS SELECT * FROM {theirs}")
    for table in ingested, copied:
        assert table.open().schema.types == EVERY_TYPE.schema.types
        assert tuples(table.open().to_table()) == tuples(EVERY_TYPE)
    lake.sql.ingest(theirs.name, EVERY_TYPE, "append")
    lake.sql.execute(f"INSERT INTO {theirs} SELECT * FROM {copied}")
    assert lake.sql.value(f"UPDATE {theirs} SET tiny = 1") == 6
    assert lake.sql.value(f"UPDATE {theirs} SET tiny = CASE WHEN flag THEN -128 END") == 6
    for found in theirs.open().to_table(), lake.sql.query(f"SELECT * FROM {theirs}"):
        assert sorted(tuples(found), key=repr) == sorted(tuples(EVERY_TYPE) * 3, key=repr)


def test_json_columns_stay_json(lake):
    data = pa.table({"id": [1], "doc": pa.array(['{"a":1}'], pa.json_())})
    table = lake.table(data)
    lake.sql.ingest(table.name, data, "append")
    lake.sql.execute(f"""INSERT INTO {table} VALUES (2, '{{"a": 2}}')""")
    lake.sql.execute(f"UPDATE {table} SET id = id + 10")
    assert [(id, json.loads(doc)["a"]) for id, doc in table.rows()] == [(11, 1), (11, 1), (12, 2)]


def test_pandas(lake):
    table, frame = lake.name(), pd.DataFrame({"id": [1, 2], "word": ["a", None]})
    for if_exists, ids in [("fail", [1, 2]), ("append", [1, 1, 2, 2]), ("replace", [1, 2])]:
        assert frame.to_sql(table.name, lake.sql.connection, if_exists=if_exists, index=False) == 2
        assert table.ids() == ids
    frame[:1].to_sql(table.name, lake.sql.connection, if_exists="delete_rows", index=False)
    assert table.rows() == [(1, "a")]
    with pytest.raises(ValueError, match="already exists"):
        frame.to_sql(table.name, lake.sql.connection, index=False)


def test_polars(lake):
    table, frame = lake.name(), pl.DataFrame({"id": [1, 2], "word": ["a", None], "items": [[1], []]})
    for if_exists, ids in [("fail", [1, 2]), ("append", [1, 1, 2, 2]), ("replace", [1, 2])]:
        assert frame.write_database(table.name, lake.sql.connection, if_table_exists=if_exists) == 2
        assert table.ids() == ids
    assert table.rows() == frame.rows()


def test_many_bound_rows_are_one_commit(lake):
    table, rows = lake.table(pairs([])), tuples(pairs(range(5000)))
    with lake.sql.connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)
        assert cursor.rowcount == 5000
    assert table.versions == [1, 2]
    assert table.rows() == rows


def test_bound_rows_may_go_through_expressions(lake):
    table = lake.table(pairs([]))
    with lake.sql.connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {table} (v, id) VALUES ($2 + 1, $1)", [(1, 5), (2, None)])
    assert (table.rows(), table.versions) == ([(1, 6), (2, None)], [1, 2])


def test_bound_updates_run_once_for_each_row(lake):
    table = lake.table(pairs(range(3)))
    with lake.sql.connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {table} SET v = v + ? WHERE id >= ?", [(1, 1), (2, 2)])
        assert cursor.rowcount == 3
    assert table.rows() == [(0, 0), (1, 11), (2, 23)]


def test_a_source_that_fails_commits_nothing(lake):
    table = lake.table(pairs([1]))

    def batches():
        yield from pairs(range(10_000)).to_batches(1000)
        raise RuntimeError("the source broke")

    reader = pa.RecordBatchReader.from_batches(pairs([]).schema, batches())
    with pytest.raises(Exception, match="the source broke"):
        lake.sql.ingest(table.name, reader, "append")
    wait_until(lambda: not listed(lake.sql))
    assert table.versions == [1]


@pytest.mark.parametrize("exists", [False, True])
def test_a_client_that_vanishes_commits_nothing(lake, exists):
    table = lake.table(pairs([1])) if exists else lake.name()
    create_or_append = flight_sql.command("CommandStatementIngest", {1: {1: 1, 2: 2}, 2: table.name})
    # A process of its own, since a client that is merely closed ends its stream in good order.
    with subprocess.Popen([sys.executable, "-c", UPLOAD, lake.server.uri, create_or_append.hex()]) as client:
        try:
            wait_until(lambda: listed(lake.sql))
        finally:
            client.kill()
    wait_until(lambda: not listed(lake.sql))
    assert (table.exists() and table.versions) == (exists and [1])


def test_temporary_tables_are_refused(lake):
    table = lake.name()
    assert failure(lambda: lake.sql.ingest(table.name, pairs([1]), temporary=True)).status == "UNIMPLEMENTED"
    assert not table.exists()


@pytest.mark.parametrize("name", ["../outside", "a/b", "", "_hidden"])
def test_a_name_that_is_no_table_name_is_refused(lake, name):
    before = set(lake.warehouse.parent.rglob("*.lance"))
    command = flight_sql.command("CommandStatementIngest", {1: {1: 1, 2: 1}, 2: name})
    assert (
        failure(lambda: flight_sql.put(lake.server.flight, command, pairs([1]))).status == "INVALID_ARGUMENT"
    )
    assert set(lake.warehouse.parent.rglob("*.lance")) == before


def test_bound_rows_that_commit_one_by_one_and_fail_half_way_say_so(lake):
    table = lake.table(pairs([1]))
    statement = f"INSERT OVERWRITE {table} SELECT id, v / ? FROM {table}"
    with lake.sql.connection.cursor() as cursor:
        refused = failure(lambda: cursor.executemany(statement, [(2,), (0,)]))
    assert (refused.name, table.rows()) == ("ERR_WRITE_PARTLY_APPLIED", [(1, 5)])


def test_a_new_table_whose_database_is_dropped_meanwhile_is_not_acknowledged(lake):
    lake.sql.execute("CREATE DATABASE passing")
    folder = lake.warehouse / "passing"
    whole_file = pa.record_batch({"i": pa.repeat(1, 2**20)})

    def batches():
        yield whole_file
        wait_until(lambda: list(folder.glob("big.lance/data/*.lance")))
        lake.server.flight.query("DROP DATABASE passing")

    rows = pa.RecordBatchReader.from_batches(whole_file.schema, batches())
    failed = failure(lambda: lake.sql.ingest("big", rows, db_schema_name="passing"))
    assert "files were removed" in failed.message
    assert not list(folder.glob("big.lance/_versions/*.manifest"))
