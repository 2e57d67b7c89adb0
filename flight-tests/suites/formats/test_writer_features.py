"""Our scan is not Lance's, so each thing that pylance can put into a table is read with both."""

import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance import LanceOperation
from lance.file import LanceFileWriter
from lance.fragment import DataFile

from harness.lake import Lake, Table
from suites.formats.oracle import assert_delete_agrees, assert_reads_agree, in_order, scanned

Feature = Callable[[Table, Path], Table | None]
FEATURES: dict[str, Feature] = {}
OVERLAYS = "LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES"


def feature(write: Feature) -> Feature:
    """A feature writes the table, with a folder for other files, and may return another to read instead."""
    FEATURES[write.__name__] = write
    return write


def rows(ids: Iterable[int] = range(30), **more: pa.Array) -> pa.Table:
    ids = list(ids)
    words = [("oak", "elm", "ash")[i % 3] for i in ids]
    return pa.table({"id": pa.array(ids, pa.int64()), "word": words} | more)


def start(table: Table, data: pa.Table | None = None, **options: object) -> lance.LanceDataset:
    """Three fragments, of which the first has a deleted row."""
    dataset = table.write(rows() if data is None else data, "create", max_rows_per_file=10, **options)
    dataset.delete("id = 3")
    return dataset


def data_file(table: Table, data: pa.Table) -> DataFile:
    name, dataset = f"{uuid.uuid4()}.lance", table.open()
    with LanceFileWriter(f"{table.uri}/data/{name}", version=dataset.data_storage_version) as writer:
        writer.write_batch(data)
    return DataFile.create(dataset, name)


def commit(table: Table, operation: LanceOperation.BaseOperation) -> None:
    lance.LanceDataset.commit(table.uri, operation, read_version=table.version)


def beside(table: Table) -> Table:
    return Table(table.catalog, f"{table.name}_clone", table.uri.replace(".lance", "_clone.lance"))


def pairs() -> pa.Array:
    return pa.array([{"a": i, "b": f"b{i}"} for i in range(30)])


def file_version(version: str) -> Feature:
    def write(table: Table, _: Path) -> None:
        lists = pa.array([[i] * (i % 3) for i in range(30)])
        kinds = pa.array(["x", "y"] * 15).dictionary_encode()
        start(table, rows(pair=pairs(), list=lists, kind=kinds), data_storage_version=version)

    return write


FEATURES |= {f"files_{version}": file_version(version) for version in ("legacy", "2.0", "2.1", "2.2", "2.3")}


@feature
def mixed_file_versions(table: Table, _: Path) -> None:
    start(table, data_storage_version="2.0")
    table.write(rows(range(30, 40)), data_storage_version="2.2")


@feature
def first_manifest_names(table: Table, _: Path) -> None:
    start(table, enable_v2_manifest_paths=False)


@feature
def deletion_bitmaps(table: Table, _: Path) -> None:
    table.write(rows(range(9000)), "create").delete("id > 100 AND id < 8900")


@feature
def stable_row_ids(table: Table, _: Path) -> None:
    dataset = start(table, enable_stable_row_ids=True)
    dataset.create_scalar_index("id", "BTREE")
    dataset.update({"word": "'elm'"}, "id % 4 = 3")
    dataset.optimize.compact_files()


@feature
def row_ids_as_ranges(table: Table, _: Path) -> None:
    dataset = table.write(rows(range(3000)), "create", enable_stable_row_ids=True, max_rows_per_file=1000)
    dataset.update_config({"lance.row_ids.range_segments": "true"})
    dataset.create_scalar_index("id", "BTREE")
    dataset.delete("id % 1000 > 20 AND id % 1000 < 980")
    dataset.optimize.compact_files()


@feature
def spilled_row_lineage(table: Table, _: Path) -> None:
    dataset = start(table, enable_stable_row_ids=True)
    dataset.update_config({"lance.row_lineage.spill": "true", "lance.row_lineage.inline_max_bytes": "0"})
    dataset.create_scalar_index("id", "BTREE")
    dataset.optimize.compact_files()
    dataset.update({"word": "'elm'"}, "id % 4 = 3")


@feature
def settings_and_metadata(table: Table, _: Path) -> None:
    dataset = start(table, commit_message="planted", transaction_properties={"by": "forestry"})
    dataset.update_config({"colour": "green"})
    dataset.update_metadata({"owner": "forestry"})
    dataset.update_schema_metadata({"unit": "tree"})
    dataset.update_field_metadata({"word": {"language": "en"}})


