"""Writers, other statements and other replicas meet upkeep in mid-step. None fails, and no row is lost."""

import pyarrow as pa
import pytest

from harness.lake import bag, pairs
from harness.wait import wait_until
from harness.windows import between, replay
from suites.indexes.rig import create, jobs, segments
from suites.upkeep.rig import (
    AT_WORK,
    EAGER,
    append,
    await_sizes,
    await_steps,
    hold_worker,
    let_upkeep_pass,
    scattered,
    sizes,
    steps,
    unindexed,
)


def held_merge(lake, sql, stable=True):
    """The ids 1 to 79 in four indexed fragments, whose merge has been worked out but not yet stored."""
    table = lake.table(pairs(range(80)), "s3", stable=stable, max_rows_per_file=20)
    table.open().create_scalar_index("v", "BTREE", name="i")
    held = hold_worker(lake, table)
    sql.execute(f"DELETE FROM {table} WHERE id = 0")
    held.wait()
    return table, held


def assert_holds(sql, table, model):
    """By a scan and through the index, for both readers."""
    rows = sorted(model.items())
    assert table.rows() == sql.rows(f"SELECT * FROM {table} ORDER BY id") == rows
    for where, fits in (("v < 60", lambda v: v < 60), ("v >= 390", lambda v: v >= 390)):
        wanted = [key for key, v in rows if fits(v)]
        assert sorted(table.open().to_table(filter=where)["id"].to_pylist()) == wanted, where
        assert sql.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id") == wanted, where


def model_without(*keys):
    return {key: 10 * key for key in range(1, 80) if key not in keys}


@pytest.mark.parametrize("stable", [True, False])
def test_rows_that_change_during_a_merge_are_carried_over(lake, sql, stable):
    table, held = held_merge(lake, sql, stable)
    assert sql.value(f"DELETE FROM {table} WHERE id = 2 OR id BETWEEN 20 AND 39") == 21
    assert sql.value(f"UPDATE {table} SET v = -id WHERE id IN (3, 45)") == 2
    table.open().delete("id = 79")
    table.open().update({"v": "1000"}, "id = 4")
    last = table.version
    held.release()
    wait_until(lambda: not unindexed(table) and sum(sizes(table)) == 57, "upkeep to end")
    assert steps(sql, table)[0] == ("COMPACT", "COMMITTED")
    merged = table.open(last + 2).get_fragments()
    assert sorted((part.physical_rows, part.count_rows()) for part in merged) == [(1, 1), (2, 2), (79, 54)]
    assert_holds(sql, table, model_without(2, 79, *range(20, 40)) | {3: -3, 45: -45, 4: 1000})
    copy = bag(table.open(1).to_table())
    replay(copy, sql.query(f"SELECT * FROM {between(table, 1, None)}"))
    assert copy == bag(table.open().to_table())
    assert sql.rows(f"SELECT * FROM {between(table, last, None)}") == []


def test_a_merge_does_not_undo_a_change_in_place(lake, sql):
    table = lake.table(pairs(range(5)).append_column("w", pa.array([0] * 5)), "s3", max_rows_per_file=1)
    held = hold_worker(lake, table)
    sql.execute(f"DELETE FROM {table} WHERE id = 4")
    held.wait()
    merge = table.open().merge_insert("id").when_matched_update_all()
    merge.write_mode("rewrite_columns").execute(pairs([1], -1))
    held.release()
    await_sizes(table, [4])
    assert steps(sql, table)[0] == ("COMPACT", "NOT_COMMITTED")
    assert table.rows() == [(0, 0, 0), (1, -1, 0), (2, 20, 0), (3, 30, 0)]


@pytest.mark.parametrize(
    ("statement", "model"),
    [
        ("TRUNCATE TABLE {t}", {}),
        ("INSERT OVERWRITE {t} VALUES (7, 7)", {7: 7}),
        ("RESTORE TABLE {t} TO VERSION AS OF 2", model_without() | {0: 0}),
    ],
    ids=["truncate", "overwrite", "restore"],
)
def test_a_merge_does_not_undo_a_new_content(lake, sql, statement, model):
    table, held = held_merge(lake, sql)
    sql.execute(statement.format(t=table))
    held.release()
    wait_until(lambda: steps(sql, table)[0][1] != AT_WORK, "the merge to end")
    assert_holds(sql, table, model)


