"""A clause that the parser takes is honoured or refused. None is ignored."""

import pytest

from suites.dialect.engines import Case
from suites.dialect.orders import ORDERS, load_orders

IDS = "SELECT id FROM orders"
MERGE = "MERGE INTO orders o USING staging.orders s ON o.id = s.id"

HONOURED = {
    "SELECT count(*) FROM orders TABLESAMPLE BERNOULLI (0)": [0],
    "SELECT count(*) FROM orders o TABLESAMPLE (1 ROWS)": [1],
    "SELECT count(*) FROM (SELECT * FROM orders) o TABLESAMPLE BERNOULLI (0)": [0],
    "SELECT * FROM generate_series(7, 8) WITH ORDINALITY": [(7, 1), (8, 2)],
    "SELECT * FROM unnest([7, 8]) WITH ORDINALITY": [(7, 1), (8, 2)],
    "SELECT * FROM orders PIVOT (sum(v) FOR id IN (1, 2))": [(10, 20)],
    "SELECT n FROM staging.orders UNPIVOT (n FOR k IN (id, v))": [1, 9, 11, 99],
    "SELECT array_agg(id ORDER BY id DESC) OVER () FROM orders LIMIT 1": [[3, 2, 1]],
    "SELECT sum(v) OVER (ORDER BY id ROWS 1 PRECEDING EXCLUDE CURRENT ROW) FROM orders": [None, 10, 20],
}
# The rows that each gives if it is honoured. Ignoring the clause gives others.
QUERIES = {
    f"{IDS} ORDER BY id FETCH FIRST 2 ROWS ONLY": [1, 2],
    f"{IDS} ORDER BY id FETCH FIRST ROW ONLY": [1],
    f"{IDS} ORDER BY id OFFSET 1 ROW FETCH NEXT 1 ROW ONLY": [2],
    "SELECT id / 3 AS k FROM orders ORDER BY k FETCH FIRST 1 ROW WITH TIES": [0, 0],
    f"{IDS} WHERE id < 3 ORDER BY id FETCH FIRST 50 PERCENT ROWS ONLY": [1],
    f"{IDS} ORDER BY id LIMIT 1, 1": [2],
    f"{IDS} ORDER BY id LIMIT 1 BY id / 2": [1, 2],
    f"{IDS} WHERE id <> 2 ORDER BY id WITH FILL": [1, 2, 3],
    f"{IDS} |> WHERE id > 2": [3],
    f"{IDS} |> ORDER BY id DESC |> LIMIT 1": [3],
    f"{IDS} PREWHERE id = 2": [2],
    f"{IDS} QUALIFY row_number() OVER (ORDER BY id) = 2": [2],
    f"({IDS} SORT BY id DESC LIMIT 1)": [3],
    f"({IDS} ORDER BY id DESC LIMIT 2) ORDER BY id LIMIT 1": [2],
    f"{IDS} MINUS SELECT id FROM staging.orders": [2, 3],
    "SELECT TOP 1 id FROM orders ORDER BY id": [1],
    "SELECT count(*) FROM orders HAVING false": [],
    "SELECT count(*) FROM orders GROUP BY id WITH ROLLUP": [1, 1, 1, 3],
    "SELECT count(*) FROM orders GROUP BY id WITH CUBE": [1, 1, 1, 3],
    "SELECT count(*) FROM orders GROUP BY id WITH TOTALS": [1, 1, 1, 3],
    "SELECT id, count(*) FROM orders WHERE id = 1 GROUP BY ALL WITH ROLLUP": [(1, 1), (None, 1)],
    "SELECT count(*) FROM orders GROUP BY id GROUPING SETS ((id), ())": [1, 1, 1, 3],
    "SELECT e FROM orders LATERAL VIEW explode([7, 8]) l AS e WHERE id = 1": [7, 8],
    "SELECT * EXCEPT (v) FROM orders": [1, 2, 3],
    "SELECT * ILIKE 'i%' FROM orders": [1, 2, 3],
    "SELECT k FROM (SELECT * RENAME (id AS k) FROM orders)": [1, 2, 3],
    "SELECT * FROM unnest([7, 8]) WITH OFFSET": [(7, 0), (8, 1)],
    "SELECT * FROM (VALUES (1)) v(a TEXT)": ["1"],
    "WITH w(a TEXT) AS (SELECT 1) SELECT * FROM w": ["1"],
    "SELECT count(*) FROM orders a CROSS JOIN orders b ON a.id = b.id": [3],
    "SELECT id FROM orders SEMI JOIN staging.orders s USING (id)": [1],
    "SELECT id FROM orders ANTI JOIN staging.orders s USING (id)": [2, 3],
    "SELECT sum(v) FILTER (WHERE id > 1) FROM orders": [50],
    "SELECT sum(v) FILTER (WHERE id > 1) OVER () FROM orders": [50, 50, 50],
    "SELECT count(DISTINCT id / 2) OVER () FROM orders": [2, 2, 2],
    "SELECT array_agg(id ORDER BY id LIMIT 2) FROM orders": [[1, 2]],
    "SELECT array_agg(id) WITHIN GROUP (ORDER BY id DESC) FROM orders": [[3, 2, 1]],
    "SELECT array_agg(nullif(id, 2) IGNORE NULLS ORDER BY id) FROM orders": [[1, 3]],
    "SELECT array_agg(nullif(id, 2) ORDER BY id) IGNORE NULLS FROM orders": [[1, 3]],
    "SELECT string_agg(id::TEXT, ',' ORDER BY id LIMIT 2) FROM orders": ["1,2"],
    "SELECT sum(v HAVING MAX id) FROM orders": [30],
    "SELECT percentile_cont(0) WITHIN GROUP (ORDER BY v DESC) FROM orders": [30],
    "SELECT sum(v) OVER (w ROWS CURRENT ROW) FROM orders WINDOW w AS (ORDER BY id)": [10, 20, 30],
    "SELECT sum(v) OVER (w ORDER BY id) FROM orders WINDOW w AS (PARTITION BY id / 2)": [10, 20, 50],
    "SELECT CAST(DATE '2025-03-04' AS TEXT FORMAT 'YYYY')": ["2025"],
    "SELECT 'a%' LIKE 'a!%' ESCAPE '!', 'A%' ILIKE 'a!%' ESCAPE '!'": [(True, True)],
    "SELECT 'a%' SIMILAR TO 'a!%' ESCAPE '!'": [True],
    "SELECT 'ab' LIKE ANY ('x%', 'a%')": [True],
    "SELECT 'a' = 'A' COLLATE nocase": [True],
    "SELECT floor(1.25, 1)": [1.2],
    "SELECT trim(LEADING 'x' FROM 'xax'), trim('xax', 'x')": [("ax", "a")],
    "SELECT INTERVAL '1:30' HOUR TO MINUTE = INTERVAL '90 minutes'": [True],
    "SELECT INTERVAL '1.26' SECOND (2, 1) = INTERVAL '1.26 seconds'": [False],
    "SELECT STRUCT<a TEXT>(1)": [{"a": "1"}],
    "SELECT ([1, 2, 3, 4])[1:4:2]": [[1, 3]],
    "SELECT substr(str => 'abc', start_pos => 2)": ["bc"],
    "SELECT repeat(n => 2, str => '3')": ["33"],
}

