"""The rows that the scenario works on."""

import datetime
import decimal

import numpy as np
import pyarrow as pa

WORDS = "fox dog whale kite oak pine river stone cloud lamp".split()  # noqa: SIM905
QUERY = [0.3, 0.8, 0.1, 0.5, 0.9, 0.2, 0.6, 0.4]
OTHER_QUERY = QUERY[::-1]


def vectors(values: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])


def docs(count: int = 400, first: int = 0) -> pa.Table:
    random = np.random.default_rng(first)
    ids = range(first, first + count)
    return pa.table(
        {
            "id": ids,
            "title": [" ".join(random.choice(WORDS, 2)) for _ in ids],
            "body": [" ".join(random.choice(WORDS, 2 + i % 7)) for i in ids],
            "Kind": [None if i % 11 == 0 else "abc"[i % 3] for i in ids],
            "price": pa.array([i % 50 / 10 for i in ids], pa.float32()),
            "tags": [WORDS[i % 5 : i % 5 + i % 3] for i in ids],
            "meta": [{"year": 2000 + i % 25, "by": WORDS[i % 10]} for i in ids],
            "seen": [datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=7 * i) for i in ids],
            "odd name": [i % 2 == 1 for i in ids],
            "vector": vectors(random.random((count, 8), np.float32)),
        }
    )


def stock(*ids: int, count: int = 1) -> pa.Table:
    return pa.table({"id": ids, "name": [f"item {i}" for i in ids], "count": [count] * len(ids)})


def every_type() -> pa.Table:
    """One row of values and one of NULLs, with the metadata in which applications keep their settings."""
    columns = {
        "tiny": (pa.int8(), -3),
        "unsigned": (pa.uint64(), 2**63 + 1),
        "real": (pa.float64(), 0.25),
        "text": (pa.large_string(), "snow ☃"),
        "bytes": (pa.binary(), b"\x00\xff"),
        "four": (pa.binary(4), b"abcd"),
        "money": (pa.decimal128(9, 2), decimal.Decimal("12.50")),
        "day": (pa.date32(), datetime.date(2024, 2, 29)),
        "moment": (pa.timestamp("ms", "Europe/Oslo"), datetime.datetime(2024, 6, 1, tzinfo=datetime.UTC)),
        "span": (pa.duration("s"), datetime.timedelta(minutes=2)),
        "nested": (pa.list_(pa.struct({"a": pa.int32()})), [{"a": 1}, {"a": None}]),
        "pair": (pa.list_(pa.float64(), 2), [1.0, 2.0]),
    }
    key = pa.field("id", pa.int32(), nullable=False, metadata={"unit": "piece"})
    schema = pa.schema([key, *((name, kind) for name, (kind, _) in columns.items())], {"owner": "ada"})
    row = {name: value for name, (_, value) in columns.items()}
    return pa.Table.from_pylist([{"id": 1} | row, {"id": 2}], schema)


def other_vectors() -> pa.Table:
    """Columns of three dimensions and kinds, so that a query's own dimension chooses among them."""
    random = np.random.default_rng(1)
    bags = [random.random((1 + i % 3, 4)).tolist() for i in range(30)]
    return pa.table(
        {
            "id": range(30),
            "flat": vectors(random.random((30, 3), np.float32)),
            "bits": vectors(random.integers(0, 256, (30, 2), np.uint8)),
            "bag": pa.array(bags, pa.list_(pa.list_(pa.float32(), 4))),
        }
    )
