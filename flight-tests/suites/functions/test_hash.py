"""`hash` must never change: people's samples and shards depend on it. Never edit a number here."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import lance
import pyarrow as pa
import pytest
from xxhash import xxh3_64_intdigest

from suites.functions.hashes import hash_of

# An argument, the bytes that docs/functions.md gives for it, and its hash.
PLAIN = [
    ("NULL", b"\xff", 7736751081989139351),
    ("''", b"", 1622210670741801569),
    ("'lance'", b"lance", 149216333061992923),
    ("'日'", b"\xe6\x97\xa5", 8823246936217043682),
    ("repeat('ab', 200)", b"ab" * 200, 7146686788250556486),
    ("X'00ff'", b"\x00\xff", 6110683330917058041),
    ("true", b"true", 2332278057161046804),
    ("42", b"42", 651866996521537736),
    ("-7", b"-7", 6506329992296492956),
    ("1.5", b"1.5", 2197815441487800439),
    ("1e21", b"1000000000000000000000", 3876262587598861772),
    ("'nan'::DOUBLE", b"NaN", 2445237730904810629),
    ("'-inf'::DOUBLE", b"-inf", 8276884739450532704),
    ("DATE '1970-01-02'", b"86400000000000", 2573478525615487660),
    ("TIMESTAMP '1969-12-31 23:59:59'", b"-1000000000", 6413322816595201032),
    ("TIME '00:00:01'", b"1000000000", 5503418725179322402),
    ("INTERVAL '1 month'", b"2592000000000000", 2667058328049605430),
]
NESTED = [
    ("1, 'a'", [1, "a"], 4366642904982786296),
    ("[1, NULL]", [[1, None]], 8753612061032730440),
    ("{'a': 1, 'b': 'x'}", [{"a": 1, "b": "x"}], 6801099628603812117),
    ("map(['k'], [2])", [[{"k": "k", "v": 2}]], 6099275847101436122),
]
MIDNIGHT = datetime(2024, 2, 29, tzinfo=UTC)
# A value, and columns of several types that hold it.
SAME = [
    (42, [pa.array([42], kind) for kind in [pa.int8(), pa.uint64(), pa.float16(), pa.float32()]]),
    (
        Decimal("1.5"),
        [pa.array([Decimal("1.5")], kind) for kind in [pa.decimal128(9, 4), pa.decimal256(50, 1)]],
    ),
    (100, [pa.array([Decimal(100)], pa.decimal128(9, scale)) for scale in [0, 2]]),
    ("é", [pa.array(["é"], pa.large_string()), pa.array(["é"]).dictionary_encode()]),
    (b"ab", [pa.array([b"ab"], kind) for kind in [pa.large_binary(), pa.binary(2)]]),
    (
        MIDNIGHT,
        [
            pa.array([MIDNIGHT], pa.timestamp(unit, zone))
            for unit, zone in [("s", "UTC"), ("ns", "Asia/Tokyo")]
        ],
    ),
    (MIDNIGHT, [pa.array([date(2024, 2, 29)], kind) for kind in [pa.date32(), pa.date64()]]),
    (10**9, [pa.array([timedelta(seconds=1)], pa.duration(unit)) for unit in ["s", "ns"]]),
    ([1, 2], [pa.array([[1, 2]], kind) for kind in [pa.large_list(pa.int8()), pa.list_(pa.float32(), 2)]]),
]


@pytest.mark.parametrize(("argument", "data", "pinned"), PLAIN, ids=[row[0] for row in PLAIN])
def test_a_plain_value(engines, argument, data, pinned):
    assert engines.sql.value(f"SELECT hash({argument})") == pinned == xxh3_64_intdigest(data) >> 1


@pytest.mark.parametrize(("arguments", "values", "pinned"), NESTED, ids=[row[0] for row in NESTED])
def test_several_values(engines, arguments, values, pinned):
    assert engines.sql.value(f"SELECT hash({arguments})") == pinned == hash_of(*values)


def test_the_width_of_a_type_does_not_count(engines):
    pairs = [(value, column) for value, columns in SAME for column in columns]
    table = pa.table({f"c{n}": column for n, (_, column) in enumerate(pairs)})
    lance.write_dataset(table, engines.warehouse / "widths.lance")
    calls = ", ".join(f"hash({name})" for name in table.column_names)
    assert engines.sql.rows(f"SELECT {calls} FROM widths") == [tuple(hash_of(value) for value, _ in pairs)]
