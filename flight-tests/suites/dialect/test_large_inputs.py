"""Grouping, sorts, windows, skipped blocks and shared plans on tables of many blocks. DuckDB decides."""

import datetime
import decimal
import re

import numpy as np
import pyarrow as pa
import pytest

from suites.dialect.engines import Case, Engines

ROWS = 40_000
WORDS = ["", "a", "oak", "Oak", "snow ☃", "twelve bytes", "thirteen byte", "a text that no integer holds"]


def facts():
    """`id` and `seen` rise, so each block has a range of its own. The others have NULLs, and extremes."""
    random, ids = np.random.default_rng(26), np.arange(ROWS)

    def gappy(values, kind=None):
        return pa.array(values, kind, mask=random.random(ROWS) < 0.05)

    cents = random.integers(-(10**17), 10**17, ROWS)
    return pa.table(
        {
            "id": ids,
            "seen": pa.array(np.datetime64(datetime.datetime(2024, 1, 1)) + ids.astype("timedelta64[m]")),
            "small": gappy(random.integers(-128, 128, ROWS), pa.int8()),
            "wide": gappy(random.choice([-(2**63), -1, 0, 2**40, 2**63 - 1], ROWS)),
            "k": gappy(random.integers(0, 3000, ROWS), pa.int32()),
            "flag": gappy(random.random(ROWS) < 0.5),
            "word": gappy(random.choice(WORDS, ROWS)),
            "price": gappy([decimal.Decimal(int(cent) % 10**6) / 100 for cent in cents], pa.decimal128(9, 2)),
            "huge": gappy([decimal.Decimal(int(cent) * 1000) / 100 for cent in cents], pa.decimal128(30, 2)),
        }
    )


