"""Arrow results as plain values, which compare equal when two engines mean the same by them."""

import math
from decimal import Decimal
from typing import Any

import pyarrow as pa

Row = tuple[Any, ...]
DAY = 86_400 * 10**9
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def plain_rows(table: pa.Table) -> list[Row]:
    return list(zip(*([plain(cell) for cell in column] for column in table.columns), strict=True))


def plain(cell: pa.Scalar) -> Any:
    """Dates, times and intervals become nanoseconds, so that their units do not matter."""
    kind = cell.type
    if not cell.is_valid:
        return None
    if pa.types.is_dictionary(kind):
        return plain(cell.value)
    if pa.types.is_struct(kind):
        return {name: plain(item) for name, item in cell.items()}
    if pa.types.is_map(kind):
        return [(plain(entry[0]), plain(entry[1])) for entry in cell.values]
    if pa.types.is_nested(kind):
        return [plain(item) for item in cell.values]
    if pa.types.is_interval(kind):
        return (cell.value.months * 30 + cell.value.days) * DAY + cell.value.nanoseconds
    if pa.types.is_date(kind):
        return cell.value * (DAY if pa.types.is_date32(kind) else NANOSECONDS["ms"])
    if pa.types.is_temporal(kind):
        return cell.value * NANOSECONDS[kind.unit]
    return cell.as_py()


def alike(got: Any, right: Any) -> bool:
    """Floats may differ in their last digits. An integer is always compared exactly."""
    if isinstance(got, list | tuple) and isinstance(right, list | tuple):
        return len(got) == len(right) and all(map(alike, got, right))
    if isinstance(got, dict) and isinstance(right, dict):
        return alike(list(got.items()), list(right.items()))
    if {type(got), type(right)} in ({float}, {float, Decimal}):
        return (math.isnan(got) and math.isnan(right)) or math.isclose(got, right, rel_tol=1e-12)
    return bool(got == right)


def sort_key(value: Any) -> Any:
    """Puts the rows of two engines in one order."""
    if isinstance(value, dict):
        return sort_key(list(value.values()))
    if isinstance(value, list | tuple):
        return (0, [sort_key(item) for item in value])
    if value is None:
        return (3, 0)
    return (2, 0) if value != value else (1, value)
