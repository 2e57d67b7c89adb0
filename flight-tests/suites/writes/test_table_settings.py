"""A table's own settings: `lance.auto_cleanup.*` removes nothing here, and `lance.compaction.*` counts."""

from dataclasses import replace

import pytest

from harness.lake import pairs
from harness.stamps import HOUR, now, restamp

STATEMENTS = [
    "OPTIMIZE TABLE {t}",
    "ALTER TABLE {t} ADD COLUMN w INT",
    "ALTER TABLE {t} DROP COLUMN v",
    "ALTER TABLE {t} RENAME COLUMN v TO w",
    "CREATE INDEX j ON {t} (v) USING BITMAP",
    "CREATE OR REPLACE INDEX i ON {t} (id) USING BITMAP",
    "DROP INDEX i ON {t}",
    "RESTORE TABLE {t} TO VERSION AS OF 3",
    "INSERT INTO {t} VALUES (9, 9)",
    "INSERT OVERWRITE {t} VALUES (9, 9)",
    "UPDATE {t} SET v = 0",
    "DELETE FROM {t} WHERE id = 1",
    "MERGE INTO {t} t USING (SELECT 9 AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id, 9)",
    "TRUNCATE {t}",
]
ONLY_ON_MAIN = [
    "CREATE OR REPLACE TABLE {t} AS SELECT 1 AS id",
    "ALTER TABLE {t} CREATE TAG v1 AS OF VERSION 4",
    "ALTER TABLE {t} CREATE BRANCH dev",
]


def overdue(lake, branch=None):
    """A table that asks each commit to remove versions older than an hour, as all of its versions are."""
    table = lake.table(pairs([1, 2]), auto_cleanup_options={"interval": 1, "older_than_seconds": 3600})
    table.open().create_scalar_index("id", "BTREE", name="i")
    table.write(pairs([3]))
    if branch:
        table.open().create_branch(branch)
        table = table.on(branch)
    table.write(pairs([4]))
    folder = replace(table, uri=f"{table.uri}/tree/{branch}") if branch else table
    for version in table.versions:
        restamp(folder, version, now() - 9 * HOUR + version * 1000)
    return table


def history(table):
    return {version: table.rows(version) for version in table.versions}


@pytest.mark.parametrize(
    ("statement", "branch"),
    [(s, None) for s in STATEMENTS + ONLY_ON_MAIN] + [(s, "dev") for s in STATEMENTS[:8]],
    ids=lambda value: (value or "main").replace("{t} ", "")[:28],
)
def test_no_statement_cleans_up(lake, statement, branch):
    table = overdue(lake, branch)
    before, settings = history(table), table.open().config()
    lake.sql.execute(statement.format(t=table))
    assert table.versions[: len(before)] == list(before)
    assert history(table).items() >= before.items()
    assert table.open().config() == settings


def test_refreshing_an_index_does_not_clean_up(lake):
    table = lake.table(pairs([1, 2]), auto_cleanup_options={"interval": 1, "older_than_seconds": 3600})
    table.open().create_scalar_index("id", "BTREE")
    table.write(pairs([3]))
    restamp(table, 1, now() - 9 * HOUR)
    assert lake.sql.rows(f"OPTIMIZE TABLE {table}") == [(0, 0, 1)]
    assert table.versions == [1, 2, 3, 4]


def test_vacuum_and_other_writers_still_clean_up(lake):
    ours, theirs = overdue(lake), overdue(lake)
    lake.sql.execute(f"VACUUM {ours} RETAIN 1 HOURS")
    theirs.write(pairs([5]))
    assert (ours.versions, theirs.versions) == ([4], [4, 5])


def layout(table):
    return sorted((part.physical_rows, part.count_rows()) for part in table.open().get_fragments())


@pytest.mark.parametrize(
    ("settings", "rows_per_file"),
    [
        ({"target_rows_per_fragment": 4}, 2),
        ({"target_rows_per_fragment": 4, "materialize_deletions": False}, 4),
        ({"materialize_deletions": False}, 16),
        ({"materialize_deletions_threshold": 0.5}, 16),
        ({"materialize_deletions_threshold": 0.01}, 16),
    ],
    ids=str,
)
def test_optimize_compacts_as_the_table_says(lake, settings, rows_per_file):
    table, twin = (lake.table(pairs(range(16)), max_rows_per_file=rows_per_file) for _ in range(2))
    for each in table, twin:
        each.open().delete("id < 1" if 0.01 in settings.values() else "id < 3")
    table.open().update_config({f"lance.compaction.{k}": str(v).lower() for k, v in settings.items()})
    twin.open().optimize.compact_files(**settings)
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    assert (layout(table), table.rows()) == (layout(twin), twin.rows())


def test_a_table_that_defers_remapping_keeps_right_answers(lake):
    table = lake.table(pairs(range(8)), stable=False, max_rows_per_file=2)
    table.open().create_scalar_index("id", "BTREE")
    table.open().update_config({"lance.compaction.defer_index_remap": "true"})
    for gone in 0, 5:
        table.open().delete(f"id = {gone}")
        lake.sql.execute(f"OPTIMIZE TABLE {table}")
        wanted = [key for key in table.ids() if key < 7]
        assert lake.sql.column(f"SELECT id FROM {table} WHERE id < 7 ORDER BY id") == wanted
        assert sorted(table.open().to_table(filter="id < 7")["id"].to_pylist()) == wanted
