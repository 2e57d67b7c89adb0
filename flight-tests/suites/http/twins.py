"""Does the same to an embedded table and to a served one that holds the same rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pyarrow as pa


@dataclass(frozen=True)
class Twins:
    embedded: Any
    served: Any

    def agree(self, data: pa.Table, act: Callable[[Any], Any]) -> Any:
        """What `act` returns, which must be the same on both."""
        name = f"t{uuid4().hex}"
        expected = act(self.embedded.create_table(name, data))
        found = act(self.served.create_table(name, data))
        assert found == expected, f"served: {found}\nembedded: {expected}"
        return expected

    def agree_after(self, data: pa.Table, change: Callable[[Any], Any]) -> Any:
        """The rows that `change` leaves. They and the columns' types must be the same on both."""

        def act(table: Any) -> Any:
            change(table)
            rows = table.search().to_arrow().sort_by("id")
            return rows.to_pylist(), [(field.name, field.type) for field in rows.schema]

        return self.agree(data, act)[0]


def ids(query: Any) -> list[int]:
    return list(query.to_arrow()["id"].to_pylist())


def matching(table: Any, condition: Any) -> list[int]:
    return sorted(ids(table.search().where(condition).select(["id"])))
