"""A function that is given a type it was not made for gives a value or a clear refusal, and never a fault.

Each argument meets two of the types. With `LANCEGATE_ALL_TYPES=1` it meets all, which takes minutes.
"""

import itertools
import os
from datetime import date, time, timedelta
from decimal import Decimal
from math import nan

import lance
import pyarrow as pa

from suites.functions.answers import Refusal, ask_server
from suites.functions.arguments import GREATEST, LEAST, literal
from suites.functions.table import AGGREGATES, SCALARS

COLUMNS = {
    "flag": pa.array([True, False, None]),
    "tiny": pa.array([2, -128, None], pa.int8()),
    "big": pa.array([GREATEST, LEAST, None]),
    "unsigned": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "single": pa.array([3e38, nan, None], pa.float32()),
    "wide": pa.array([Decimal("9" * 36 + ".99"), Decimal("-0.5"), None], pa.decimal128(38, 2)),
    "word": pa.array(["day", "日", None], pa.large_string()),
    "coded": pa.array(["1", "[2]", None]).dictionary_encode(),
    "bytes": pa.array([b"\xff", b"", None]),
    "far_day": pa.array([2**31 - 1, -(2**31), None], pa.date32()),
    "day": pa.array([date.max, date.min, None], pa.date64()),
    "clock": pa.array([time(23, 59, 59), time.min, None], pa.time32("s")),
    "far_time": pa.array([GREATEST, LEAST, None], pa.timestamp("s")),
    "instant": pa.array([GREATEST, LEAST, None], pa.timestamp("ns", "Asia/Kolkata")),
    "span": pa.array([timedelta(days=200_000), timedelta(-1), None]),
    "items": pa.array([[GREATEST, None, LEAST], [], None], pa.large_list(pa.int64())),
    "words": pa.array([["a", None], [], None]),
    "vector": pa.array([[1, nan], [0, 0], None], pa.list_(pa.float32(), 2)),
    "records": pa.array([[{"a": [1]}, None], [], None]),
    "record": pa.array([{"a": 1}, {"a": None}, None]),
    "document": pa.array(['{"a":1}', "null", None], pa.json_()),
}
VALUES = [*COLUMNS, "NULL", "[]", "map([1], [tiny])", "tiny * INTERVAL '1 month'"]
# This refusal is right, but its words are Arrow's and show a Rust value.
ARROWS_OWN = "ERR_INVALID_ARGUMENT: Compute error: Date arithmetic overflow"
TYPES_PER_ARGUMENT = len(VALUES) if os.environ.get("LANCEGATE_ALL_TYPES") else 2


def calls_with_a_gap():
    """One call of each function for each of its arguments, with `GAP` in that place and ordinary others."""
    for call in {call.name: call for call in reversed(SCALARS)}.values():
        ordinary = [literal(pool.values[0], pool.kind) for pool in call.pools]
        for place in range(len(ordinary)):
            yield call.sql.format(*ordinary[:place], "GAP", *ordinary[place + 1 :])
    for call in {call.name: call for call in reversed(AGGREGATES) if "{0}" in call.sql}.values():
        yield call.sql.format("GAP")


def test_no_type_causes_a_fault(engines):
    table = pa.table(COLUMNS | {"id": [0, 1, 2], "b": [1.0, None, 2.0]})
    lance.write_dataset(table, engines.warehouse / "kinds.lance")
    values, faults = itertools.cycle(VALUES), []
    for call in calls_with_a_gap():
        for value in itertools.islice(values, TYPES_PER_ARGUMENT):
            sql = f"SELECT ({call.replace('GAP', value)}) IS NULL FROM kinds"
            answer = ask_server(engines.server.flight, sql)
            if isinstance(answer, Refusal) and not answer.is_clear and ARROWS_OWN not in answer.message:
                faults.append(f"{sql}: {answer}")
    assert not faults, "\n".join(faults)
