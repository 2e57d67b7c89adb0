"""The sets of rows that aggregate and window functions are called on, and an entry of their tables."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan
from typing import Any

import pyarrow as pa

from suites.functions.arguments import GREATEST, LEAST, sql_type

# The column `b` holds these, from the start of each group.
COMPANIONS = [1.0, 4.0, None, -2.0, 4.0, 9.0]


@dataclass(frozen=True, eq=False)
class Groups:
    """Values of the column `a`, by the name of their group."""

    kind: pa.DataType
    values: dict[str, list[Any]]

    def table(self) -> pa.Table:
        rows = [
            {"g": name, "id": n, "a": value, "b": COMPANIONS[n]}
            for name, values in self.values.items()
            for n, value in enumerate(values)
        ]
        columns = {"g": pa.string(), "id": pa.int64(), "a": self.kind, "b": pa.float64()}
        return pa.Table.from_pylist(rows, pa.schema(columns))


def groups(kind: pa.DataType, **values: list[Any]) -> Groups:
    """With an empty group, one of NULLs, and one of a single row."""
    return Groups(kind, {"empty": [], "nulls": [None, None], "single": values["mixed"][1:2]} | values)


@dataclass(frozen=True)
class Instead:
    """On the group `only`, or on all, we give `change` of DuckDB's value. Without one, we may refuse."""

    why: str
    change: Callable[[Any], Any] | None = None
    only: str | None = None


@dataclass(frozen=True)
class GroupCall:
    """A call with `{0}` for the column `a`, or for a constant of its type. It may also read `id` and `b`."""

    sql: str
    groups: Groups
    duck: str | None = None
    but: Instead | None = None
    aliases: str = ""

    @property
    def name(self) -> str:
        return str(re.findall(r"(\w+)\(", self.sql)[0])

    def __str__(self) -> str:
        return self.sql.format(sql_type(self.groups.kind))


INTEGERS = groups(
    pa.int64(),
    mixed=[None, -7, 2, 2, 10, None],
    even=[1, 2],
    greatest=[GREATEST, GREATEST - 2],
    both_ends=[LEAST, GREATEST],
)
SMALL_INTEGERS = groups(pa.int8(), mixed=[None, -7, 2, 2, 10], greatest=[127, 125], both_ends=[-128, 127])
DOUBLES = groups(
    pa.float64(),
    mixed=[None, -7.5, 2.0, 2.0, 10.25, None],
    zeros=[0.0, -0.0],
    huge=[1e308, 1.5e308],
    infinite=[1.0, inf],
    negative_infinite=[-inf, -inf],
    nan=[1.0, nan, 3.0, -nan],
)
FINITE = groups(
    pa.float64(),
    mixed=[None, -7.5, 2.0, 2.0, 10.25, 1.0],
    constant=[3.0, 3.0, 3.0, 3.0],
    negative=[-1.0, -2.0, -3.0, -6.5],
)
DECIMALS = groups(
    pa.decimal128(4, 2),
    mixed=[None, Decimal("-7.50"), Decimal("2.02"), Decimal("2.02"), Decimal("10.24")],
    even=[Decimal("0.02"), Decimal("0.04")],
    greatest=[Decimal("99.99"), Decimal("99.97")],
)
TEXTS = groups(pa.string(), mixed=[None, "b", "", "日", "b", "B"], blank=["", ""])
BOOLEANS = groups(pa.bool_(), mixed=[None, True, False], true=[True, None, True], false=[False])
DATES = groups(pa.date32(), mixed=[None, date(1969, 12, 31), date.max, date.min])
TIMESTAMPS = groups(pa.timestamp("us"), mixed=[None, datetime(1969, 12, 31, 1), datetime.max, datetime.min])
LISTS = groups(pa.list_(pa.int64()), mixed=[None, [1, 2], [], [1, None], [1, 2]])
