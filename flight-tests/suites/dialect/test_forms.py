"""The forms beyond plain SELECT that DuckDB or PostgreSQL have."""

import pyarrow as pa
import pytest

from harness import flight_sql
from harness.lake import tuples
from suites.dialect.engines import Case

LIKE_DUCKDB = [
    "SELECT qty * price AS total, total * 2 FROM s WHERE total > 2",
    "SELECT qty + 1 AS qty, qty * 2 FROM s WHERE qty > 1",
    "SELECT shop, sum(qty) AS total, total + 1 FROM s GROUP BY shop",
    "SELECT ts + INTERVAL (id) DAY, id * INTERVAL '1 day', INTERVAL (price) SECOND FROM s",
    "SELECT INTERVAL (2) HOUR, DATE '2024-01-01' + INTERVAL (2) HOUR",
    "SELECT ts::DATE + INTERVAL '3 hours', ts::DATE + INTERVAL (id) HOUR FROM s",
    "SELECT date_trunc('days', ts), date_part('months', ts) FROM s",
    "SELECT meta->>'plan', (meta::json->>'seats')::int FROM s",
    "SELECT * FROM generate_series(TIMESTAMP '2024-01-01', TIMESTAMP '2024-01-02', INTERVAL '12 hours')",
    "SELECT id * 2, count(*) FROM s GROUP BY id ORDER BY 1",
    "SELECT 1.5 * 2.0, 1.50 * 2.00",
    "SELECT '1.0'::INT",
    "SELECT generate_series, ordinality FROM generate_series(7, 8) WITH ORDINALITY",
    "SELECT id // 2, -id // 2 FROM s",
    "WITH w AS MATERIALIZED (SELECT id FROM s) SELECT * FROM w",
    "WITH w AS NOT MATERIALIZED (SELECT id FROM s) SELECT * FROM w",
    "SELECT DISTINCT ON (shop) shop, id FROM s ORDER BY ts DESC",
    "SELECT id, corr(id, price) OVER w, string_agg(shop, '') OVER w "
    "FROM s WINDOW w AS (ORDER BY id ROWS 3 PRECEDING)"
    " QUALIFY id > 1",
    "SELECT id, u FROM s, unnest(tags) t(u)",
    "SELECT id, unnest FROM s, unnest(tags)",
    "SELECT id, u, o FROM s CROSS JOIN unnest(s.tags) WITH ORDINALITY t(u, o) WHERE u > 'x'",
    "SELECT id, g FROM s, generate_series(1, qty) t(g)",
    "SELECT * FROM generate_series(5, 6) WITH ORDINALITY",
    "SELECT * FROM (SELECT shop, qty, id FROM s) PIVOT (sum(id) FOR shop IN ('a', 'b'))",
    "SELECT a_t, b_c FROM (SELECT shop, qty, id FROM s) PIVOT (sum(id) AS t, count(*) AS c FOR shop IN "
    "('a', 'b'))",
    "SELECT * FROM (SELECT id, qty, price FROM s) UNPIVOT (v FOR n IN (qty, price))",
    "SELECT * FROM (SELECT id, qty, price FROM s) UNPIVOT INCLUDE NULLS (v FOR n IN (qty AS 'q', price))",
    "SELECT s.id, k.city FROM s ASOF JOIN k ON s.ts >= k.ts",
    "SELECT s.id, k.city FROM s ASOF LEFT JOIN k ON s.ts > k.ts AND k.shop = s.shop",
    "SELECT s.id, k.city FROM s ASOF LEFT JOIN k ON k.ts >= s.ts",
    "SELECT id, city, ts FROM s ASOF JOIN k USING (shop, ts)",
    "SELECT qty FROM s EXCEPT ALL SELECT n FROM k",
    "SELECT shop FROM s INTERSECT ALL SELECT shop FROM k",
    "SELECT count(*) FROM s TABLESAMPLE (3 ROWS) REPEATABLE (1)",
    "SELECT count(*) FROM s x TABLESAMPLE BERNOULLI (100 PERCENT) WHERE id > 1",
    "SELECT count(*) FROM s, k USING SAMPLE 7",
    "SELECT count(*) FROM (SELECT shop FROM s) WHERE true USING SAMPLE reservoir(2 ROWS) REPEATABLE (3)",
    "SELECT count(*) FROM s USING SAMPLE 0% (bernoulli, 3)",
    "FROM k WHERE n > 1 ORDER BY n",
    "WITH x AS (FROM k WHERE n > 1) FROM x WHERE n > 2 UNION ALL FROM k WHERE n = 1",
    "FROM k SELECT city WHERE n > 1",
    "SELECT 'abc'[1:2], 'abc'[2], 'abc'[-2:], shop[:1], tags[2:], tags[id:id], tags[:1] FROM s",
    "SELECT list_transform(tags, x -> upper(x) || shop), list_filter(tags, (x,i) -> x>'x' OR i=2), "
    "list_reduce([1,2,id], (a,b) -> a*10+b), list_transform([[1,2],[3]], lambda x: list_transform(x, "
    "lambda y: y+len(x)+id)), list_reduce(tags, (a,b)->a||b, '>') FROM s",
    "SELECT shop, list_transform([1,2], x -> x+sum(id)) FROM s GROUP BY shop",
    "SELECT {'a':1}::STRUCT(a INT), CAST(NULL AS STRUCT(a STRUCT(b TEXT), c INT[]))",
    "SELECT id, list(shop ORDER BY id DESC) OVER (ORDER BY id ROWS 2 PRECEDING), string_agg(shop, '-' "
    "ORDER BY price) OVER (), arg_max(id, price) OVER (PARTITION BY shop), first(id ORDER BY price) OVER "
    "(PARTITION BY shop), mode(qty) OVER (), any_value(price) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW "
    "AND 1 FOLLOWING) FROM s",
    "SELECT id, sum(id) OVER (ORDER BY qty ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING "
    "EXCLUDE CURRENT ROW), sum(id) OVER (ORDER BY qty RANGE UNBOUNDED PRECEDING EXCLUDE GROUP), count(*) "
    "OVER (PARTITION BY shop ORDER BY qty GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE TIES), "
    "first_value(id) OVER w FROM s WINDOW w AS (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING "
    "EXCLUDE CURRENT ROW)",
]
WORKED_OUT = {
    "SELECT id, tag FROM s, unnest(tags) AS tag WHERE id < 3": [(1, "x"), (1, "y")],
    "SELECT n FROM generate_series(1, 2) AS n": [1, 2],
    "SELECT id, u, o FROM s LEFT JOIN LATERAL unnest(tags) WITH ORDINALITY t(u, o) ON true WHERE id < 4": [
        (1, "x", 1),
        (1, "y", 2),
        (2, None, None),
        (3, None, None),
    ],
    "DESCRIBE SELECT id, qty * price AS total FROM s": [("id", "BIGINT", "YES"), ("total", "DOUBLE", "YES")],
}
CASES = [*map(Case, LIKE_DUCKDB), *(Case(sql, right=right) for sql, right in WORKED_OUT.items())]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_query(shops, case):
    shops.check(case)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM (SELECT shop, qty, id FROM s) PIVOT (sum(id) FOR shop IN ('a', 'b' AS other))",
        "SELECT * FROM (SELECT qty, id FROM s) PIVOT (sum(id) AS t, count(*) AS c FOR qty IN (1, 3))",
        "SELECT * FROM (SELECT id, qty, price FROM s) UNPIVOT (amount FOR what IN (qty, price))",
        "SUMMARIZE s",
    ],
)
def test_columns_have_duckdbs_names(shops, sql):
    assert shops.sql.query(sql).column_names == shops.duckdb.sql(sql).columns


@pytest.mark.parametrize("rows", ["k", "SELECT id, qty, price FROM s WHERE id > 1"])
def test_summarize_has_duckdbs_exact_figures(shops, rows):
    figures = ["column_name", "min", "max", "count", "null_percentage"]
    wanted = shops.duckdb.execute(f"SUMMARIZE {rows}").to_arrow_table().select(figures)
    assert tuples(shops.sql.query(f"SUMMARIZE {rows}").select(figures)) == tuples(wanted)


def test_each_row_of_parameters_has_an_endpoint(shops):
    client = shops.server.flight
    prepared = flight_sql.prepare(client, "SELECT id FROM s WHERE shop = ? ORDER BY id")
    bound = flight_sql.bind(client, prepared, pa.table({"shop": ["b", "none", "a"]}))
    parts = [client.get(endpoint.ticket.ticket) for endpoint in client.info(bound.command).endpoints]
    assert list(map(tuples, parts)) == [[(3,)], [], [(1,), (2,)]]
