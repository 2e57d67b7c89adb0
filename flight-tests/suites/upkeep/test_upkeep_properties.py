"""A table's properties are stored in it, and steer its upkeep on every replica."""

import pytest

from harness.credentials import SECRET, token
from harness.lake import pairs
from harness.wait import wait_until
from suites.upkeep.rig import (
    EAGER,
    append,
    await_sizes,
    let_upkeep_pass,
    scattered,
    set_properties,
    sizes,
    stats,
)

TARGET = "lance.compaction.target_rows_per_fragment"


def properties(sql, table):
    branch = f", branch => '{table.branch}'" if table.branch else ""
    return dict(sql.rows(f"SELECT name, value FROM lance_properties('{table.on(None)}'{branch})"))


@pytest.mark.parametrize("place", ["local", "s3", "branch"])
def test_they_are_set_listed_and_unset(lake, place):
    table = lake.table(pairs([1]), place)
    given = {"retain": "7d", "upkeep": "false", TARGET: "500"}
    set_properties(lake.sql, table, given)
    assert properties(lake.sql, table) == given
    assert table.open().config() == {"lancegate.retain": "7d", "lancegate.upkeep": "false", TARGET: "500"}
    if table.branch:
        assert properties(lake.sql, table.on(None)) == {}
    version = table.version
    set_properties(lake.sql, table, given)
    assert table.version == version
    lake.sql.execute(f'ALTER TABLE {table} UNSET PROPERTIES ("retain", "{TARGET}")')
    assert (table.open().config(), table.rows()) == ({"lancegate.upkeep": "false"}, [(1, 10)])


def test_a_new_table_takes_them(lake):
    stable, unstable = lake.name(), lake.name()
    lake.sql.execute(f'CREATE TABLE {stable} (id BIGINT) PROPERTIES ("retain" = "7d")')
    lake.sql.execute(f'CREATE TABLE {unstable} PROPERTIES ("stable_row_ids" = "false") AS SELECT 1 AS id')
    assert (properties(lake.sql, stable), stable.versions) == ({"retain": "7d", "spill_lineage": "true"}, [1])
    assert properties(lake.sql, unstable) == {}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("retian", "7d"),
        ("retain", "long"),
        ("upkeep", "often"),
        ("lance.compaction.size", "1"),
        (TARGET, "x"),
    ],
)
def test_a_wrong_one_is_refused_by_name(lake, name, value):
    table = lake.table(pairs([1]))
    failed = lake.sql.fails(
        f'ALTER TABLE {table} SET PROPERTIES ("spill_lineage" = "true", "{name}" = "{value}")'
    )
    assert (failed.status, name in failed.message, table.versions) == ("INVALID_ARGUMENT", True, [1]), failed


def test_they_need_alter_and_retain_keeps_to_the_rules_of_vacuum(lake):
    roles = {"user": {"read": ["*"], "write": ["*"]}, "owner": {"alter": ["*"]}}
    server = lake.serve({"limits": {}, "auth": {"secret": SECRET, "roles": roles}})
    user, owner = (server.connect(token=token(role)) for role in roles)
    table, managed = lake.table(pairs([1])), lake.table(pairs([1]), "managed")
    retain = 'ALTER TABLE {} SET PROPERTIES ("retain" = "{}")'.format
    assert user.fails(retain(table, "7d")).name == "ERR_PERMISSION_DENIED"
    assert user.fails(f'ALTER TABLE {table} UNSET PROPERTIES ("retain")').name == "ERR_PERMISSION_DENIED"
    assert "min_vacuum_retention" in owner.fails(retain(table, "23h")).message
    assert owner.fails(retain(managed, "7d")).name == owner.fails(f"VACUUM {managed}").name
    assert (table.version, managed.version) == (1, 1)
    owner.execute(retain(table, "24h"))
    assert properties(user, table) == {"retain": "24h"}


def test_upkeep_false_leaves_a_table_alone_until_it_is_unset(lake, sql):
    table = scattered(lake)
    set_properties(sql, table, {"upkeep": "false", "retain": "0s"})
    append(sql, table, 4)
    let_upkeep_pass(lake, sql)
    assert table.versions == [1, 2, 3]
    sql.execute(f'ALTER TABLE {table} UNSET PROPERTIES ("upkeep", "retain")')
    append(sql, table, 5)
    await_sizes(table, [6])


def test_upkeep_true_keeps_a_table_that_only_pylance_writes_also_after_a_restart(own_lake):
    table, forgotten, first = scattered(own_lake), scattered(own_lake, 1), own_lake.serve(EAGER)
    append(first.sql, forgotten, 1)
    set_properties(first.sql, table, {"upkeep": "true"})
    await_sizes(table, [4])
    table.write(pairs(range(4, 8)), max_rows_per_file=1)
    await_sizes(table, [8])
    assert first.stop() == 0

    for one in (table, forgotten):
        one.write(pairs(range(8, 12)), max_rows_per_file=1)
    second = own_lake.serve(EAGER)
    await_sizes(table, [12])
    assert table.ids() == list(range(12))
    second.sql.execute(f'ALTER TABLE {table} UNSET PROPERTIES ("upkeep")')
    wait_until(lambda: not list(own_lake.warehouse.glob("_lancegate/upkeep/watched/*")), "the watch to end")
    table.write(pairs(range(12, 16)), max_rows_per_file=1)
    let_upkeep_pass(own_lake, second.sql)
    assert (sizes(table), sizes(forgotten)) == ([12, 1, 1, 1, 1], [1] * 6)


@pytest.mark.parametrize("place", ["local", "s3"])
def test_retain_removes_old_versions_but_not_what_tags_and_branches_need(own_lake, place):
    sql, table = own_lake.serve(EAGER).sql, own_lake.table(pairs([1]), place)
    for key in (2, 3, 4):
        table.write(pairs([key]), "overwrite")
    table.open().tags.create("kept", 2)
    table.open().create_branch("dev", 3)
    set_properties(sql, table, {"retain": "0s"})
    outcome = wait_until(lambda: stats(sql, table)["last_upkeep_outcome"], "upkeep's report")
    assert (outcome, table.versions) == ("removed 2 versions", [2, 3, 5])
    assert (table.ids(), table.rows(2), table.on("dev").ids()) == ([4], [(2, 20)], [3])


def test_retain_keeps_younger_versions_and_alone_merges_nothing(lake, sql):
    table = scattered(lake)
    table.write(pairs([4]))
    set_properties(sql, table, {"retain": "1h"})
    let_upkeep_pass(lake, sql)
    assert (table.versions, sizes(table)) == ([1, 2, 3], [1] * 5)


def test_a_retain_under_the_replicas_least_removes_nothing_sooner(own_lake):
    sql, table = own_lake.serve(EAGER | {"limits": {}}).sql, own_lake.table(pairs([1]))
    table.open().update_config({"lancegate.retain": "0s"})
    append(sql, table, 2)
    let_upkeep_pass(own_lake, sql)
    assert table.versions == [1, 2, 3]
