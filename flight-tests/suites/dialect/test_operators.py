"""Lists of rows, and the two meanings of `<=>`."""

import pyarrow as pa
import pytest

from suites.dialect.engines import Case

VECTORS = pa.array([[0, 1], [-1, 0], [9, 0], [1, 1], [5, 1]], pa.list_(pa.float32(), 2))


@pytest.mark.parametrize("length", [2, 256, 257, 1000])
@pytest.mark.parametrize(
    ("row", "is_in"),
    [
        ("NULL::BIGINT, 1", None),
        ("2, NULL::BIGINT", None),
        ("NULL::BIGINT, 2", False),
        ("0, NULL::BIGINT", False),
        ("2, 1", True),
        ("2, 2", False),
    ],
)
def test_a_list_of_rows_has_three_answers_at_any_length(engines, length, row, is_in):
    rows = ", ".join(f"({n}, 1)" for n in range(1, length + 1))
    source = f"(VALUES ({row})) v(a, b)"
    assert engines.sql.value(f"SELECT (a, b) IN ({rows}) FROM {source}") is is_in
    count = engines.sql.value(f"SELECT count(*) FROM {source} WHERE (a, b) NOT IN ({rows})")
    assert count == (1 if is_in is False else 0)


@pytest.mark.parametrize("length", [2, 300])
def test_a_null_in_a_list_of_rows_is_unknown(engines, length):
    rows = ", ".join(f"({n}, 1)" for n in range(10, 10 + length))
    engines.check(Case(f"SELECT id FROM t WHERE (id, x) NOT IN ({rows}, (NULL, 5))", [5, 6], [1]))


def test_the_nearest_vectors_to_a_parameter(engines):
    engines.load_numbered(VECTORS)
    assert engines.sql.column("SELECT id FROM t ORDER BY x <=> ? LIMIT 3", [[1.0, 0.0]]) == [2, 4, 3]


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT id FROM t ORDER BY x <=> [1.0, 0.0] LIMIT 3", VECTORS, [2, 4, 3]),
        Case("SELECT id FROM t ORDER BY [1.0, 0.0] <=> x DESC LIMIT 1", VECTORS, [1]),
        Case("SELECT x <=> [1.0, 0.0] FROM t WHERE id < 3 ORDER BY id", VECTORS, [1.0, 2.0, 0.0]),
        Case("SELECT id FROM t WHERE (x <=> [1.0, 0.0]) < 0.1", VECTORS, [2, 4]),
        Case("SELECT a.x <=> b.x FROM t a, t b WHERE a.id = 1 AND b.id = 2", VECTORS, [2.0]),
    ],
    ids=str,
)
def test_between_vectors_it_is_the_cosine_distance(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT 1 <=> 1, 1 <=> NULL, NULL <=> NULL, 'a' <=> 'b'", right=[(True, False, True, False)]),
        Case("SELECT id FROM t WHERE x <=> NULL", [1.5, None], [1]),
        Case("SELECT count(*) FROM t a JOIN t b ON a.x <=> b.x", ["a", None], [2]),
    ],
    ids=str,
)
def test_between_other_values_it_is_equality_that_takes_null(engines, case):
    engines.check(case)
