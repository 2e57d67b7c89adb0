"""Tables that several tenants share, the roles that bound them, and what tenant `a` should see of them."""

import itertools
import re
from pathlib import Path
from random import Random
from typing import Any

import lance
import pyarrow as pa

from harness.client import Failure, Sql
from harness.credentials import ADMIN_ROLE, SECRET, password_hash, token
from harness.lake import Table

ROWS = 600
WORDS = ("oak", "elm", "ash", "fir", "yew", "pine", "birch")
OWN_ROWS = "tenant = claim('tenant')"
DENIED = "ERR_PERMISSION_DENIED"
# `docs` has indexes and `drafts` has none. Tests that write make their tables in `work`.
SHARED = ("docs", "drafts")
READ, WORK = "lance.default.d*", "lance.work.*"
TENANT = token("tenant", tenant="a")


def reader(rows: str | None = None, *hide: str) -> dict[str, Any]:
    """A role that reads `default`, with a policy on the shared tables."""
    policy = ({"rows": {READ: rows}} if rows else {}) | ({"hide": {READ: hide}} if hide else {})
    return {"read": ["lance.default.*"]} | policy


TENANT_ROLE = {
    "read": ["lance.default.*", WORK],
    "write": [WORK],
    "alter": [WORK],
    "rows": {READ: OWN_ROWS, WORK: OWN_ROWS},
    "hide": {READ: ["email"], WORK: ["email"]},
}


def config(**roles: Any) -> dict[str, Any]:
    user = {"password_hash": password_hash("pw"), "roles": ["tenant"], "claims": {"tenant": "a"}}
    return {
        "auth": {
            "secret": SECRET,
            "roles": ADMIN_ROLE | {"tenant": TENANT_ROLE} | roles,
            "users": {"ada": user},
        },
        "telemetry": {"log_format": "json"},
    }


def _document(id: int, random: Random) -> dict[str, Any]:
    """Only other tenants' rows hold the word `secret`, and a `code` that is no number."""
    tenant = None if id % 50 == 49 else "abc"[id % 3]
    words = random.choices(WORDS, k=random.randint(2, 9))
    return {
        "id": id,
        "tenant": tenant,
        "email": f"user{id}@example.com",
        "code": str(id) if tenant == "a" else f"secret{id}",
        "body": " ".join(words if tenant == "a" else [*words, "oak", "secret"]),
        "vec": [random.random() for _ in range(4)],
    }


def _documents() -> pa.Table:
    random = Random(1)
    rows = pa.Table.from_pylist([_document(id, random) for id in range(ROWS)])
    return rows.set_column(5, "vec", rows["vec"].cast(pa.list_(pa.float32(), 4)))


DOCS = _documents()
OWN_DOCS = DOCS.filter([tenant == "a" for tenant in DOCS["tenant"].to_pylist()]).drop_columns("email")
OWN_IDS: list[int] = OWN_DOCS["id"].to_pylist()


def write_warehouse(folder: Path, rows: pa.Table) -> Path:
    for name in SHARED:
        lance.write_dataset(
            rows, folder / f"{name}.lance", max_rows_per_file=len(rows) // 3, enable_stable_row_ids=True
        )
    docs = lance.dataset(folder / "docs.lance")
    docs.create_scalar_index("id", "BTREE")
    docs.create_scalar_index("tenant", "BITMAP")
    docs.create_scalar_index("body", "INVERTED")
    docs.create_index("vec", "IVF_FLAT", name="near", num_partitions=2)
    docs.tags.create("v1", 1)
    docs.create_branch("dev")
    lance.write_dataset(pa.table({"id": range(10)}), folder / "numbers.lance")
    (folder / "work").mkdir()
    return folder


NOTES = [(1, "a", "one@a", 10), (2, "b", "two@b", 20), (3, "a", "three@a", 30), (4, None, "four@", 40)]
_numbers = itertools.count(1)


class WorkTable(Table):
    def __str__(self) -> str:
        return f"work.{self.name}"


def work_table(warehouse: Path) -> Table:
    """A table in `work` that does not exist yet."""
    name = f"t{next(_numbers)}"
    return WorkTable("lance", name, str(warehouse / "work" / f"{name}.lance"))


def notes(warehouse: Path) -> Table:
    """A new table with the rows `NOTES`."""
    table = work_table(warehouse)
    rows = pa.table(list(zip(*NOTES, strict=True)), names=["id", "tenant", "email", "v"])
    table.write(rows, "create", enable_stable_row_ids=True)
    return table


def run(admin: Sql, table: Table | str, *statements: str) -> None:
    for statement in statements:
        admin.execute(statement.format(t=table))


def told(failure: Failure) -> str:
    """An error's message without the query's id."""
    return re.sub(r"\(query \S+\)", "", failure.message)
