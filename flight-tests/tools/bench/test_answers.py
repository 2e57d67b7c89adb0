"""The comparison with DuckDB allows what SQL leaves open, and nothing else."""

from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from tools.bench import answers

ROWS = "(VALUES ('a', 1), ('b', 1), ('c', 2), ('d', 2), ('e', 3)) AS t(name, score)"


@pytest.mark.parametrize(
    ("names", "is_right"),
    [
        ("abc", True),
        ("bad", True),
        ("acb", False),
        ("abe", False),
        ("aac", False),
        ("ab", False),
        ("abcd", False),
    ],
)
def test_only_tied_rows_may_change_places(names: str, is_right: bool) -> None:
    wanted = answers.ask(duckdb.connect(), f"SELECT name FROM {ROWS} ORDER BY score LIMIT 3")
    assert (wanted.difference(pa.table({"name": list(names)})) is None) == is_right


@pytest.mark.parametrize("key", ["2", "points", "t.score", "score + 1"])
def test_each_way_to_name_a_sort_key_is_followed(key: str) -> None:
    wanted = answers.ask(duckdb.connect(), f"SELECT name, score AS points FROM {ROWS} ORDER BY {key} DESC")
    assert [{name for name, _ in tied} for tied in wanted.ties] == [{"e"}, {"c", "d"}, {"a", "b"}]


@pytest.mark.parametrize(
    ("value", "is_right"),
    [
        (2 / 3 + 1e-12, True),
        (Decimal("0.666666"), True),
        (Decimal("0.6666"), False),
        (None, False),
    ],
)
def test_only_rounding_may_change_a_number(value: float | Decimal | None, is_right: bool) -> None:
    wanted = answers.ask(duckdb.connect(), "SELECT 2 / 3", answers.QUOTIENT_ERROR)
    assert (wanted.difference(pa.table({"x": [value]})) is None) == is_right
