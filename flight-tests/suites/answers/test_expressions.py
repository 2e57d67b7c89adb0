"""Casts, patterns, comparisons and the precedence of operators."""

import pytest


@pytest.mark.parametrize(
    "sql",
    [
        # A cast that rounds is not dropped, and NULL matches no pattern.
        "SELECT x FROM a WHERE CAST(CAST(x + 0.26 AS DECIMAL(5, 2)) AS DECIMAL(5, 1)) = 10.3",
        "SELECT x FROM a WHERE CAST(CAST(x + 0.25 AS DECIMAL(5, 2)) AS INT) = 10",
        "SELECT x FROM a WHERE NOT id::varchar ~ '.*'",
        # Nor is a cast that narrows dropped.
        "SELECT id FROM t WHERE TRY_CAST(big AS INT) >= 3",
        # Precedence.
        "SELECT x FROM a WHERE id IS DISTINCT FROM 2 AND x < 40",
        "SELECT x FROM a WHERE x > 10 AND id IS NOT DISTINCT FROM 2 OR x = 10 AND id = 1",
        "SELECT x FROM a WHERE NOT id IS DISTINCT FROM 2 OR id IS DISTINCT FROM 3 AND x > 20",
        "SELECT x, (x > 10) IS DISTINCT FROM true AND x < 0 FROM a",
        # Patterns.
        "SELECT x FROM a WHERE s LIKE lower('B/%') ESCAPE '/' OR 'a_' LIKE s ESCAPE '/'",
        "SELECT s, s SIMILAR TO '1', s SIMILAR TO '[0-9]+', s NOT SIMILAR TO '(1|9)0?' FROM a",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)


@pytest.mark.parametrize(
    ("sql", "same"),
    [
        ("SELECT s FROM a WHERE s SIMILAR TO '(a|1)_' OR s SIMILAR TO '.%'", "VALUES ('a_'), ('10')"),
        ("SELECT count(*) FROM wide, a WHERE d > CAST(x AS DECIMAL(9, 6))", "SELECT count(*) FROM wide, a"),
        ("SELECT (id, x) = (1, 40) FROM a", "SELECT id = 1 AND x = 40 FROM a"),
    ],
)
def test_a_form_that_duckdb_lacks(both, sql, same):
    both.check(sql, same)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT s COLLATE nocase FROM a", "COLLATE"),
        ("SELECT -(x - 9223372036854775807 - 11) FROM a WHERE x = 10", "verflow"),
    ],
)
def test_what_would_be_wrong_is_refused_with_its_cause(both, sql, cause):
    both.check_refusal(sql, cause)
