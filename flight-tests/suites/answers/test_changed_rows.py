"""Subqueries and joins choose the same rows in a write as in a query."""

import pytest


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM copied WHERE x >= ALL (SELECT x FROM copied)",
        "DELETE FROM copied WHERE NOT EXISTS (SELECT 1 FROM a NATURAL JOIN b WHERE a.id = copied.id)",
        "DELETE FROM copied WHERE id IN (SELECT k FROM b AS q(k, j))",
        "INSERT INTO copied (id) VALUES ((SELECT max(id) + 1 FROM copied))",
        "UPDATE copied SET x = DEFAULT WHERE id = 1",
        "MERGE INTO copied USING b ON copied.id = b.id WHEN MATCHED AND copied.x IS DISTINCT FROM 20 OR y = 0"
        " THEN DELETE WHEN NOT MATCHED THEN INSERT (id, x) VALUES (id, y)",
    ],
)
def test_a_change_touches_the_rows_that_duckdbs_does(both, change):
    for engine in (both.server.sql, both.oracle):
        engine.execute("CREATE OR REPLACE TABLE copied AS SELECT * FROM a")
        engine.execute(change)
    both.check("SELECT * FROM copied")


def test_what_would_be_wrong_is_refused_with_its_cause(both):
    both.check_refusal("DELETE FROM a RIGHT JOIN b ON a.id = b.id", "RIGHT")
