"""A merge of hundreds of commits moves the list of who made each row out of the manifest, where it may."""

import shutil

import pytest

from harness.lake import pairs
from harness.stamps import manifest
from harness.windows import between, events
from suites.upkeep.rig import append, await_steps, set_properties

# The row with the id `n` is made by the version `n`.
COMMITS = 230
# The lists of so many commits are larger.
MANIFEST_BYTES = 2048


def filled(table):
    dataset = table.open()
    for key in range(table.version + 1, COMMITS + 1):
        dataset.insert(pairs([key]))
    return table


@pytest.fixture(scope="module")
def ours(module_lake):
    table = module_lake.name()
    module_lake.sql.ingest(table.name, pairs([1]))
    return filled(table)


@pytest.fixture(scope="module")
def pylances(module_lake):
    return filled(module_lake.table(pairs([1])))


def merged_copy(lake, sql, template, **properties):
    """Its last version is a small commit's, since the merge's own manifest also lists what it replaced."""
    table = lake.name()
    shutil.copytree(template.uri, table.uri)
    if properties:
        set_properties(sql, table, properties)
    append(sql, table, table.version + 1)
    await_steps(sql, table, "COMPACT")
    table.write(pairs([table.version + 1]))
    return table


def is_spilled(table):
    return manifest(table, table.version).stat().st_size < MANIFEST_BYTES


def lineage(table):
    columns = ["id", "_row_created_at_version", "_row_last_updated_at_version"]
    return {
        row["id"]: (row[columns[1]], row[columns[2]]) for row in table.open().to_table(columns).to_pylist()
    }


def test_a_spilled_lineage_stays_right_through_changes_and_another_merge(lake, sql, ours):
    table = merged_copy(lake, sql, ours)
    wanted = {key: (key, key) for key in [*range(1, COMMITS + 2), COMMITS + 4]}
    assert (is_spilled(table), lineage(table)) == (True, wanted)

    start = table.version
    lake.sql.execute(f"UPDATE {table} SET v = 0 WHERE id = 100")
    sql.execute(f"DELETE FROM {table} WHERE id <= 30")
    await_steps(sql, table, "COMPACT", "COMPACT")
    wanted = {key: made for key, made in wanted.items() if key > 30} | {100: (100, start + 1)}
    assert (is_spilled(table), lineage(table)) == (True, wanted)
    assert sql.rows(f"SELECT * FROM {table} ORDER BY id") == table.rows()

    changes = [(key, 10 * key, "insert", key) for key in (COMMITS, COMMITS + 1, start)]
    changes += [(100, 1000, "update_before", start + 1), (100, 0, "update_after", start + 1)]
    changes += [(key, 10 * key, "delete", start + 2) for key in range(1, 31)]
    assert events(sql.query(f"SELECT * FROM {between(table, COMMITS - 1, None)}")) == dict.fromkeys(
        changes, 1
    )
    net = sql.rows(f"SELECT id, _change_type FROM {between(table, 99, None, 'MIN_DELTA')} ORDER BY id")
    assert net == [(key, "delete") for key in range(1, 31)] + [
        (k, "insert") for k in sorted(wanted) if k > 99
    ]


@pytest.mark.parametrize(
    ("maker", "properties", "spills"),
    [
        ("ours", {"spill_lineage": "false"}, False),
        ("pylances", {}, False),
        ("pylances", {"spill_lineage": "true"}, True),
    ],
    ids=["turned off", "made by pylance", "turned on"],
)
def test_only_a_table_that_asks_spills(request, lake, sql, maker, properties, spills):
    table = merged_copy(lake, sql, request.getfixturevalue(maker), **properties)
    assert (is_spilled(table), lineage(table)) == (spills, {key: (key, key) for key in table.ids()})