@pytest.fixture(scope="module")
def engines(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("large")
    engines = Engines(serve_module(warehouse), warehouse)
    engines.load("f", facts(), max_rows_per_file=ROWS // 2)
    engines.load("d", pa.table({"k": range(0, 3000, 7), "name": [f"n{k % 5}" for k in range(0, 3000, 7)]}))
    return engines


def digest(query, *columns):
    """Few rows, which still depend on each of the query's."""
    sums = ", ".join(f"sum(({column})::DECIMAL(38, 2) * (id % 97))" for column in columns)
    return f"SELECT count(*), {sums} FROM ({query}) q"


TOTALS = "(SELECT k, sum(price) AS total FROM f GROUP BY k)"
QUERIES = [
    "SELECT small, flag, count(*), count(k), sum(price), sum(huge), min(word) FROM f GROUP BY 1, 2",
    "SELECT wide, word, sum(small), max(seen) FROM f GROUP BY 1, 2",
    "SELECT word, count(DISTINCT k), sum(price * (1 - price)) FILTER (WHERE flag) FROM f GROUP BY 1",
    "SELECT DISTINCT substr(word, 1, 2), wide FROM f",
    "SELECT substr(word, 1, 2) AS start, count(*) FROM f GROUP BY 1 ORDER BY start DESC",
    "SELECT id FROM f WHERE id % 9 = 0 ORDER BY word DESC NULLS LAST, wide, huge NULLS FIRST, flag, id",
    digest("SELECT id, row_number() OVER (PARTITION BY k ORDER BY word, id) AS n FROM f", "n"),
    digest(
        "SELECT id, rank() OVER w AS a, dense_rank() OVER w AS b FROM f "
        "WINDOW w AS (PARTITION BY word ORDER BY small DESC)",
        "a",
        "b",
    ),
    digest(
        "SELECT id, lag(small, 2, 7) OVER w AS a, lead(k) OVER w AS b FROM f "
        "WINDOW w AS (PARTITION BY wide, flag ORDER BY id)",
        "a",
        "b",
    ),
    "SELECT id FROM f QUALIFY row_number() OVER (PARTITION BY small ORDER BY huge DESC NULLS LAST, id) <= 2",
    "SELECT id FROM f ORDER BY seen DESC LIMIT 5",
    "SELECT count(*), sum(id) FROM f WHERE seen >= '2024-01-06 16:32' AND seen < '2024-01-06 16:33'",
    "SELECT count(*) FROM f WHERE id IN (8191, 8192, 19999, 20000) OR id > 39990",
    "SELECT count(*), sum(id) FROM f WHERE small <> 3 AND word IN ('', 'thirteen byte') AND wide > 0",
    "SELECT name, count(*), sum(price) FROM f JOIN d USING (k) WHERE name <> 'n1' GROUP BY 1",
    f"WITH t AS {TOTALS} SELECT a.k FROM t a JOIN t b ON a.k = b.k + 1 WHERE a.total > 3 * b.total",
    f"WITH t AS {TOTALS} SELECT k FROM t WHERE total = (SELECT max(total) FROM t WHERE k < 100)",
    "SELECT count(*) FROM f JOIN d USING (k) WHERE price < (SELECT min(price) * 2 FROM f g WHERE g.k = d.k)",
    "SELECT count(*), sum(d0.k) FROM d d0 "
    + " ".join(f"JOIN d d{n} ON d{n}.k = d{n // 2}.k AND d{n}.name <= d{n - 1}.name" for n in range(1, 16)),
]


@pytest.mark.parametrize("sql", QUERIES, ids=lambda sql: sql[:100])
def test_the_answer_is_duckdbs_before_and_after_the_blocks_are_cached(engines, sql):
    engines.check(Case(sql))
    engines.check(Case(sql))


def test_a_cached_block_that_cannot_match_is_skipped(engines):
    sql = "SELECT sum(k) FROM f WHERE id BETWEEN 9000 AND 9010"
    engines.check(Case(sql))
    plan = engines.sql.query(f"EXPLAIN ANALYZE {sql}")["plan"][0].as_py()
    # Each of the two fragments has three blocks.
    assert re.findall(r"blocks_skipped=(\d+)", plan) == ["5"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM t WHERE total IN (SELECT total FROM t WHERE false)",
        "SELECT count(*) FROM t WHERE total NOT IN (SELECT total FROM t WHERE false)",
        "SELECT count(*) FROM t WHERE total IN (SELECT total FROM t WHERE 1 = 0) OR k = 1",
        "SELECT count(*) FROM t a, t b WHERE a.k IN (SELECT k FROM d WHERE 1 = 0)",
        "SELECT count(*) FROM t a JOIN t b USING (k) WHERE k NOT IN (SELECT k FROM d WHERE k = NULL)",
        "SELECT count(*) FROM t a JOIN t b USING (k) WHERE k NOT IN (SELECT k FROM d LIMIT 0)",
        "SELECT count(*) FROM t a WHERE NOT EXISTS (FROM t WHERE false AND t.k = a.k)",
        "SELECT count(*) FROM t WHERE total > ALL (SELECT total FROM t WHERE false)",
        "SELECT k, (SELECT max(total) FROM t WHERE false) FROM t",
        "SELECT * FROM t WHERE false UNION ALL SELECT * FROM t",
        "SELECT * FROM t UNION ALL SELECT * FROM t WHERE false",
        "SELECT k, 0 FROM d WHERE false UNION ALL SELECT * FROM t UNION ALL SELECT * FROM t",
        "SELECT * FROM t WHERE false UNION SELECT * FROM t",
        "SELECT * FROM t EXCEPT SELECT * FROM t WHERE false",
        "SELECT * FROM (SELECT 'a' AS n, * FROM t UNION ALL SELECT 'b', * FROM t) WHERE n = 'b'",
        "SELECT * FROM t a FULL JOIN (SELECT * FROM t WHERE false) b USING (k)",
    ],
)
def test_a_repeated_aggregation_beside_a_part_with_no_rows(engines, query):
    engines.check(Case(f"WITH t AS {TOTALS} {query}"))


@pytest.fixture(scope="module")
def notes(engines):
    """Short texts of few letters, so that a pattern's pieces often lie across neighbouring rows."""
    random = np.random.default_rng(3)
    texts = ["".join(random.choice(list("abé☃%\n"), length)) for length in random.integers(0, 7, ROWS)]
    engines.load("notes", pa.table({"id": range(ROWS), "s": pa.array(texts, mask=random.random(ROWS) < 0.1)}))


@pytest.mark.parametrize(
    "pattern",
    ["%a%b%", "%ab%ba%", "%aa%aa%", "%é%☃%", "%☃é%", "a%b%a", "ab%b%", "%a%%é", "%a%z%", "%a_%b%", "%%"],
)
def test_like_in_a_scan(engines, notes, pattern):
    like, unlike = f"s LIKE '{pattern}'", f"s NOT LIKE '{pattern}'"
    for test in (like, unlike, f"id % 7 = 3 AND {like}", f"id > 9000 AND {unlike} AND s LIKE '%b%a%'"):
        engines.check(Case(f"SELECT count(*), sum(id) FROM notes WHERE {test}"))


IDS = np.arange(ROWS)
IS_LATE = IDS > 30_000
KEYS = {
    "dense": pa.array(IDS * 7919 % 5000),
    "rising": pa.array(IDS // 3),
    "falling": pa.array((ROWS - IDS) // 3),
    "through zero": pa.array(5000 - IDS // 3),
    "through zero in 32 bits": pa.array(IDS // 3 - 5000, pa.int32()),
    "up to the greatest": pa.array(2**63 - 1 - IDS[::-1] // 3),
    "down to the least": pa.array(-(2**63) + IDS[::-1] // 3),
    "turns sparse": pa.array(np.where(IS_LATE & (IDS % 2 == 0), IDS * 10**9, IDS % 5000)),
    "turns dense": pa.array(np.where(IDS < 9000, IDS % 50 * 4000, IDS * 5)),
    "turns NULL": pa.array(IDS % 5000, mask=IS_LATE & (IDS % 3 == 0)),
}


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_grouping_by_one_key(engines, keys):
    """A short text is packed into a number, and a long one is given one."""
    engines.load_numbered(keys, "keyed")
    for key in ("x", "x::TEXT", "'a text that no integer holds' || x", "chr((65 + abs(x % 26))::INT)"):
        groups = f"SELECT {key} AS k, count(*) AS n, min(id) AS id, sum(id) AS total FROM keyed GROUP BY 1"
        engines.check(Case(f"SELECT k, n, total FROM ({groups}) WHERE id % 11 = 0 OR k IS NULL"))
        engines.check(Case(digest(groups, "n", "total")))


@pytest.mark.parametrize(
    ("numbers", "skipped"),
    [
        ("0, 5000, 7000, 39999000", 3),
        ("39999000, 8191000, 8192000, 8192000", 2),
        ("-9000000, 8191500, 20000001, 9000000000", 4),
    ],
)
def test_a_list_of_distant_numbers_skips_the_blocks_between(engines, numbers, skipped):
    """The table has five blocks."""
    engines.load_numbered(IDS * 1000, "spread")
    engines.check(Case("SELECT count(*) FROM spread WHERE x % 7 = 1"))
    sql = f"SELECT id FROM spread WHERE x IN ({numbers})"
    engines.check(Case(sql))
    engines.check(Case(sql))
    engines.check(Case(f"SELECT count(*) FROM spread WHERE x NOT IN ({numbers})"))
    plan = engines.sql.query(f"EXPLAIN ANALYZE {sql}")["plan"][0].as_py()
    assert re.findall(r"blocks_skipped=(\d+)", plan) == [str(skipped)]
