"""Blobs that lie outside a table's data files: references to other objects, and managed blobs."""

import re
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from harness.tools import tool

STATEMENTS = {
    "update": "UPDATE {t} SET v = v + 1",
    "update by the blob": "UPDATE {t} SET v = v + 1 WHERE blob IS NOT NULL",
    "merge": "MERGE INTO {t} t USING (VALUES (0), (1), (2), (9)) s(id) ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET v = 1 WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, 1)",
    "optimize": "OPTIMIZE TABLE {t}",
}


def with_references(lake, in_a_base):
    """Rows with a whole object, a range of it, bytes of their own, and NULL. Also returns the object."""
    table = lake.name()
    picture = lake.warehouse / f"{table.name}.media" / "picture"
    picture.parent.mkdir()
    picture.write_bytes(b"0123456789")
    blobs = [picture.as_uri(), lance.Blob(uri=picture.as_uri(), position=2, size=3), b"inline", None]
    data = pa.table({"id": range(4), "v": [0] * 4, "blob": lance.blob_array(blobs)})
    if in_a_base:
        options = {"initial_bases": [lance.DatasetBasePath(picture.parent.as_uri(), name="media", id=1)]}
    else:
        options = {"allow_external_blob_outside_bases": True}
    table.write(data, "create", data_storage_version="2.2", max_rows_per_file=2, **options)
    return table, picture


def references(table):
    rows = table.open().to_table(columns=["id", "blob"]).to_pylist()
    return {row["id"]: row["blob"]["blob_uri"] for row in rows if row["blob"] and row["blob"]["blob_uri"]}


def contents(table, ids):
    dataset = table.open()
    order = dataset.to_table(columns=["id"])["id"].to_pylist()
    return [blob.read() for blob in dataset.take_blobs("blob", indices=[order.index(key) for key in ids])]


@pytest.mark.parametrize("in_a_base", [True, False])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_rewritten_row_keeps_its_reference(lake, statement, in_a_base):
    table, picture = with_references(lake, in_a_base)
    before = references(table)
    assert list(before) == [0, 1]
    lake.sql.execute(STATEMENTS[statement].format(t=table))
    assert table.version > 1
    assert references(table) == before
    found = lake.sql.column(f"SELECT blob FROM {table} WHERE id < 4 ORDER BY id")
    assert found == [b"0123456789", b"234", b"inline", None]
    picture.write_bytes(b"abcdefghij")
    assert contents(table, [0, 1, 2]) == [b"abcdefghij", b"cde", b"inline"]


def test_only_the_rows_whose_blob_is_set_lose_their_reference(lake):
    table, _ = with_references(lake, in_a_base=True)
    kept = references(table)[1]
    lake.sql.execute(
        f"MERGE INTO {table} t USING (VALUES (0), (1)) s(id) ON t.id = s.id "
        "WHEN MATCHED AND s.id = 0 THEN UPDATE SET blob = X'6e6577' WHEN MATCHED THEN UPDATE SET v = 1"
    )
    assert contents(table, [0, 1]) == [b"new", b"234"]
    assert references(table) == {1: kept}


@pytest.mark.parametrize("write", ["insert", "ingest"])
def test_managed_blobs_are_synced_before_their_manifest(lake, tmp_path, write):
    schema = pa.schema([("id", pa.int64()), lance.blob_field("blob")], {"lance.blob.managed": "true"})
    large = bytes(range(256)) * 1000
    data = pa.table([[1], lance.blob_array([large])], schema=schema)
    table, trace = lake.table(data, data_storage_version="2.2"), tmp_path / "trace"
    folder = Path(table.uri, "_blobs")
    old = set(folder.iterdir())
    # -D keeps the server a direct child, so that it can be ended like any other.
    strace = [str(tool("strace")), "-Dfy", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", str(trace)]
    sql = lake.serve(wrapper=strace).sql
    if write == "insert":
        sql.execute(f"INSERT INTO {table} SELECT 2, blob FROM {table}")
    else:
        sql.ingest(table.name, pa.table({"id": [2], "blob": [large]}), "append")
    assert contents(table, [2]) == [large]
    new = {f"_blobs/{path.name}" for path in set(folder.iterdir()) - old}
    assert new
    synced = re.findall(rf"sync\(\d+<{re.escape(table.uri)}/([^>]*)>", trace.read_text())
    manifest = next(n for n, path in enumerate(synced) if path.startswith("_versions/"))
    assert set(synced[:manifest]) >= new | {"_blobs"}
