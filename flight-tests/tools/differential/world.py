"""Tables that exist both in the server's warehouse and natively in DuckDB, and the four ways to ask them."""

import itertools
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa
from pyarrow import flight

from harness.client import Failure
from harness.server import Server, Servers
from tools.differential.answers import Answer, Refusal, agrees, rows_of, show
from tools.differential.queries import Query
from tools.differential.syntax import Source, spell
from tools.differential.tables import History

Send = Callable[[str, Mapping[str, str]], Answer]
"""Runs a query on the server, with these request headers."""
Ask = Callable[[str, bool], Answer]
"""Runs SQL on the server, with or without scalar indexes."""

INDEXED, UNINDEXED, UNPUSHED, DUCKDB = "indexed", "unindexed", "unpushed", "duckdb"
SERVER = "server"
CACHES = {
    "default": {},
    "tiny": {"index_bytes": "16KiB", "metadata_bytes": "16KiB", "decoded_bytes": "4KiB"},
    "off": {"index_bytes": 0, "metadata_bytes": 0, "decoded_bytes": 0},
}
_serial = itertools.count()


def without_pushdown(table: str) -> str:
    """No filter may pass below a LIMIT, however large."""
    return f"(SELECT * FROM {table} LIMIT 1000000000)"


def _answer(server: Server, sql: str, call: Callable[[str], pa.Table]) -> Answer:
    try:
        return rows_of(call(sql))
    except (flight.FlightError, pa.ArrowException) as error:
        if server.process.poll() is not None:
            raise RuntimeError(f"the server ended on {sql}\n{server.log[-2000:]}") from error
        return Refusal(Failure.of(error).message)


def _send(server: Server, client: flight.FlightClient, sql: str, headers: Mapping[str, str]) -> Answer:
    """Sends the SQL as the ticket, which takes one round trip."""
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    options = flight.FlightCallOptions(timeout=120, headers=pairs)
    return _answer(server, sql, lambda text: client.do_get(flight.Ticket(text.encode()), options).read_all())


def asker(send: Send) -> Ask:
    return lambda sql, use_index: send(sql, {} if use_index else {"use-scalar-index": "false"})


def new_oracle() -> duckdb.DuckDBPyConnection:
    """Without its optimizer DuckDB evaluates the query as written, so its own rewrites are not on trial."""
    oracle = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    oracle.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")
    return oracle


def _overflows_nanoseconds(answer: Answer) -> bool:
    """Far years cannot meet a nanosecond column in either engine, but DuckDB may skip the rows with them."""
    pattern = r"Overflow happened on: -?(62135500000|253402200000)0* \* 1000+\b"
    return isinstance(answer, Refusal) and re.search(pattern, answer.message) is not None


@dataclass(frozen=True)
class Verdict:
    answers: dict[str, Answer]
    wrong: tuple[str, ...]
    """The forms that disagree with DuckDB or, where DuckDB refuses, with the plainest form that answers."""
    reference: str = DUCKDB
    """The answer that the others are held to."""

    @property
    def wanted(self) -> Answer:
        return self.answers[self.reference]

    @property
    def symptom(self) -> str:
        refusals = [a.kind for form in self.wrong if isinstance(a := self.answers[form], Refusal)]
        return f"{'+'.join(self.wrong)}: {refusals[0] if refusals else 'wrong rows'}"

    @property
    def has_wrong_rows(self) -> bool:
        return self.symptom.endswith("wrong rows")

    def describe(self, *, ordered: bool) -> Iterator[str]:
        for form, answer in self.answers.items():
            yield f"{'x' if form in self.wrong else ' '} {form:11} {show(answer, ordered=ordered)}"


def wrong_forms(query: Query, forms: dict[str, Answer], wanted: Answer) -> tuple[str, ...]:
    """`forms` holds the server's answers, the plainest form's first, and `wanted` is DuckDB's."""
    if isinstance(wanted, Refusal):
        # Whether an overflow is met depends on the order of evaluation, so only rows are compared.
        rows = {form: answer for form, answer in forms.items() if not isinstance(answer, Refusal)}
        first = next(iter(rows.values()), [])
        if query.any_rows is not None:
            return tuple(form for form in rows if len(rows[form]) != len(first))
        return tuple(f for f in rows if not agrees(rows[f], first, ordered=query.ordered, any_rows=None))
    return tuple(
        form
        for form, got in forms.items()
        if isinstance(got, Refusal) or not agrees(got, wanted, ordered=query.ordered, any_rows=query.any_rows)
    )


@dataclass(frozen=True)
class Engines:
    warehouse: Path
    ask: Ask
    send: Send
    write: Callable[[str], Answer]
    oracle: duckdb.DuckDBPyConnection


def start_engines(servers: Servers, caches: str) -> Engines:
    warehouse = servers.folder / "warehouse"
    warehouse.mkdir()
    server = servers(warehouse, config={"cache": CACHES[caches], "telemetry": {"log_level": "error"}})
    write = partial(_answer, server, call=server.flight.query)
    # The harness's client copies the headers of each reply in Python, and nothing here reads them.
    send = partial(_send, server, flight.FlightClient(server.uri))
    return Engines(warehouse, asker(send), send, write, new_oracle())


class World:
    """Each world has names of its own, so that no answer can come from another world's cache entries."""

    def __init__(self, engines: Engines, tables: dict[str, History]) -> None:
        self.engines = engines
        self.tables = tables
        self.suffix = f"_{next(_serial)}"
        self.copies: set[str] = set()
        self.versions: dict[str, dict[int, int]] = {}

    def __enter__(self) -> Self:
        self.versions = {name: history.write(self._path(name)) for name, history in self.tables.items()}
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.tables:
            shutil.rmtree(self._path(name))
        for copy in self.copies:
            self.engines.oracle.execute(f"DROP TABLE {copy}")

    def _path(self, name: str) -> Path:
        return self.engines.warehouse / f"{name}{self.suffix}.lance"

    def snapshot(self, source: Source) -> str:
        name = source.table + self.suffix
        if source.after_step is None:
            return name
        versions = [v for step, v in self.versions[source.table].items() if step <= source.after_step]
        return f"{name} FOR VERSION AS OF {max(versions, default=1)}"

    def _native_copy(self, source: Source) -> str:
        name = f"{source.table}{self.suffix}_{source.after_step}"
        if name not in self.copies:
            history = self.tables[source.table]
            rows = history.arrow(history.rows_after(source.after_step), for_oracle=True)
            self.engines.oracle.from_arrow(rows).create(name)
            self.copies.add(name)
        return name

    def _ask_oracle(self, query: Query) -> Answer:
        text = spell(query.tree, self._native_copy, duckdb=True)
        try:
            return rows_of(self.engines.oracle.execute(text).to_arrow_table())
        except (duckdb.DataError, duckdb.BinderException, duckdb.NotImplementedException) as error:
            return Refusal(str(error))

    def judge(self, query: Query) -> Verdict:
        limit = "" if query.any_rows is None else f" LIMIT {query.any_rows}"
        pushed = spell(query.tree, self.snapshot) + limit
        unpushed = spell(query.tree, lambda source: without_pushdown(self.snapshot(source))) + limit
        ask = self.engines.ask
        forms = {UNPUSHED: ask(unpushed, False), UNINDEXED: ask(pushed, False), INDEXED: ask(pushed, True)}
        wanted = self._ask_oracle(query)
        answers = {**forms, DUCKDB: wanted}

        forms = {form: got for form, got in forms.items() if not _overflows_nanoseconds(got)}
        return Verdict(answers, wrong_forms(query, forms, wanted))
