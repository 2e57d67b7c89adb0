"""Lance gives a dropped column's id to the next new one. A change read must not take that for a rename."""

from collections import Counter
from datetime import timedelta

import pyarrow as pa
import pytest

from harness.client import Failure
from harness.lake import pairs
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
