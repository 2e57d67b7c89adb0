"""What stays refused says what to write instead, and that works. A hint is given only when it is near."""

from dataclasses import dataclass

import pytest

from suites.dialect.engines import Case


@dataclass(frozen=True)
class Advice:
    """DuckDB's answer to `refused`, or to `duck` if it lacks the form, is the answer to `instead`."""

    refused: str
    words: str
    instead: str
    duck: str | None = None

    def __str__(self) -> str:
        return self.refused[:160]


def foreign(refused: str, words: str, instead: str) -> Advice:
    return Advice(refused, words, instead, duck=instead)


NUMBERED = "(SELECT *, row_number() OVER (ORDER BY {}) AS place FROM {})"
ADVICE = [
    Advice(
        "PIVOT (SELECT shop, id FROM s WHERE id < 4) ON shop USING sum(id)",
        "PIVOT (sum(x) FOR c IN",
        "SELECT * FROM (SELECT shop, id FROM s WHERE id < 4) PIVOT (sum(id) FOR shop IN ('a', 'b'))",
    ),
    Advice(
        "UNPIVOT (SELECT id, qty FROM s) ON id, qty",
        "UNPIVOT (x FOR c IN",
        "SELECT * FROM (SELECT id, qty FROM s) UNPIVOT (x FOR c IN (id, qty))",
    ),
    foreign(
        "SELECT * FROM s PIVOT (sum(id) FOR shop IN (SELECT shop FROM k))",
        "SELECT DISTINCT",
        "SELECT * FROM (SELECT shop, id FROM s) PIVOT (sum(id) FOR shop IN ('a', 'b', 'd'))",
    ),
    Advice(
        "SELECT [upper(x) FOR x IN tags] FROM s",
        "list_transform",
        "SELECT list_transform(tags, x -> upper(x)) FROM s",
    ),
    foreign("CREATE MACRO twice(x) AS x * 2", "expression", "SELECT id * 2 FROM s"),
    Advice("SELECT id::HUGEINT FROM s", "DECIMAL(38", "SELECT id::DECIMAL(38, 0) FROM s"),
    Advice("SELECT '101'::BIT::TEXT", "bin", "SELECT bin(5)"),
    Advice(
        "SELECT city FROM k WHERE city COLLATE NOCASE = 'OSLO'",
        "lower",
        "SELECT city FROM k WHERE lower(city) = lower('OSLO')",
    ),
    Advice(
        "SELECT id, city FROM (FROM s ORDER BY id) POSITIONAL JOIN (FROM k ORDER BY city)",
        "row_number",
        f"SELECT id, city FROM {NUMBERED.format('id', 's')} a "
        f"FULL JOIN {NUMBERED.format('city', 'k')} b USING (place)",
    ),
    foreign(
        "SELECT list_transform([1, 2], x -> (SELECT max(n) + x FROM k))",
        "unnest",
        "SELECT list((SELECT max(n) + x FROM k) ORDER BY o) FROM unnest([1, 2]) WITH ORDINALITY t(x, o)",
    ),
    Advice(
        "SELECT (SELECT max(s.id) FROM k WHERE n = 1) FROM s",
        "outer query",
        "SELECT (SELECT m FROM k WHERE n = 1) FROM (SELECT max(id) AS m FROM s)",
    ),
    Advice(
        "SELECT id, n FROM s FULL JOIN k ON EXISTS (SELECT 1 FROM s b WHERE b.id = s.id + k.n)",
        "LEFT JOIN and a UNION ALL",
        "SELECT id, n FROM s LEFT JOIN k ON EXISTS (SELECT 1 FROM s b WHERE b.id = s.id + k.n) UNION ALL"
        " SELECT NULL, n FROM k WHERE NOT EXISTS (SELECT 1 FROM s, s b WHERE b.id = s.id + k.n)",
        duck="SELECT id, n FROM s FULL JOIN k ON id + n <= 5",
    ),
    Advice(
        "SELECT id, (WITH RECURSIVE r(i) AS (SELECT s.id UNION ALL SELECT i + 2 FROM r WHERE i < 4)"
        " SELECT max(i) FROM r) FROM s",
        "for all values, and join",
        "WITH RECURSIVE r(id, i) AS (SELECT id, id FROM s UNION ALL SELECT id, i + 2 FROM r WHERE i < 4)"
        " SELECT id, max(i) FROM s JOIN r USING (id) GROUP BY id",
    ),
    Advice(
        "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT (SELECT min(id) FROM s WHERE id > i) FROM r"
        " WHERE i < 5) FROM r",
        "write a join",
        "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT min(id) "
        "FROM r JOIN s ON id > i GROUP BY i) FROM r",
    ),
    foreign(
        "SELECT id, city FROM s ASOF JOIN k ON s.shop = k.shop AND s.ts >= k.ts AND s.id <> k.n",
        "WHERE",
        "SELECT id, city FROM s ASOF JOIN k ON s.shop = k.shop AND s.ts >= k.ts WHERE s.id <> k.n",
    ),
    foreign(
        "SELECT id, city FROM s ASOF JOIN k MATCH_CONDITION (s.ts >= k.ts)",
        "into ON",
        "SELECT id, city FROM s ASOF JOIN k ON s.ts >= k.ts",
    ),
    foreign(
        "SELECT id, n FROM s CROSS APPLY (SELECT n FROM k WHERE n < id) x",
        "LATERAL",
        "SELECT id, n FROM s, LATERAL (SELECT n FROM k WHERE n < id) x",
    ),
    foreign(
        "SELECT * FROM unnest([7, 8]) WITH OFFSET",
        "WITH ORDINALITY",
        "SELECT * FROM unnest([7, 8]) WITH ORDINALITY",
    ),
    foreign("SELECT id FROM s WHERE 'y' IN UNNEST(tags)", "= ANY", "SELECT id FROM s WHERE 'y' = ANY(tags)"),
    foreign("SELECT TOP 1 id FROM s ORDER BY id", "LIMIT", "SELECT id FROM s ORDER BY id LIMIT 1"),
    foreign("SELECT city RLIKE 'Oslo' FROM k", "~", "SELECT city ~ 'Oslo' FROM k"),
    foreign("SELECT CONVERT(n, TEXT) FROM k", "CAST", "SELECT CAST(n AS TEXT) FROM k"),
    foreign(
        "SELECT group_concat(city ORDER BY city SEPARATOR '-') FROM k",
        "second argument",
        "SELECT group_concat(city, '-' ORDER BY city) FROM k",
    ),
    foreign(
        "SELECT id FROM s ORDER BY qty FETCH FIRST 3 ROWS WITH TIES",
        "rank",
        "SELECT id FROM s QUALIFY rank() OVER (ORDER BY qty) <= 3",
    ),
    Advice(
        "SELECT id FROM s ORDER BY id LIMIT (SELECT max(n) FROM k)",
        "row_number",
        "SELECT id FROM s QUALIFY row_number() OVER (ORDER BY id) <= (SELECT max(n) FROM k) ORDER BY id",
    ),
    Advice(
        "SELECT id, sum(id) OVER (ORDER BY id RANGE id - 1 PRECEDING) FROM s",
        "subquery",
        "SELECT id, (SELECT sum(b.id) FROM s b WHERE b.id BETWEEN 1 AND s.id) FROM s",
    ),
    foreign(
        "SELECT id FROM s WHERE shop LIKE ANY ('a%', 'b%')",
        "with OR",
        "SELECT id FROM s WHERE shop LIKE 'a%' OR shop LIKE 'b%'",
    ),
]


