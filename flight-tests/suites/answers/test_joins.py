"""Joins keep their keys, their NULLs and their columns."""

import pytest


@pytest.mark.parametrize("kind", ["", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM b {} JOIN a USING (id)",
        "SELECT * FROM b NATURAL {} JOIN a",
        "SELECT ID, x, y FROM a {} JOIN b USING (Id) WHERE id > 1",
        "SELECT id, a.id, b.id AS other FROM a {} JOIN b USING (id)",
        "SELECT id, count(*) FROM a {0} JOIN b USING (id) {0} JOIN c USING (id) GROUP BY id",
        "SELECT * FROM a {0} JOIN (b {0} JOIN b AS d USING (id, y)) USING (id)",
        "SELECT * EXCLUDE (x) REPLACE (y + 1 AS y) FROM a {} JOIN b USING (id)",
        "SELECT b.* FROM a {} JOIN b USING (id)",
        "SELECT * FROM a {} JOIN (SELECT 5 AS id, 1 AS k) USING (id)",
        "SELECT * FROM (SELECT * FROM a {} JOIN b USING (id)) j NATURAL JOIN (SELECT id, z FROM c) k",
        "SELECT x FROM a t WHERE EXISTS (SELECT 1 FROM a {} JOIN b USING (id) WHERE id = 5)",
    ],
)
def test_a_shared_column_is_one_column(both, sql, kind):
    both.check(sql.format(kind))


@pytest.mark.parametrize(
    "sql",
    [
        # Joins keep all their keys, each with its own rule for NULLs.
        "SELECT count(*) FROM a JOIN a d ON a.id IS NOT DISTINCT FROM d.id JOIN a e ON e.x = d.x",
        "SELECT count(*) FROM a JOIN a d ON a.id = d.id JOIN a e ON e.x IS NOT DISTINCT FROM d.x",
        "SELECT count(*) FROM a FULL JOIN a d ON a.x IS NOT DISTINCT FROM d.x WHERE a.id = d.id",
        "SELECT count(*) FROM a JOIN a d ON a.x IS NOT DISTINCT FROM d.x WHERE a.id = d.id",
        "SELECT count(*) FROM a CROSS JOIN b JOIN c ON c.id = a.id AND c.z = a.id + b.id + 2",
        "SELECT count(*) FROM a, b, c WHERE (b.y = 1) = (a.x IN (NULL))",
        # Columns of one name are told apart.
        "SELECT a.id, b.id AS other FROM a JOIN b ON x < y JOIN (SELECT 5 k) ON k = b.id",
        "SELECT a.id, b.id AS other FROM a JOIN b ON x < y JOIN (SELECT 1 k) ON k = a.id",
        "SELECT a.id, b.id AS other FROM a, b ORDER BY b.id DESC, a.id NULLS LAST LIMIT 1",
        # A join's run-time filter must keep the NULL keys that matter.
        "SELECT t.id, u.id AS other FROM t JOIN u ON t.k IS NOT DISTINCT FROM u.k",
        # A float in a struct is a join key like any other.
        "SELECT a.id, b.id AS other FROM t a LEFT JOIN t b ON a.f = b.s.v",
        # Joins that only filter.
        "SELECT x FROM a SEMI JOIN b USING (id)",
        "SELECT x FROM a ANTI JOIN b ON a.id = b.id",
    ],
)
def test_the_answer_is_duckdbs(both, sql):
    both.check(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT y FROM a FULL JOIN b USING (id) ORDER BY id NULLS FIRST",
        "SELECT * FROM a RIGHT JOIN b USING (id) ORDER BY id",
    ],
)
def test_the_order_is_duckdbs(both, sql):
    both.check(sql, ordered=True)


@pytest.mark.parametrize(
    ("sql", "same"),
    [
        (
            "SELECT * FROM b, b AS d, (SELECT 7 k) WHERE b._rowid = 0",
            "FROM b, b d, (SELECT 7) WHERE b.id = 3",
        ),
        ("SELECT x FROM a NATURAL JOIN b WHERE a._rowid >= 0", "SELECT x FROM a NATURAL JOIN b"),
        ("SELECT j.id FROM (a RIGHT JOIN b USING (id)) j", "SELECT id FROM b"),
    ],
)
def test_a_form_that_duckdb_lacks(both, sql, same):
    both.check(sql, same)


def test_a_key_that_one_side_lacks_is_refused(both):
    both.check_refusal("SELECT 1 FROM a JOIN b USING (x)", "x")


def test_a_table_joins_the_items_of_its_lists(both):
    both.check("SELECT e FROM f, unnest(l) AS items(e)")
