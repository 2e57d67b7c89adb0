"""Selecting by time where stamps are out of order or cleanup has been, and selectors as parameters."""

import random
from datetime import UTC, datetime

import pytest

from harness.lake import Table, pairs
from harness.stamps import iso, restamp


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("times")


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.fixture
def history(warehouse):
    """Makes a table with these stamps, in which version n has n rows."""

    def make(name: str, stamps: list[int]) -> Table:
        table = Table("lance", name, str(warehouse / f"{name}.lance"))
        for version in range(1, len(stamps) + 1):
            table.write(pairs([version]), "append" if version > 1 else "create")
        for version, stamp in enumerate(stamps, 1):
            restamp(table, version, stamp, nanos=999_999)
        return table

    return make


def at(table: Table, moment: int) -> str:
    return f"SELECT count(*) FROM {table} FOR TIME AS OF '{iso(moment)}'"


@pytest.mark.parametrize("seed", range(3))
def test_a_time_selects_the_latest_version_not_stamped_after_it(server, history, seed):
    stamps = random.Random(seed).choices(range(1000, 1012), k=10)
    table = history(f"random{seed}", stamps)
    for moment in range(min(stamps), 1013):
        wanted = max(version for version, stamp in enumerate(stamps, 1) if stamp <= moment)
        assert server.sql.value(at(table, moment)) == wanted
    assert iso(min(stamps))[11:23] in server.sql.fails(at(table, min(stamps) - 1)).message


def test_a_time_in_a_hole_is_an_error_never_an_older_version(server, history):
    table = history("holed", [1000, 2000, 3000, 4000, 5000, 6000])
    assert server.sql.value(at(table, 3500)) == 3
    table.open().tags.create("kept", 2)
    table.open().cleanup_old_versions(retain_versions=2, error_if_tagged_old_versions=False)
    assert table.versions == [2, 5, 6]
    for moment in (2001, 3500, 4999):
        failed = server.sql.fails(at(table, moment))
        assert (failed.name, "clean" in failed.message) == ("ERR_SNAPSHOT_NOT_FOUND", True)
    assert server.sql.fails(at(table, 1500)).name == "ERR_SNAPSHOT_NOT_FOUND"
    assert [server.sql.value(at(table, moment)) for moment in (5000, 5999, 6000)] == [5, 5, 6]
    assert server.sql.value(f"SELECT count(*) FROM {table}@tag(kept)") == 2
    assert "version 3 of" in server.sql.fails(f"SELECT * FROM {table} FOR VERSION AS OF 3").message
    assert server.sql.column("SELECT version FROM lance_versions('holed') ORDER BY 1") == [2, 5, 6]


def test_a_lookup_by_time_sees_commits_made_after_the_last_one(server, history):
    table = history("growing", [1000, 2000])
    assert server.sql.value(at(table, 5000)) == 2
    table.write(pairs([3]))
    restamp(table, 3, 3000)
    assert server.sql.value(at(table, 5000)) == 3


def test_a_branch_of_a_branch_with_a_slash_in_its_name(server, history):
    table = history("forked", [1000])
    table.open().create_branch("dev")
    table.on("dev").write(pairs([2]))
    table.open().create_branch("team/fix-1", ("dev", 2))
    table.on("team/fix-1").write(pairs([3]))
    assert server.sql.column(f"SELECT id FROM {table}@branch('team/fix-1') ORDER BY id") == [1, 2, 3]
    branches = "SELECT name, parent_branch, parent_version FROM lance_branches('forked') ORDER BY name"
    assert server.sql.rows(branches) == [("dev", "main", 1), ("team/fix-1", "dev", 2)]
    table.open().branches.delete("team/fix-1")
    assert "branch 'team/fix-1'" in server.sql.fails(f"SELECT * FROM {table}@branch('team/fix-1')").message


@pytest.mark.parametrize(
    ("selector", "values", "last"),
    [
        (" FOR VERSION AS OF ?", [1], 3),
        (" FOR VERSION AS OF $1", ["v2"], 6),
        (" FOR TIME AS OF ?", ["2026-09-19 13:06:10"], 6),
        (" FOR TIME AS OF ?", [datetime(2026, 9, 19, 13, 6, 9, 112_999, UTC)], 3),
        (" FOR TIME AS OF ?", [datetime(2026, 9, 20).date()], 9),
        ("@tag(?)", ["on_dev"], 100),
        ("@branch(?) FOR VERSION AS OF ? WHERE row_id < ?", ["dev", 3, 101], 100),
    ],
)
def test_selectors_take_parameters(sql, selector, values, last):
    assert sql.value(f"SELECT max(row_id) FROM time_travel{selector}", values) == last


def test_a_timestamp_parameter_with_no_zone_is_in_the_sessions(sql):
    sql.execute("SET time_zone = '+02:00'")
    assert (
        sql.value("SELECT count(*) FROM time_travel FOR TIME AS OF ?", [datetime(2026, 9, 19, 15, 6, 8)]) == 3
    )


def test_each_bound_version_has_its_own_schema(sql):
    with sql.connection.cursor() as cursor:
        for version, names in enumerate([["id", "a"], ["id", "a", "b"], ["id", "b"], ["id"]], 1):
            cursor.execute("SELECT * FROM evolving FOR VERSION AS OF ?", [version])
            assert cursor.fetch_arrow_table().column_names == names


def test_a_column_that_only_the_bound_version_has(sql):
    assert sql.column("SELECT a FROM evolving FOR VERSION AS OF ? ORDER BY a", [1]) == ["x", "y"]


@pytest.mark.parametrize("value", [None, 0, -3, [1]])
def test_a_parameter_that_is_no_version(sql, value):
    assert sql.fails("SELECT * FROM time_travel FOR VERSION AS OF ?", [value]).name == "ERR_INVALID_ARGUMENT"
