"""Every type that Lance stores arrives as pylance reads it, under the schema that was advertised."""

import json
from decimal import Decimal

import lance
import lance.arrow
import numpy as np
import pyarrow as pa
import pytest

JSON = pa.array(['{"a":[1,2]}', None, '"é"'], pa.json_())
POINT = pa.struct([("x", pa.float32()), ("names", pa.list_(pa.string()))])
NUMBERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 date32 time32[s] time32[ms] "
NUMBERS += (
    "time64[us] time64[ns] duration[s] duration[ns] timestamp[s] timestamp[ms] timestamp[us] timestamp[ns]"
)
TEXTS = "string large_string binary large_binary"
COLUMNS = {
    **{name: pa.array([1, None, 127], pa.type_for_alias(name)) for name in NUMBERS.split()},
    **{name: pa.array(["é\0", None, ""], pa.type_for_alias(name)) for name in TEXTS.split()},
    "null": pa.nulls(3),
    "bool": pa.array([True, None, False]),
    "uint64_max": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "float16": pa.array(np.array([1.5, -0.25, 65504], np.float16)),
    "date64": pa.array([86_400_000, None, 0], pa.date64()),
    "zoned": pa.array([1, None, -1], pa.timestamp("ns", "America/New_York")),
    "decimal128": pa.array([Decimal("9" * 36 + ".99"), None, Decimal(0)], pa.decimal128(38, 2)),
    "decimal256": pa.array([Decimal("9" * 70), None, Decimal(-1)], pa.decimal256(76, 0)),
    "fixed_binary": pa.array([b"ab", None, b"\0\0"], pa.binary(2)),
    "string_view": pa.array(["longer than twelve bytes", None, ""], pa.string_view()),
    "dictionary": pa.array(["a", None, "b"], pa.dictionary(pa.int8(), pa.string())),
    "list": pa.array([[1, None], None, []], pa.list_(pa.int32())),
    "large_list": pa.array([["a"], None, []], pa.large_list(pa.string())),
    "list_of_lists": pa.array([[[1], []], None, [None]], pa.list_(pa.large_list(pa.int8()))),
    "list_of_dictionary": pa.array(
        [["a"], None, ["b", "a"]], pa.list_(pa.dictionary(pa.int8(), pa.string()))
    ),
    "struct": pa.array([{"x": 1, "names": ["a"]}, None, {"x": None, "names": None}], POINT),
    "list_of_structs": pa.array([[{"x": 1, "names": []}], None, []], pa.list_(POINT)),
    "map": pa.array([[("a", 1), ("b", None)], None, []], pa.map_(pa.string(), pa.int32())),
    "vector": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2)),
    "half_vector": pa.FixedSizeListArray.from_arrays(np.arange(6, dtype=np.float16), 2),
    "multi_vector": pa.array([[[1, 2], [3, 4]], None, []], pa.list_(pa.list_(pa.float32(), 2))),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12, dtype=np.float32).reshape(3, 2, 2)),
    "uuid": pa.array([b"0123456789abcdef", None, bytes(16)], pa.uuid()),
    "bfloat16": lance.arrow.bfloat16_array([1.0, 2.0, -3.0]),
    "json": JSON,
    "json_in_struct": pa.StructArray.from_arrays([JSON], ["doc"]),
    "json_in_list": pa.ListArray.from_arrays([0, 2, 2, 3], JSON),
}
BLOBS = [b"small", None, b"", bytes(range(256)) * 1000]


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    table = pa.table({"id": [0, 1, 2], **COLUMNS})
    lance.write_dataset(table, folder / "everything.lance", max_rows_per_file=2)
    return folder


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def stored(warehouse):
    return lance.dataset(warehouse / "everything.lance").to_table()


def same(found: pa.ChunkedArray, wanted: pa.ChunkedArray) -> bool:
    # Equal values may sit in different dictionaries.
    by_value = "dictionary" in str(wanted.type) and found.to_pylist() == wanted.to_pylist()
    return found.type == wanted.type and (by_value or found.equals(wanted))


def differing(found: pa.Table, wanted: pa.Table) -> list[str]:
    assert found.column_names == wanted.column_names
    return [name for name in wanted.column_names if not same(found[name], wanted[name])]


