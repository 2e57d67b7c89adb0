"""Tables that are due for upkeep, and ways to wait for it."""

from typing import Any

from harness.client import Sql
from harness.lake import Lake, Table, pairs
from harness.proxy import Rule
from harness.wait import wait_until
from suites.indexes.rig import jobs

EAGER = {"upkeep": {"quiet": "100ms"}}
NEVER_QUIET = {"upkeep": {"quiet": "1h"}}
# A busy table is looked at after so many statements.
WRITES_A_LOOK = 16
# Stands for PENDING too, which a job shows until its first heartbeat.
AT_WORK = "RUNNING"


def scattered(lake: Lake, rows: int = 4, place: str = "local", *, stable: bool = True) -> Table:
    """The ids from 0, with a fragment for each."""
    return lake.table(pairs(range(rows)), place, stable=stable, max_rows_per_file=1)


def append(sql: Sql, table: Table, key: int) -> None:
    sql.execute(f"INSERT INTO {table} VALUES ({key}, {10 * key})")


def set_properties(sql: Sql, table: Table, properties: dict[str, Any]) -> None:
    listed = ", ".join(f'"{name}" = "{value}"' for name, value in properties.items())
    sql.execute(f"ALTER TABLE {table} SET PROPERTIES ({listed})")


def sizes(table: Table) -> list[int]:
    """The rows that each fragment stores, deleted or not, the largest first."""
    return sorted((fragment.physical_rows for fragment in table.open().get_fragments()), reverse=True)


def await_sizes(table: Table, wanted: list[int]) -> None:
    wait_until(lambda: sizes(table) == wanted, f"fragments of {wanted} rows")


def unindexed(table: Table) -> int:
    dataset = table.open()
    return sum(dataset.stats.index_stats(i.name)["num_unindexed_rows"] for i in dataset.describe_indices())


def stats(sql: Sql, table: Table) -> dict[str, Any]:
    branch = f", branch => '{table.branch}'" if table.branch else ""
    [row] = sql.dicts(f"SELECT * FROM lance_table_stats('{table.on(None)}'{branch})")
    return row


def steps(sql: Sql, table: Table) -> list[tuple[str, str]]:
    """The operation and the state of each job of upkeep's on the table."""
    mine = (job for job in jobs(sql) if (job["TableName"], job["Creator"]) == (table.name, "upkeep"))
    return [(job["Operation"], job["State"].replace("PENDING", AT_WORK)) for job in mine]


def await_steps(sql: Sql, table: Table, *operations: str) -> None:
    wanted = [(operation, "COMMITTED") for operation in operations]
    wait_until(lambda: steps(sql, table) == wanted, f"the jobs {operations}")


def let_upkeep_pass(lake: Lake, sql: Sql) -> None:
    """Has an eager replica merge a new table. By then it has looked at each that it wrote to before."""
    witness = scattered(lake)
    append(sql, witness, 4)
    await_steps(sql, witness, "COMPACT")


def hold_worker(lake: Lake, table: Table, folder: str = "data") -> Rule:
    """Holds the next file of a table on S3. A DELETE makes upkeep due without writing one."""
    return lake.proxy.on("PUT|POST", f"/{table.name}.lance/{folder}/", times=1).hold()
