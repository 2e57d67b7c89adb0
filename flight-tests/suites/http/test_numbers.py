"""A number takes the type of the column that it stands beside, as in an embedded table."""

import numpy as np
import pyarrow as pa
import pytest

from suites.http.twins import matching

FLOATS = pa.array([0.1, 0.7, -0.7, 2], pa.float32())
DATA = pa.table(
    {
        "id": range(4),
        "f": FLOATS,
        "half": np.array([0.1, 0.7, -0.7, 2], np.float16),
        "m": pa.StructArray.from_arrays([FLOATS], ["f"]),
        "list": pa.array([[0.1], [0.7, 0.1], [-0.7], [2]], pa.list_(pa.float32())),
    }
    | {f"u{bits}": pa.array([1, 5, 7, 9], f"uint{bits}") for bits in (8, 16, 32, 64)}
)


@pytest.mark.parametrize(
    "condition",
    [
        "f = (0.1)",
        "((f)) = 0.1",
        "(0.1) = f",
        "f = (-0.7)",
        "f = 0.05 + 0.05",
        "f >= 0.7 * 1",
        "f = (1.4 / 2)",
        "f = 7 / 10",
        "f IN ((0.1), 0.35 * 2)",
        "f BETWEEN (0.7) AND (1 + 1)",
        "m.f = (0.1)",
        "half = 0.1",
        "half > 0.7",
        "half IN (0.1, -0.7)",
        "half BETWEEN 0.1 AND 0.7",
        "list = [0.1]",
        "list = [0.7, 0.1]",
        "list != [-0.7]",
    ],
)
def test_a_filter(twins, condition):
    assert 0 < len(twins.agree(DATA, lambda table: matching(table, condition))) < 4


@pytest.mark.parametrize("column", ["u8", "u16", "u32", "u64"])
@pytest.mark.parametrize("value", ["{} + 1", "2 * {}", "{} / 2", "{} % (2)", "{} * (1 + 1)"])
def test_unsigned_arithmetic_in_a_new_column(twins, column, value):
    twins.agree_after(DATA, lambda table: table.add_columns({"x": value.format(column)}))


@pytest.mark.parametrize("value", ["f * (0.1)", "f + 1 / 2", "half * 2"])
def test_float_arithmetic_in_a_new_column(twins, value):
    twins.agree_after(DATA, lambda table: table.add_columns({"x": value}))