@feature
def unenforced_keys(table: Table, _: Path) -> None:
    marks = {
        "lance-schema:unenforced-primary-key": "true",
        "lance-schema:unenforced-clustering-key:position": "1",
    }
    data = rows().cast(pa.schema([pa.field("id", pa.int64(), False, marks), ("word", pa.string())]))
    start(table, data)
    table.write(data.slice(5, 5))


@feature
def added_columns(table: Table, _: Path) -> None:
    dataset = start(table)
    dataset.add_columns({"twice": "id * 2"})
    dataset.add_columns(pa.field("nothing", pa.string()))
    dataset.merge(pa.table({"id": [1, 12, 29], "height": [1.5, 2.5, 3.5]}), "id")


@feature
def altered_columns(table: Table, _: Path) -> None:
    dataset = start(table, rows(small=pa.array(range(30), pa.int32()), gone=pairs(), pair=pairs()))
    dataset.alter_columns({"path": "small", "data_type": pa.int64()})
    dataset.alter_columns({"path": "pair.a", "name": "first"})
    dataset.drop_columns(["gone", "pair.b"])


@feature
def first_file_of_dropped_columns(table: Table, _: Path) -> None:
    dataset = table.write(pa.table({"n": range(30)}), "create", max_rows_per_file=10)
    dataset.add_columns({"id": "n", "word": "'elm'"})
    dataset.drop_columns(["n"])


@feature
def added_member(table: Table, _: Path) -> None:
    dataset = start(table, rows(pair=pairs()), data_storage_version="2.2")
    dataset.add_columns(pa.field("pair", pa.struct([("c", pa.int64())])))
    table.write(rows([40], pair=pa.array([{"a": 1, "b": "b", "c": 2}])))


@feature
def appended_without_some_columns(table: Table, _: Path) -> None:
    start(table, rows(pair=pairs()))
    table.write(pa.table({"word": ["elm", "fir"], "id": [40, 41]}))
    table.write(pa.table({"id": [42, 43], "pair": [{"b": "only"}, None]}))


@feature
def columns_rewritten_by_merge(table: Table, _: Path) -> None:
    dataset = start(table, rows(pair=pairs()))
    dataset.create_scalar_index("word", "BITMAP")
    merge = dataset.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
    merge.execute(pa.table({"id": [0, 7, 21], "word": ["elm", "fir", "elm"]}))


@feature
def columns_updated_in_a_fragment(table: Table, _: Path) -> None:
    dataset = start(table)
    dataset.create_scalar_index("word", "BTREE")
    changes = pa.table({"id": [0, 7], "word": ["elm", "fir"]})
    fragment, fields = dataset.get_fragments()[0].update_columns(changes, "id")
    commit(table, LanceOperation.Update(updated_fragments=[fragment], fields_modified=fields))


@feature
def replaced_data_file(table: Table, _: Path) -> None:
    start(table).create_scalar_index("word", "BTREE")
    group = LanceOperation.DataReplacementGroup(0, data_file(table, rows(range(50, 60))))
    commit(table, LanceOperation.DataReplacement([group]))


@feature
def compacted_by_copying(table: Table, _: Path) -> None:
    dataset = table.write(rows(), "create", max_rows_per_file=10)
    dataset.optimize.compact_files(compaction_mode="force_binary_copy")


@feature
def compacted_without_remapping(table: Table, _: Path) -> None:
    dataset = start(table)
    dataset.create_scalar_index("id", "BTREE")
    dataset.create_scalar_index("word", "BITMAP")
    dataset.optimize.compact_files(defer_index_remap=True)


@feature
def restored(table: Table, _: Path) -> None:
    start(table)
    table.write(rows(range(50, 60), pair=pairs()[:10]), "overwrite")
    table.open(2).restore()
    table.write(rows(range(70, 80)))


@feature
def truncated(table: Table, _: Path) -> None:
    start(table).truncate_table()
    table.write(rows(range(5, 15)))


@feature
def detached_commit(table: Table, _: Path) -> None:
    dataset = start(table)
    append = LanceOperation.Append(lance.fragment.write_fragments(rows([99]), dataset))
    lance.LanceDataset.commit(dataset, append, read_version=dataset.version, detached=True)


@feature
def files_in_other_bases(table: Table, folder: Path) -> None:
    bases = [lance.DatasetBasePath(str(folder / name), name, name == "root") for name in ("plain", "root")]
    start(table, initial_bases=bases, target_bases=["plain", "root"])
    table.write(rows(range(30, 40)))


@feature
def branch_of_a_branch(table: Table, _: Path) -> Table:
    dataset = start(table)
    dataset.create_scalar_index("id", "BTREE")
    dataset.create_branch("dev").delete("id = 11")
    table.on("dev").write(rows(range(30, 40))).create_branch("trial", ("dev", None))
    table.open().delete("id < 8")
    return table.on("trial")


