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
