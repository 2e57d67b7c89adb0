"""Lists and structs have one order and one equality everywhere, and a NULL one has no contents."""

import pyarrow as pa
import pytest

from suites.dialect.engines import Case
from suites.dialect.samples import by_query

INTEGERS = pa.list_(pa.int64())
NO_LIST = pa.array([None], INTEGERS)
REQUIRED = pa.struct([pa.field("w", pa.int64(), nullable=False)])
KEYS = {
    "lists": [[5], [6, 7], [None]],
    "lists of text": [["b", None], ["b", "a"], ["b"], [], None],
    "structs": [{"a": 5, "b": 1}, {"a": 5, "b": None}, {"a": None, "b": 7}],
    "lists of structs": [[{"k": 1}], [{"k": 2}], [{"k": None}]],
}


@pytest.mark.parametrize("x", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM t a JOIN t b ON a.x = b.x",
        "SELECT a.id, b.id FROM t a LEFT JOIN t b ON a.x = b.x",
        "SELECT id FROM t WHERE x IN (SELECT x FROM t)",
        "SELECT a.id, b.id, a.x < b.x, a.x >= b.x FROM t a, t b",
        "SELECT id FROM t ORDER BY x",
        "SELECT id FROM t ORDER BY x DESC LIMIT 2",
        "SELECT id FROM t ORDER BY x NULLS FIRST",
        "SELECT min(x), max(x), count(DISTINCT x) FROM t",
        "SELECT min(x), max(x) FROM t GROUP BY id / 9",
        "SELECT id, rank() OVER (ORDER BY x) FROM t",
    ],
)
def test_a_nested_key(engines, sql, x):
    engines.check(Case(sql, x))


@pytest.mark.parametrize("x", KEYS.values(), ids=KEYS)
def test_a_delete_finds_each_key_in_a_copy(engines, x):
    keys = [key for key in x if key is not None]
    engines.load_numbered(keys, "t")
    engines.load_numbered(keys, "u")
    assert engines.sql.value("DELETE FROM u WHERE NOT EXISTS (SELECT 1 FROM t WHERE t.x = u.x)") == 0


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT [1, NULL] < [1, 5]", right=[False]),
        Case("SELECT {'a': 1, 'b': NULL::BIGINT} > {'a': 1, 'b': 5}", right=[True]),
        Case("SELECT [[1], NULL] > [[1], [2]], [1] < [1, NULL]"),
        Case("SELECT greatest([1, NULL], [1, 5]), least([1, NULL], [1, 5])"),
        Case("SELECT id FROM t WHERE x BETWEEN [5] AND [9]", KEYS["lists"], [0, 1]),
        Case("SELECT max(x) FROM (VALUES ([{'k': 1}]), ([{'k': 2}])) t(x)", right=[[{"k": 2}]]),
        Case("SELECT min(x) FROM (VALUES ({'k': [2]}), ({'k': [1, 5]})) t(x)"),
    ],
    ids=str,
)
def test_null_is_the_greatest_item(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT array_has([x, 3], 8) FROM t", pa.array([None], pa.int64()), [False]),
        Case("SELECT id FROM t WHERE NOT array_has([x, 3], 8)", [None, 8]),
        Case("SELECT array_has([1, NULL], x) FROM t ORDER BY id", [1, 2, None]),
        Case("SELECT array_has_all([id], x), array_has_any([id], x) FROM t", NO_LIST, [(None, None)]),
        Case("SELECT array_has_all(x, [id]), array_has_any(x, [id]) FROM t", NO_LIST),
        Case("SELECT array_has_all([1], NULL::INT[]), array_has_any([1], NULL::INT[])"),
        Case("SELECT array_has_any([1, NULL], [2, NULL])"),
        Case("SELECT array_any_value(x) FROM t ORDER BY id", [[], [7]], [None, 7]),
        Case("SELECT array_any_value(x) FROM t ORDER BY id", [[7], []], [7, None]),
        Case("SELECT array_any_value(x) FROM t ORDER BY id", [[None], None, [None, 2]], [None, None, 2]),
        Case("SELECT array_length(array_distinct(x)) FROM t", [[0.0, -0.0]], [1]),
        Case("SELECT array_length(array_union(x, [0.0])) FROM t", [[-0.0]], [1]),
        Case("SELECT array_intersect(x, [0.0]), array_except(x, [0.0]) FROM t", [[-0.0]], [([0.0], [])]),
        Case("SELECT array_has(x, 0.0), array_position(x, 0.0) FROM t", [[-0.0]], [(True, 1)]),
        Case("SELECT length([10, 20])", right=[2]),
        Case("SELECT length(x) FROM t ORDER BY id", [["abc"], [], None]),
        Case("SELECT length(x) FROM t", pa.array([[1.5, 2.5]], pa.list_(pa.float32(), 2))),
    ],
    ids=str,
)
def test_a_list_function(engines, case):
    engines.check(case)


