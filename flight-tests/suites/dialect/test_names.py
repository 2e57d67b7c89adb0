"""A query reads the tables and columns that it names, also where several share a name."""

import pyarrow as pa
import pytest

from suites.dialect.engines import Case
from suites.dialect.orders import assert_ambiguous, load_orders

BOTH = "orders JOIN staging.orders USING (id)"


@pytest.fixture(scope="module", autouse=True)
def tables(engines):
    load_orders(engines)
    engines.load("boxes", pa.table({"id": [1], "a": [2], "s": [{"a": 3, "id": 4}]}))


@pytest.mark.parametrize(
    "case",
    [
        Case(f"SELECT count(*) FROM {BOTH}", right=[1]),
        Case(f"SELECT * FROM {BOTH}", right=[(1, 10, 11)]),
        Case("SELECT * FROM staging.orders JOIN orders USING (id)", right=[(1, 11, 10)]),
        Case(f"SELECT * FROM {BOTH} JOIN archive.orders USING (id)", right=[(1, 10, 11, 12)]),
        Case(f"SELECT staging.orders.* FROM {BOTH}", right=[(1, 11)]),
        Case(f"SELECT lance.default.orders.v, staging.orders.v FROM {BOTH}", right=[(10, 11)]),
        Case(f"SELECT ID, STAGING.ORDERS.V FROM {BOTH}", right=[(1, 11)]),
        Case("SELECT count(*) FROM orders NATURAL JOIN staging.orders", right=[0]),
        Case("SELECT id FROM orders FULL JOIN staging.orders USING (id)", right=[1, 2, 3, 9]),
        Case(
            "SELECT * FROM orders LEFT JOIN staging.orders USING (id)",
            right=[(1, 10, 11), (2, 20, None), (3, 30, None)],
        ),
        Case(
            "SELECT * FROM archive.orders RIGHT JOIN lance.staging.orders USING (id)",
            right=[(1, 12, 11), (9, None, 99)],
        ),
        Case(
            "SELECT * FROM orders, staging.orders WHERE lance.default.orders.id = staging.orders.id",
            right=[(1, 10, 1, 11)],
        ),
        Case(
            "SELECT staging.orders.id, sum(archive.orders.v) FROM staging.orders, archive.orders"
            " GROUP BY staging.orders.id ORDER BY staging.orders.id DESC",
            right=[(9, 111), (1, 111)],
        ),
        Case("SELECT lance.default.orders.v FROM orders WHERE orders.id = 2", right=[20]),
        Case("SELECT orders.v FROM staging.orders WHERE lance.staging.orders.id = 9", right=[99]),
        Case("SELECT orders.v, o.v FROM orders o JOIN staging.orders USING (id)", right=[(11, 10)]),
    ],
    ids=str,
)
def test_tables_of_one_name_stay_apart(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "SELECT id FROM orders WHERE EXISTS"
            " (SELECT 1 FROM staging.orders WHERE staging.orders.id = lance.default.orders.id)",
            right=[1],
        ),
        Case(
            "SELECT id FROM staging.orders WHERE NOT EXISTS"
            " (SELECT 1 FROM orders WHERE orders.id = staging.orders.id)",
            right=[9],
        ),
        Case(
            "SELECT id, (SELECT max(orders.v) FROM orders WHERE orders.id = archive.orders.id)"
            " FROM archive.orders",
            right=[(1, 10), (2, 20), (7, None)],
        ),
        Case("SELECT id FROM orders WHERE id IN (SELECT orders.id FROM staging.orders)", right=[1]),
        Case("WITH orders AS (SELECT 9 AS id) SELECT id FROM orders", right=[9]),
        Case(f"WITH orders AS (SELECT 9 AS id) SELECT * FROM {BOTH}", right=[(9, 99)]),
        Case("WITH orders AS (SELECT 9 AS id) SELECT max(id) FROM lance.default.orders", right=[3]),
        Case("WITH orders AS (SELECT id + 1 AS id FROM orders) SELECT id FROM orders", right=[2, 3, 4]),
    ],
    ids=str,
)
def test_the_nearest_scope_that_has_a_name_decides(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT a, s.a, s.id, boxes.s.a FROM boxes", right=[(2, 3, 4, 3)]),
        Case("SELECT id FROM boxes WHERE s.a = 3 AND a = 2", right=[1]),
        Case("SELECT s.id, v FROM boxes JOIN orders USING (id)", right=[(4, 10)]),
        Case("SELECT s.a, s.s.a FROM boxes s", right=[(2, 3)]),
    ],
    ids=str,
)
def test_a_field_is_not_the_column_of_its_name(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT orders.v FROM {BOTH}",
        f"SELECT v FROM {BOTH}",
        f"SELECT orders.* FROM {BOTH}",
        f"SELECT id FROM {BOTH} ORDER BY orders.v",
        "SELECT 1 FROM orders JOIN staging.orders ON orders.id = staging.orders.id",
        "SELECT count(*) FROM orders, staging.orders WHERE id = 1",
        "SELECT count(*) FROM orders, staging.orders GROUP BY orders.id",
    ],
)
def test_a_name_that_fits_two_sources_shows_both(engines, sql):
    assert_ambiguous(engines.refusal(sql), "staging.orders", "orders")


def test_an_ambiguous_name_shows_the_aliases(engines):
    message = engines.refusal("SELECT v FROM orders earlier JOIN orders later USING (id)")
    assert_ambiguous(message, "earlier", "later")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT staging.orders.v FROM orders",
        "SELECT staging.orders.* FROM orders",
        "SELECT archive.orders.v FROM staging.orders",
        "SELECT elsewhere.staging.orders.v FROM staging.orders",
        "SELECT orders.v FROM orders o",
        "SELECT staging.o.v FROM staging.orders o",
    ],
)
def test_a_qualifier_that_fits_no_source_is_refused(engines, sql):
    engines.refusal(sql)


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("WITH u AS (SELECT * FROM orders) SELECT * FROM generate_series(1, 3)", [1, 2, 3]),
        ("WITH u AS (SELECT * FROM orders) SELECT 7", [7]),
        ("WITH u AS (SELECT * FROM orders) SELECT * FROM (VALUES (1), (2)) v(n)", [1, 2]),
        ("WITH orders AS (SELECT 5 AS id) SELECT id FROM orders", [5]),
        ("WITH u AS (SELECT * FROM staging.orders) SELECT id FROM orders", [1, 2, 3]),
    ],
)
def test_a_table_that_is_never_read_does_not_multiply_the_endpoints(engines, sql, values):
    session = engines.server.connect(headers={"lancegate-endpoints": "4"})
    assert sorted(session.column(sql)) == values