# What these ask for has no meaning here.
REFUSED_QUERIES = [
    f"{IDS} FOR UPDATE",
    f"{IDS} FOR SHARE SKIP LOCKED",
    f"SELECT * FROM ({IDS} FOR UPDATE)",
    f"{IDS} FOR JSON AUTO",
    f"{IDS} FOR XML RAW",
    f"{IDS} SETTINGS max_result_rows = 1",
    f"{IDS} FORMAT JSON",
    f"{IDS} ORDER BY id INTERPOLATE (id AS 1)",
    f"{IDS} START WITH id = 1 CONNECT BY PRIOR id = v",
    f"{IDS} CLUSTER BY nothing",
    f"{IDS} DISTRIBUTE BY nothing",
    f"{IDS} PARTITION (p0)",
    f"{IDS} WITH (NOLOCK)",
    f"{IDS} USE INDEX (missing)",
    f"{IDS} WITH ORDINALITY",
    f"{IDS}(1)",
    f"{IDS} MATCH_RECOGNIZE (ORDER BY id PATTERN (a) DEFINE a AS id = 1)",
    "SELECT id INTO copied FROM orders",
    "SELECT * AS everything FROM orders",
    "SELECT id AS (a, b) FROM orders",
    "SELECT o.id FROM orders o, staging.orders s WHERE o.id = s.id (+)",
    "SELECT * FROM generate_series(1, 3, SETTINGS a = 1)",
    "SELECT abs(DISTINCT id) FROM orders",
    "SELECT abs(id) FILTER (WHERE id = 1) FROM orders",
    "SELECT abs(id) OVER () FROM orders",
    "SELECT abs(id ORDER BY v) FROM orders",
    "SELECT abs(id LIMIT 1) FROM orders",
    "SELECT abs(id) IGNORE NULLS FROM orders",
    "SELECT abs(id IGNORE NULLS) FROM orders",
    "SELECT abs(id) WITHIN GROUP (ORDER BY v) FROM orders",
    "SELECT abs(1)(id) FROM orders",
    "SELECT abs(nothing => id) FROM orders",
    "SELECT nowhere.abs(id) FROM orders",
    "SELECT sum(2)(id) FROM orders",
    "SELECT sum(nothing => id) FROM orders",
    "SELECT sum(id SEPARATOR ',') FROM orders",
    "SELECT string_agg('a', ',' ON OVERFLOW TRUNCATE WITH COUNT) FROM orders",
    "SELECT make_array(1, NULL ABSENT ON NULL)",
    "SELECT make_array(1 RETURNING TEXT)",
    "SELECT unnest(DISTINCT [1, 1])",
    "SELECT unnest([1, 2]) FILTER (WHERE false)",
    "SELECT unnest([1, 2]) OVER ()",
    "SELECT row_number() FILTER (WHERE id > 1) OVER (ORDER BY id) FROM orders",
    "SELECT lag(DISTINCT id) OVER (ORDER BY id) FROM orders",
    "SELECT CAST(1 AS INT ARRAY)",
    "SELECT CONVERT('a' USING latin1)",
    "SELECT _latin1 'a'",
    "WITH d AS (DELETE FROM orders) SELECT 1",
]

