"""`merge_insert` leaves the rows that it leaves in an embedded table."""

import pyarrow as pa
import pytest

from suites.http.wire import call, refusal

NESTED = pa.table(
    {
        "id": [1, 2, 3, 4],
        "m": [
            {"a": 1, "b": "x", "in": {"c": 10, "d": [1]}},
            {"a": 2, "b": "y", "in": None},
            None,
            {"a": 4, "b": "z", "in": {"c": 40, "d": [4]}},
        ],
        "v": [1, 2, 3, 4],
    }
)
PARTS = {
    "one field": [{"id": 1, "m": {"a": 7}}],
    "beside all columns": [{"id": 1, "m": {"a": 7}, "v": 7}],
    "in another order": [{"m": {"b": "n", "a": 7}, "id": 1}],
    "a deep field": [{"id": 1, "m": {"in": {"c": 7}}}],
    "all but a deep field": [{"id": 1, "m": {"a": 7, "b": "n", "in": {"d": [7]}}, "v": 7}],
    "a whole inner struct": [{"id": 1, "m": {"in": {"c": 7, "d": [7]}}}],
    "a NULL field": [{"id": 1, "m": {"a": None}}, {"id": 4, "m": {"a": 7}}],
    "into a NULL struct": [{"id": 3, "m": {"a": 7}}],
    "into a NULL inner struct": [{"id": 2, "m": {"in": {"c": 7}}}],
    "a NULL struct": [{"id": 1, "m": None}, {"id": 4, "m": {"a": 7}}],
    "a NULL inner struct": [{"id": 1, "m": {"in": None}}, {"id": 4, "m": {"in": {"c": 7}}}],
    "with a new row": [{"id": 1, "m": {"a": 7}}, {"id": 9, "m": {"a": 9}}],
}


def update(table, on="id", where=None):
    return table.merge_insert(on).when_matched_update_all(where=where)


def upsert(table, on="id"):
    return update(table, on).when_not_matched_insert_all()


@pytest.mark.parametrize("merge", [update, upsert])
@pytest.mark.parametrize("name", PARTS)
def test_some_fields_of_a_struct(twins, name, merge):
    twins.agree_after(NESTED, lambda table: merge(table).execute(pa.Table.from_pylist(PARTS[name])))


def test_some_fields_of_a_struct_under_a_condition(twins):
    given = pa.table({"id": [1, 4], "m": [{"a": 3}] * 2})
    rows = twins.agree_after(NESTED, lambda t: update(t, where="target.m.a < source.m.a").execute(given))
    assert [rows[0]["m"]["a"], rows[0]["m"]["b"], rows[3]["m"]["a"]] == [3, "x", 4]


def test_the_fields_that_are_kept_may_have_any_type(twins):
    kept = {
        "vector": (pa.list_(pa.float32(), 2), [1, 2]),
        "Odd name": (pa.large_string(), "x"),
        "at": (pa.timestamp("ms", "Asia/Tokyo"), 5),
        "items": (pa.list_(pa.struct({"n": pa.int8()})), [{"n": 1}]),
    }
    fields = [("a", pa.int32()), pa.field("must", pa.int8(), nullable=False)]
    kind = pa.struct(fields + [(name, kind) for name, (kind, _) in kept.items()])
    value = {"a": 1, "must": 1} | {name: value for name, (_, value) in kept.items()}
    data = pa.table({"id": [1], "m": pa.array([value], kind)})
    given = pa.table({"id": [1], "m": pa.array([{"a": 7}], pa.struct({"a": pa.int32()}))})
    twins.agree_after(data, lambda table: update(table).execute(given))


def test_a_field_that_the_struct_lacks_is_refused(twins, server):
    table = twins.served.create_table("lacking", NESTED)
    given = pa.table({"id": [1], "m": [{"a": 7, "unheard": 1}]})
    reply = call(server, "/v1/table/lacking/merge_insert/?on=id&when_matched_update_all=true", given)
    assert refusal(reply) == (400, "ERR_INVALID_ARGUMENT")
    assert b"unheard" in reply.body
    assert table.version == 1


@pytest.mark.parametrize(("column", "on"), [("id", "ID"), ("Key", "key"), ("Key", ["ID", "KEY"])])
def test_a_key_in_another_letter_case(twins, column, on):
    data = pa.table({"id": [1, 2], column: [1, 2], "v": [1, 2]})
    given = pa.table({"id": [2, 3], column: [2, 3], "v": [7, 7]})
    rows = twins.agree_after(data, lambda table: upsert(table, on).execute(given))
    assert [row["v"] for row in rows] == [1, 7, 7]


@pytest.mark.parametrize("name", ["target", "source", "Target"])
@pytest.mark.parametrize(
    ("values", "condition"),
    [
        (["a", "b", "a"], "{} = 'a'"),
        (["a", "b", "a"], "`{}` IN ('b') AND id > 0"),
        ([{"id": 5}, {"id": 3}, {"id": 2}], "{}.id = 2"),
        ([{"id": 5}, {"id": 3}, {"id": 2}], "{}['id'] = 2"),
        ([{"id": 5}, {"id": None}, {"id": 2}], "{}.id IS NULL"),
        ([[1], [2], [3]], "array_has({}, 2)"),
    ],
)
def test_a_delete_names_a_column_that_is_called_like_a_side(twins, name, values, condition):
    data = pa.table({"id": [1, 2, 3], name: values})

    def merge(table):
        upsert(table).when_not_matched_by_source_delete(condition.format(name)).execute(data.slice(0, 1))

    assert len(twins.agree_after(data, merge)) == 2
