"""What a scan leaves to Lance, as `EXPLAIN` shows it and as missing files prove it."""

import re
import shutil

import lance
import pyarrow as pa
import pytest

from harness.lake import pairs


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    lance.write_dataset(pairs(range(4000)), folder / "t.lance", max_rows_per_file=1000)
    return folder


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


def pushed(plan: str) -> str:
    return "".join(re.findall(r"lancePushdownPredicate=(.*)", plan))


def test_explain_names_the_snapshot(server):
    plan = server.sql.explain("SELECT v FROM t WHERE id = 7")
    for part in ("CatalogType=filesystem", "Version=1", "ManagedVersioning=false", "Fragments=4"):
        assert f"lance{part}" in plan
    assert re.search(r"id = \D*(64\()?7", pushed(plan))


def test_only_listed_expressions_are_pushed(server):
    plan = server.sql.explain("SELECT v FROM t WHERE id < 7 AND v < random() * 100")
    assert "id <" in pushed(plan)
    assert "random" not in pushed(plan)


def test_explain_takes_parameters(server):
    assert "1234" in pushed(server.sql.explain("SELECT v FROM t WHERE id = ?", [1234]))


def test_explain_analyze_runs_the_statement(server):
    assert re.search(
        r"lanceVersion=1.*output_rows=7\b", server.sql.explain("ANALYZE SELECT v FROM t WHERE id < 7")
    )


def test_a_scalar_index_is_used_unless_the_session_says_no(server, warehouse):
    lance.write_dataset(pairs(range(4000)), warehouse / "indexed.lance").create_scalar_index("id", "BTREE")
    lance.write_dataset(pairs([7]), warehouse / "indexed.lance", mode="append")
    text = "SELECT v FROM indexed WHERE id = 7"
    without = server.connect(headers={"use-scalar-index": "false"})
    assert "lanceScalarIndex=id_idx" in server.sql.explain(text)
    assert "id_idx" not in without.explain(text)
    assert server.sql.column(text) == without.column(text) == [70, 70]


def test_a_count_reads_no_data(server, warehouse):
    lance.write_dataset(pairs(range(50)), warehouse / "hollow.lance", max_rows_per_file=20).delete("id < 5")
    shutil.rmtree(warehouse / "hollow.lance" / "data")
    assert server.sql.value("SELECT count(*) FROM hollow") == 45
    assert server.sql.value("SELECT count(*) FROM hollow FOR VERSION AS OF 1") == 50


def test_columns_that_are_not_named_are_not_read(server, warehouse):
    dataset = lance.write_dataset(pairs(range(5)), warehouse / "wide.lance")
    dataset.add_columns({"extra": "id + 1"})
    (warehouse / "wide.lance" / "data" / dataset.get_fragments()[0].data_files()[1].path).unlink()
    assert server.sql.value("SELECT sum(v) FROM wide WHERE id > 2") == 70


def test_a_limit_reads_only_the_fragments_that_it_needs(server, warehouse):
    dataset = lance.write_dataset(pairs(range(400)), warehouse / "long.lance", max_rows_per_file=100)
    for fragment in dataset.get_fragments()[1:]:
        (warehouse / "long.lance" / "data" / fragment.data_files()[0].path).unlink()
    assert server.sql.query("SELECT * FROM long LIMIT 10").num_rows == 10


@pytest.mark.parametrize("tables", ["{} a JOIN {} b", "{1} a JOIN {0} b"])
def test_a_join_builds_on_the_side_that_is_smaller_at_its_pinned_version(server, warehouse, tables):
    path = warehouse / "shrunk.lance"
    if not path.exists():
        lance.write_dataset(pairs(range(20_000)), path)
        lance.write_dataset(pairs(range(3)), path, mode="overwrite")
    for version, builds_on in ((1, "t"), (2, "shrunk")):
        sides = tables.format("t", f"shrunk FOR VERSION AS OF {version}")
        plan = server.sql.explain(f"SELECT a.v + b.v FROM {sides} ON a.id = b.id")
        assert re.search(r"lance\.default\.(\w+)", plan[plan.index("HashJoinExec") :])[1] == builds_on


def test_stable_row_ids_are_the_ones_that_pylance_reports(server, warehouse):
    dataset = lance.write_dataset(pairs(range(6)), warehouse / "stable.lance", enable_stable_row_ids=True)
    dataset.update({"v": "0"}, "id = 1")
    wanted = dataset.to_table(with_row_id=True).sort_by("id").to_pylist()
    assert server.sql.dicts("SELECT id, v, _rowid FROM stable ORDER BY id") == wanted


def test_a_table_with_no_rows(server, warehouse):
    lance.write_dataset(pairs([]), warehouse / "nothing.lance")
    assert server.sql.query("SELECT * FROM nothing").schema.types == [pa.int64()] * 2
    assert server.sql.rows("SELECT count(*), max(id) FROM nothing") == [(0, None)]
