"""Each entry of the table holds, and each function that the server lists has an entry."""

import pytest

from suites.dialect.engines import Case
from suites.functions.group_sweep import GroupSweep
from suites.functions.sweep import Sweep
from suites.functions.table import AGGREGATES, SCALARS, WINDOWS
from suites.functions.table.aggregates import GROUPING_QUERIES
from suites.functions.table.rows import OF_ROWS


@pytest.fixture(scope="module")
def tables():
    return {}


def assert_none(faults):
    if lines := list(map(str, faults)):
        pytest.fail("\n".join([f"{len(lines)} wrong, of which the first are:", *lines[:20]]), pytrace=False)


@pytest.mark.parametrize("call", SCALARS, ids=str)
def test_a_scalar_function(engines, tables, call):
    assert_none(Sweep(engines, tables, call).faults())


@pytest.mark.parametrize("call", AGGREGATES, ids=str)
def test_an_aggregate_function(engines, tables, call):
    assert_none(GroupSweep(engines, tables, call).aggregate_faults())


@pytest.mark.parametrize("call", WINDOWS, ids=str)
def test_a_window_function(engines, tables, call):
    assert_none(GroupSweep(engines, tables, call).window_faults())


@pytest.mark.parametrize(("name", "arguments", "right"), OF_ROWS)
def test_a_function_that_gives_rows(engines, name, arguments, right):
    engines.check(Case(f"SELECT {name}({arguments})", right=right))


@pytest.mark.parametrize("sql", GROUPING_QUERIES)
def test_grouping(engines, sql):
    engines.check(Case(sql, [-1, None, -1]))


def test_every_function_has_an_entry(engines):
    kinds = {"scalar": SCALARS, "aggregate": AGGREGATES, "window": WINDOWS}
    covered = {
        (name, kind)
        for kind, calls in kinds.items()
        for call in calls
        for name in [call.name, *call.aliases.split()]
    }
    covered |= {(name, "scalar") for name, *_ in OF_ROWS}
    listed = {(row["function_name"], row["kind"]) for row in engines.sql.dicts("SHOW FUNCTIONS")}
    assert {kind for _, kind in listed} == set(kinds)
    assert sorted(listed - covered - {("grouping", "aggregate")}) == []
