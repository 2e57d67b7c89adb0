"""The three suites of analytic queries, each with the check of its answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tools.bench import answers, data, duck, tpcds, tpch, web_queries


@dataclass(frozen=True)
class Query:
    """`difference` says where an answer differs from native DuckDB's, if it does."""

    sql: str
    difference: Callable[[pa.Table], str | None]


Suite = Mapping[str, Query]


def of_tpch(warehouse: Path) -> Suite:
    return {
        f"Q{number}": Query(sql, tpch.expected(number, tpch.answer(warehouse, number)).difference)
        for number, sql in tpch.queries().items()
    }


def of_tpcds(warehouse: Path) -> Suite:
    with duck.native(data.native_copy(warehouse)) as native:
        return {
            name: Query(sql, answers.ask(native, sql, tpcds.quotient_error(name)).difference)
            for name, sql in tpcds.queries().items()
        }


def of_web(warehouse: Path) -> Suite:
    with duck.native(data.native_copy(warehouse)) as native:
        return {
            name: Query(sql, answers.ask(native, sql).difference) for name, sql in web_queries.QUERIES.items()
        }
