"""Columns match by name, casts lose nothing, and what does not fit is named and commits nothing."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.client import failure
from harness.lake import pairs

VECTOR = pa.list_(pa.float32(), 2)
MONEY = pa.decimal128(6, 2)
RECORD = pa.struct([("a", pa.int32()), ("b", pa.string())])


def empty(lake, kind):
    return lake.table(pa.schema([("id", pa.int64()), ("target", kind)]).empty_table())


def assert_refused(refused, table, *words, version=1):
    assert refused.status == "INVALID_ARGUMENT", refused.message
    text = refused.message.split(" (query ")[0]
    assert all(word in text for word in words), text
    assert table.version == version


def test_columns_match_by_name_and_missing_ones_are_null(lake):
    table = lake.table(pairs([]))
    lake.sql.ingest(table.name, pa.table({"v": [1], "id": [2]}), "append")
    lake.sql.ingest(table.name, pa.table({"ID": [3]}), "append")
    lake.sql.execute(f"INSERT INTO {table} (v, id) VALUES (5, 4)")
    lake.sql.execute(f"INSERT INTO {table} (id) SELECT 6")
    lake.sql.execute(f"INSERT INTO {table} SELECT 7 AS v, 8 AS id")
    assert table.rows() == [(2, 1), (3, None), (4, 5), (6, None), (7, 8)]


@pytest.mark.parametrize(
    ("kind", "sent", "stored"),
    [
        (pa.int8(), pa.array([127]), 127),
        (pa.int64(), pa.array([3.0]), 3),
        (pa.uint64(), pa.array([1], pa.int8()), 1),
        (pa.float64(), pa.array([2**53]), 2.0**53),
        (pa.float32(), pa.array([0.5]), 0.5),
        (MONEY, pa.array([12]), Decimal("12.00")),
        (MONEY, pa.array([Decimal("1.500")]), Decimal("1.50")),
        (pa.string(), pa.array(["a"], pa.string_view()), "a"),
        (pa.string(), pa.array(["a"]).dictionary_encode(), "a"),
        (pa.string(), pa.nulls(1), None),
        (pa.timestamp("s"), pa.array([10**9], pa.timestamp("ns")), datetime(1970, 1, 1, 0, 0, 1)),
        (
            pa.timestamp("us", "UTC"),
            pa.array([0], pa.timestamp("s", "Asia/Tokyo")),
            datetime(1970, 1, 1, tzinfo=UTC),
        ),
        (VECTOR, pa.array([[0.5, 2.0]]), [0.5, 2.0]),
        (VECTOR, pa.array([[0.1, 2.0]]), [pytest.approx(0.1), 2.0]),
        (VECTOR, pa.array([None], pa.list_(pa.float64())), None),
        (RECORD, pa.array([{"b": "x", "a": 1}]), {"a": 1, "b": "x"}),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_ingest_casts(lake, kind, sent, stored):
    table = empty(lake, kind)
    lake.sql.ingest(table.name, pa.table({"target": sent}), "append")
    assert table.rows() == [(None, stored)]


@pytest.mark.parametrize(
    ("kind", "sent", "quoted"),
    [
        (pa.int8(), [1, 300], "300"),
        (pa.uint32(), [1, -7], "-7"),
        (pa.int64(), [1.0, 2.5], "2.5"),
        (pa.int64(), [1.0, float("nan")], "NaN"),
        (pa.int64(), ["1", "seven"], "seven"),
        (pa.float64(), [1, 2**53 + 1], "9007199254740993"),
        (pa.float32(), [1.0, 1e300], "1e300"),
        (pa.bool_(), [1, 25], "25"),
        (MONEY, [Decimal("1.000"), Decimal("1.005")], "1.005"),
        (MONEY, [1, 123456], "123456"),
        (pa.date32(), [datetime(2026, 1, 1), datetime(2026, 1, 1, 12, 30)], "12:30"),
        (pa.timestamp("s"), [datetime(2026, 1, 1), datetime(2026, 1, 1, 0, 0, 0, 250000)], "00.25"),
        (VECTOR, [[1.0, 2.0], [1.0, 2.0, 3.0]], "3"),
        (pa.list_(pa.int8()), [[1], [2, 300]], "300"),
        (RECORD, [{"a": 1, "b": "x"}, {"a": 2**40, "b": "y"}], str(2**40)),
        (RECORD, [{"a": 1, "extra": 2}, {"a": 1, "extra": 2}], "extra"),
    ],
    ids=str,
)
def test_ingest_refuses_a_loss_even_in_a_later_batch(lake, kind, sent, quoted):
    table, data = empty(lake, kind), pa.table({"target": sent})
    reader = pa.RecordBatchReader.from_batches(data.schema, data.to_batches(1))
    assert_refused(failure(lambda: lake.sql.ingest(table.name, reader, "append")), table, "target", quoted)


@pytest.mark.parametrize(
    ("kind", "literal", "stored"),
    [
        (pa.float32(), "0.1", pytest.approx(0.1)),
        (MONEY, "19.99", Decimal("19.99")),
        (pa.decimal128(38, 2), "12345678901234567890.01", Decimal("12345678901234567890.01")),
        (pa.uint64(), "18446744073709551615", 2**64 - 1),
        (pa.date32(), "'2026-02-03'", date(2026, 2, 3)),
        (pa.timestamp("ms"), "'2026-02-03 04:05:06.007'", datetime(2026, 2, 3, 4, 5, 6, 7000)),
        (pa.timestamp("us", "Asia/Tokyo"), "'2026-02-03 04:00'", datetime(2026, 2, 3, 4, tzinfo=UTC)),
        (pa.binary(), "X'00ff'", b"\x00\xff"),
        (VECTOR, "[1, 2.5]", [1.0, 2.5]),
        (VECTOR, "NULL", None),
        (pa.list_(pa.string()), "[]", []),
        (RECORD, "{b: 'x', a: 1}", {"a": 1, "b": "x"}),
    ],
    ids=str,
)
def test_literals_take_the_type_of_their_column(lake, kind, literal, stored):
    table = empty(lake, kind)
    lake.sql.execute(f"INSERT INTO {table} VALUES (1, {literal}), (2, NULL)")
    lake.sql.execute(f"UPDATE {table} SET target = {literal} WHERE id = 2")
    assert table.rows() == [(1, stored), (2, stored)]


@pytest.mark.parametrize(
    ("kind", "literal", "quoted"),
    [
        (pa.int8(), "300", "300"),
        (pa.int64(), "2.5", "2.5"),
        (pa.int64(), "'seven'", "seven"),
        (MONEY, "1.005", "1.005"),
        (pa.date32(), "'2026-02-30'", "2026-02-30"),
        (pa.timestamp("s"), "'2026-01-01 00:00:00.25'", "00.25"),
        (VECTOR, "[1, 2, 3]", "3"),
    ],
    ids=str,
)
def test_every_statement_refuses_a_loss(lake, kind, literal, quoted):
    table = lake.table(pa.table({"id": [1], "target": pa.nulls(1, kind)}))
    merge = f"MERGE INTO {table} t USING (VALUES (1), (2)) s(id) ON t.id = s.id"
    for statement in [
        f"INSERT INTO {table} VALUES (2, {literal})",
        f"INSERT INTO {table} SELECT 2, {literal}",
        f"UPDATE {table} SET target = {literal}",
        f"{merge} WHEN MATCHED THEN UPDATE SET target = {literal}",
        f"{merge} WHEN NOT MATCHED THEN INSERT VALUES (s.id, {literal})",
    ]:
        assert_refused(lake.sql.fails(statement), table, "target", quoted)


def test_bound_values_are_cast_like_any_other(lake):
    table = lake.table(pa.schema([("small", pa.int8()), ("vector", VECTOR)]).empty_table())
    insert = f"INSERT INTO {table} VALUES (?, ?)"
    with lake.sql.connection.cursor() as cursor:
        refused = failure(lambda: cursor.executemany(insert, [(1, [1.0, 2.0]), (300, [1.0, 2.0])]))
    assert_refused(refused, table, "small", "300")
    assert_refused(lake.sql.fails(insert, [2.5, [1.0, 2.0]]), table, "small", "2.5")
    lake.sql.execute(insert, [1, [0.5, 2.0]])
    assert table.rows() == [(1, [0.5, 2.0])]


def test_a_required_column_takes_no_null(lake):
    schema = pa.schema([pa.field("needed", pa.int64(), nullable=False), ("v", pa.int64())])
    table = lake.table(pa.table({"needed": [1], "v": [1]}, schema))
    for statement in [
        f"INSERT INTO {table} VALUES (NULL, 1)",
        f"INSERT INTO {table} (v) VALUES (1)",
        f"UPDATE {table} SET needed = nullif(v, 1)",
    ]:
        assert_refused(lake.sql.fails(statement), table, "needed")
    for data in pa.table({"v": [1]}), pa.table({"needed": [1, None]}):
        assert_refused(
            failure(lambda data=data: lake.sql.ingest(table.name, data, "append")), table, "needed"
        )


def test_unknown_repeated_and_miscounted_columns(lake):
    table = lake.table(pa.table({"id": [1], "price": [1]}))
    for statement, words in [
        (f"INSERT INTO {table} (id, prize) VALUES (1, 1)", ["prize"]),
        (f"INSERT INTO {table} (price, price) VALUES (1, 1)", ["price"]),
        (f"INSERT INTO {table} VALUES (1, 1, 1)", []),
        (f"INSERT INTO {table} (id, price) SELECT 1", []),
        (f"UPDATE {table} SET prize = 1", ["prize"]),
        (f"UPDATE {table} SET price = 1, price = 2", ["price"]),
        (f"UPDATE {table} SET _rowid = 1", ["_rowid"]),
    ]:
        assert_refused(lake.sql.fails(statement), table, *words)
    data = pa.table({"id": [1], "prize": [1]})
    assert_refused(failure(lambda: lake.sql.ingest(table.name, data, "append")), table, "prize")


def test_the_current_time_fits_a_timestamp_column(lake):
    table, start = lake.name(), datetime.now(UTC)
    lake.sql.execute(f"CREATE TABLE {table} (plain TIMESTAMP, zoned TIMESTAMPTZ)")
    lake.sql.execute(f"INSERT INTO {table} VALUES (now(), NULL)")
    lake.sql.execute(f"UPDATE {table} SET zoned = current_timestamp")
    [(plain, zoned)] = table.rows()
    assert start <= plain.replace(tzinfo=UTC) <= zoned <= datetime.now(UTC)


def test_decimal_arithmetic_with_a_literal_fits_its_column(lake):
    table = lake.table(pa.table({"price": pa.array([Decimal("1.10")], MONEY)}))
    lake.sql.execute(f"UPDATE {table} SET price = price + 0.1")
    assert table.rows() == [(Decimal("1.20"),)]


@pytest.mark.filterwarnings("ignore")
def test_a_null_is_not_stored_as_zero_in_the_legacy_format(lake):
    table = lake.table(pairs([1]), stable=False, data_storage_version="legacy")
    assert lake.sql.fails(f"INSERT INTO {table} VALUES (7, NULL)").status in (
        "INVALID_ARGUMENT",
        "UNIMPLEMENTED",
    )
    assert table.versions == [1]
