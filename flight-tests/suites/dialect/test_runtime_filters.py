"""A test that a scan makes early neither draws a random value again nor fails on a row that is removed."""

import numpy as np
import pyarrow as pa
import pytest

from suites.dialect.engines import Case

ROWS = 2_000_000  # With far fewer, the scan ends before a sort has a bound for it.
DIGIT = "floor(random() * 10)::BIGINT"


@pytest.fixture(scope="module", autouse=True)
def tables(engines):
    ids = range(1000)
    engines.load("big", pa.table({"id": np.arange(ROWS)}))
    engines.load("u", pa.table({"k": [0, 1, 2]}))
    engines.load("evens", pa.table({"id": range(0, 4000, 2)}))
    # In the odd rows `s` is no number, and `p` is no pattern.
    columns = {
        "id": ids,
        "k": pa.array([id % 10 for id in ids], pa.int32()),
        "s": ["x" if id % 2 else str(id) for id in ids],
        "p": ["(" if id % 2 else "1" for id in ids],
    }
    engines.load("t", pa.table(columns))


@pytest.mark.parametrize(
    "sample",
    [
        "SELECT id FROM big ORDER BY random()",
        "SELECT id FROM big ORDER BY random() DESC",
        "SELECT id, random() AS r FROM big ORDER BY r",
        "SELECT id FROM big ORDER BY uuid()",
        "SELECT id FROM big ORDER BY random() + id * 0, id",
        "SELECT id FROM big ORDER BY id IS NULL, random()",
    ],
)
def test_a_random_order_is_even(engines, sample):
    """Each quarter is due 500 rows, with a standard deviation of 19."""
    counts = engines.sql.column(f"SELECT count(*) FROM ({sample} LIMIT 2000) GROUP BY id * 4 // {ROWS}")
    assert counts == pytest.approx([500] * 4, abs=170)


@pytest.mark.parametrize(
    "rows",
    [
        f"(SELECT {DIGIT} AS r FROM big) JOIN u ON r = k",
        f"(SELECT (id + {DIGIT}) % 10 AS r FROM big) JOIN u ON r = k",
        f"big JOIN u ON (id + {DIGIT}) % 10 = k",
        f"u JOIN big ON (id + {DIGIT}) % 10 = k",
        f"big WHERE (id + {DIGIT}) % 10 IN (SELECT k FROM u)",
    ],
)
def test_a_join_draws_a_random_key_once(engines, rows):
    """Three rows in ten match. The margin is over 40 standard deviations."""
    assert engines.sql.value(f"SELECT count(*) FROM {rows}") == pytest.approx(0.3 * ROWS, rel=0.05)


@pytest.mark.parametrize(
    ("numbers", "right"),
    [
        ("SELECT s::BIGINT AS n FROM t GROUP BY s HAVING count(*) = 1", [0, 2]),
        ("SELECT s::INT + 1 AS n FROM t GROUP BY s HAVING count(*) = 1", [1]),
        ("SELECT 9 // k AS n FROM t GROUP BY k HAVING min(id) > 0 AND min(id) < 6", [1, 2]),
        ("SELECT s::BIGINT AS n FROM t WHERE id IN (SELECT id FROM evens)", [0, 2]),
        ("SELECT s::BIGINT AS n FROM t WHERE NOT EXISTS (FROM evens e WHERE e.id + 1 = t.id)", [0, 2]),
        ("SELECT id::TINYINT AS n FROM t GROUP BY id HAVING max(id + k) < 50", [0, 1, 2]),
    ],
)
def test_a_key_that_may_fail_sees_no_removed_row(engines, numbers, right):
    engines.check(Case(f"SELECT n FROM ({numbers}) JOIN u ON n = u.k", right=right))
    engines.check(Case(f"{numbers} ORDER BY n LIMIT {len(right)}", right=right))


@pytest.mark.parametrize("kind", [pa.int8(), pa.int32(), pa.uint32(), pa.int64()], ids=str)
def test_a_widened_key_still_filters_the_scan(engines, kind):
    engines.load("narrow", pa.table({"n": pa.array(np.arange(50_000) % 100, kind)}))
    sql = "SELECT count(*) FROM narrow JOIN u ON n = k"
    engines.check(Case(sql))
    assert "RuntimeFilter" in engines.sql.explain(sql)


@pytest.mark.parametrize("first", ["id % 2 = 0", "k IN (0, 2)", "p <> '('", "s <> 'x' AND length(p) = 1"])
@pytest.mark.parametrize(
    "test", ["s ~ p", "s !~ p", "s ~* p", "regexp_matches(s, p)", "NOT regexp_matches(s, p)"]
)
def test_a_bad_pattern_in_a_removed_row_is_no_error(engines, first, test):
    duck = "NOT contains(s, p)" if test.startswith(("NOT", "s !")) else "contains(s, p)"
    sql = f"SELECT id FROM t WHERE {first} AND "
    engines.check(Case(sql + test, duck=sql + duck))
