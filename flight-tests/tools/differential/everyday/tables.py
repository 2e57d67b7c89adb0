"""The tables of a round. Their values are few, so that keys repeat and comparisons go both ways."""

from datetime import date, datetime, timedelta
from random import Random
from typing import Any

import pyarrow as pa

from tools.differential.sandbox import Table, Tables

KEYED = ("t", "u", "v")
"""The tables for subqueries and forms. `id` is unique and never NULL."""
NUMBERS = (0, 1, 1, 2, 2, 3, 5)
LETTERS = ("a", "a", "b", "c", "")
TEXTS = (
    "",
    "a",
    "abc",
    "banana",
    "a,b,,c",
    "Oak 12 elm 345",
    " two  words ",
    "a%b_c",
    "x/y.z?q=1&r",
    "2024-03",
)
DOCUMENTS = (
    '{"plan":"pro","seats":3,"l":[1,{"b":"x"},null]}',
    '{"plan":null,"seats":12,"o":{"a":true}}',
    '{"plan":"a \\"b\\"","l":[]}',
    '[1,"two",[3]]',
    "{}",
    "7",
)


def _column(random: Random, values: list[Any], kind: pa.DataType) -> pa.Array:
    nulls = random.choice((0, 0.15, 0.15, 0.3))
    return pa.array([None if random.random() < nulls else value for value in values], kind)


def _lists(random: Random, items: tuple[Any, ...], rows: int) -> list[list[Any]]:
    return [random.choices((*items, None), k=random.randrange(5)) for _ in range(rows)]


def _keyed(random: Random, rows: int) -> Table:
    columns = {
        "id": pa.array(random.sample(range(rows + 1), rows), pa.int64()),
        "k": _column(random, random.choices(NUMBERS, k=rows), pa.int64()),
        "n": _column(random, random.choices(NUMBERS, k=rows), random.choice((pa.int32(), pa.int64()))),
        "s": _column(random, random.choices(LETTERS, k=rows), pa.string()),
        "l": _column(random, _lists(random, NUMBERS, rows), pa.list_(pa.int64())),
        "p": pa.array(
            [{"v": v} for v in random.choices((*NUMBERS, None), k=rows)], pa.struct({"v": pa.int64()})
        ),
    }
    return Table(pa.table(columns), fragment_rows=random.choice((3, 1000)))


def _day(random: Random) -> date:
    """Often at the turn of a month or a year."""
    first = date(
        random.choice((1969, 1999, 2000, 2021, 2023, 2024, 2024)), random.choice((1, 1, 2, 3, 7, 12)), 1
    )
    return first + timedelta(days=random.choice((-2, -1, -1, 0, 1, 2, 14, 27)))


def _moment(random: Random) -> datetime:
    seconds = random.choice((0, 0, 0.25, 43_200, 86_399.5, random.randrange(86_400)))
    return datetime.combine(_day(random), datetime.min.time()) + timedelta(seconds=seconds)


def _typed(random: Random, rows: int) -> Table:
    """Its floats are eighths, whose sums are exact in any order."""
    columns: dict[str, tuple[list[Any], pa.DataType]] = {
        "g": (random.choices(range(3), k=rows), pa.int64()),
        "i": (random.choices(range(-9, 40), k=rows), pa.int32()),
        "x": ([n / 8 for n in random.choices(range(-40, 200), k=rows)], pa.float64()),
        "s": (random.choices(TEXTS, k=rows), pa.string()),
        "d": ([_day(random) for _ in range(rows)], pa.date32()),
        "ts": ([_moment(random) for _ in range(rows)], pa.timestamp("us")),
        "te": ([_moment(random) for _ in range(rows)], pa.timestamp("us")),
        "l": (_lists(random, NUMBERS, rows), pa.list_(pa.int64())),
        "m": (_lists(random, LETTERS, rows), pa.list_(pa.string())),
        "j": (random.choices(DOCUMENTS, k=rows), pa.string()),
    }
    arrays = {name: _column(random, *column) for name, column in columns.items()}
    return Table(pa.table({"id": range(rows), **arrays}), fragment_rows=random.choice((5, 1000)))


def everyday_tables(random: Random) -> Tables:
    sizes = (random.randint(4, 7), random.randint(3, 7), random.choice((0, 1, 2, 3, 5, 6)))
    keyed = {f"default.{name}": _keyed(random, rows) for name, rows in zip(KEYED, sizes, strict=True)}
    return {**keyed, "default.f": _typed(random, 12)}
