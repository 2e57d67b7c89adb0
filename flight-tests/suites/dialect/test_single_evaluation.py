"""An expression is evaluated once, however it is lowered: volatile ones hold still, and nesting adds up."""

from functools import reduce

import pyarrow as pa
import pytest

from suites.dialect.samples import by_query

DEPTH = 40
BIT = "CAST(floor(random() * 2) AS BIGINT)"
NEXT_DIGIT = " ".join(f"WHEN {digit} THEN {(digit + 1) % 10}" for digit in range(10))

# The innermost expression, what is wrapped around it, and the results for the ids 1, 2 and 3.
NESTINGS = {
    "row IN": ("id = 2", "(({}, 1) IN ((true, 1), (false, 2)))", [False, True, False]),
    "row NOT IN": ("id = 2", "(({}, 1) NOT IN ((false, 1), (true, 2)))", [False, True, False]),
    "row order": ("id = 2", "(({}, 1) > (false, 1))", [False, True, False]),
    "simple CASE": ("id", f"CASE {{}} {NEXT_DIGIT} END", [(n + DEPTH) % 10 for n in (1, 2, 3)]),
    "simple CASE of floats": (
        "CAST(id AS DOUBLE)",
        "CASE {} WHEN 1.0 THEN 1.0 WHEN 2.0 THEN 2.0 ELSE 0.0 END",
        [1, 2, 0],
    ),
    "BETWEEN": ("id = 2", "(({}) BETWEEN true AND true)", [False, True, False]),
    "NOT BETWEEN": ("id", "CAST({} NOT BETWEEN -0.5 AND 0.5 AS INT)", [1, 1, 1]),
    "IN": ("id", "CAST({} IN (1, 2.5, 3) AS INT)", [1, 0, 1]),
    "IN of columns": ("id", "CAST({} IN (id, id + 5, id + 6) AS INT)", [1, 0, 0]),
    "nullif": ("id", "nullif({}, 2)", [1, None, 3]),
    "nullif of floats": ("CAST(id AS DOUBLE)", "nullif({}, 2.0)", [1, None, 3]),
    "coalesce": ("nullif(id, 2)", "coalesce({}, nullif(id, 2))", [1, None, 3]),
    "coalesce and nullif": ("id", "coalesce(nullif({}, 2), 7)", [1, 7, 3]),
    "ifnull": ("id", "ifnull(nullif({}, 2), 7)", [1, 7, 3]),
    "an alias of a function": ("id", "pow({}, 1)", [1, 2, 3]),
    "greatest": ("CAST(id AS DOUBLE)", "greatest({}, 2.0)", [2, 2, 3]),
    "IS DISTINCT FROM": ("id = 2", "(({}) IS DISTINCT FROM false)", [False, True, False]),
}


@pytest.fixture(scope="module", autouse=True)
def tables(engines):
    engines.load("few", pa.table({"id": [1, 2, 3]}))
    engines.load("many", pa.table({"id": range(1000)}))


@pytest.mark.parametrize(("core", "layer", "values"), NESTINGS.values(), ids=NESTINGS)
def test_a_nested_expression_is_answered(engines, core, layer, values):
    nested = reduce(lambda inner, _: layer.format(inner), range(DEPTH), core)
    assert engines.sql.column(f"SELECT {nested} FROM few ORDER BY id") == values
    found = engines.sql.column(f"SELECT id FROM few WHERE ({nested}) = {values[0]} ORDER BY id")
    assert found == [n for n, value in enumerate(values, 1) if value == values[0]]


@pytest.mark.parametrize(
    "truth",
    [
        f"{BIT} IN (0, 1)",
        f"{BIT} IN (0.0, 0.5, 1.0)",
        f"{BIT} IN (id - id, id - id + 1)",
        f"({BIT}, 1) IN ((0, 1), (1, 1))",
        f"({BIT}, 0) < (1, 1)",
        f"{BIT} = ANY ([0, 1])",
        f"{BIT} * 10 NOT BETWEEN 4 AND 6",
        f"CASE {BIT} WHEN 0 THEN true WHEN 1 THEN true ELSE false END",
        "CASE floor(random() * 2) WHEN 0 THEN true WHEN 1 THEN true ELSE false END",
        f"nullif({BIT}, 0) IS DISTINCT FROM 0",
        "nullif(floor(random() * 2), 0) IS DISTINCT FROM 0",
        f"coalesce(nullif({BIT}, 0), 1) = 1",
        f"ifnull(nullif({BIT}, 0), 1) = 1",
    ],
)
def test_a_volatile_operand_has_one_value(engines, truth):
    assert engines.sql.value(f"SELECT count(*) FROM many WHERE {truth}") == 1000
    assert set(engines.sql.column(f"SELECT {truth} FROM many")) == {True}


@pytest.mark.parametrize(
    ("sql", "right"),
    [
        # `BETWEEN`, `coalesce`, a group key, an alias in `HAVING`, and a filter above a join
        ("SELECT count(*) BETWEEN 3500 AND 4500 FROM big WHERE random() BETWEEN 0.4 AND 0.6", [(True,)]),
        ("SELECT count(coalesce(nullif(floor(random() * 2), 0), 5)) FROM big", [(20000,)]),
        ("SELECT k FROM (SELECT random() < 0.5 k, count(*) FROM big GROUP BY 1) WHERE k", [(True,)]),
        (
            "SELECT count(*) FROM (SELECT i, random() r FROM big GROUP BY i HAVING r < 0.5) WHERE r >= 0.5",
            [(0,)],
        ),
        ("SELECT count(*) BETWEEN 9000 AND 11000 FROM (SELECT 1) z, big WHERE random() < 0.5", [(True,)]),
    ],
    ids=by_query,
)
def test_a_rewrite_does_not_repeat_a_volatile_call(samples, sql, right):
    samples.check(sql, right)
