"""OPTIMIZE brings indexes up to date through jobs, and never damages them."""

import pyarrow as pa
import pytest

from harness.corpus import docs, nearest, points
from harness.lake import Lake, Table, pairs
from suites.indexes.rig import BUSY, Site, create, jobs, kind, replacing, states


def unindexed(table: Table) -> dict[str, int]:
    dataset = table.open()
    return {
        i.name: dataset.stats.index_stats(i.name)["num_unindexed_rows"] for i in dataset.describe_indices()
    }


def test_each_stale_index_gets_a_job(lake: Lake) -> None:
    table = lake.table(docs(40))
    table.open().create_scalar_index("body", "INVERTED", with_position=True, stem=False)
    table.open().create_index("vec", "IVF_FLAT", metric="dot", num_partitions=2)
    table.write(docs(40, start=40))
    assert lake.sql.dicts(f"OPTIMIZE TABLE {table}")[0]["indexes_refreshed"] == 2
    assert unindexed(table) == {"body_idx": 0, "vec_idx": 0}
    assert lake.sql.dicts(f"OPTIMIZE TABLE {table}")[0]["indexes_refreshed"] == 0
    mine = [(job["IndexName"], job["State"]) for job in jobs(lake.sql) if job["TableName"] == table.name]
    assert sorted(mine) == [("body_idx", "COMMITTED"), ("vec_idx", "COMMITTED")]

    dataset, query = table.open(), points(1, 99)[0]
    settings = dataset.stats.index_stats("body_idx")["indices"][0]["params"]
    assert (settings["with_position"], settings["stem"]) == (True, False)
    found = dataset.to_table(
        ["id", "_distance"], nearest={"column": "vec", "q": query, "k": 10, "nprobes": 2}
    )
    assert found["id"].to_pylist() == nearest(dataset.to_table(), query, metric="dot")


@pytest.mark.parametrize("stable", [False, True])
def test_answers_stay_right_through_updates_deletes_and_compactions(lake: Lake, stable: bool) -> None:
    columns = {"a": "BTREE", "b": "BITMAP", "c": "NGRAM", "d": "INVERTED"}
    data = pa.table({"id": range(4)} | dict.fromkeys(columns, ["oak"] * 4))
    table = lake.table(data, stable=stable, max_rows_per_file=2)
    for column, using in columns.items():
        table.open().create_scalar_index(column, using)
    for change, wanted in (
        (lambda: table.open().update(dict.fromkeys(columns, "'elm'"), "id = 0"), [1, 2, 3]),
        (lambda: table.open().delete("id = 1"), [2, 3]),
    ):
        change()
        lake.sql.execute(f"OPTIMIZE TABLE {table}")
        assert set(unindexed(table).values()) == {0}
        scans = [{"filter": text} for text in ("a = 'oak'", "b = 'oak'", "contains(c, 'oak')")]
        for scan in (*scans, {"full_text_query": "oak"}):
            assert sorted(table.open().to_table(**scan)["id"].to_pylist()) == wanted, scan


@pytest.mark.usefixtures("stale_index")
def test_with_mutations_off_it_only_compacts(site: Site) -> None:
    site.table.write(docs(5, start=25))
    sql = site.serve(mutations=False).sql
    [result] = sql.dicts(f"OPTIMIZE TABLE {site.table}")
    assert (result["fragments_removed"] > 0, result["indexes_refreshed"]) == (True, 0)
    assert (unindexed(site.table)["i"] > 0, jobs(sql)) == (True, [])


@pytest.mark.usefixtures("stale_index")
def test_a_refresh_holds_the_fence(site: Site) -> None:
    server = site.serve()
    running, held = site.building(server, f"OPTIMIZE TABLE {site.table}")
    assert kind(server.sql.fails(replacing(create(site.table)))) == BUSY
    held.release()
    assert running.result() is None
    assert (unindexed(site.table), states(server.sql)) == ({"i": 0}, ["COMMITTED"])


@pytest.mark.parametrize("using", ["BTREE", "NGRAM", "INVERTED"])
def test_an_index_whose_remap_was_put_off_keeps_its_rows(lake: Lake, using: str) -> None:
    table = lake.table(pa.table({"id": range(4), "x": ["oak"] * 4}), stable=False, max_rows_per_file=2)
    table.open().create_scalar_index("x", using)
    table.open().optimize.compact_files(defer_index_remap=True)
    table.open().delete("id = 0")
    lake.sql.execute(f"OPTIMIZE TABLE {table}")
    scan = {"BTREE": {"filter": "x = 'oak'"}, "NGRAM": {"filter": "contains(x, 'oak')"}}
    found = table.open().to_table(**scan.get(using, {"full_text_query": "oak"}))
    assert sorted(found["id"].to_pylist()) == [1, 2, 3]


@pytest.mark.parametrize("stable", [False, True])
def test_a_bitmap_index_is_not_read_with_a_request_for_each_value(lake: Lake, stable: bool) -> None:
    table = lake.table(pairs(range(3000)), "s3", stable=stable)
    table.open().create_scalar_index("v", "BITMAP")
    table.open().delete("id % 3 = 1")
    table.write(pairs([3000]))
    lake.proxy.forget()
    assert lake.sql.dicts(f"OPTIMIZE TABLE {table}")[0]["indexes_refreshed"] == 1
    assert len(lake.proxy.requests("GET", "/_indices/")) < 50
    found = table.open().to_table(filter="v >= 50")["id"].to_pylist()
    assert sorted(found) == [key for key in range(5, 3001) if key % 3 != 1]
