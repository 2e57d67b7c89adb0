"""Lance gives a dropped column's id to the next new one. A change read must not take that for a rename."""

import re
from collections import Counter
from datetime import timedelta

import pyarrow as pa
import pytest

from harness.client import Failure
from harness.lake import pairs
from harness.subscription import Subscription
from harness.windows import KINDS, between, events

STEPS = {
    "drop": lambda dataset: dataset.drop_columns(["salary"]),
    "drop_v": lambda dataset: dataset.drop_columns(["v"]),
    "add": lambda dataset: dataset.add_columns(pa.field("note", pa.int64())),
    "add_text": lambda dataset: dataset.add_columns(pa.field("note", pa.string())),
    "add_salary": lambda dataset: dataset.add_columns(pa.field("salary", pa.int64())),
    "compact": lambda dataset: dataset.optimize.compact_files(),
}
REUSES = ["drop add", "drop add_text", "drop compact add", "drop drop_v compact add", "drop add note>remark"]
RENAMES = [
    "salary>pay",
    "salary>pay compact",
    "compact salary>pay pay>wage",
    "salary>pay add",
    "salary>pay add_salary",
    "drop_v salary>v",
    "salary>spare v>salary spare>v",
]
START = 2


def salaries(lake, stable=True):
    """At version `START`. The last column has files of its own, so dropping it frees its id."""
    table = lake.table(pairs(range(1, 5)), stable=stable, max_rows_per_file=2)
    table.open().add_columns({"salary": "id * 1000"})
    return table


def run(table, history):
    """`a>b` is a rename."""
    for step in history.split():
        if ">" in step:
            old, new = step.split(">")
            table.open().alter_columns({"path": old, "name": new})
        else:
            STEPS[step](table.open())


def changes(lake, table, start, kind):
    return events(lake.sql.query(f"SELECT * FROM {between(table, start, table.version, kind)}"))


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("history", REUSES + RENAMES)
def test_changing_columns_changes_no_row(lake, history, stable):
    table = salaries(lake, stable)
    run(table, history)
    for kind in KINDS:
        assert changes(lake, table, START, kind) == Counter(), kind


@pytest.mark.parametrize("history", REUSES + RENAMES)
def test_a_row_deleted_earlier_has_only_the_columns_that_survive(lake, history):
    table, twin = salaries(lake), salaries(lake)
    table.open().delete("id = 1")
    run(table, history)
    run(twin, history)
    row = twin.rows()[0]
    assert changes(lake, table, START, "DETAIL") == Counter([(*row, "delete", START + 1)])
    assert changes(lake, table, START, "MIN_DELTA") == Counter([(*row, "delete", table.version)])


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
@pytest.mark.parametrize("values", ["id * 1000", "id + 7"])
def test_a_filled_column_with_a_reused_id_was_null_before(lake, values, kind):
    table = salaries(lake)
    run(table, "drop")
    table.open().add_columns({"note": values})
    before = [(*row[:-1], None, "update_before", table.version) for row in table.rows()]
    after = [(*row, "update_after", table.version) for row in table.rows()]
    assert changes(lake, table, START, kind) == Counter(before + after)


@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
@pytest.mark.parametrize(
    ("columns", "deleted"),
    [
        ("2 AS id, 'Oslo' AS city", (1, None)),
        ("2 AS number, 'Oslo' AS city", (None, None)),
        ("'456' AS ssn, 2 AS id", ("123", 1)),
        ("2 AS id, 'Oslo' AS city, '456' AS ssn", (1, None, "123")),
    ],
)
def test_columns_of_a_replaced_table_match_by_name_alone(lake, columns, deleted, kind):
    table = lake.name()
    lake.sql.execute(f"CREATE TABLE {table} AS SELECT 1 AS id, '123' AS ssn")
    lake.sql.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {columns}")
    [inserted] = table.rows()
    assert changes(lake, table, 1, kind) == Counter([(*deleted, "delete", 2), (*inserted, "insert", 2)])


def test_a_restore_does_not_pair_the_columns_of_two_lives(lake):
    table = lake.table(pa.table({"id": [1], "ssn": ["123"]}))
    table.write(pa.table({"id": [2], "city": ["Oslo"]}), "overwrite")
    table.open(1).restore()
    assert changes(lake, table, 2, "MIN_DELTA") == Counter([(2, None, "delete", 3), (1, "123", "insert", 3)])