@pytest.mark.parametrize(
    ("tail", "start", "length"),
    [
        ("ORDER BY id", 0, 3),
        ("WHERE id = 2", 2, 1),
        ("ORDER BY id LIMIT 2 OFFSET 1", 1, 2),
        ("WHERE id > 9", 0, 0),
    ],
)
def test_all_types_arrive_whole(server, stored, tail, start, length):
    text = f"SELECT * FROM everything {tail}"
    # The second read may come from the cache of decoded columns.
    for found in (server.sql.query(text), server.flight.query(text)):
        assert differing(found, stored.slice(start, length)) == []
    assert server.flight.info(text).schema.equals(found.schema, check_metadata=True)


def test_all_types_pass_through_a_join_and_a_union(server, stored):
    joined = "SELECT e.* FROM everything e JOIN (VALUES (0), (1), (2)) v(n) ON e.id = v.n ORDER BY e.id"
    union = (
        "SELECT * FROM everything WHERE id = 0 UNION ALL SELECT * FROM everything WHERE id > 0 ORDER BY id"
    )
    assert differing(server.sql.query(joined), stored) == []
    assert differing(server.sql.query(union), stored) == []


def test_all_types_are_described(server, stored):
    assert server.sql.column("DESCRIBE everything") == stored.column_names
    assert server.sql.connection.adbc_get_table_schema("everything").types == stored.schema.types


def test_json_is_text_in_expressions_too(server):
    assert json.loads(server.sql.value("SELECT CAST(json AS VARCHAR) FROM everything WHERE id = 0")) == {
        "a": [1, 2]
    }


@pytest.mark.parametrize("file_format", ["2.0", "2.1", "2.2"])
def test_blobs_arrive_as_bytes(server, warehouse, file_format):
    name = f"blobs_{file_format[-1]}"
    if file_format == "2.2":
        field, blobs = lance.blob_field("blob"), lance.blob_array(BLOBS)
    else:
        field, blobs = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"}), BLOBS
    table = pa.table([pa.array(range(4)), blobs], schema=pa.schema([("id", pa.int64()), field]))
    lance.write_dataset(table, warehouse / f"{name}.lance", data_storage_version=file_format)
    assert server.sql.column(f"SELECT blob FROM {name} ORDER BY id") == BLOBS
    assert server.sql.column(f"SELECT blob FROM {name} ORDER BY id DESC LIMIT 1") == BLOBS[3:]
    assert server.sql.column(f"SELECT id FROM {name} WHERE blob IS NULL") == [1]


def test_each_fragment_may_have_its_own_dictionary(server, warehouse):
    for part in range(3):
        words = pa.array([f"{part}-{n}" for n in range(100)], pa.dictionary(pa.int16(), pa.string()))
        lance.write_dataset(pa.table({"word": words}), warehouse / "words.lance", mode="append")
    wanted = [f"{part}-{n}" for part in range(3) for n in range(100)]
    assert sorted(server.sql.column("SELECT word FROM words")) == sorted(wanted)


def test_computed_text_is_no_view_type(server):
    found = server.sql.query(
        "SELECT CAST(id AS VARCHAR) a, substr(string, 1) b, [CAST(1 AS TEXT)] c FROM everything"
    )
    assert found.schema.types == [pa.string(), pa.string(), pa.list_(pa.string())]


def test_java_clients_get_types_that_they_can_read(server):
    text = "SELECT float16, dictionary, half_vector FROM everything ORDER BY id"
    ticket = server.connect_flight(headers={"arrow-types": "jdbc"}).ticket(text)
    found = server.flight.get(ticket)
    assert found.schema.types == [pa.float32(), pa.string(), pa.list_(pa.float32(), 2)]
    assert found.to_pylist() == server.flight.get(text).to_pylist()


@pytest.mark.parametrize("table", ["v0_1", "v2_0", "v2_1", "v2_2", "v2_3", "old_names"])
def test_each_file_format_is_read_on_both_sides_of_a_deletion(sql, table):
    rows = [(1, "a", [1]), (2, "b", [2, 2]), (3, "c", [3, 3, 3])]
    assert sql.rows(f"SELECT * FROM formats.{table} ORDER BY id") == rows[::2]
    assert sql.rows(f"SELECT * FROM formats.{table} FOR VERSION AS OF 1 ORDER BY id") == rows
    assert sql.rows(f"SELECT * FROM formats.{table} FOR TIME AS OF '2100-01-01' WHERE text > 'a'") == rows[2:]
    assert sql.value(f"SELECT count(*) FROM formats.{table}") == 2
