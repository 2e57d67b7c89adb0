"""Subqueries wherever a value may stand, correlated in any way."""

import pyarrow as pa
import pytest

from suites.dialect.engines import Case

LIKE_DUCKDB = [
    "SELECT count(*) FILTER (WHERE EXISTS (SELECT 1 FROM k WHERE EXISTS (SELECT a.id FROM k c))) FROM s a",
    "SELECT id, qty IN (SELECT n FROM k WHERE EXISTS (SELECT a.id FROM k c)) FROM s a",
    "SELECT id FROM s a WHERE qty NOT IN (SELECT n FROM k WHERE n > 0 AND EXISTS (SELECT a.id FROM k c))",
    "SELECT id, (SELECT max(n) FROM k WHERE NOT EXISTS (SELECT a.id FROM k c)) FROM s a",
    "SELECT id, (SELECT 1 + 1 FROM k WHERE n > 9), (SELECT coalesce(n, 0) FROM k WHERE n > 9) IS NULL FROM s",
    "SELECT id, (SELECT 1 + 1 FROM k WHERE n > s.id + 9) IS NULL FROM s",
    "SELECT id FROM (SELECT id, 2 AS two FROM s WHERE id = 2) WHERE two = id",
    "SELECT id FROM (SELECT id, 2 AS two FROM s) WHERE two = id AND id = two",
    "SELECT id FROM (SELECT id, 2 AS two FROM s) WHERE id >= two AND two < id",
    "SELECT id FROM (SELECT id, 2 AS two FROM s UNION ALL SELECT n, 3 FROM k) WHERE two = id AND id = two",
    "SELECT shop, sum((NOT EXISTS (SELECT 1 FROM k WHERE n > 9))::INT) FROM s GROUP BY shop",
    "SELECT count(*) FILTER (WHERE EXISTS (SELECT shop FROM k EXCEPT SELECT shop FROM s)) FROM s",
    "SELECT id, (SELECT (b.id IN (SELECT c.id + c.qty FROM s c WHERE c.qty = nullif(b.id, b.id) "
    "ORDER BY 1 OFFSET 2))::INT FROM s b WHERE b.id = s.id) FROM s",
    "SELECT id FROM s ORDER BY (SELECT max(n) FROM k), id DESC",
    "SELECT id FROM s ORDER BY (SELECT max(n) FROM k) - id",
    "SELECT id, (SELECT city FROM k WHERE k.shop = s.shop) FROM s",
    "SELECT shop, (SELECT id FROM s WHERE k.shop = s.shop ORDER BY ts DESC LIMIT 1) FROM k",
    "SELECT shop, (SELECT id FROM s WHERE k.shop = s.shop ORDER BY ts DESC LIMIT 1 OFFSET 1) FROM k",
    "SELECT id, EXISTS(SELECT 1 FROM k WHERE k.shop = s.shop), qty IN (SELECT n FROM k), EXISTS(SELECT 1 "
    "FROM k), NOT EXISTS(SELECT 1 FROM k WHERE n > 9) FROM s",
    "SELECT id FROM s WHERE NOT (qty = 1 OR EXISTS(SELECT 1 FROM k WHERE k.shop = s.shop))",
    "SELECT id, (SELECT sum(qty) FROM s b WHERE b.id < s.id), (SELECT count(*)+s.id FROM s b WHERE b.qty "
    "< s.qty) FROM s",
    "SELECT id FROM s WHERE (shop, qty) IN (SELECT shop, n FROM k)",
    "SELECT id FROM s WHERE qty NOT IN (SELECT n FROM k WHERE k.shop = s.shop)",
    "SELECT id, qty NOT IN (SELECT n FROM k WHERE k.shop = s.shop), qty > ALL (SELECT n FROM k WHERE "
    "k.shop <= s.shop), qty = ANY (SELECT n FROM k WHERE k.shop <> s.shop) FROM s",
    "SELECT k.city, x.id FROM k, LATERAL (SELECT id FROM s WHERE s.shop >= k.shop ORDER BY id LIMIT 2) x",
    "SELECT k.city, x.* FROM k LEFT JOIN LATERAL (SELECT id, row_number() OVER (ORDER BY id DESC) r FROM "
    "s WHERE s.shop = k.shop) x ON x.r = 1",
    "SELECT id, (SELECT max(city) FROM k WHERE k.n = a.st.v) FROM s a",
    "SELECT id, (SELECT max(c) FROM (SELECT count(*) c FROM k WHERE k.n = s.id)) FROM s",
    "SELECT id FROM s WHERE EXISTS (SELECT 1 FROM k WHERE EXISTS (SELECT 1 FROM s b WHERE b.shop = k.shop"
    " AND b.id > s.id))",
    "SELECT id, (SELECT count(*) FROM (SELECT n FROM k WHERE n < s.id UNION SELECT qty FROM s b WHERE "
    "b.shop = s.shop)) FROM s",
    "SELECT id, (SELECT count(*) FROM (SELECT n FROM k EXCEPT SELECT qty FROM s b WHERE b.shop = s.shop))"
    " FROM s",
    "SELECT s.id, x.* FROM s, LATERAL (SELECT count(*) c FROM k WHERE n > s.id HAVING count(*) < 2) x",
    "SELECT shop, sum((SELECT count(*) FROM k WHERE k.n < s.qty)), (SELECT min(city) FROM k WHERE k.shop "
    "> s.shop) FROM s GROUP BY shop",
    "SELECT shop FROM s GROUP BY shop HAVING count(*) IN (SELECT n FROM k WHERE k.shop = s.shop)",
    "SELECT id FROM s ORDER BY (SELECT count(*) FROM k WHERE k.n < s.qty), id LIMIT 2",
    "SELECT s.id, k.city FROM s JOIN k ON k.ts = (SELECT max(ts) FROM k b WHERE b.ts <= s.ts)",
    "SELECT id, (SELECT count(*) FROM k WHERE k.n < x.qty) FROM (SELECT * FROM s ORDER BY id LIMIT 3) x",
    "SELECT id, (SELECT s.id+1), (SELECT len(s.tags)+count(*) FROM k WHERE s.tags IS NULL) FROM s",
    "SELECT id, (SELECT count(*) FROM k WHERE k.n < s.price), (SELECT string_agg(u, '+' ORDER BY u) FROM "
    "unnest(s.tags) x(u)) FROM s",
    "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM r WHERE EXISTS (SELECT 1 FROM s WHERE id "
    "= i+1)) SELECT * FROM r",
    "SELECT id, CASE WHEN qty IN (SELECT n FROM k) THEN 'in' WHEN EXISTS (SELECT 1 FROM k WHERE n = id) "
    "THEN 'near' END FROM s",
]
# DuckDB refuses these or gets them wrong. PostgreSQL gives these rows.
WORKED_OUT = {
    "SELECT id, (shop, qty) IN (SELECT shop, n FROM k) FROM s": [
        (1, True),
        (2, False),
        (3, True),
        (4, None),
        (5, None),
    ],
    "SELECT id FROM s WHERE (shop, qty) NOT IN (SELECT shop, n FROM k WHERE shop IS NOT NULL)": [2, 4],
    "SELECT id, c FROM s, LATERAL (SELECT count(*) c FROM k "
    "WHERE n > id GROUP BY ROLLUP (shop)) x WHERE id > 1": [
        (2, 1),
        (2, 1),
        (3, 0),
        (4, 0),
        (5, 0),
    ],
    "SELECT id, (SELECT count(*) FROM k FULL JOIN (SELECT * FROM s b "
    "WHERE b.id < s.id) b ON b.shop = k.shop) "
    "FROM s": [(1, 4), (2, 4), (3, 5), (4, 5), (5, 6)],
    "SELECT id, (SELECT count(b.id) FROM k LEFT JOIN s b ON b.shop = k.shop AND b.id > s.id) FROM s": [
        (1, 2),
        (2, 1),
        (3, 0),
        (4, 0),
        (5, 0),
    ],
    "SELECT id, city FROM s LEFT JOIN k ON k.ts = (SELECT max(ts) FROM k b WHERE b.ts <= s.ts)": [
        (1, "Oslo"),
        (2, "Lima"),
        (3, "Rome"),
        (4, None),
        (5, "Bern"),
    ],
    "SELECT id, city FROM s LEFT JOIN k ON EXISTS (SELECT 1 FROM s b "
    "WHERE b.shop = k.shop AND b.id > s.id)": [
        (1, "Oslo"),
        (1, "Rome"),
        (2, "Rome"),
        (3, None),
        (4, None),
        (5, None),
    ],
    "SELECT count(*) FROM (SELECT random() r FROM s) x WHERE (SELECT count(*) FROM k WHERE n > x.r) = 3": [5],
    "WITH r AS (SELECT id, random() v FROM s) SELECT count(*) FROM r a JOIN r b ON a.v = b.v": [5],
    "SELECT (SELECT count(EXISTS (SELECT grouping(shop) FROM k WHERE n = s.id GROUP BY CUBE (shop))) "
    "FROM k) FROM s": [4] * 5,
    # Only the rows that reach a subquery can make it fail.
    "SELECT (SELECT id FROM s WHERE s.shop = k.shop) FROM k WHERE shop = 'b'": [3],
    "SELECT CASE WHEN shop <> 'a' THEN (SELECT id FROM s WHERE s.shop = k.shop) END FROM k": [
        3,
        None,
        None,
        None,
    ],
    "SELECT (SELECT 6 / (s.id - 1) FROM k WHERE n IS NULL) FROM s WHERE id = 3": [3],
}
CASES = [*map(Case, LIKE_DUCKDB), *(Case(sql, right=right) for sql, right in WORKED_OUT.items())]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_query(shops, case):
    shops.check(case)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT (SELECT id FROM s WHERE s.shop = k.shop) FROM k",
        "SELECT city FROM k WHERE n = (SELECT qty FROM s WHERE s.id > k.n)",
        "SELECT (SELECT id FROM s WHERE s.shop = k.shop ORDER BY id LIMIT 2) FROM k",
        "SELECT (SELECT id FROM s)",
    ],
)
def test_a_scalar_subquery_with_two_rows_is_an_error(shops, sql):
    assert "more than one row" in shops.refusal(sql)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE c SET qty = (SELECT n FROM k WHERE k.shop = c.shop)",
        "UPDATE c SET qty = (SELECT b.qty FROM c b WHERE b.id < c.id ORDER BY b.id DESC LIMIT 1)",
        "DELETE FROM c WHERE id = 5 OR qty NOT IN (SELECT n FROM k WHERE k.shop >= c.shop)",
        "MERGE INTO c USING k ON c.shop = k.shop WHEN MATCHED AND EXISTS (SELECT 1 FROM s "
        "WHERE s.id > c.id + k.n)"
        " THEN UPDATE SET qty = (SELECT count(*) FROM s WHERE s.qty > k.n)",
    ],
)
def test_a_change(shops, change):
    for statement in ("DROP TABLE IF EXISTS c", "CREATE TABLE c AS SELECT id, shop, qty FROM s", change):
        shops.sql.query(statement)
        shops.duckdb.execute(statement)
    shops.check(Case("SELECT * FROM c"))


def test_an_outer_value_beside_a_field_in_a_row_before_not_in(engines):
    columns = {"id": [4, 2], "k": [1, None], "n": pa.array([2, 1], pa.int32()), "s": ["", ""]}
    engines.load("u", pa.table(columns | {"p": [{"v": 2}, {"v": 3}]}))
    lookup = "SELECT min(b.id) FROM u b WHERE b.s = a.s AND (a.n, b.p.v) NOT IN (SELECT c.n, c.n FROM u c)"
    engines.check(Case(f"SELECT a.k, sum(({lookup})) FROM u a GROUP BY a.k", right=[(1, 2), (None, 2)]))
