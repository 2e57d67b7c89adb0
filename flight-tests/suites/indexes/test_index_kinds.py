"""pylance uses every kind of index that the server builds, and the listings agree with it."""

import json

import numpy as np
import pyarrow as pa
import pytest
from lance.query import PhraseQuery

from harness.corpus import docs, nearest, points, vectors
from harness.lake import Lake, Table
from suites.indexes.rig import create, segments

DATA = docs(600)
QUERY = points(1, seed=99)[0]


def plain(name: str) -> str:
    return name.replace("_", "").upper()


def assert_listings_agree(lake: Lake, table: Table) -> None:
    dataset = table.open()
    shown = [
        (
            row["Key_name"],
            row["Column_name"],
            plain(row["Index_type"]),
            row["Indexed_rows"],
            row["Unindexed_rows"],
        )
        for row in lake.sql.dicts(f"SHOW INDEX FROM {table}")
    ]
    wanted = []
    for index in dataset.describe_indices():
        stats = dataset.stats.index_stats(index.name)
        counts = stats["num_indexed_rows"], stats["num_unindexed_rows"]
        wanted.append((index.name, index.field_names[0], plain(stats["index_type"]), *counts))
    assert sorted(shown) == sorted(wanted)
    entries = [
        (
            table.catalog,
            "default",
            table.name,
            index.name,
            str(part.uuid),
            part.dataset_version_at_last_update,
        )
        for index in dataset.describe_indices()
        for part in index.segments
    ]
    assert sorted(lake.sql.rows(f'SELECT * FROM lance_index_entries("table"="{table}")')) == sorted(entries)


@pytest.mark.parametrize(
    ("using", "column", "where"),
    [
        ("BTREE", "id", "id >= 590"),
        ("BITMAP", "kind", "kind = 3"),
        ("LABEL_LIST", "labels", "array_has_all(labels, ['oak', 'maple'])"),
        ("NGRAM", "body", "contains(body, 'low waln')"),
    ],
)
def test_scalar_indexes(lake: Lake, using: str, column: str, where: str) -> None:
    table = lake.table(DATA, max_rows_per_file=250)
    wanted = sorted(table.open().to_table(["id"], filter=where)["id"].to_pylist())
    lake.sql.execute(create(table, "mine", column, using))
    scanner = table.open().scanner(["id"], filter=where)
    assert "@mine" in scanner.explain_plan()
    assert sorted(scanner.to_table()["id"].to_pylist()) == wanted != []
    assert lake.sql.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id") == wanted
    assert_listings_agree(lake, table)


def test_a_text_index_keeps_positions(lake: Lake) -> None:
    table = lake.table(DATA)
    lake.sql.execute(create(table, "words", "body", "INVERTED"))
    found = table.open().to_table(["id", "_score"], full_text_query=PhraseQuery("oak elm", "body"))
    assert set(found["id"].to_pylist()) == {row["id"] for row in DATA.to_pylist() if "oak elm" in row["body"]}
    assert_listings_agree(lake, table)


def test_a_text_index_takes_its_properties(lake: Lake) -> None:
    table = lake.table(docs(20))
    properties = {"with_position": False, "stem": False, "base_tokenizer": "whitespace"}
    lake.sql.execute(
        create(table, "words", "body", "INVERTED", **{k: str(v).lower() for k, v in properties.items()})
    )
    assert properties.items() <= table.open().stats.index_stats("words")["indices"][0]["params"].items()


@pytest.mark.parametrize(
    ("index_type", "metric"),
    [
        ("IVF_FLAT", "dot"),
        ("IVF_SQ", "cosine"),
        ("IVF_PQ", "l2"),
        ("IVF_RQ", "l2"),
        ("IVF_HNSW_FLAT", "cosine"),
        ("IVF_HNSW_SQ", "l2"),
        ("IVF_HNSW_PQ", "l2"),
    ],
)
def test_vector_indexes(lake: Lake, index_type: str, metric: str) -> None:
    table = lake.table(DATA[:300], max_rows_per_file=200)
    codes = {"num_sub_vectors": 2} if index_type.endswith("PQ") else {}
    lake.sql.execute(
        create(table, "ann", "vec", "ANN", index_type=index_type, metric=metric, num_partitions=1, **codes)
    )
    stats = table.open().stats.index_stats("ann")
    assert (stats["index_type"], stats["indices"][0]["metric_type"]) == (index_type, metric)
    search = {"column": "vec", "q": QUERY, "k": 10, "refine_factor": 30}
    scanner = table.open().scanner(["id", "_distance"], nearest=search)
    assert "ANNSubIndex: name=ann" in scanner.explain_plan()
    assert (
        len(set(scanner.to_table()["id"].to_pylist()) & set(nearest(DATA[:300], QUERY, metric=metric))) >= 8
    )
    assert_listings_agree(lake, table)
    [row] = lake.sql.dicts(f"SHOW INDEX FROM {table}")
    assert metric in json.dumps(json.loads(row["Properties"])).lower()