# The rows that each leaves in `orders` if it is honoured.
WRITES = {
    "DELETE FROM orders WHERE id > 1 ORDER BY id LIMIT 1": [(1, 10), (3, 30)],
    "DELETE FROM orders WHERE id > 1 LIMIT 0": ORDERS,
    "DELETE FROM orders TABLESAMPLE BERNOULLI (0)": ORDERS,
    "DELETE FROM orders o JOIN staging.orders s ON o.id = s.id": ORDERS[1:],
    "DELETE s FROM orders o JOIN staging.orders s ON o.id = s.id": ORDERS,
    "DELETE FROM orders AS o (v, id) WHERE v = 1": ORDERS[1:],
    "UPDATE orders SET v = 0 ORDER BY id DESC LIMIT 1": [*ORDERS[:2], (3, 0)],
    "UPDATE orders SET v = 0 LIMIT 0": ORDERS,
    "UPDATE orders o JOIN staging.orders s ON o.id = s.id SET v = 0": [(1, 0), *ORDERS[1:]],
    f"{MERGE} WHEN MATCHED THEN UPDATE SET v = 0 WHERE s.v < 0": ORDERS,
    f"{MERGE} WHEN MATCHED THEN UPDATE SET v = 0 DELETE WHERE s.v > 0": ORDERS[1:],
    f"{MERGE} WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v) WHERE s.v < 0": ORDERS,
    f"{MERGE} WHEN NOT MATCHED THEN INSERT ROW": [*ORDERS, (9, 99)],
    f"{MERGE} WHEN NOT MATCHED THEN INSERT (v, id) VALUES (s.id, s.v)": [*ORDERS, (99, 9)],
    "INSERT INTO orders SET v = 40, id = 4": [*ORDERS, (4, 40)],
    "INSERT INTO orders VALUES (5, 50), (4, 40) ORDER BY 1 LIMIT 1": [*ORDERS, (4, 40)],
    "INSERT INTO orders VALUES (4, 40), (5, 50) FETCH FIRST 1 ROW ONLY": [*ORDERS, (4, 40)],
    "INSERT INTO orders VALUES (4, 40) LIMIT 0": ORDERS,
    "INSERT IGNORE INTO orders VALUES (4, 40)": [*ORDERS, (4, 40)],
    "INSERT INTO orders BY NAME SELECT 40 AS v, 4 AS id": [*ORDERS, (4, 40)],
}

