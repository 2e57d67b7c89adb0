"""Standard SQL that the stock parser and planner get wrong. Native DuckDB gives the right answers."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

from tools.differential.answers import agrees, rows_of
from tools.differential.world import new_oracle

LATE = datetime(2025, 12, 31, 17, 30)
TABLES = {
    "a": pa.table({"id": [1, 2, 3, None], "x": [10, 20, 30, 40], "s": ["a_", "b%", "10", "9"]}),
    "b": pa.table({"id": [3, 2, 5], "y": [300, 200, 500]}),
    "c": pa.table({"z": [7, 8, 9], "id": [5, 1, 6]}),
    "f": pa.table({"id": range(4), "v": [0.0, -0.0, math.nan, -math.nan], "l": [[-0.0], [1.0], [], None]}),
    "times": pa.table({"naive": [LATE], "zoned": [LATE.replace(tzinfo=UTC)], "day": [date(2026, 1, 1)]}),
    "wide": pa.table({"k": [1, 1, 1, 2], "d": pa.array([Decimal(6 * 10**37)] * 4, pa.decimal128(38, 0))}),
}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("everyday")
    for name, data in TABLES.items():
        lance.write_dataset(data, warehouse / f"{name}.lance")
    return serve_module(warehouse)


@pytest.fixture
def oracle():
    with new_oracle() as connection:
        for name, data in TABLES.items():
            connection.from_arrow(data).create(name)
        yield connection


def check(got, wanted, ordered=False):
    got, wanted = rows_of(got), rows_of(wanted.to_arrow_table())
    assert agrees(got, wanted, ordered=ordered, any_rows=None), (got, wanted)


@pytest.mark.parametrize("kind", ["", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM b {} JOIN a USING (id)",
        "SELECT * FROM b NATURAL {} JOIN a",
        "SELECT ID, x, y FROM a {} JOIN b USING (Id) WHERE id > 1",
        "SELECT id, a.id, b.id AS other FROM a {} JOIN b USING (id)",
        "SELECT id, count(*) FROM a {0} JOIN b USING (id) {0} JOIN c USING (id) GROUP BY id",
        "SELECT * FROM a {0} JOIN (b {0} JOIN b AS d USING (id, y)) USING (id)",
        "SELECT * EXCLUDE (x) REPLACE (y + 1 AS y) FROM a {} JOIN b USING (id)",
        "SELECT b.* FROM a {} JOIN b USING (id)",
        "SELECT * FROM a {} JOIN (SELECT 5 AS id, 1 AS k) USING (id)",
        "SELECT * FROM (SELECT * FROM a {} JOIN b USING (id)) j NATURAL JOIN (SELECT id, z FROM c) k",
        "SELECT x FROM a t WHERE EXISTS (SELECT 1 FROM a {} JOIN b USING (id) WHERE id = 5)",
    ],
)
def test_a_shared_column_is_one_column(server, oracle, sql, kind):
    check(server.flight.get(sql.format(kind)), oracle.execute(sql.format(kind)))


@pytest.mark.parametrize(
    "sql",
    [
        # ANY and ALL do not compare a row with itself.
        "SELECT x FROM a WHERE x >= ALL (SELECT x FROM a)",
        "SELECT x FROM a WHERE x = ANY (SELECT x FROM a WHERE id = 1)",
        "SELECT x FROM a WHERE x > ANY (SELECT x FROM a)",
        "SELECT x FROM a WHERE id <> ALL (SELECT id FROM a WHERE id = 1)",
        "SELECT x FROM a WHERE x > ALL (SELECT 10.5::double)",
        "SELECT id FROM f WHERE v = ANY (SELECT 0.0::double)",
        # A total has a row even for no rows.
        "SELECT id FROM a WHERE EXISTS (SELECT count(*) FROM b WHERE b.id = a.id)",
        "SELECT id FROM a WHERE 0 IN (SELECT count(*) FROM b WHERE b.id = a.id)",
        "SELECT id FROM a WHERE 0 NOT IN (SELECT count(*) FROM b WHERE b.id = a.id)",
        "SELECT id FROM a WHERE x * 10 IN (SELECT max(y) FROM b WHERE b.id = a.id)",
        "SELECT id FROM a WHERE x * 10 >= ALL (SELECT max(y) FROM b WHERE b.id = a.id)",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id HAVING count(*) = 0)",
        "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.id = a.id HAVING sum(y) > 250)",
        "SELECT id FROM a WHERE 0 IN (SELECT count(*) FROM b WHERE b.id = a.id HAVING count(*) < 5)",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id LIMIT 1)",
        "SELECT (SELECT 1 FROM b WHERE y = 0) IS NULL, coalesce((SELECT 2 FROM b WHERE y = 0), 3)",
        "SELECT x, (SELECT count(*) FROM b WHERE b.id = a.id GROUP BY b.id) FROM a",
        "SELECT x, (SELECT count(*) FROM b WHERE b.id = a.id) FROM a",
        # Joins keep all their keys, each with its own rule for NULLs.
        "SELECT count(*) FROM a JOIN a d ON a.id IS NOT DISTINCT FROM d.id JOIN a e ON e.x = d.x",
        "SELECT count(*) FROM a JOIN a d ON a.id = d.id JOIN a e ON e.x IS NOT DISTINCT FROM d.x",
        "SELECT count(*) FROM a FULL JOIN a d ON a.x IS NOT DISTINCT FROM d.x WHERE a.id = d.id",
        "SELECT count(*) FROM a JOIN a d ON a.x IS NOT DISTINCT FROM d.x WHERE a.id = d.id",
        "SELECT count(*) FROM a CROSS JOIN b JOIN c ON c.id = a.id AND c.z = a.id + b.id + 2",
        "SELECT count(*) FROM a, b, c WHERE (b.y = 1) = (a.x IN (NULL))",
        # Columns of one name are told apart.
        "SELECT a.id, b.id AS other FROM a JOIN b ON x < y JOIN (SELECT 5 k) ON k = b.id",
        "SELECT a.id, b.id AS other FROM a JOIN b ON x < y JOIN (SELECT 1 k) ON k = a.id",
        "SELECT a.id, b.id AS other FROM a, b ORDER BY b.id DESC, a.id NULLS LAST LIMIT 1",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE y > x * 10 AND y < 300) OR id = 3",
        "SELECT id FROM a WHERE NOT x >= ANY (SELECT y FROM b WHERE y > 7)",
        # A cast that rounds is not dropped, and NULL matches no pattern.
        "SELECT x FROM a WHERE CAST(CAST(x + 0.26 AS DECIMAL(5, 2)) AS DECIMAL(5, 1)) = 10.3",
        "SELECT x FROM a WHERE CAST(CAST(x + 0.25 AS DECIMAL(5, 2)) AS INT) = 10",
        "SELECT x FROM a WHERE NOT id::varchar ~ '.*'",
        # Precedence.
        "SELECT x FROM a WHERE id IS DISTINCT FROM 2 AND x < 40",
        "SELECT x FROM a WHERE x > 10 AND id IS NOT DISTINCT FROM 2 OR x = 10 AND id = 1",
        "SELECT x FROM a WHERE NOT id IS DISTINCT FROM 2 OR id IS DISTINCT FROM 3 AND x > 20",
        "SELECT x, (x > 10) IS DISTINCT FROM true AND x < 0 FROM a",
        # Windows.
        "SELECT x, sum(x) OVER (w ORDER BY x) FROM a WINDOW w AS (PARTITION BY x > 20)",
        "SELECT x, sum(x) OVER (W ROWS 1 PRECEDING) FROM a WINDOW w AS (ORDER BY x DESC)",
        "SELECT x, sum(x) OVER v FROM a WINDOW w AS (PARTITION BY x > 20), v AS (w ORDER BY x)",
        "SELECT x, sum(DISTINCT x % 20) OVER (ORDER BY x ROWS 2 PRECEDING) FROM a",
        # Zeros and NaNs.
        "SELECT count(*) FROM (SELECT DISTINCT ON (v) id FROM f)",
        "SELECT count(*) FROM f GROUP BY ROLLUP (v)",
        "SELECT count(DISTINCT v) OVER () FROM f",
        "SELECT id FROM f WHERE array_has(l, 0.0::double)",
        "SELECT id FROM f WHERE (id, v) IN ((1, 0.0), (2, 1.0))",
        # Other forms.
        "SELECT x FROM a SEMI JOIN b USING (id)",
        "SELECT x FROM a ANTI JOIN b ON a.id = b.id",
        "SELECT k FROM b AS q(k)",
        "SELECT * FROM (VALUES ((SELECT max(id) FROM a), 1), (7, 2)) v",
        "SELECT x FROM a WHERE s LIKE lower('B/%') ESCAPE '/' OR 'a_' LIKE s ESCAPE '/'",
        "SELECT s, s SIMILAR TO '1', s SIMILAR TO '[0-9]+', s NOT SIMILAR TO '(1|9)0?' FROM a",
        "SELECT day + INTERVAL 36 HOUR, day - INTERVAL 1 MINUTE FROM times",
        "SELECT k, sum(d), sum(DISTINCT d) FROM wide WHERE k = 2 GROUP BY k",
        "SELECT sum(DISTINCT d) FROM wide",
    ],
)
def test_the_answer_is_duckdbs(server, oracle, sql):
    check(server.flight.get(sql), oracle.execute(sql))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT s, -x FROM a ORDER BY ALL DESC",
        "SELECT * FROM b ORDER BY ALL",
        "SELECT y FROM a FULL JOIN b USING (id) ORDER BY id NULLS FIRST",
        "SELECT * FROM a RIGHT JOIN b USING (id) ORDER BY id",
    ],
)
def test_the_order_is_duckdbs(server, oracle, sql):
    check(server.flight.get(sql), oracle.execute(sql), ordered=True)


@pytest.mark.parametrize(
    ("sql", "same"),
    [
        ("SELECT id, sum(x) FROM a GROUP BY id WITH ROLLUP", "SELECT id, sum(x) FROM a GROUP BY ROLLUP (id)"),
        (
            "SELECT * FROM b, b AS d, (SELECT 7 k) WHERE b._rowid = 0",
            "FROM b, b d, (SELECT 7) WHERE b.id = 3",
        ),
        ("SELECT x FROM a NATURAL JOIN b WHERE a._rowid >= 0", "SELECT x FROM a NATURAL JOIN b"),
        ("SELECT s FROM a WHERE s SIMILAR TO '(a|1)_' OR s SIMILAR TO '.%'", "VALUES ('a_'), ('10')"),
        ("SELECT j.id FROM (a RIGHT JOIN b USING (id)) j", "SELECT id FROM b"),
        ("SELECT count(*) FROM wide, a WHERE d > CAST(x AS DECIMAL(9, 6))", "SELECT count(*) FROM wide, a"),
        ("SELECT (id, x) = (1, 40) FROM a", "SELECT id = 1 AND x = 40 FROM a"),
    ],
)
def test_a_form_that_duckdb_lacks(server, oracle, sql, same):
    check(server.flight.get(sql), oracle.execute(same))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT extract(hour FROM zoned), extract(day FROM zoned), zoned::date FROM times",
        "SELECT date_trunc('day', zoned), date_trunc('day', zoned)::date FROM times",
        "SELECT left(zoned::varchar, 10) FROM times",
        "SELECT extract(hour FROM zoned AT TIME ZONE 'America/New_York') FROM times",
        "SELECT (zoned AT TIME ZONE 'America/New_York')::date FROM times",
        "SELECT coalesce(naive, zoned), least(naive, zoned), zoned - naive > INTERVAL 8 HOUR FROM times",
        "SELECT CASE WHEN day > DATE '2000-01-01' THEN naive ELSE zoned END FROM times",
        "SELECT naive FROM times UNION SELECT zoned FROM times",
    ],
)
def test_times_are_read_in_the_sessions_zone(server, oracle, sql):
    oracle.execute("SET TimeZone = 'Asia/Tokyo'")
    options = pa.flight.FlightCallOptions(headers=[(b"time-zone", b"Asia/Tokyo")])
    check(server.flight.client.do_get(pa.flight.Ticket(sql), options).read_all(), oracle.execute(sql))


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM t WHERE x >= ALL (SELECT x FROM t)",
        "DELETE FROM t WHERE NOT EXISTS (SELECT 1 FROM a NATURAL JOIN b WHERE a.id = t.id)",
        "DELETE FROM t WHERE id IN (SELECT k FROM b AS q(k, j))",
        "INSERT INTO t (id) VALUES ((SELECT max(id) + 1 FROM t))",
        "UPDATE t SET x = DEFAULT WHERE id = 1",
        "MERGE INTO t USING b ON t.id = b.id WHEN MATCHED AND t.x IS DISTINCT FROM 20 OR y = 0 THEN DELETE"
        " WHEN NOT MATCHED THEN INSERT (id, x) VALUES (id, y)",
    ],
)
def test_a_change_touches_the_rows_that_duckdbs_does(server, oracle, change):
    for engine in (server.sql, oracle):
        engine.execute("CREATE OR REPLACE TABLE t AS SELECT * FROM a")
        engine.execute(change)
    check(server.flight.get("SELECT * FROM t"), oracle.execute("FROM t"))


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT 1 FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id LIMIT 1 OFFSET 1)", "OFFSET"),
        (
            "SELECT 1 FROM a WHERE EXISTS"
            " (SELECT 1 FROM (SELECT rank() OVER (ORDER BY y) r FROM b WHERE b.id = a.id) WHERE r = 1)",
            "a window function",
        ),
        (
            "SELECT 1 FROM a WHERE EXISTS"
            " (SELECT 1 FROM (SELECT y FROM b WHERE b.id >= a.id ORDER BY y LIMIT 1) WHERE y > 250)",
            "LIMIT",
        ),
        ("SELECT * ILIKE 'y' FROM b", "ILIKE"),
        ("SELECT s COLLATE nocase FROM a", "COLLATE"),
        ("SELECT 1 FROM a JOIN b USING (x)", "x"),
        ("SELECT 1 FROM f, unnest(l)", "unnest(list)"),
        ("SELECT rank() OVER w FROM a", "'w' is not defined"),
        ("DELETE FROM a RIGHT JOIN b ON a.id = b.id", "RIGHT"),
        ("SELECT -(x - 9223372036854775807 - 11) FROM a WHERE x = 10", "verflow"),
        ("SELECT sum(d) FROM wide", "a sum does not fit"),
        ("SELECT k, sum(d) FROM wide GROUP BY k", "a sum does not fit"),
        ("SELECT sum(DISTINCT 9223372036854775807 - x) OVER () FROM a", "a sum does not fit"),
        ("SELECT day + 9223372036854775807 FROM times", "9223372036854775807"),
    ],
)
def test_what_would_be_wrong_is_refused_with_its_cause(server, sql, cause):
    failed = server.sql.fails(sql)
    assert cause in failed.message
    assert failed.name != "ERR_INTERNAL"