@feature
def shallow_clone(table: Table, _: Path) -> Table:
    dataset, clone = start(table, enable_stable_row_ids=True), beside(table)
    dataset.create_scalar_index("id", "BTREE")
    dataset.shallow_clone(clone.uri, dataset.version)
    clone.write(rows(range(30, 40)))
    return clone


@feature
def deep_clone(table: Table, _: Path) -> Table:
    dataset, clone = start(table), beside(table)
    dataset.create_scalar_index("id", "BTREE")
    dataset.deep_clone(clone.uri, dataset.version)
    return clone


def with_field(field: pa.Field, values: pa.Array) -> pa.Table:
    return rows().append_column(field, values)


@feature
def packed_and_compressed_columns(table: Table, _: Path) -> None:
    numbers = pa.array([{"x": i, "y": -i} for i in range(30)])
    data = with_field(pa.field("packed", numbers.type, metadata={"lance-encoding:packed": "true"}), numbers)
    marks = {"lance-encoding:compression": "zstd", "lance-encoding:structural-encoding": "fullzip"}
    start(table, data.append_column(pa.field("text", pa.string(), metadata=marks), data["word"]))


@feature
def maps(table: Table, _: Path) -> None:
    entries = pa.array([[("k", i)] * (i % 2) for i in range(30)], pa.map_(pa.string(), pa.int64()))
    start(table, rows(entries=entries), data_storage_version="2.2")


def first_blobs(version: str) -> Feature:
    def write(table: Table, _: Path) -> None:
        field = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
        values = pa.array([b"x" * (i + 1) for i in range(30)], pa.large_binary())
        start(table, with_field(field, values), data_storage_version=version)

    return write


FEATURES |= {f"blobs_{version}": first_blobs(version) for version in ("2.0", "2.1")}


def blobs_of_each_size() -> pa.Table:
    field = lance.blob_field("blob", inline_size_threshold=16, dedicated_size_threshold=128)
    return with_field(field, lance.blob_array([None, b"", b"i" * 4, b"p" * 64, b"d" * 256] * 6))


@feature
def blobs_in_files_of_their_own(table: Table, _: Path) -> None:
    start(table, blobs_of_each_size(), data_storage_version="2.2")


@feature
def managed_blobs(table: Table, _: Path) -> None:
    data = blobs_of_each_size().replace_schema_metadata({"lance.blob.managed": "true"})
    start(table, data, data_storage_version="2.2").optimize.compact_files()


@feature
def blobs_by_reference(table: Table, folder: Path) -> None:
    (folder / "object").write_bytes(bytes(range(100)))
    parts = [lance.Blob(uri=(folder / "object").as_uri(), position=i, size=5) for i in range(30)]
    data = with_field(lance.blob_field("blob"), lance.blob_array(parts))
    bases = [lance.DatasetBasePath(folder.as_uri(), "objects")]
    start(table, data, data_storage_version="2.2", initial_bases=bases)


@feature
def blobs_in_a_struct(table: Table, _: Path) -> None:
    blobs = lance.blob_array([b"x" * (i + 1) for i in range(30)])
    files = pa.StructArray.from_arrays([blobs], fields=[lance.blob_field("blob")])
    start(table, rows(file=files), data_storage_version="2.2")


@feature
def blobs_of_a_clone(table: Table, _: Path) -> Table:
    dataset, clone = start(table, blobs_of_each_size(), data_storage_version="2.2"), beside(table)
    dataset.shallow_clone(clone.uri, dataset.version)
    return clone


@pytest.mark.parametrize("name", FEATURES)
def test_rows_are_those_that_pylance_reads(lake: Lake, name: str) -> None:
    table = lake.name()
    folder = lake.warehouse / f"{table.name}_files"
    folder.mkdir()
    table = FEATURES[name](table, folder) or table
    assert_reads_agree(lake.sql, table)
    assert_delete_agrees(lake.sql, table)


def test_overlays_are_read_where_lance_is_told_to_allow_them(
    lake: Lake, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv(OVERLAYS, "1")
    table, sql = lake.name(), lake.serve(env={OVERLAYS: "1"}).sql
    dataset = start(table)
    dataset.create_scalar_index("word", "BTREE")
    assert in_order(sql.query(f"SELECT * FROM {table}")) == scanned(dataset)
    overlay = LanceOperation.DataOverlayFile(data_file(table, pa.table({"word": ["elm", "fir"]})), [0, 7])
    commit(table, LanceOperation.DataOverlay([LanceOperation.DataOverlayGroup(0, [overlay])]))
    assert_reads_agree(sql, table, "word = 'fir'")
    assert_delete_agrees(sql, table)
