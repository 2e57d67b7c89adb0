"""UPDATE and DELETE touch exactly the rows that the same predicate selects in DuckDB."""

from collections import Counter
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pytest

from harness.lake import PLACES, bag, pairs

DATA = pa.table(
    {
        "id": range(8),
        "n": [1, None, 9, 2, 2, 0, -3, 5],
        "x": [float("nan"), -0.0, 0.0, 1.5, None, float("inf"), -4.0, 2.0],
        "Team": ["a", "b", None, "a", "it's", "", "A", "b"],
        "flag": [True, False, None, True, None, False, True, False],
        "price": pa.array([Decimal(n) / 2 for n in range(8)], pa.decimal128(10, 2)),
        "mark": [0] * 8,
    }
)
OTHER = pa.table({"k": [2, 2, 9, None]})
PREDICATES = [
    "false",
    "true",
    "NULL",
    "n > 5 AND n < 2",
    "n = NULL",
    "n > 1.5",
    "price > 2.00",
    "\"Team\" <> 'a'",
    "team = 'it''s'",
    "NOT (flag IS TRUE)",
    "n NOT IN (1, 2, 3, 4) OR n NOT IN (5, 6, 7, 8)",
    "x > 1.0",
    "x = 0.0",
    "CASE WHEN flag THEN n ELSE id END % 2 = 1",
    "n IN (SELECT k FROM {other})",
    "n NOT IN (SELECT k FROM {other})",
    "n IN (SELECT k FROM {other} WHERE false)",
    "EXISTS (SELECT 1 FROM {other} o WHERE o.k = t.n)",
    "NOT EXISTS (SELECT 1 FROM {other} o WHERE o.k = t.n)",
    "id = 0 OR EXISTS (SELECT 1 FROM {other} o WHERE o.k = t.n)",
    "n > (SELECT avg(n) FROM {t})",
    "id IN (SELECT id FROM {t} ORDER BY id DESC LIMIT 3)",
    "(SELECT count(*) FROM {other} o WHERE o.k = t.n) = 2",
]


@pytest.fixture(scope="module")
def other(module_lake):
    return module_lake.table(OTHER)


@pytest.mark.parametrize("predicate", PREDICATES)
def test_predicates(lake, other, predicate):
    with duckdb.connect() as duck:
        for name, data in ("data", DATA), ("other", OTHER):
            duck.from_arrow(data).create(name)
        select = "SELECT id FROM data t WHERE " + predicate.format(t="data", other="other")
        chosen = {id for (id,) in duck.execute(select).fetchall()}
    table = lake.table(DATA, max_rows_per_file=3, stable=len(predicate) % 2 == 0)
    table.open().create_scalar_index("flag", "BITMAP")
    where = predicate.format(t=table, other=other)

    assert lake.sql.value(f"UPDATE {table} t SET mark = 1 WHERE {where}") == len(chosen)
    marks = table.open().to_table(columns=["id", "mark"])
    assert bag(marks) == Counter((id, int(id in chosen)) for id in range(8))
    assert lake.sql.value(f"DELETE FROM {table} t WHERE {where}") == len(chosen)
    assert table.ids() == sorted(set(range(8)) - chosen)


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("place", PLACES)
def test_each_statement_is_one_version_in_every_place(lake, place, stable):
    table = lake.table(pairs(range(4)), place, stable=stable, max_rows_per_file=2)
    steps = [
        ("INSERT INTO {t} VALUES (4, 40)", 1, [(0, 0), (1, 10), (2, 20), (3, 30), (4, 40)]),
        ("DELETE FROM {t} WHERE id < 3", 3, [(3, 30), (4, 40)]),
        ("UPDATE {t} SET id = v, v = id WHERE id = 3", 1, [(4, 40), (30, 3)]),
        ("INSERT OVERWRITE {t} SELECT id + 1, v FROM {t}", 2, [(5, 40), (31, 3)]),
        ("TRUNCATE TABLE {t}", 2, []),
    ]
    for version, (statement, count, rows) in enumerate(steps, 2):
        assert lake.sql.dicts(statement.format(t=table)) == [{"count": count}], statement
        assert (table.version, table.rows()) == (version, rows), statement
    assert table.open().has_stable_row_ids == stable
    if place == "branch":
        assert table.on(None).versions == [1]
    if place == "managed":
        assert len(lake.namespace_proxy.requests("POST", "version/create")) == len(steps)