def test_a_merge_does_not_bring_a_dropped_table_back(lake, sql):
    table, held = held_merge(lake, sql)
    sql.execute(f"DROP TABLE {table}")
    held.release()
    let_upkeep_pass(lake, sql)
    assert not table.exists()
    sql.execute(f"CREATE TABLE {table} AS SELECT 7 AS id")
    assert table.rows() == [(7,)]


STATEMENTS = {
    "optimize": (lambda table: f"OPTIMIZE TABLE {table}", {"i"}),
    "create index": (lambda table: create(table, "j"), {"i", "j"}),
    "drop index": (lambda table: f"DROP INDEX i ON {table}", set()),
}


@pytest.mark.parametrize("name", STATEMENTS)
@pytest.mark.parametrize("step", ["merge", "refresh"])
def test_it_gives_way_to_a_users_statement(lake, sql, step, name):
    if step == "merge":
        table, held = held_merge(lake, sql, stable=False)
    else:
        table = lake.table(pairs(range(1, 79)), "s3")
        table.open().create_scalar_index("v", "BTREE", name="i")
        held = hold_worker(lake, table, "_indices")
        append(sql, table, 79)
        held.wait()
    statement, indexes = STATEMENTS[name]
    sql.execute(statement(table))
    held.release()
    wait_until(lambda: len(sizes(table)) <= 2 and not unindexed(table), "upkeep to end")
    assert set(segments(table)) == indexes
    assert_holds(sql, table, model_without())


@pytest.mark.parametrize("name", STATEMENTS)
def test_a_users_statement_passes_another_replicas_merge(lake, sql, name):
    table, held = held_merge(lake, sql, stable=False)
    statement, indexes = STATEMENTS[name]
    lake.sql.execute(statement(table))
    held.release()
    await_sizes(table, [79])
    assert set(segments(table)) == indexes
    assert_holds(sql, table, model_without())


def test_a_second_replica_leaves_a_table_to_the_one_at_work(lake, sql):
    second = lake.serve(EAGER).sql
    table, held = held_merge(lake, sql)
    second.execute(f"DELETE FROM {table} WHERE id = 1")
    let_upkeep_pass(lake, second)
    assert steps(second, table) == [("COMPACT", AT_WORK)]
    held.release()
    await_steps(second, table, "COMPACT")
    assert sizes(table) == [79]
    assert_holds(second, table, model_without(1))


def test_a_replica_that_stops_in_mid_merge_leaves_it_to_the_next(lake, sql):
    leaving = lake.serve(EAGER)
    table = scattered(lake, 5, "s3")
    held = hold_worker(lake, table)
    leaving.sql.execute(f"DELETE FROM {table} WHERE id = 0")
    held.wait()
    assert leaving.stop() == 0
    append(sql, table, 5)
    await_sizes(table, [5])
    assert table.ids() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("made_again_first", [False, True])
def test_a_merge_of_unknown_outcome_does_not_stop_the_next_table_of_that_name(own_lake, made_again_first):
    lake = own_lake
    dying, table = lake.serve(EAGER), scattered(lake, 5, "s3")
    # The first manifest is the DELETE's, and the second reserves the ids of fragments.
    held = lake.proxy.on("PUT", rf"/{table.name}.lance/_versions/\d+[.]manifest", times=1, skip=2).hold()
    dying.sql.execute(f"DELETE FROM {table} WHERE id = 0")
    held.wait()
    dying.kill()
    sql = lake.serve(EAGER | {"index": {"lease": "2s"}}).sql
    wait_until(lambda: steps(sql, table) == [("COMPACT", "UNKNOWN")], "the job's lease to end")

    sql.execute(f"DROP TABLE {table}")
    if not made_again_first:
        assert [job["ForceActor"] for job in jobs(sql)] == ["upkeep"]
    table.write(pairs(range(4)), mode="create", max_rows_per_file=1)
    append(sql, table, 4)
    await_sizes(table, [5])
    assert [job["ForceReleased"] for job in jobs(sql)] == [True, False]


def test_giving_way_before_its_job_has_begun_is_no_failure(own_lake):
    lake = own_lake
    server, table = lake.serve(EAGER, state_on_s3=True), lake.table(pairs(range(1, 79)), "s3")
    table.open().create_scalar_index("v", "BTREE", name="i")
    held = lake.proxy.on("PUT", "/jobs/ids/", times=1).hold()
    append(server.sql, table, 79)
    held.wait()
    server.sql.execute(f"OPTIMIZE TABLE {table}")
    held.release()
    assert_holds(server.sql, table, model_without())
    assert "upkeep failed" not in server.log
