"""A write changes the tables, rows and columns that it names, and no others."""

import pyarrow as pa
import pytest

from suites.dialect.orders import ORDERS, STAGED, assert_ambiguous, load_orders

OURS, THEIRS = "lance.default.orders", "lance.staging.orders"
QUALIFIED = f"MERGE INTO {OURS} USING {THEIRS} ON {OURS}.id = {THEIRS}.id"
ALIASED = "MERGE INTO orders o USING staging.orders s ON o.id = s.id"
COIN = "random() < 0.5"


def stored(engines, table="orders"):
    return engines.sql.rows(f"SELECT * FROM {table} ORDER BY id")


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        (f"DELETE FROM orders USING staging.orders WHERE {OURS}.id = staging.orders.id", ORDERS[1:]),
        ("DELETE FROM orders o USING staging.orders WHERE o.id = orders.id", ORDERS[1:]),
        ("DELETE FROM orders WHERE id IN (SELECT orders.id FROM staging.orders)", ORDERS[1:]),
        (
            f"DELETE FROM orders WHERE NOT EXISTS (SELECT 1 FROM {THEIRS} WHERE orders.id = {OURS}.id)",
            ORDERS[:1],
        ),
        (
            f"UPDATE orders SET v = staging.orders.v FROM staging.orders WHERE {OURS}.id = {THEIRS}.id",
            [(1, 11), *ORDERS[1:]],
        ),
        (
            f"UPDATE orders SET v = (SELECT max(v) FROM staging.orders WHERE orders.id = {OURS}.id)",
            [(1, 11), (2, None), (3, None)],
        ),
        (f"{QUALIFIED} WHEN NOT MATCHED THEN INSERT *", [*ORDERS, (9, 99)]),
        (f"{QUALIFIED} WHEN MATCHED THEN UPDATE SET *", [(1, 11), *ORDERS[1:]]),
        (f"{QUALIFIED} WHEN MATCHED THEN UPDATE SET v = {OURS}.v + {THEIRS}.v", [(1, 21), *ORDERS[1:]]),
        (f"{QUALIFIED} WHEN NOT MATCHED THEN INSERT VALUES ({THEIRS}.id, 0)", [*ORDERS, (9, 0)]),
        (f"{QUALIFIED} WHEN NOT MATCHED BY SOURCE THEN DELETE", ORDERS[:1]),
        (
            "INSERT INTO orders SELECT id + 3, staging.orders.v FROM orders JOIN staging.orders USING (id)",
            [*ORDERS, (4, 11)],
        ),
    ],
)
def test_tables_of_one_name_stay_apart(engines, sql, rows):
    load_orders(engines)
    engines.sql.execute(sql)
    assert (stored(engines), stored(engines, "staging.orders")) == (rows, STAGED)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders USING staging.orders WHERE orders.id = staging.orders.id",
        "DELETE FROM staging.orders USING orders WHERE orders.id = staging.orders.id",
        "DELETE FROM orders USING staging.orders WHERE id = 9",
        "UPDATE orders SET v = 0 FROM staging.orders WHERE orders.id = staging.orders.id",
        f"UPDATE orders SET v = v + 1 FROM staging.orders WHERE {OURS}.id = {THEIRS}.id",
        "MERGE INTO orders USING staging.orders ON orders.id = staging.orders.id WHEN MATCHED THEN DELETE",
        f"{QUALIFIED} WHEN MATCHED THEN UPDATE SET v = orders.v + 1",
    ],
)
def test_a_name_that_fits_two_sources_shows_both(engines, sql):
    load_orders(engines)
    assert_ambiguous(engines.refusal(sql), "staging.orders", "orders")
    assert (stored(engines), stored(engines, "staging.orders")) == (ORDERS, STAGED)


