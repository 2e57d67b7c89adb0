"""Which fragments upkeep rewrites, and which tables it leaves alone."""

import pytest

from harness.lake import PLACES, pairs
from harness.wait import wait_until
from harness.windows import KINDS, between, events
from suites.upkeep.rig import (
    EAGER,
    NEVER_QUIET,
    WRITES_A_LOOK,
    append,
    await_sizes,
    await_steps,
    let_upkeep_pass,
    scattered,
    set_properties,
    sizes,
    steps,
)


@pytest.mark.parametrize("place", PLACES)
def test_a_quiet_table_is_merged_and_keeps_its_versions(lake, sql, place):
    table = scattered(lake, 3, place)
    first = table.version
    append(sql, table, 3)
    await_steps(sql, table, "COMPACT")
    assert (sizes(table), table.ids()) == ([4], [0, 1, 2, 3])
    assert table.versions == list(range(first, first + 4))
    assert sql.rows(f"SELECT * FROM {table} ORDER BY id") == table.rows(first + 1)
    if table.branch:
        assert (sizes(table.on(None)), table.on(None).version) == ([1, 1, 1], 1)


def test_a_large_fragment_is_not_rewritten_for_a_few_rows(lake, sql):
    table = lake.table(pairs(range(100)))
    table.write(pairs([100, 101, 102]), max_rows_per_file=1)
    large = table.open().get_fragments()[0].metadata
    append(sql, table, 103)
    await_sizes(table, [100, 4])
    assert (table.open().get_fragments()[0].metadata, table.ids()) == (large, list(range(104)))


def test_a_busy_table_is_merged_only_with_64_small_fragments(lake):
    sql = lake.serve(NEVER_QUIET).sql
    too_few, enough = scattered(lake, 63 - WRITES_A_LOOK), scattered(lake, 64 - WRITES_A_LOOK)
    for table in (too_few, enough):
        for key in range(100, 100 + WRITES_A_LOOK):
            append(sql, table, key)
    await_steps(sql, enough, "COMPACT")
    assert (sizes(enough), enough.rows()) == ([64], enough.rows(1 + WRITES_A_LOOK))
    assert (sizes(too_few), steps(sql, too_few)) == ([1] * 63, [])


@pytest.mark.parametrize("stable", [True, False])
def test_a_fragment_is_rewritten_once_over_a_tenth_of_its_rows_are_deleted(lake, sql, stable):
    table = lake.table(pairs(range(300)), stable=stable, max_rows_per_file=100)
    sql.execute(f"DELETE FROM {table} WHERE id < 11 OR id >= 291")
    await_sizes(table, [100, 100, 89])
    assert table.ids() == list(range(11, 291))


def test_the_tables_compaction_settings_hold(lake, sql):
    short, thinned = scattered(lake, 12), lake.table(pairs(range(200)), max_rows_per_file=100)
    set_properties(sql, thinned, {"lance.compaction.materialize_deletions_threshold": 0.5})
    short.open().update_config({"lance.compaction.target_rows_per_fragment": "4"})
    sql.execute(f"DELETE FROM {thinned} WHERE id < 60 OR id >= 160")
    sql.execute(f"DELETE FROM {short} WHERE id >= 8")
    await_sizes(short, [4, 4])
    await_sizes(thinned, [100, 40])
    assert (short.ids(), thinned.ids()) == (list(range(8)), list(range(60, 160)))


def test_tables_that_need_nothing_or_are_only_read_are_left_alone(lake, sql):
    few, read, source, tagged = scattered(lake, 2), scattered(lake), scattered(lake), scattered(lake)
    read.open().create_scalar_index("id", "BTREE")
    read.write(pairs([4]))
    assert sql.value(f"SELECT count(*) FROM {read}") == 5
    sql.execute(f"INSERT INTO {few} SELECT * FROM {source} WHERE id = 2")
    sql.execute(f"ALTER TABLE {tagged} CREATE TAG v1")
    versions = [(few, 2), (read, 3), (source, 1), (tagged, 1)]
    let_upkeep_pass(lake, sql)
    for table, version in versions:
        assert (table.version, steps(sql, table)) == (version, []), table


def test_a_replica_with_upkeep_off_does_none_whatever_the_table_says(own_lake):
    table = scattered(own_lake)
    off = own_lake.serve(
        {"upkeep": {"enabled": False, "quiet": "100ms"}, "state": own_lake.warehouse / "_off"}
    )
    set_properties(off.sql, table, {"upkeep": "true", "retain": "0s"})
    append(off.sql, table, 4)
    let_upkeep_pass(own_lake, own_lake.serve(EAGER).sql)
    assert (table.versions, off.metric("upkeep_steps_total")) == ([1, 2, 3], 0)


def test_it_is_on_by_default(own_lake):
    table, sql = scattered(own_lake), own_lake.serve({"upkeep": {}}).sql
    append(sql, table, 4)
    wait_until(lambda: sizes(table) == [5], "the table to be merged")


@pytest.mark.parametrize("stable", [True, False])
def test_change_reads_report_nothing_for_it(lake, sql, stable):
    table = lake.table(pairs(range(8)), stable=stable, max_rows_per_file=2)
    table.open().create_scalar_index("id", "BTREE")
    sql.execute(f"UPDATE {table} SET v = -1 WHERE id = 1")
    await_steps(sql, table, "COMPACT", "REFRESH")
    before, after = ("update_before", "update_after") if stable else ("delete", "insert")
    detail = sql.query(f"SELECT * FROM {between(table, 2, None)}")
    assert events(detail) == {(1, 10, before, 3): 1, (1, -1, after, 3): 1}
    for kind in KINDS:
        assert sql.rows(f"SELECT * FROM {between(table, 3, None, kind)}") == [], kind