REFUSED_WRITES = [
    "DELETE FROM orders OUTPUT deleted.id",
    "DELETE FROM orders PARTITION (p0)",
    "DELETE FROM orders WITH (NOLOCK)",
    "DELETE FROM orders, staging.orders",
    "DELETE FROM orders ORDER BY nothing",
    "DELETE FROM orders FOR VERSION AS OF 1",
    "UPDATE orders SET v = 0 OUTPUT inserted.v",
    "UPDATE orders SET v = 0 ORDER BY nothing",
    "UPDATE OR IGNORE orders SET v = 0",
    "UPDATE orders PARTITION (p0) SET v = 0",
    f"{MERGE} WHEN MATCHED THEN DELETE OUTPUT deleted.id",
    f"{MERGE} WHEN NOT MATCHED THEN INSERT VALUES (4, 40), (5, 50)",
    "MERGE INTO orders PARTITION (p0) o USING staging.orders s ON o.id = s.id WHEN MATCHED THEN DELETE",
    "INSERT INTO orders VALUES (1, 0) ON CONFLICT (id) DO NOTHING",
    "INSERT INTO orders VALUES (1, 0) ON DUPLICATE KEY UPDATE v = 0",
    "INSERT INTO orders VALUES (1, 0) FOR UPDATE",
    "INSERT INTO orders OUTPUT inserted.id VALUES (1, 0)",
    "INSERT INTO orders PARTITION (id = 1) VALUES (1, 0)",
    "INSERT OVERWRITE orders PARTITION (id = 1) VALUES (1, 0)",
    "INSERT OR REPLACE INTO orders VALUES (1, 0)",
    "REPLACE INTO orders VALUES (1, 0)",
    "TRUNCATE TABLE orders PARTITION (id = 1)",
    "TRUNCATE TABLE orders ON CLUSTER elsewhere",
]


@pytest.fixture(scope="module", autouse=True)
def tables(engines):
    load_orders(engines)


@pytest.fixture
def writable(engines):
    yield engines
    load_orders(engines)


@pytest.mark.parametrize("sql", HONOURED)
def test_a_clause_of_a_query_is_honoured(engines, sql):
    engines.check(Case(sql, right=HONOURED[sql]))


@pytest.mark.parametrize("sql", QUERIES)
def test_a_clause_of_a_query_is_honoured_or_refused(engines, sql):
    engines.check(Case(sql, right=QUERIES[sql], may_refuse=True))


@pytest.mark.parametrize("sql", REFUSED_QUERIES)
def test_a_clause_that_cannot_be_honoured_is_refused(engines, sql):
    engines.refusal(sql)


@pytest.mark.parametrize("left", ["orders", "orders o", "(SELECT * FROM orders)"])
@pytest.mark.parametrize(
    "join",
    [
        "POSITIONAL JOIN staging.orders s",
        "positional JOIN staging.orders s",
        "PASTE JOIN staging.orders s",
        "ASOF JOIN staging.orders s MATCH_CONDITION (1 >= s.id)",
        "ANY JOIN staging.orders s USING (id)",
        "ANY LEFT JOIN staging.orders s USING (id)",
        "ARRAY JOIN staging.orders s",
    ],
)
def test_an_unknown_kind_of_join_is_not_an_alias(engines, left, join):
    engines.refusal(f"SELECT count(*) FROM {left} {join}")


@pytest.mark.parametrize("left", ["orders", "orders o", "(SELECT * FROM orders)"])
@pytest.mark.parametrize("join", ["ASOF JOIN", "ASOF LEFT JOIN"])
def test_asof_is_not_an_alias(engines, left, join):
    assert engines.sql.column(f"SELECT s.v FROM {left} {join} staging.orders s USING (id)") == [11, 11, 11]


@pytest.mark.parametrize("alias", ["AS positional", '"asof"'])
def test_such_a_word_is_an_alias_when_it_is_marked_as_one(engines, alias):
    assert engines.sql.value(f"SELECT count(*) FROM orders {alias} JOIN staging.orders s USING (id)") == 1


@pytest.mark.parametrize("sql", WRITES)
def test_a_clause_of_a_write_is_honoured_or_refused(writable, sql):
    right = ORDERS if writable.attempt(sql) is None else WRITES[sql]
    assert writable.sql.rows("SELECT * FROM orders ORDER BY id") == right


@pytest.mark.parametrize("sql", REFUSED_WRITES)
def test_a_write_whose_clause_cannot_be_honoured_changes_nothing(writable, sql):
    writable.refusal(sql)
    assert writable.sql.rows("SELECT * FROM orders ORDER BY id") == ORDERS