@pytest.mark.parametrize("history", ["drop add", "drop compact add", "salary>pay compact"])
def test_nothing_is_guessed_when_the_versions_between_are_gone(lake, history):
    table = salaries(lake)
    table.open().tags.create("start", START)
    run(table, history)
    table.open().cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)
    assert table.versions == [START, table.version]
    try:
        assert changes(lake, table, START, "MIN_DELTA") == Counter()
    except lake.sql.connection.Error as error:
        assert Failure.of(error).name == "ERR_INCR_WINDOW_EXPIRED"


RENAME = "ALTER TABLE {0} RENAME COLUMN v TO w"
RETYPE_V = "ALTER TABLE {0} ALTER COLUMN v TYPE INT"
RETYPE_W = "ALTER TABLE {0} ALTER COLUMN w TYPE INT"
REORDER = "CREATE OR REPLACE TABLE {0} AS SELECT w, id FROM {0}"
DROP_AND_ADD = ["ALTER TABLE {0} DROP COLUMN v", "ALTER TABLE {0} ADD COLUMN w BIGINT"]
# What is done to the table, and what `w` then holds of a row whose `v` was 10.
ALTERATIONS = {
    "rename, retype": ([RENAME, RETYPE_W], 10),
    "retype, rename": ([RETYPE_V, RENAME], 10),
    "retype, rename, retype": ([RETYPE_V, RENAME, "ALTER TABLE {0} ALTER COLUMN w TYPE DOUBLE"], 10),
    "rename, compact, retype": ([RENAME, "OPTIMIZE TABLE {0}", RETYPE_W], 10),
    "rename, reorder": ([RENAME, REORDER], 10),
    "rename, reorder, retype": ([RENAME, REORDER, RETYPE_W], 10),
    "rename, retype, reuse the name": ([RENAME, RETYPE_W, "ALTER TABLE {0} ADD COLUMN v BIGINT"], 10),
    "drop, add": (DROP_AND_ADD, None),
    "drop, add, retype": ([*DROP_AND_ADD, RETYPE_W], None),
    "drop, add, reorder": ([*DROP_AND_ADD, REORDER], None),
}


def offset_before(lake, table, statements):
    """Runs the statements, and gives an offset from before them."""
    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} FROM 'now'") as feed:
        feed.step()
    for statement in statements:
        lake.sql.execute(statement.format(table))
    return feed.offset


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize(("statements", "old"), ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_old_value_follows_its_column(lake, statements, old, stable):
    table = lake.table(pairs([1, 2, 3]), stable=stable, max_rows_per_file=2)
    offset = offset_before(lake, table, ["DELETE FROM {} WHERE id = 1", *statements])
    for kind in ("MIN_DELTA", "DETAIL"):
        sql = f"SELECT _change_type, w FROM {between(table, 1, None, kind)} WHERE id = 1"
        assert lake.sql.rows(sql) == [("delete", old)], kind
        text = f"SUBSCRIBE TO {table} FROM '{offset}' WITH (incrementType = '{kind}')"
        with Subscription(lake.server.uri, text) as feed:
            assert feed.changes("id", "w") == [("delete", 1, old)], kind


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("kind", ["MIN_DELTA", "DETAIL"])
def test_a_value_that_the_new_type_cannot_hold_fails_only_who_asks_for_it(lake, kind, stable):
    table = lake.table(pa.table({"id": [1, 2], "v": ["secret", "private"]}), stable=stable)
    statements = [
        "DELETE FROM {} WHERE id = 1",
        "ALTER TABLE {} ALTER COLUMN v TYPE INT USING length(v)",
        "INSERT INTO {} VALUES (3, 30)",
    ]
    clauses = f"FROM '{offset_before(lake, table, statements)}' WITH (incrementType = '{kind}')"
    relation, copy = between(table, 1, None, kind), Counter([(1,), (2,)])
    found = lake.sql.rows(f"SELECT id, _change_type FROM {relation} WHERE id <> 2 ORDER BY id")
    assert found == [(1, "delete"), (3, "insert")]
    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} (id) {clauses}") as feed:
        while not copy[3,]:
            feed.replay(copy, "id")
    assert +copy == Counter([(2,), (3,)])

    with Subscription(lake.server.uri, f"SUBSCRIBE TO {table} (v) {clauses}") as feed:
        failures = [feed.failure(), lake.sql.fails(f"SELECT v FROM {relation}")]
    for failed in failures:
        assert (failed.name, "'v'" in failed.message) == ("ERR_FAILED_PRECONDITION", True)
        assert not re.search("secret|private", failed.message)