@pytest.mark.parametrize(
    "sql",
    [
        f"{ALIASED} WHEN MATCHED THEN UPDATE SET *, v = 0",
        f"{ALIASED} WHEN MATCHED THEN UPDATE SET v = 0, *",
        f"{ALIASED} WHEN MATCHED THEN UPDATE SET v = 0, v = 1",
        f"{ALIASED} WHEN MATCHED THEN UPDATE SET s.v = 0",
        f"{ALIASED} WHEN NOT MATCHED THEN INSERT (id, id) VALUES (s.id, s.v)",
        "UPDATE orders SET v = 0, V = 1",
        "UPDATE orders SET (v, v) = (0, 1)",
        "UPDATE orders SET (id, v) = (0, 1, 2)",
        "UPDATE orders SET nowhere.v = 0",
        "UPDATE orders SET (nowhere.v, id) = (0, 1)",
        "UPDATE orders SET staging.orders.v = 0",
        "DELETE FROM orders WHERE staging.orders.id = 1",
    ],
)
def test_a_write_that_names_no_single_column_is_refused(engines, sql):
    load_orders(engines)
    engines.refusal(sql)
    assert stored(engines) == ORDERS


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE boxes SET (s.a, id) = (5, 1)",
        "UPDATE boxes SET (id, s.a) = (1, 5)",
        "UPDATE boxes SET s.a = 5",
        "UPDATE boxes SET boxes.s.a = 5",
        "MERGE INTO boxes USING (SELECT 1 AS k) u ON id = k WHEN MATCHED THEN UPDATE SET s.a = 5",
        "MERGE INTO boxes USING (SELECT 1 AS k) u ON id = k WHEN MATCHED THEN UPDATE SET (s.a, id) = (5, 1)",
        "MERGE INTO boxes USING (SELECT 8 AS k) u ON id = k WHEN NOT MATCHED THEN INSERT (s.a) VALUES (5)",
        "INSERT INTO boxes (id, s.a) VALUES (8, 5)",
    ],
)
def test_writing_to_a_field_is_refused(engines, sql):
    engines.load("boxes", pa.table({"id": [1], "a": [2], "s": [{"a": 3}]}))
    engines.refusal(sql)
    assert stored(engines, "boxes") == [(1, 2, {"a": 3})]


def test_a_field_is_read_apart_from_the_column_of_its_name(engines):
    engines.load("boxes", pa.table({"id": [1], "a": [2], "s": [{"a": 3}]}))
    engines.sql.execute("UPDATE boxes SET (a, id) = (s.a, a) WHERE s.a = 3")
    assert stored(engines, "boxes") == [(2, 3, {"a": 3})]


@pytest.mark.parametrize(
    ("sql", "outcomes"),
    [
        (f"WHEN MATCHED AND {COIN} THEN UPDATE SET v = 1", {(0, 0), (1, 0)}),
        (f"WHEN MATCHED AND {COIN} THEN UPDATE SET v = 1, w = 1", {(0, 0), (1, 1)}),
        (
            f"WHEN MATCHED AND {COIN} THEN UPDATE SET v = 1 WHEN MATCHED THEN UPDATE SET w = 2",
            {(1, 0), (0, 2)},
        ),
        (f"WHEN MATCHED AND {COIN} THEN DELETE WHEN MATCHED THEN UPDATE SET v = 1, w = 1", {(1, 1)}),
        (f"WHEN NOT MATCHED AND {COIN} THEN INSERT VALUES (s.id, 1, 1)", {(0, 0), (1, 1)}),
        (f"WHEN NOT MATCHED BY SOURCE AND {COIN} THEN UPDATE SET v = 1, w = 1", {(0, 0), (1, 1)}),
    ],
)
def test_a_merge_chooses_its_clause_once_for_each_row(engines, sql, outcomes):
    engines.load("m", pa.table({"id": range(1000), "v": [0] * 1000, "w": [0] * 1000}))
    shift = 500 if "NOT MATCHED" in sql else 0
    engines.sql.execute(f"MERGE INTO m t USING (SELECT id + {shift} AS id FROM m) s ON t.id = s.id {sql}")
    assert set(engines.sql.rows("SELECT v, w FROM m")) == outcomes
