"""Long files in which Lance stores repeated values with a dictionary per page are read as written."""

import re

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance.file import LanceFileReader

ROWS = 150_000
ROW = np.arange(ROWS)
DRAWN = np.random.default_rng(1).integers(0, 1_000, ROWS)
FORMATS = ["2.0", "2.1", "2.2"]


def among(values, data_type, picks=DRAWN):
    return pa.array(values, data_type).take(picks % len(values))


def padded(numbers):
    """Wide enough for the column to fill several pages."""
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 150, "x")


DATA = pa.table(
    {
        "id": ROW,
        "text": among(["", None, "rail and road", "über den Fluß"], pa.string()),
        "long": among(["by air or by sea", "by hand, at once"], pa.large_string()),
        "bytes": among([b"\xff\x00" * 9, None, b""], pa.binary()),
        "number": among([-(2**63), 2**63 - 1, None, 7], pa.int64()),
        "unsigned": among([2**64 - 1, 0], pa.uint64()),
        "ratio": among([-0.0, 0.0, float("nan"), None, 1.5], pa.float64()),
        "price": among([1, None, 10**12], pa.decimal128(15, 2)),
        "moment": among([0, 2**60, None], pa.timestamp("ns", "UTC")),
        "drifting": padded(ROW // 9_000 * 10 + DRAWN % 3),
        "repeated_at_first": padded(np.where(ROW < 100_000, DRAWN % 3, ROW)),
        "constant_at_first": padded(np.where(ROW < 100_000, 0, DRAWN % 3)),
    }
)
ADDED = pa.table({"added": among(["added later on", None, "in another file"], pa.string())})
ALL = DATA.append_column("added", ADDED["added"])


def bitwise(table):
    """NaN equals itself, and the zeros differ."""
    ratio = table["ratio"].combine_chunks().view(pa.int64())
    return table.set_column(table.column_names.index("ratio"), "ratio", ratio)


def name(version):
    return "v" + version.replace(".", "")


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("dictionaries")
    for version in FORMATS:
        uri = warehouse / f"{name(version)}.lance"
        table = lance.write_dataset(DATA.to_reader(5_000), uri, data_storage_version=version)
        table.add_columns(ADDED.to_reader())
    return warehouse


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse, config={"cache": {"decoded_bytes": 0}})


def test_the_files_have_the_pages_that_this_is_about(warehouse):
    file = lance.dataset(warehouse / "v22.lance").get_fragments()[0].data_files()[0].path
    metadata = LanceFileReader(str(warehouse / "v22.lance" / "data" / file)).metadata()
    has_dictionary = {
        field.name: [bool(re.search(r"dictionary: Some", page.encoding)) for page in column.pages]
        for field, column in zip(metadata.schema, metadata.columns, strict=True)
    }
    for column in ("text", "long", "bytes", "number", "unsigned", "ratio", "price", "moment", "drifting"):
        assert all(has_dictionary[column]), column
    assert len(has_dictionary["drifting"]) > 1
    for column in ("repeated_at_first", "constant_at_first"):
        assert set(has_dictionary[column]) == {True, False}, column


@pytest.mark.parametrize("version", FORMATS)
def test_all_rows(server, version):
    got = server.flight.get(f"SELECT * FROM {name(version)}")
    got.validate(full=True)
    assert bitwise(got).equals(bitwise(ALL))


@pytest.mark.parametrize("version", FORMATS)
def test_filtered_rows(server, version):
    got = server.flight.get(
        f"SELECT * FROM {name(version)} WHERE text = '' AND number IS NOT NULL OR id = 77"
    )
    wanted = ALL.filter((pc.field("text") == "") & pc.field("number").is_valid() | (pc.field("id") == 77))
    assert bitwise(got).equals(bitwise(wanted))