def test_null_joined_to_a_list_is_no_item(engines):
    """PostgreSQL gives the list, and DuckDB NULL."""
    assert engines.sql.value("SELECT [7] || NULL") in ([7], None)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT nullif(x, {'w': 4})['w'] FROM t", [{"w": 4}], [None]),
        Case("SELECT unnest(nullif(x, {'w': 4})) FROM t", [{"w": 4}], [None]),
        Case("SELECT (CASE WHEN id = 1 THEN x END)['w'] FROM t ORDER BY id", [{"w": 4}, {"w": 5}]),
        Case("SELECT nullif(x, x)['w']['v'] FROM t", [{"w": {"v": 4}}]),
        Case("SELECT id FROM t WHERE nullif(x, {'w': 4})['w'] IS NULL", [{"w": 4}, {"w": 5}]),
        Case("SELECT unnest(x) FROM t", pa.array([{"w": 4}, None], REQUIRED), [4, None]),
        Case("SELECT x.w, x.w IS NULL FROM t", pa.array([{"w": 4}, None], REQUIRED)),
        Case("SELECT count(x['w']) FROM t", pa.array([{"w": 4}, None], REQUIRED)),
        Case("SELECT unnest(x) FROM t ORDER BY 1", [{"w": 4}, {"w": 1}], [1, 4]),
        Case("SELECT unnest(x), id FROM t ORDER BY 2 DESC", [{"w": 4, "k": 1}, {"w": 1, "k": 2}]),
        Case("SELECT unnest(x) FROM t ORDER BY id DESC", [{"w": 4}, {"w": 1}]),
    ],
    ids=str,
)
def test_the_fields_of_a_struct(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT w.w.w FROM w", right=[7]),
        Case("SELECT w.w.k, w.w FROM w", right=[(1, {"w": 7, "k": 1})]),
        Case("SELECT count(*) FROM w WHERE w.w.w = 7", right=[1]),
        Case("SELECT lance.default.w.w.w FROM w", right=[7]),
    ],
    ids=str,
)
def test_a_table_a_column_and_a_field_of_one_name(engines, case):
    engines.load("w", pa.table({"w": [{"w": 7, "k": 1}]}))
    engines.check(case)


@pytest.mark.parametrize(
    ("kind", "literal", "value"),
    [
        ("TEXT[2]", "['x', 'y']", ["x", "y"]),
        ("BYTEA[1]", "['x'::BYTEA]", [b"x"]),
        ("INT[][2]", "[[1], [2, 3]]", [[1], [2, 3]]),
        ("BOOLEAN[2]", "[true, NULL]", [True, None]),
    ],
)
def test_a_list_of_fixed_size_is_stored_or_refused(engines, kind, literal, value):
    statements = [f"CREATE OR REPLACE TABLE f (p {kind})", f"INSERT INTO f VALUES ({literal})"]
    if all(engines.attempt(sql) is not None for sql in statements):
        assert engines.sql.value("SELECT p FROM f") == value


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # A computed NULL list shows its old items
        (
            "SELECT array_append(nullif(p, [1, 2]), 9), flatten(array_append([[9]], nullif(p, [1, 2]))) "
            "FROM (VALUES ([1, 2]), ([3])) v(p)",
            [([9], [9]), ([3, 9], [9, 3])],
        ),
        # Lists: ragged `cardinality`, NULL counts, a missing key
        ("SELECT cardinality([[1], [2, 3, 4]])", [(4,)]),
        (
            "SELECT array_replace_n([1], 1, 2, NULL), array_remove_n([1], 1, NULL)",
            [(None, None)],
        ),
        ("SELECT map_extract(MAP {'a': 1}, 'b')", [([],)]),
        # Distances: negative, overflowing, or of the first row of a matrix only
        ("SELECT cosine_distance([1.0, 1.0, 1.0], [1.0, 1.0, 1.0]) >= 0", [(True,)]),
        ("SELECT array_distance([[1, 2], [3, 4]], [[1, 2], [9, 9]])", None),
    ],
    ids=by_query,
)
def test_null_ragged_and_nested_lists(samples, sql, right):
    samples.check(sql, right)
