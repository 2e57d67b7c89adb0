"""Seeds of SQL: every documented statement, the project's sqllogictests and a call of each function."""

from harness.server import REPOSITORY
from suites.functions.arguments import literal
from suites.functions.table import SCALARS
from suites.slt.slt_runner import parse
from tools.fuzz.rig import is_confined

_VECTOR = str([0.5, -1, 2, 0] * 4)
_TIMES = '"startTimestamp"="2026-09-19 13:06:08", "endTimestamp"="2026-09-19 13:06:10"'

READS = [
    "SELECT upper(name), balance * 2, seen + INTERVAL '1 day' FROM people WHERE age < 40 OR city LIKE 'R%'",
    "SELECT city, count(DISTINCT age), sum(score) FILTER (WHERE active) FROM people GROUP BY ROLLUP (city)",
    "SELECT string_agg(name, ',' ORDER BY id), array_agg(age), median(score), max(joined) FROM people",
    "SELECT sum(v) OVER (PARTITION BY v ORDER BY id ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING) FROM t",
    "SELECT lag(v, 1, 0) OVER w, ntile(2) OVER w, nth_value(v, 2) OVER w FROM t WINDOW w AS (ORDER BY id)",
    "SELECT avg(v) OVER (ORDER BY id RANGE BETWEEN 2 PRECEDING AND CURRENT ROW) FROM t LIMIT 2 OFFSET 1",
    "SELECT * FROM t FULL JOIN u USING (id) WHERE t.v > ALL (SELECT v FROM u x WHERE x.id < t.id)",
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 5) SELECT * FROM r",
    "SELECT CASE id WHEN 1 THEN 'a' ELSE 'b' END, tags[1], info.label, unnest(vec) FROM nested",
    "SELECT value, CAST(value AS DECIMAL(6, 2)) FROM generate_series(1, 10, 3) WHERE (value, 1) IN ((1, 1))",
    "SELECT _rowid, now() FROM t WHERE id IN (1, 2) OR id BETWEEN 4 AND 9",
    "SELECT id FROM docs WHERE kind = 1 AND array_has(labels, 'oak') LIMIT 3",
    "SELECT * FROM time_travel FOR VERSION AS OF 2 EXCEPT SELECT * FROM time_travel@tag(v1)",
    "SELECT * FROM time_travel FOR TIME AS OF '2026-09-19 13:06:10' a, t@branch(dev) FOR VERSION AS OF 3 b",
    f"SELECT * FROM time_travel@incr({_TIMES})",
    f'SELECT * FROM time_travel@incr({_TIMES}, "incrementType"="APPEND_ONLY")',
    'SELECT * FROM t@incr("startVersion"="1", "endVersion"="4", "incrementType"="DETAIL")',
    'SELECT * FROM t@branch(dev)@incr("startVersion"="2", "incrementType"="MIN_DELTA")',
    'SELECT * FROM evolving@incr("startVersion"="1", "endVersion"="3")',
    f"SELECT * FROM vector_search(table => 'docs', query_vector => {_VECTOR}, top_k => 5, filter => 'id>2')",
    "SELECT * FROM vector_search(table => 'nested', query_vectors => [[1, 0], [0, 1]], metric => 'cosine')",
    "SELECT * FROM full_text_search(table => 'docs', query => 'oak elm', query_type => 'phrase', slop => 1)",
    f"SELECT id FROM hybrid_search(table => 'docs', query => 'oak', query_vector => {_VECTOR}, rrf_k => 60)",
    "SELECT * FROM lance_versions('t', branch => 'dev'), lance_tags('t'), lance_branches('t')",
    'SELECT * FROM lance_index_entries("table"="docs")',
    "SELECT table_name FROM information_schema.columns WHERE table_name = 'people'",
    "EXPLAIN ANALYZE SELECT * FROM lance.default.t WHERE id = 1",
    "DESCRIBE t@tag(v1)",
    "SHOW TABLES FROM sales LIKE 'o%'",
    "SHOW INDEX FROM docs",
]
OTHERS = [
    *["SHOW CATALOGS", "SHOW DATABASES FROM lance", "SHOW FUNCTIONS LIKE 'a%'", "SHOW VARIABLES LIKE 't%'"],
    *[
        "SHOW PROCESSLIST",
        "KILL QUERY 'id'",
        "REFRESH TABLE t",
        "SHOW LANCE INDEX JOBS",
        "SHOW LANCE INDEX JOB 7",
    ],
    *["SET time_zone = 'Europe/Oslo'", "SET partitions = 2", "RESET time_zone", "USE lance.default"],
    *["DROP CATALOG IF EXISTS c", "SELECT * FROM information_schema.tso_status"],
    "RESOLVE LANCE INDEX JOB 7 AS FORCE_RELEASE COMMENT 'why'",
]
WRITES = [
    "INSERT INTO t (id, v) VALUES (6, 60), (7, NULL)",
    "INSERT INTO t@branch(dev) SELECT id + 10, v FROM u",
    "INSERT INTO nested VALUES (4, ['c'], {'Size': 1, 'label': 'y'}, [0.5, 2])",
    "INSERT INTO people (id, joined, seen, balance) VALUES (7, '2026-02-03', '2026-02-03 04:00', 1.05)",
    "INSERT OVERWRITE t SELECT * FROM u WHERE id > 2",
    "UPDATE t SET v = v + 1 WHERE id IN (SELECT id FROM u)",
    "UPDATE t SET v = u.v FROM u WHERE u.id = t.id",
    "DELETE FROM t USING u WHERE t.id = u.id AND u.v > 0",
    "TRUNCATE TABLE t",
    "MERGE INTO t USING u ON t.id = u.id WHEN MATCHED AND u.v IS NULL THEN DELETE WHEN MATCHED THEN UPDATE "
    "SET v = u.v WHEN NOT MATCHED THEN INSERT VALUES (u.id, 1) WHEN NOT MATCHED BY SOURCE THEN DELETE",
    "MERGE INTO t USING u ON t.id = u.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "CREATE OR REPLACE TABLE t (id BIGINT NOT NULL, words TEXT[], vec FLOAT[384], price DECIMAL(6, 2))",
    'CREATE TABLE IF NOT EXISTS n PROPERTIES ("stable_row_ids"="false") AS SELECT 1 AS a, \'x\' AS b',
    *["ALTER TABLE t ADD COLUMN note TEXT", "ALTER TABLE t ADD COLUMN vec FLOAT[4]"],
    *["ALTER TABLE t RENAME COLUMN v TO remark", "ALTER TABLE t DROP COLUMN v", "DROP TABLE IF EXISTS u"],
    *["CREATE DATABASE IF NOT EXISTS shop", "DROP DATABASE IF EXISTS sales"],
    *["ALTER TABLE t CREATE TAG v2 AS OF VERSION 3", "ALTER TABLE t DROP TAG v1"],
    *["ALTER TABLE t CREATE BRANCH b AS OF VERSION 3", "ALTER TABLE t DROP BRANCH dev"],
    *[
        "RESTORE TABLE t TO VERSION AS OF 3",
        "OPTIMIZE TABLE t",
        "VACUUM t RETAIN 168 HOURS DRY RUN",
        "VACUUM t",
    ],
    *["CREATE INDEX i ON t (v) USING BTREE", "CREATE OR REPLACE INDEX by_id ON t (id) USING BITMAP"],
    *["CREATE INDEX i ON people (name) USING NGRAM", "CREATE INDEX i ON nested (tags) USING LABEL_LIST"],
    'CREATE INDEX IF NOT EXISTS i ON people (name) USING INVERTED PROPERTIES ("max_token_length"="40")',
    'CREATE INDEX i ON docs (vec) USING ANN PROPERTIES ("num_partitions"="2", "num_sub_vectors"="2", '
    '"num_bits"="4", "max_iterations"="2", "sample_rate"="4")',
    'CREATE INDEX i ON nested (vec) USING ANN PROPERTIES ("index_type"="IVF_HNSW_SQ", "m"="4")',
    "DROP INDEX IF EXISTS by_id ON t",
]
# Each takes one parameter.
PARAMETERISED = [
    "SELECT ?",
    "SELECT CAST($1 AS TEXT), $1 IS NULL",
    "SELECT id FROM t WHERE id = ?",
    "SELECT id FROM people WHERE name LIKE ? LIMIT 2",
    "SELECT * FROM time_travel FOR VERSION AS OF ?",
    'SELECT * FROM t@incr("startVersion"=?)',
    "SELECT id FROM full_text_search(table => 'docs', query => ?)",
    "SELECT id FROM vector_search(table => 'nested', query_vector => ?)",
]


def logic_tests() -> list[str]:
    files = sorted((REPOSITORY / "flight-tests/suites/slt").glob("*.slt"))
    found = (record.sql for file in files for record in parse(file.read_text()))
    return [sql for sql in found if is_confined(sql.encode())]


def function_calls() -> list[str]:
    """With constants, which the planner folds, and over a column, which it cannot."""
    calls = []
    for call in SCALARS:
        first, *rest = [literal(pool.values[0], pool.kind) for pool in call.pools] or ["NULL"]
        calls.append(f"SELECT {call.sql.format(first, *rest)}")
        calls.append(f"SELECT {call.sql.format('x', *rest)} FROM (VALUES ({first}), (NULL)) v(x)")
    return [sql for sql in calls if is_confined(sql.encode())]
