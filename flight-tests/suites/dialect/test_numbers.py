"""Numbers keep their digits."""

from decimal import Decimal

import lance
import pyarrow as pa
import pytest

from suites.dialect.engines import Case

ODD = 2**53 + 1


@pytest.mark.parametrize(
    "case",
    [
        Case(f"SELECT round({ODD}), 0.1 + 0.7 = 0.8", right=[(ODD, True)]),
        Case("SELECT round(x) FROM t", [ODD, -ODD, 2**63 - 1, None], [ODD, -ODD, 2**63 - 1, None]),
        Case("SELECT round(x, 2), round(x, -1) FROM t", [ODD], [(ODD, ODD - 3)]),
        Case("SELECT round(x) FROM t", pa.array([2**64 - 1], pa.uint64()), [2**64 - 1]),
        Case("SELECT round(15, -1), round(-15, -1), round(14, -1)", right=[(20, -20, 10)]),
        Case("SELECT floor(x), ceil(x), trunc(x) FROM t", [ODD], [(ODD, ODD, ODD)]),
    ],
    ids=str,
)
def test_rounding_an_integer_is_exact(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "SELECT ceil(x)::TEXT, floor(x)::TEXT, trunc(x)::TEXT FROM t",
            [Decimal("9.56")],
            [("10", "9", "9")],
        ),
        Case("SELECT trunc(x, 1)::TEXT, round(x, 1)::TEXT FROM t", [Decimal("9.56")], [("9.5", "9.6")]),
        Case("SELECT trunc(x, -1)::TEXT, trunc(x, 3)::TEXT FROM t", [Decimal("19.56")], [("10", "19.56")]),
        Case("SELECT lag(ceil(x), 1, 0.1) OVER (ORDER BY id) FROM t", [Decimal("9.56")], [0]),
    ],
    ids=str,
)
def test_a_rounded_decimal_has_only_the_places_that_are_left(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "case",
    [
        Case("SELECT 0.1 + 0.2, 0.3 - 0.1, 1.1 * 1.1, -0.1 - 0.2", right=[(0.3, 0.2, 1.21, -0.3)]),
        Case("SELECT 0.1 * 3, (0.1 + 0.2) * 10, 1 - 0.9", right=[(0.3, 3.0, 0.1)]),
        Case("SELECT 0.1 + 0.2 = 0.3, 0.1 + 0.2 > 0.3, 0.3 IN (0.1 + 0.2)", right=[(True, False, True)]),
        Case("SELECT id FROM t WHERE x = 0.1 + 0.2", [0.3, 0.1 + 0.2], [0]),
        Case("SELECT id FROM t WHERE x = 0.1 + 0.7", [Decimal("0.80"), Decimal("0.79")], [0]),
        Case("SELECT x + 0.2 FROM t", [0.1], [0.1 + 0.2]),
        Case("SELECT 7 / 2, 2 ^ 3, CAST(2.7 AS INT)", right=[(3, 1, 2)]),
    ],
    ids=str,
)
def test_arithmetic_between_literals_is_exact(engines, case):
    engines.check(case)


def test_a_sum_of_literals_is_still_a_double(engines):
    assert engines.sql.query("SELECT 0.1 + 0.2").schema.types == [pa.float64()]


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("INSERT INTO t VALUES (1, 0.1 + 0.2)", ["1.00", "0.30"]),
        ("INSERT INTO t SELECT 1, 1.1 * 1.1", ["1.00", "1.21"]),
        ("UPDATE t SET x = 0.1 + 0.7", ["0.80"]),
    ],
)
def test_a_sum_of_literals_can_be_stored_in_a_decimal(engines, sql, values):
    engines.load_numbered([Decimal("1.00")])
    engines.sql.execute(sql)
    assert engines.sql.column("SELECT x FROM t ORDER BY id") == list(map(Decimal, values))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(x) FROM wide",
        "SELECT sum(-x) FROM wide",
        "SELECT sum(x) FROM wide GROUP BY k",
        "SELECT sum(DISTINCT x) FROM wide",
        "SELECT sum(x) OVER (ORDER BY x ROWS 11 PRECEDING) FROM wide",
        "SELECT avg(x) FROM wide",
    ],
)
def test_a_total_of_256_bit_decimals_is_checked(engines, sql):
    values = pa.array([Decimal(9 * 10**75 + n) for n in range(13)], pa.decimal256(76, 0))
    data = pa.table({"k": [1] * len(values), "x": values})
    lance.write_dataset(data, engines.warehouse / "wide.lance", mode="overwrite")
    assert "overflow" in engines.refusal(sql).lower()
    assert engines.sql.value(f"SELECT sum(x) FROM wide WHERE x = {values[0]}") == values[0].as_py()


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "SELECT (r - 1) / 2, -r FROM (SELECT row_number() OVER (ORDER BY id) AS r FROM t)", [5, 6, 7, 8]
        ),
        Case(
            "SELECT rank() OVER w / 2, dense_rank() OVER w / 2, ntile(2) OVER w / 2 "
            "FROM t WINDOW w AS (ORDER BY x)",
            [5, 6, 7],
        ),
        Case(
            "SELECT id FROM (SELECT id, dense_rank() OVER (ORDER BY x) * 2 AS r FROM t) WHERE r > 3", [5, 6]
        ),
        Case(
            "SELECT array_length(x) / 2, list_position(x, 3) / 2, x[array_length(x) - 1] FROM t", [[1, 2, 3]]
        ),
        Case("SELECT cardinality(x) / 2, length(x) / 2, array_ndims(x) / 2 FROM t", [[1, 2, 3]], [(1, 1, 0)]),
        Case("SELECT approx_distinct(x) / 2, regr_count(x, x) / 2 FROM t", [5, 6, 7], [(1, 1)]),
        Case(
            "SELECT x / 2, x / -2, -7 / x FROM t",
            pa.array([2**64 - 1], pa.uint64()),
            [(2**63 - 1, 1 - 2**63, 0)],
        ),
        Case(f"SELECT ({' + '.join(['x'] * 21)}) / 2 FROM t", pa.array([1], pa.uint64()), [10]),
        Case("SELECT y FROM (SELECT x * 2 AS y FROM t) WHERE y > 3", pa.array([1, 2], pa.uint64()), [4]),
        Case("SELECT CAST(1 AS DECIMAL(76, 0)) = CAST(0.5 AS DECIMAL(76, 70))", right=[False]),
        Case("SELECT TRY_CAST(CAST(x AS DECIMAL(76, 0)) AS DECIMAL(76, 70)) FROM t", [2, 10**7], [2, None]),
    ],
    ids=str,
)
def test_counts_and_unsigned_numbers_are_integers(engines, case):
    engines.check(case)


@pytest.mark.parametrize(
    "pair", ["(0.0::DOUBLE), (-0.0::DOUBLE)", "(INTERVAL '1 day'), (INTERVAL '24 hours')"]
)
def test_a_recursive_union_keeps_one_of_two_equal_values(engines, pair):
    first = f"SELECT x, 0 AS n FROM (VALUES {pair}) v(x)"
    sql = f"WITH RECURSIVE r AS ({first} UNION SELECT x, n + 1 FROM r WHERE n < 2) SELECT n FROM r"
    engines.check(Case(sql, right=[0, 1, 2]))
