"""Overwrites, updates and compactions change what they name, and nothing else."""

import pyarrow as pa
import pytest
from lancedb import index
from lancedb.remote.errors import HttpError

from harness.lake import pairs
from suites.http.wire import call, refusal

DATA = pa.table({"id": [1], "v": [10], "m": [{"a": 1}]})


@pytest.mark.parametrize(
    "changed",
    [
        {"v": ["7"]},
        {"v": ["seven"]},
        {"v": [1.5]},
        {"v": pa.array([7], pa.int32())},
        {"v": pa.array([0], pa.timestamp("ms", "Asia/Tokyo"))},
        {"m": [{"a": "x"}]},
        {"m": [{"b": 1}]},
        {"m": [{"a": 1, "b": 2}]},
    ],
    ids=["digits", "text", "float", "int32", "timestamp", "field type", "field name", "more fields"],
)
def test_an_overwrite_takes_new_types(twins, changed):
    twins.agree_after(DATA, lambda table: table.add(pa.table(DATA.to_pydict() | changed), mode="overwrite"))


def test_an_overwrite_takes_a_new_dimension(twins):
    def rows(size):
        return pa.table({"id": [1], "point": pa.array([[1] * size], pa.list_(pa.float32(), size))})

    twins.agree_after(rows(2), lambda table: table.add(rows(3), mode="overwrite"))


@pytest.mark.parametrize("order", [["id", "v", "s"], ["s", "v", "id"]], ids="_".join)
def test_an_overwrite_with_the_same_columns_keeps_the_key_and_the_defaults(twins, server, order):
    name = "_".join(order)
    server.sql.query(f"CREATE TABLE {name} (id BIGINT PRIMARY KEY, v BIGINT DEFAULT 7, s STRING)")
    definition = server.sql.query(f"SHOW CREATE TABLE {name}")
    table = twins.served.open_table(name)
    table.add(pa.table({"id": [1], "v": [1], "s": ["a"]}).select(order), mode="overwrite")
    assert server.sql.query(f"SHOW CREATE TABLE {name}") == definition
    server.sql.query(f"INSERT INTO {name} (id) VALUES (2)")
    assert table.search().where("id = 2").to_list() == [{"id": 2, "v": 7, "s": None}]
    with pytest.raises(HttpError, match="ERR_DUPLICATE"):
        table.add([{"id": 1, "v": 1, "s": "b"}])


@pytest.mark.parametrize("value", ["default", "DEFAULT", "`default`", "(default)", "default + 1"])
def test_an_update_from_a_column_called_default(twins, value):
    data = pa.table({"id": [1], "default": [5], "v": [2]})
    assert twins.agree_after(data, lambda table: table.update(values_sql={"v": value}))[0]["v"] >= 5


def branched(db, name, branch):
    table = db.create_table(name, pairs([1]))
    table.create_index("id", config=index.BTree())
    table.add(pairs([2]))
    table.add(pairs([3]))
    other = table.branches.create(branch)
    other.add(pairs([4]))
    return table, other


def state(table):
    fragments = table.stats()["fragment_stats"]["num_fragments"]
    return table.version, table.count_rows(), fragments, table.index_stats("id_idx").num_unindexed_rows


@pytest.mark.parametrize("options", [None, {"target_rows_per_fragment": 1000}], ids=["plain", "sized"])
@pytest.mark.parametrize("name", ["dev", "Team/fix-1"])
def test_optimize_on_a_branch_leaves_main_alone(twins, name, options):
    main, branch = branched(twins.served, f"optimized_{len(name)}_{bool(options)}", name)
    before = state(main)
    branch.optimize(compaction_options=options)
    assert state(main) == before
    _, rows, fragments, unindexed = state(branch)
    assert (rows, unindexed) == (4, 0)
    assert fragments <= 2


def test_optimize_on_main_leaves_a_branch_alone(twins):
    main, branch = branched(twins.served, "optimized_main", "dev")
    before = state(branch)
    main.optimize()
    assert state(branch) == before


@pytest.mark.parametrize("mode", ["create", "exist_ok", "overwrite"])
def test_a_table_is_not_created_on_a_branch(twins, server, warehouse, mode):
    main, branch = branched(twins.served, f"kept_{mode}", "dev")
    before = state(main), state(branch)
    for name in (main.name, "unborn"):
        reply = call(server, f"/v1/table/{name}/create/?mode={mode}&branch=dev", pairs([9]))
        assert refusal(reply) == (400, "ERR_INVALID_ARGUMENT")
    assert (state(main), state(branch)) == before
    assert not (warehouse / "unborn.lance").exists()
