"""What shows of a table's shape and of its upkeep: listings, jobs, metrics and the audit log."""

from pathlib import Path

import pytest

from harness.lake import PLACES, pairs
from harness.logs import audit_of
from harness.stamps import cut, millis
from harness.wait import wait_until
from suites.upkeep.rig import AT_WORK, EAGER, append, await_steps, hold_worker, scattered, stats, steps

TELEMETRY = {"telemetry": {"metrics_listen": "127.0.0.1:0", "log_format": "json"}}


def await_outcome(sql, table):
    return wait_until(lambda: stats(sql, table)["last_upkeep_outcome"], "upkeep's report")


@pytest.mark.parametrize("place", PLACES)
def test_the_stats_agree_with_pylance(lake, place):
    table = lake.table(pairs(range(25)), place, max_rows_per_file=10)
    table.open().create_scalar_index("id", "BTREE")
    table.write(pairs(range(25, 28)))
    table.open().create_scalar_index("v", "BTREE")
    table.write(pairs([28, 29]))
    table.open().delete("id IN (1, 26)")
    table.open().update_config({"lance.compaction.target_rows_per_fragment": "12"})
    found = stats(lake.sql, table)
    assert found.pop("bytes") > 0
    assert found == {
        "rows": 28,
        "fragments": 5,
        "small_fragments": 3,
        "deleted_rows": 2,
        "versions": len(table.versions),
        "unindexed_rows": table.open().stats.index_stats("id_idx")["num_unindexed_rows"],
        "last_upkeep_time": None,
        "last_upkeep_outcome": None,
    }


def test_the_bytes_are_those_of_the_data_files_and_the_indexes(lake):
    table = scattered(lake)
    table.open().create_scalar_index("id", "BTREE")
    files = [*Path(table.uri).glob("data/*"), *Path(table.uri).glob("_indices/*/*")]
    assert stats(lake.sql, table)["bytes"] == sum(file.stat().st_size for file in files)


def test_a_merge_shows_everywhere(lake):
    server, table, start = lake.serve(EAGER | TELEMETRY), scattered(lake), cut()
    append(server.sql, table, 4)
    assert await_outcome(lake.sql, table) == "rewrote 5 fragments as 1"
    assert start <= millis(stats(lake.sql, table)["last_upkeep_time"]) <= cut()
    assert steps(lake.sql, table) == [("COMPACT", "COMMITTED")]
    assert lake.sql.rows(
        f"SELECT operation, rows, author FROM lance_versions('{table}') ORDER BY version"
    ) == [
        ("Overwrite", 4, None),
        ("Append", 5, "anonymous"),
        ("ReserveFragments", 5, "upkeep"),
        ("Rewrite", 5, "upkeep"),
    ]
    line = audit_of(server, user="upkeep")
    assert (line["statement"], line["pins"], line["outcome"]) == ("compact", f"{table}:2", "ok")
    assert (server.metric("upkeep_steps_total", outcome="done"), server.metric("upkeep_steps_total")) == (
        1,
        1,
    )
    wait_until(lambda: server.metric("upkeep_backlog") == 0, "the backlog to empty")

    server.sql.execute(f"DROP TABLE {table}")
    table.write(pairs([1]), "create")
    assert stats(lake.sql, table)["last_upkeep_outcome"] is None


def test_a_table_is_in_the_backlog_while_its_step_runs(lake):
    server, table = lake.serve(EAGER), scattered(lake, 5, "s3")
    held = hold_worker(lake, table)
    server.sql.execute(f"DELETE FROM {table} WHERE id = 0")
    held.wait()
    assert steps(server.sql, table) == [("COMPACT", AT_WORK)]
    assert server.metric("upkeep_backlog", kind="tables") == 1
    held.release()
    await_steps(server.sql, table, "COMPACT")
    wait_until(lambda: server.metric("upkeep_backlog") == 0, "the backlog to empty")


def test_a_step_that_fails_says_why_and_stays_in_the_backlog(lake):
    server, table = lake.serve(EAGER), scattered(lake, 5, "s3")
    lake.proxy.on("PUT|POST", f"/{table.name}.lance/data/").fail(403)
    server.sql.execute(f"DELETE FROM {table} WHERE id = 0")
    assert await_outcome(server.sql, table).startswith("failed: ")
    assert (steps(server.sql, table), table.version) == ([("COMPACT", "NOT_COMMITTED")], 2)
    assert server.metric("upkeep_steps_total", outcome="failed") == 1
    wait_until(lambda: server.metric("upkeep_backlog", kind="small_fragments") == 4, "the backlog to show")
    assert server.metric("upkeep_backlog", kind="tables") == 1