@pytest.mark.parametrize("advice", ADVICE, ids=str)
def test_a_refusal_gives_advice(shops, advice):
    assert advice.words in shops.refusal(advice.refused)


@pytest.mark.parametrize("advice", ADVICE, ids=str)
def test_the_advice_works(shops, advice):
    shops.check(Case(advice.instead, duck=advice.duck or advice.refused))


def test_a_named_parameter_is_told_to_be_numbered(shops):
    assert "$1" in shops.refusal("SELECT id FROM s WHERE shop = $shop")
    assert shops.sql.column("SELECT id FROM s WHERE shop = $1", ["b"]) == [3]


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("SELECT yeer(ts) FROM s", "did you mean 'year'"),
        ("SELECT date_dif('day', ts, ts) FROM s", "did you mean 'date_diff'"),
        ("SELECT prise FROM s", "did you mean 'price'"),
        ('SELECT id FROM s WHERE shop = "paid"', "single quotes"),
    ],
)
def test_a_near_name_is_hinted(shops, sql, hint):
    assert hint in shops.refusal(sql)


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT id FROM s WHERE shop = "paid"',
        "SELECT status FROM s",
        "SELECT xy FROM s",
        "SELECT frobnicate(id) FROM s",
        "SELECT churn(id) FROM s",
    ],
)
def test_a_far_name_is_not_hinted(shops, sql):
    assert "did you mean" not in shops.refusal(sql)