def test_an_update_keeps_row_ids_and_indexes_right(lake):
    table = lake.table(pairs(range(6)), max_rows_per_file=2)
    for column in "id", "v":
        table.open().create_scalar_index(column, "BTREE")

    def row_ids():
        return bag(table.open().to_table(columns=["id"], with_row_id=True))

    before = row_ids()
    lake.sql.execute(f"UPDATE {table} SET v = 7 WHERE id IN (4, 1, 2)")
    assert row_ids() == before
    for where, ids in ("v = 7", [1, 2, 4]), ("v = 10", []), ("id = 4", [4]):
        assert sorted(table.open().to_table(filter=where)["id"].to_pylist()) == ids
        assert lake.sql.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id") == ids


def test_lance_itself_sees_which_rows_were_updated(lake):
    table = lake.table(pairs(range(3)))
    lake.sql.execute(f"UPDATE {table} SET v = 7 WHERE id = 1")
    delta = table.open().delta(compared_against=1)
    assert delta.get_updated_rows().read_all()["id"].to_pylist() == [1]
    assert delta.get_inserted_rows().read_all().num_rows == 0


def test_equal_rows_are_each_counted(lake):
    table = lake.table(pairs([1, 1, 2]))
    assert lake.sql.value(f"UPDATE {table} SET v = v + 1 WHERE id = 1") == 2
    assert table.rows() == [(1, 11), (1, 11), (2, 20)]


def test_new_values_may_come_from_subqueries(lake):
    table, other = lake.table(pairs([1, 2])), lake.table(pairs([2, 2, 3]))
    lake.sql.execute(f"UPDATE {table} t SET v = (SELECT sum(o.v) FROM {other} o WHERE o.id = t.id)")
    assert table.rows() == [(1, None), (2, 40)]


def test_a_write_that_changes_nothing_makes_no_version(lake):
    table = lake.table(pairs([1]))
    for statement in "DELETE FROM {t}", "UPDATE {t} SET v = 0", "INSERT INTO {t} SELECT * FROM {t}":
        assert lake.sql.value(statement.format(t=table) + " WHERE id = 2") == 0
    assert table.versions == [1]


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM {t} WHERE id > 0 ADN id < 2",
        "DELETE FROM {t} WHERE missing = 1",
        "DELETE FROM {t} WHERE 10 / (id - 2) > 0",
        "DELETE FROM {t} WHERE id > 0 RETURNING missing",
        "UPDATE {t} SET v = 10 / (id - 2)",
        "UPDATE {t} SET v = sum(v)",
        "INSERT INTO {t} VALUES (1, 1) ON CONFLICT (id) DO NOTHING",
        "DELETE FROM {t}@tag(first)",
        "DELETE FROM {t} FOR VERSION AS OF 1",
        "INSERT INTO {t}@incr() VALUES (1, 1)",
        "DELETE FROM {t}; DELETE FROM {t}",
    ],
)
def test_a_statement_that_cannot_be_honoured_changes_nothing(lake, statement):
    table = lake.table(pairs(range(4)), max_rows_per_file=1)
    table.open().tags.create("first", 1)
    assert lake.sql.fails(statement.format(t=table)).status in ("INVALID_ARGUMENT", "UNIMPLEMENTED")
    assert table.versions == [1]


def test_joins(lake):
    table, other = lake.table(pairs([1, 2, 3])), lake.table(pairs([2, 3, 3], 7))
    update = f"UPDATE {table} t SET v = o.v FROM {other} o WHERE o.id = t.id"
    assert lake.sql.fails(update).status == "INVALID_ARGUMENT"
    assert lake.sql.value(f"{update} AND o.id < 3") == 1
    assert lake.sql.value(f"DELETE FROM {table} t USING {other} o WHERE o.id = t.id AND t.v > 7") == 1
    assert table.rows() == [(1, 10), (2, 7)]


@pytest.mark.parametrize("format", ["2.1", "2.2"])
def test_an_update_carries_blobs_along(lake, format):
    old_style = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    data = pa.table({"id": [1, 2], "blob": lance.blob_array([b"a", b"b"])})
    if format == "2.1":
        data = pa.table({"id": [1, 2], "blob": [b"a", b"b"]}, pa.schema([("id", pa.int64()), old_style]))
    table = lake.table(data, data_storage_version=format)
    lake.sql.execute(f"UPDATE {table} SET id = 5 WHERE id = 1")
    assert table.open().to_table(columns=["id"])["id"].to_pylist() == [2, 5]
    assert [blob.read() for blob in table.open().take_blobs("blob", indices=[0, 1])] == [b"b", b"a"]