@pytest.mark.parametrize(
    ("column", "index_type", "metric"),
    [
        (vectors(points(300, 1)), "IVF_SQ", "l2"),
        (vectors(points(300, 1)[:, :7].astype(np.float16)), "IVF_SQ", "l2"),
        (vectors(points(300, 1, "uint8")), "IVF_FLAT", "hamming"),
        (
            pa.ListArray.from_arrays(np.arange(0, 301, 2, dtype=np.int32), vectors(points(300, 1))),
            "IVF_SQ",
            "cosine",
        ),
    ],
    ids=["floats", "seven halves", "bytes", "multi-vectors"],
)
def test_the_defaults_fit_the_column(lake: Lake, column: pa.Array, index_type: str, metric: str) -> None:
    table = lake.table(pa.table({"vec": column}))
    lake.sql.execute(create(table, "ann", "vec", "ANN"))
    stats = table.open().stats.index_stats("ann")
    assert (stats["index_type"], stats["indices"][0]["metric_type"]) == (index_type, metric)
    assert stats["num_unindexed_rows"] == 0


def test_the_default_number_of_partitions_is_the_root_of_the_rows(lake: Lake) -> None:
    table = lake.table(DATA[:400])
    lake.sql.execute(create(table, "ann", "vec", "ANN"))
    assert table.open().stats.index_stats("ann")["indices"][0]["num_partitions"] == 20


@pytest.mark.parametrize("codes", [{"num_sub_vectors": 2}, {"num_bits": 8}], ids=str)
def test_a_property_of_pq_chooses_pq(lake: Lake, codes: dict[str, int]) -> None:
    table = lake.table(DATA[:300])
    lake.sql.execute(create(table, "ann", "vec", "ANN", max_iterations=2, **codes))
    assert table.open().stats.index_stats("ann")["index_type"] == "IVF_PQ"


def test_the_number_of_partitions_is_kept(lake: Lake) -> None:
    table = lake.table(DATA)
    lake.sql.execute(create(table, "ann", "vec", "ANN", index_type="ivf_flat", num_partitions=3))
    assert table.open().stats.index_stats("ann")["indices"][0]["num_partitions"] == 3


@pytest.mark.parametrize("place", ["s3", "branch"])
def test_other_places(lake: Lake, place: str) -> None:
    table = lake.table(docs(20), place)
    lake.sql.execute(create(table))
    scanner = table.open().scanner(["id"], filter="id = 3")
    assert "@i" in scanner.explain_plan()
    assert scanner.to_table()["id"].to_pylist() == [3]
    assert bool(segments(table.on(None))) == (place == "s3")
    lake.sql.execute(f"DROP INDEX i ON {table}")
    assert segments(table) == {}


@pytest.mark.parametrize("place", ["local", "managed"])
def test_listings_of_pylances_indexes_with_deltas_and_unindexed_rows(lake: Lake, place: str) -> None:
    table = lake.table(docs(40), place)
    assert_listings_agree(lake, table)
    table.open().create_scalar_index("id", "ZONEMAP")
    table.open().create_scalar_index("body", "INVERTED")
    table.open().create_index("vec", "IVF_FLAT", num_partitions=1)
    table.write(docs(20, start=40))
    table.open().optimize.optimize_indices(num_indices_to_merge=0)
    table.write(docs(7, start=60))
    table.open().delete("id IN (1, 61)")
    assert len(segments(table)["vec_idx"]) == 2
    assert_listings_agree(lake, table)
