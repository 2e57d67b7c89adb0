"""Seeds of Arrow data: a column of each memory layout, also of those that Lance cannot store."""

from decimal import Decimal
from random import Random

import pyarrow as pa

from tools.fuzz import streams

_NUMBERS = "int8 uint16 int64 uint64 float32 float64 date32 time32[s] time64[ns] duration[ms] timestamp[s]"
_TEXTS = "string large_string string_view binary large_binary binary_view"
_INTS, _WORDS = pa.array([1, None, 2]), pa.array(["oak", None, "élm, longer than twelve bytes"])
_LISTS = [[1, None], None, []]
_TAGS = pa.array([0, 1, 0], pa.int8())

COLUMNS = {
    **{name: pa.array([1, None, 2], pa.type_for_alias(name)) for name in _NUMBERS.split()},
    **{name: _WORDS.cast(pa.type_for_alias(name)) for name in _TEXTS.split()},
    "null": pa.nulls(3),
    "bool": pa.array([True, None, False]),
    "no_nulls": pa.array([1, 2, 3]),
    "float16": _INTS.cast(pa.float32()).cast(pa.float16()),
    "zoned": _INTS.cast(pa.timestamp("ns", "Europe/Oslo")),
    "interval": pa.array([(1, 2, 3), None, (0, 0, 0)], pa.month_day_nano_interval()),
    "decimal128": pa.array([Decimal("1.25"), None, Decimal(0)], pa.decimal128(10, 2)),
    "decimal256": pa.array([Decimal("9" * 70), None, Decimal(-1)], pa.decimal256(76, 0)),
    "fixed_binary": pa.array([b"ab", None, b"cd"], pa.binary(2)),
    "uuid": pa.array([bytes(16), None, b"0123456789abcdef"], pa.uuid()),
    "json": pa.array(['{"a":[1,2]}', None, '"é"'], pa.json_()),
    "dictionary": _WORDS.dictionary_encode(),
    "small_dictionary": _INTS.dictionary_encode().cast(pa.dictionary(pa.int8(), pa.int64())),
    "list_of_dictionary": pa.ListArray.from_arrays([0, 2, 2, 3], _WORDS.dictionary_encode()),
    "list": pa.array(_LISTS, pa.list_(pa.int32())),
    "list_view": pa.array(_LISTS, pa.list_view(pa.int32())),
    "list_of_nulls": pa.array([[None], None, []], pa.list_(pa.null())),
    "list_of_lists": pa.array([[["a"], []], None, [None]], pa.large_list(pa.list_(pa.string()))),
    "vector": pa.array([[1, 0], None, [0, 1]], pa.list_(pa.float32(), 2)),
    "struct": pa.array([{"x": 1, "names": ["a"]}, None, {"x": None, "names": None}]),
    "empty_struct": pa.array([{}, {}, {}], pa.struct([])),
    "map": pa.array([[("a", 1), ("b", None)], None, []], pa.map_(pa.string(), pa.int32())),
    "runs": pa.RunEndEncodedArray.from_arrays(pa.array([2, 3], pa.int32()), ["a", None]),
    "sparse_union": pa.UnionArray.from_sparse(_TAGS, [_INTS, _WORDS]),
    "dense_union": pa.UnionArray.from_dense(_TAGS, pa.array([0, 0, 1], pa.int32()), [_INTS, _WORDS]),
}


def batch(rng: Random, columns: int, rows: int) -> pa.RecordBatch:
    return pa.record_batch({name: COLUMNS[name][:rows] for name in rng.sample(list(COLUMNS), columns)})


def lying(rng: Random, batches: list[pa.RecordBatch], codec: str | None) -> tuple[list[streams.Part], str]:
    """A mutant of these batches' stream, and its description."""
    parts, notes = streams.mutate(rng, streams.parts_of(batches, codec), codec)
    return parts, f"{batches[0].schema.names}, {codec or 'plain'}: {notes}"
