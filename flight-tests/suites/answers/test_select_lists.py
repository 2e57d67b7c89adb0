"""The forms that stand for several columns: `*`, `ALL`, `WITH ROLLUP` and a short list of aliases."""

import pytest


def test_a_short_list_of_aliases(both):
    both.check("SELECT k FROM b AS q(k)")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT s, -x FROM a ORDER BY ALL DESC",
        "SELECT * FROM b ORDER BY ALL",
    ],
)
def test_the_order_is_duckdbs(both, sql):
    both.check(sql, ordered=True)


def test_a_form_that_duckdb_lacks(both):
    both.check(
        "SELECT id, sum(x) FROM a GROUP BY id WITH ROLLUP", "SELECT id, sum(x) FROM a GROUP BY ROLLUP (id)"
    )


def test_what_would_be_wrong_is_refused_with_its_cause(both):
    both.check_refusal("SELECT * ILIKE 'y' FROM b", "ILIKE")
