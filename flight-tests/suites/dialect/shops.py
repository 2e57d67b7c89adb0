"""Two small tables with NULLs and repeated keys, for the queries that analysts type."""

from suites.dialect.engines import Engines

SETUP = [
    "CREATE TABLE s (id BIGINT, shop TEXT, qty INT, price DOUBLE, ts TIMESTAMP, tags TEXT[], meta TEXT,"
    " st STRUCT(v INT))",
    """INSERT INTO s VALUES
    (1, 'a', 1, 1.5, '2024-01-31 10:00:00', ['x', 'y'], '{"plan":"pro","seats":3}', {'v': 1}),
    (2, 'a', 3, 2.25, '2024-02-29 23:59:59.5', [], '{"plan":"free"}', {'v': 2}),
    (3, 'b', 3, NULL, '2024-03-10 00:00:00', NULL, NULL, {'v': NULL}),
    (4, 'c', NULL, 4.0, '2023-12-31 12:30:00', ['z', NULL], '{"seats":12}', {'v': 3}),
    (5, NULL, 2, 0.5, '2024-07-04 06:00:00', ['y'], '{}', {'v': 1})""",
    "CREATE TABLE k (shop TEXT, city TEXT, n INT, ts TIMESTAMP)",
    """INSERT INTO k VALUES
    ('a', 'Oslo', 1, '2024-01-01'), ('b', 'Rome', 3, '2024-03-10'),
    ('d', 'Lima', NULL, '2024-02-01'), (NULL, 'Bern', 2, '2024-06-01')""",
]


def open_shops(engines: Engines) -> Engines:
    """Makes the sales `s` and the shops `k` in both engines."""
    for statement in SETUP:
        engines.sql.query(statement)
        engines.duckdb.execute(statement)
    return engines
