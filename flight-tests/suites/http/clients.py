"""The synchronous and the asynchronous `lancedb` client behind one face, so that one scenario drives both."""

import asyncio
import inspect
from typing import Any

import lancedb


class Synchronous:
    """`db` is the connection and `t` the table in use. The methods are the calls that the two spell apart."""

    t: Any

    def __init__(self, uri: str, **settings: Any) -> None:
        self.db: Any = lancedb.connect(uri, **settings)

    def start(self, name: str, *data: Any, **options: Any) -> Any:
        """Creates a table, and goes on with it."""
        self.t = None
        self.t = self.db.create_table(name, *data, **options)
        return self.schema()

    def schema(self) -> Any:
        return self.t.schema

    def version(self) -> Any:
        return self.t.version

    def scan(self, table: Any = None) -> Any:
        return (self.t if table is None else table).search()

    def near(self, vector: Any, column: str | None = None) -> Any:
        return self.t.search(vector, vector_column_name=column)

    def text(self, query: Any, columns: list[str] | None = None) -> Any:
        return self.t.search(query, query_type="fts", fts_columns=columns)

    def hybrid(self, vector: Any, words: str) -> Any:
        return self.t.search(query_type="hybrid").vector(vector).text(words)

    def postfilter(self, query: Any, condition: str) -> Any:
        return query.where(condition, prefilter=False)

    def with_row_id(self, query: Any) -> Any:
        return query.with_row_id(True)

    def update(self, where: str | None, values: Any = None, sql: Any = None) -> Any:
        return self.t.update(where, values, values_sql=sql)

    def listed(self, listing: Any) -> list[Any]:
        return list(listing)

    def close(self) -> None:
        pass


class Asynchronous(Synchronous):
    def __init__(self, uri: str, **settings: Any) -> None:
        self._loop = asyncio.new_event_loop()
        self.db = _Awaited(lancedb, self._loop).connect_async(uri, **settings)

    def schema(self) -> Any:
        return self.t.schema()

    def version(self) -> Any:
        return self.t.version()

    def scan(self, table: Any = None) -> Any:
        return (self.t if table is None else table).query()

    def near(self, vector: Any, column: str | None = None) -> Any:
        query = self.t.vector_search(vector)
        return query.column(column) if column else query

    def text(self, query: Any, columns: list[str] | None = None) -> Any:
        return self.t.query().nearest_to_text(query, columns)

    def hybrid(self, vector: Any, words: str) -> Any:
        return self.t.query().nearest_to(vector).nearest_to_text(words)

    def postfilter(self, query: Any, condition: str) -> Any:
        return query.where(condition).postfilter()

    def with_row_id(self, query: Any) -> Any:
        return query.with_row_id()

    def update(self, where: str | None, values: Any = None, sql: Any = None) -> Any:
        return self.t.update(values, where=where, updates_sql=sql)

    def listed(self, listing: Any) -> list[Any]:
        async def gather() -> list[Any]:
            return [item async for item in listing.inner]

        return self._loop.run_until_complete(gather())

    def close(self) -> None:
        self._loop.close()


class _Awaited:
    """Stands for an object of the asynchronous client, and awaits whatever its methods return."""

    def __init__(self, inner: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.inner = inner
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.inner, name)
        if not callable(found):
            return self._wrap(found)

        async def finish(*args: Any, **options: Any) -> Any:
            result = found(*args, **options)
            # A listing can be awaited for its first page, but the scenario wants all of it.
            return (
                await result if inspect.isawaitable(result) and not hasattr(result, "__aiter__") else result
            )

        return lambda *args, **options: self._wrap(self._loop.run_until_complete(finish(*args, **options)))

    def _wrap(self, value: Any) -> Any:
        acts = type(value).__name__.startswith(("Async", "LanceMergeInsertBuilder"))
        return _Awaited(value, self._loop) if acts else value
