"""Puts a call to the server with every combination of its arguments, many to a query."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from suites.dialect.engines import Engines
from suites.dialect.values import Row
from suites.functions.answers import Fault, OrRefused, Refusal, agrees, ask_duckdb, ask_server, plain_value
from suites.functions.arguments import Pool, literal
from suites.functions.calls import Call

# Constants cost planning, and each refusal costs a query. Beyond these counts, a form takes a sample.
MOST_EXPRESSIONS = 16
MOST_REFUSALS = 1
MOST_REFUSALS_ON_COLUMNS = 6
UNTYPED = "a NULL of no type"
SLICED = "columns that begin within their buffers"

T = TypeVar("T")


@dataclass(frozen=True)
class Probe:
    """`expression`, on the row `source` of the table of arguments, stands for the combination `case`."""

    case: int
    expression: str
    source: int
    right: Any


def sample(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[n * (len(items) - 1) // max(count - 1, 1)] for n in range(count)]


class Sweep:
    def __init__(self, engines: Engines, tables: dict[tuple[Pool, ...], str], call: Call) -> None:
        """`tables` remembers the tables of arguments that earlier sweeps have loaded."""
        self.engines = engines
        self.call = call
        self.cases = list(itertools.product(*(pool.values for pool in call.pools)))
        self.columns = [f"a{n}" for n in range(len(call.pools))]
        if call.pools not in tables:
            tables[call.pools] = f"arguments_{len(tables)}"
            engines.load(tables[call.pools], self._arguments())
        self.table = tables[call.pools]
        self.right = list(map(self._with_differences, self.cases, self._references()))

    def faults(self) -> Iterator[Fault]:
        for form, probes in self._forms():
            refusals_left = MOST_REFUSALS_ON_COLUMNS if form == "columns" else MOST_REFUSALS
            batches = [probes] if form == UNTYPED and probes else self._batches(probes, refusals_left)
            for probe, got in (pair for batch in batches for pair in self._answers(batch, form == SLICED)):
                if not agrees(got, probe.right):
                    yield Fault(self.call.sql.format(*self._literals(probe.case)), form, got, probe.right)
                    refusals_left -= isinstance(got, Refusal)
                if not refusals_left:
                    break

    def _arguments(self) -> pa.Table:
        columns = zip(self.columns, self.call.pools, zip(*self.cases, strict=True), strict=True)
        arrays = {name: pa.array(values, pool.kind) for name, pool, values in columns}
        return pa.table({"id": range(len(self.cases))} | arrays)

    def _literals(self, case: int) -> list[str]:
        return [literal(v, pool.kind) for v, pool in zip(self.cases[case], self.call.pools, strict=True)]

    def _references(self) -> list[Any]:
        if self.call.right:
            return [plain_value(self.call.right(*case)) for case in self.cases]
        return self._from_duckdb(0, len(self.cases))

    def _from_duckdb(self, start: int, end: int) -> list[Any]:
        source = f"{self.table} WHERE id >= {start} AND id < {end} ORDER BY id"
        rows = ask_duckdb(self.engines.duckdb, f"SELECT {self.call.duck.format(*self.columns)} FROM {source}")
        if not isinstance(rows, Refusal):
            return [value for (value,) in rows]
        middle = (start + end) // 2
        return (
            [rows] if start == middle else self._from_duckdb(start, middle) + self._from_duckdb(middle, end)
        )

    def _with_differences(self, case: Row, right: Any) -> Any:
        for difference in self.call.differences:
            if difference.when(*case):
                if difference.gives:
                    return plain_value(difference.gives(*case))
                return right if isinstance(right, Refusal) else OrRefused(right)
        return right

    def _forms(self) -> Iterator[tuple[str, list[Probe]]]:
        """Functions have separate code for columns, for constants, and for a column beside constants."""
        sql, cases = self.call.sql, list(enumerate(self.right))
        on_columns = [Probe(n, sql.format(*self.columns), n, right) for n, right in cases]
        yield "columns", on_columns
        yield "constants", [Probe(n, sql.format(*self._literals(n)), 0, right) for n, right in cases]
        yield UNTYPED, list(self._untyped_nulls())
        if len(self.columns) > 1:
            run = len(cases) // len(self.call.pools[0].values)
            mixed = [
                Probe(n, sql.format(self.columns[0], *self._literals(n)[1:]), n - n % run, right)
                for n, right in cases
            ]
            yield "a column, then constants", mixed
        answered = [probe for probe in on_columns if not isinstance(probe.right, Refusal | OrRefused)]
        if any(pa.types.is_list(pool.kind) for pool in self.call.pools):
            yield SLICED, answered
        renamed = [sql.replace(f"{self.call.name}(", f"{alias}(") for alias in self.call.aliases.split()]
        yield (
            "an alias",
            [replace(probe, expression=text.format(*self.columns)) for text in renamed for probe in answered],
        )

    def _untyped_nulls(self) -> Iterator[Probe]:
        """One for each place. It may be refused, as it leaves the types open."""
        for place in range(len(self.columns)):
            case = self.cases.index((*self.cases[0][:place], None, *self.cases[0][place + 1 :]))
            arguments = self._literals(case)
            arguments[place] = "NULL"
            yield Probe(case, self.call.sql.format(*arguments), 0, OrRefused(self.right[case]))

    @staticmethod
    def _batches(probes: list[Probe], most_doubtful: int) -> Iterator[list[Probe]]:
        """Expressions that should have a value on the same rows share a query."""
        doubtful, by_expression, by_rows = [], defaultdict(list), defaultdict(list)
        for probe in probes:
            if isinstance(probe.right, Refusal | OrRefused):
                doubtful.append(probe)
            else:
                by_expression[probe.expression].append(probe)
        for group in sample(list(by_expression.values()), MOST_EXPRESSIONS):
            by_rows[tuple(probe.source for probe in group)].extend(group)
        yield from by_rows.values()
        yield from ([probe] for probe in sample(doubtful, most_doubtful))

    def _answers(self, probes: list[Probe], sliced: bool) -> Iterator[tuple[Probe, Any]]:
        """A query that fails is halved until each error has its probe."""
        places = {text: n for n, text in enumerate(dict.fromkeys(probe.expression for probe in probes), 1)}
        items = ", ".join(f"{text} AS c{n}" for text, n in places.items())
        ids = sorted({probe.source for probe in probes})
        source = f"{self.table} WHERE id IN ({', '.join(map(str, ids))})"
        if sliced and len(ids) > 1:
            source = f"(SELECT * FROM {source} ORDER BY id LIMIT {len(ids)} OFFSET 1)"
            probes = [probe for probe in probes if probe.source != ids[0]]
        rows = ask_server(self.engines.server.flight, f"SELECT id, {items} FROM {source}")
        if not isinstance(rows, Refusal):
            by_id = {row[0]: row for row in rows}
            yield from ((probe, by_id[probe.source][places[probe.expression]]) for probe in probes)
        elif len(probes) == 1:
            yield probes[0], rows
        else:
            middle, is_explained = len(probes) // 2, False
            for half in probes[:middle], probes[middle:]:
                for probe, got in self._answers(half, sliced):
                    is_explained |= isinstance(got, Refusal)
                    yield probe, got
            # Slicing skips the first row of each half, which may be the one that failed.
            if not is_explained and not sliced:
                yield probes[-1], Refusal(f"beside other rows or calls, {rows.message}", is_clear=False)
