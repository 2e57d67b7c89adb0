"""DuckDB reads a result's Arrow stream as a table."""

from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pytest


def through_adbc(server, sql: str) -> pa.RecordBatchReader:
    cursor = server.sql.connection.cursor()
    cursor.execute(sql)
    reader = cursor.fetch_record_batch()

    def batches():
        with cursor:
            yield from reader

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def through_flight(server, sql: str) -> pa.RecordBatchReader:
    return server.flight.stream(sql).to_reader()


each_client = pytest.mark.parametrize("read", [through_adbc, through_flight])


@each_client
def test_many_batches_join_with_local_data(server, warehouse, read):
    rows = range(200_000)
    data = pa.table({"n": rows, "text": [f"row {n}" for n in rows]})
    lance.write_dataset(data, warehouse / f"{read.__name__}.lance", max_rows_per_file=50_000)
    with duckdb.connect() as duck:
        duck.register("remote", read(server, f"SELECT * FROM {read.__name__}"))
        sql = "SELECT count(*), sum(n), max(text) FROM remote JOIN range(2) ON n % 10 = range"
        kept = [n for n in rows if n % 10 < 2]
        assert duck.sql(sql).fetchall() == [(len(kept), sum(kept), "row 99991")]


@each_client
def test_types_arrive_as_if_read_locally(server, warehouse, read):
    values = {
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(38, 2)),
        "label": pa.array(["red", None]).dictionary_encode(),
        "long": pa.array(["\u6728", None], pa.large_string()),
        "at": pa.array([datetime(2026, 9, 19, tzinfo=UTC), None], pa.timestamp("us", "Asia/Tokyo")),
        "vec": pa.array([[0.5, 2], None], pa.list_(pa.float32(), 2)),
        "tags": pa.array([["a", None], None], pa.large_list(pa.string())),
        "point": pa.array([{"x": 1}, None]),
    }
    data, name = pa.table(values), f"types_{read.__name__}"
    lance.write_dataset(data, warehouse / f"{name}.lance", data_storage_version="2.2")
    with duckdb.connect() as duck:
        local = duck.from_arrow(data).to_arrow_table()
        assert duck.from_arrow(read(server, f"SELECT * FROM {name}")).to_arrow_table() == local


@each_client
def test_an_empty_result_keeps_its_columns(server, read):
    with duckdb.connect() as duck:
        relation = duck.from_arrow(read(server, "SELECT * FROM items WHERE id < 0"))
        assert (relation.columns, relation.fetchall()) == (["id", "name", "vec"], [])
