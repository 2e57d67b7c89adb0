"""`ANY`, `ALL`, `IN`, `EXISTS` and scalar subqueries, correlated or not."""

import pytest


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
        # Columns of one name are told apart.
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE y > x * 10 AND y < 300) OR id = 3",
        "SELECT id FROM a WHERE NOT x >= ANY (SELECT y FROM b WHERE y > 7)",
        # A join's run-time filter must keep the NULL keys that matter.
        "SELECT id FROM t WHERE k NOT IN (SELECT k FROM u)",
        # A subquery is a value like any other.
        "SELECT * FROM (VALUES ((SELECT max(id) FROM a), 1), (7, 2)) v",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM t WHERE k NOT IN (SELECT k FROM u) OR id = 0",
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id = a.id LIMIT 1 OFFSET 1)",
        "SELECT id FROM a WHERE EXISTS"
        " (SELECT 1 FROM (SELECT rank() OVER (ORDER BY y) r FROM b WHERE b.id = a.id) WHERE r = 1)",
        "SELECT id FROM a WHERE EXISTS"
        " (SELECT 1 FROM (SELECT y FROM b WHERE b.id >= a.id ORDER BY y LIMIT 1) WHERE y > 250)",
    ],
)
def test_what_datafusion_alone_would_misplan_is_right(both, sql):
    both.check(sql)
