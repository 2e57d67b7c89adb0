"""Results reduced to what SQL defines, so that two engines' answers can be compared with `==`."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tools.differential.columns import PER_SECOND

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Refusal:
    message: str

    @property
    def kind(self) -> str:
        """The message without what varies from one query to the next."""
        text = re.split(r" \(query |\. |\n", self.message)[0]
        return re.sub(r"'[^']*'|\"[^\"]*\"|\b\w*\d[\w.]*|\w+(\.\w+)+", "_", text)[:110]

    @property
    def is_internal(self) -> bool:
        """Whether it admits to a fault of the server, which no statement may bring about."""
        return re.search(r"ERR_INTERNAL|Internal error|panic", self.message) is not None


Answer = Rows | Refusal


def rows_of(table: pa.Table) -> Rows:
    return list(zip(*map(_values, table.columns), strict=True))


def _values(column: pa.ChunkedArray) -> list[Any]:
    """Times become nanoseconds and all NaNs one value. In Python, 1 == 1.00 and -0.0 == 0.0 already."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _values(column.cast(kind.value_type))
    if pa.types.is_floating(kind):
        return ["NaN" if v != v else v for v in column.cast(pa.float64()).to_pylist()]
    if pa.types.is_date(kind):
        return _values(column.cast(pa.date32()).cast(pa.int32()))
    if pa.types.is_interval(kind):
        return [v and (v.months * 30 + v.days) * 86_400 * 10**9 + v.nanoseconds for v in column.to_pylist()]
    if pa.types.is_temporal(kind):
        counts = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        return [v and v * (10**9 // PER_SECOND[kind.unit]) for v in counts]
    return [_hashable(v) for v in column.to_pylist()]


def _hashable(value: Any) -> Any:
    if isinstance(value, list | dict):
        return tuple(map(_hashable, value.values() if isinstance(value, dict) else value))
    return "NaN" if value != value else value


def agrees(got: Rows, wanted: Rows, *, ordered: bool, any_rows: int | None) -> bool:
    if any_rows is not None:
        return len(got) == min(any_rows, len(wanted)) and Counter(got) <= Counter(wanted)
    return got == wanted if ordered else Counter(got) == Counter(wanted)


def show(answer: Answer, *, ordered: bool) -> str:
    if isinstance(answer, Refusal):
        return " ".join(answer.message.split())[:400]
    rows = [
        repr(row[0] if len(row) == 1 else row) for row in (answer if ordered else sorted(answer, key=repr))
    ]
    return f"[{', '.join(rows[:12])}{f', and {len(rows) - 12} more' if len(rows) > 12 else ''}]"
