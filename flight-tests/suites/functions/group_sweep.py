"""Puts an aggregate or window function to both engines, on each group and in each way of calling it."""

from collections.abc import Iterator
from typing import Any

from suites.dialect.engines import Engines
from suites.functions.answers import Fault, OrRefused, Refusal, agrees, ask_duckdb, ask_server
from suites.functions.arguments import literal
from suites.functions.groups import GroupCall, Groups

# Each query gives a group's name and a value. `rows` is a table with a filter.
GROUPED = "SELECT g, {call} FROM {rows} GROUP BY g"
UNGROUPED = "SELECT {name}, {call} FROM {rows}"
RUNNING = "SELECT g, {call} OVER (PARTITION BY g ORDER BY id) FROM {rows} ORDER BY g, id"
SLIDING = "SELECT g, {call} OVER (PARTITION BY g ORDER BY id ROWS 1 PRECEDING) FROM {rows} ORDER BY g, id"
WINDOWED = "SELECT g, {call} FROM {rows} ORDER BY g, id"


class GroupSweep:
    def __init__(self, engines: Engines, tables: dict[Groups, str], call: GroupCall) -> None:
        """`tables` remembers the tables that earlier sweeps have loaded."""
        self.engines = engines
        self.call = call
        self.names = list(call.groups.values)
        if call.groups not in tables:
            tables[call.groups] = f"groups_{len(tables)}"
            engines.load(tables[call.groups], call.groups.table(), max_rows_per_file=7)
        self.table = tables[call.groups]

    def aggregate_faults(self) -> Iterator[Fault]:
        yield from self._faults("GROUP BY", GROUPED)
        for name in (name for name in self.names if name != "single"):
            yield from self._faults("no GROUP BY", UNGROUPED, names=[name])
        if "ORDER BY" not in self.call.sql and self.call.duck is None:
            yield from self._faults("a growing frame", RUNNING)
            yield from self._faults("a sliding frame", SLIDING)
        yield from self._variants(GROUPED)

    def window_faults(self) -> Iterator[Fault]:
        yield from self._faults("columns", WINDOWED)
        yield from self._variants(WINDOWED)

    def _variants(self, query: str) -> Iterator[Fault]:
        if "{0}" in self.call.sql:
            for value in [*self.call.groups.values["single"], None]:
                constant = literal(value, self.call.groups.kind)
                yield from self._faults("a constant", query, names=["mixed"], argument=constant)
        for alias in self.call.aliases.split():
            yield from self._faults(f"as {alias}", query, names=["mixed"], function=alias)

    def _faults(
        self,
        form: str,
        query: str,
        *,
        names: list[str] | None = None,
        argument: str = "a",
        function: str = "",
    ) -> Iterator[Fault]:
        """The groups that should have a value share a query, unless it fails."""
        ours = self.call.sql.replace(self.call.name, function or self.call.name, 1).format(argument)
        right = {name: self._right(query, name, argument) for name in names or self.names}
        together = [name for name in right if isinstance(right[name], list)]
        shared = (
            ask_server(self.engines.server.flight, self._query(query, ours, together)) if together else []
        )
        for name in right:
            rows = shared
            if name not in together or (isinstance(shared, Refusal) and len(together) > 1):
                rows = ask_server(self.engines.server.flight, self._query(query, ours, [name]))
            got = rows if isinstance(rows, Refusal) else [value for group, value in rows if group == name]
            if not agrees(got, right[name]):
                yield Fault(f"{ours} where a is {self.call.groups.values[name]}", form, got, right[name])

    def _right(self, query: str, name: str, argument: str) -> Any:
        theirs, instead = self.call.duck or self.call.sql, self.call.but
        rows = ask_duckdb(self.engines.duckdb, self._query(query, theirs.format(argument), [name]))
        if isinstance(rows, Refusal):
            return rows
        values = [value for _, value in rows]
        if instead is None or instead.only not in (None, name):
            return values
        return [value and instead.change(value) for value in values] if instead.change else OrRefused(values)

    def _query(self, query: str, call: str, names: list[str]) -> str:
        quoted = [f"'{name}'" for name in names]
        return query.format(call=call, name=quoted[0], rows=f"{self.table} WHERE g IN ({', '.join(quoted)})")
