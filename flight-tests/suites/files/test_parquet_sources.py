"""`local()` and `s3()` read Parquet."""

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.credentials import token
from harness.file_rows import MANY_TYPES, ids


def found(sql, place, path):
    return sql.column(f"SELECT id FROM {place.source(path)} ORDER BY id")


def test_a_file_keeps_its_types_and_moves_to_lance(sql, place, folder):
    place.write("a.parquet", MANY_TYPES)
    read = sql.query(f"SELECT * FROM {place.source('a.parquet')} ORDER BY id")
    assert (read.schema.types, read.to_pylist()) == (MANY_TYPES.schema.types, MANY_TYPES.to_pylist())
    assert (
        sql.execute(f"CREATE OR REPLACE TABLE moved (PRIMARY KEY (id)) AS FROM {place.source('a.parquet')}")
        == 2
    )
    assert lance.dataset(folder / "warehouse/moved.lance").to_table().to_pylist() == MANY_TYPES.to_pylist()


def test_every_codec(sql, place):
    codecs = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
    for id, codec in enumerate(codecs):
        place.write(f"{codec}.parquet", ids(id), compression=codec)
    assert found(sql, place, "") == list(range(len(codecs)))


def test_folders_and_patterns(sql, place):
    names = ["a1", "a2", "b1", "deep/a3", "deep/er/å 4", "_tmp/a5", ".a6"]
    for id, name in enumerate(names):
        place.write(f"set/{name}.parquet", ids(id))
    place.write("set-2/a.parquet", ids(99))
    place.put("set/_SUCCESS", b"")
    place.put("set/notes.txt", b"not Parquet")
    right = {
        "set": [0, 1, 2, 3, 4],
        "set/": [0, 1, 2, 3, 4],
        "set/*.parquet": [0, 1, 2],
        "set/a?.parquet": [0, 1],
        "set/[ab]1.parquet": [0, 2],
        "set/*/*.parquet": [3],
        "set/**/a*.parquet": [0, 1, 3],
        "set/deep/er/å 4.parquet": [4],
    }
    assert {path: found(sql, place, path) for path in right} == right


def test_folders_with_a_name_and_a_value_are_columns(sql, place):
    place.write("year=2024/shop=007/a.parquet", ids(1))
    place.write("year=2025/shop=a%2Fb/a.parquet", ids(2))
    place.write("year=__HIVE_DEFAULT_PARTITION__/shop=12/a.parquet", ids(3))
    source = place.source("")
    assert sql.rows(f"SELECT * FROM {source} ORDER BY id") == [
        (1, 2024, "007"),
        (2, 2025, "a/b"),
        (3, None, "12"),
    ]
    assert sql.column(f"SELECT shop FROM {source} WHERE year > 2024") == ["a/b"]


def test_queries_over_row_groups(sql, place):
    for part in range(3):
        rows = ids(*range(part * 10_000, (part + 1) * 10_000))
        place.write(
            f"{part}.parquet", rows.append_column("text", rows["id"].cast("string")), row_group_size=3000
        )
    place.write("empty.parquet", rows.append_column("text", rows["id"].cast("string"))[:0])
    source = place.source("")
    assert sql.value(f"SELECT count(*) FROM {source}") == 30_000
    assert sql.rows(f"SELECT text, id FROM {source} WHERE id = ?", [12_345]) == [("12345", 12_345)]
    assert len(sql.rows(f"SELECT text FROM {source} LIMIT 7")) == 7
    assert sql.value(f"SELECT count(*) FROM {source} a JOIN {source} b ON a.id = b.id + 1") == 29_999


def test_columns_are_matched_by_name_and_without_loss(sql, place):
    place.write("a.parquet", pa.table({"id": [1], "n": [10]}))
    place.write("b.parquet", pa.table({"n": pa.array([20], pa.int16()), "id": [2]}))
    assert sql.rows(f"SELECT * FROM {place.source('')} ORDER BY id") == [(1, 10), (2, 20)]
    place.write("c.parquet", pa.table({"id": [3], "n": [0.5]}))
    assert "c.parquet" in sql.fails(f"SELECT * FROM {place.source('')}").message
    place.write("c.parquet", pa.table({"id": [3], "n": [1], "extra": [1]}))
    message = sql.fails(f"SELECT * FROM {place.source('')}").message
    assert "c.parquet" in message and "extra" in message


def test_what_is_no_data_set_is_refused(sql, place):
    place.put("text.parquet", b"id\n1\n" * 9)
    place.put("empty.parquet", b"")
    place.write("delta/a.parquet", ids(1))
    place.put("delta/_delta_log/0.json", b"{}")
    for path, status, words in [
        ("nothing.parquet", "NOT_FOUND", "no Parquet file"),
        ("nothing/*.parquet", "NOT_FOUND", "no Parquet file"),
        ("text.parquet", "INVALID_ARGUMENT", "text.parquet"),
        ("empty.parquet", "INVALID_ARGUMENT", "empty.parquet"),
        ("delta", "UNIMPLEMENTED", "Delta"),
    ]:
        failed = sql.fails(f"SELECT * FROM {place.source(path)}")
        assert (failed.status, words in failed.message) == (status, True), failed


def test_a_ticket_fails_once_its_files_have_changed(server, place):
    flight = server.connect_flight(token=token("admin"))
    for change in ("a.parquet", "b.parquet"):
        place.write("a.parquet", ids(1))
        ticket = flight.ticket(f"SELECT * FROM {place.source('')}")
        assert flight.get(ticket)["id"].to_pylist() == [1]
        place.write(change, ids(2, 3))
        assert "changed" in flight.fails(lambda ticket=ticket: flight.get(ticket)).message


def test_only_an_admin_reads_and_only_where_it_is_allowed(server, sql, top):
    for name in ("files", "outside", "files-2"):
        top.write(f"{name}/guarded.parquet", ids(1))
    owner = server.connect(token=token("owner"))
    assert owner.fails(f"FROM {top.source('files/guarded.parquet')}").status == "PERMISSION_DENIED"
    for path in (
        "outside/guarded.parquet",
        "outside",
        "files-2",
        "files*/guarded.parquet",
        "**/guarded.parquet",
    ):
        assert sql.fails(f"FROM {top.source(path)}").status == "PERMISSION_DENIED", path
    for path in ("files/../outside/guarded.parquet", "files/*/../../outside/guarded.parquet"):
        assert sql.fails(f"FROM {top.source(path)}").status in (
            "PERMISSION_DENIED",
            "INVALID_ARGUMENT",
            "NOT_FOUND",
        )


@pytest.mark.parametrize("top", ["local"], indirect=True)
def test_a_link_does_not_lead_outside(sql, top, folder):
    pq.write_table(ids(1), folder / "outside/linked.parquet")
    for name, target in [("to_file/a.parquet", "outside/linked.parquet"), ("to_folder/a", "outside")]:
        (folder / "files" / name).parent.mkdir()
        (folder / "files" / name).symlink_to(folder / target)
    for path in (
        "to_file/a.parquet",
        "to_file",
        "to_file/*",
        "to_folder",
        "to_folder/a",
        "to_folder/*/*.parquet",
    ):
        assert sql.fails(f"FROM {top.source(f'files/{path}')}").status in (
            "PERMISSION_DENIED",
            "NOT_FOUND",
        ), path
