"""Five tables that no test changes, for queries whose rows are DuckDB's or worked out."""

from typing import Any

from suites.dialect.engines import Case, Engines
from suites.dialect.values import alike, plain_rows, sort_key
from suites.functions.answers import plain_value

SETUP = [
    "CREATE TABLE t (id BIGINT, x BIGINT, g BIGINT)",
    "INSERT INTO t VALUES (1, 10, 1), (2, NULL, 1), (3, 30, 2)",
    "CREATE TABLE u (k BIGINT, v BIGINT)",
    "INSERT INTO u VALUES (1, 1), (2, NULL), (NULL, 2)",
    "CREATE TABLE n (a BIGINT NOT NULL, d DECIMAL(5,2) NOT NULL)",
    "INSERT INTO n VALUES (2, 1.25), (3, 4.00)",
    "CREATE TABLE w (ts TIMESTAMP)",
    "INSERT INTO w VALUES ('2024-01-01 00:30:00.25'), ('1969-12-31 23:59:58.5'), (NULL)",
    "CREATE TABLE big (i BIGINT)",
    "INSERT INTO big SELECT * FROM generate_series(1, 20000)",
]


def by_query(value: object) -> str:
    """The `ids` of a test that takes a query and its rows."""
    return value[:160] if isinstance(value, str) else ""


class Samples:
    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        for statement in SETUP:
            engines.sql.query(statement)

    def check(self, sql: str, right: list[Any] | None) -> None:
        """With None for its rows, the query must be refused clearly."""
        if right is None:
            self._engines.refusal(sql)
            return
        got, right = plain_rows(self._engines.sql.query(sql)), [tuple(map(plain_value, row)) for row in right]
        if not Case(sql).is_ordered:
            got, right = sorted(got, key=sort_key), sorted(right, key=sort_key)
        assert alike(got, right), f"got {got}, right {right}"

    def check_unless_refused(self, sql: str, right: list[Any]) -> None:
        self._engines.check(Case(sql, right=right, may_refuse=True))
