"""Rows of the types that Parquet files commonly hold."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

MANY_TYPES = pa.table(
    {
        "id": [1, 2],
        "Full name": ["Zoë", None],
        "small": pa.array([200, None], pa.uint8()),
        "flag": [True, None],
        "share": [0.1, None],
        "price": pa.array([Decimal("12345678901234567890.12"), None], pa.decimal128(30, 2)),
        "day": [date(2026, 9, 1), None],
        "at": pa.array([datetime(2026, 9, 1, 12, 0, 0, 1, UTC), None], pa.timestamp("us", "UTC")),
        "raw": [b"\x00\xff", None],
        "tags": [["a", None], None],
        "place": [{"x": 1, "label": "here"}, {"x": None, "label": None}],
        "vec": pa.array([[0.5, 1], [2, 3]], pa.list_(pa.float32(), 2)),
    }
)


def ids(*values: int) -> pa.Table:
    return pa.table({"id": pa.array(values, pa.int64())})
