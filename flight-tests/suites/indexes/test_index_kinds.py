"""pylance uses every kind of index that the server builds, and the listings agree with it."""

import json
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from lance.query import PhraseQuery

from harness.corpus import docs, nearest, points, vectors
from harness.lake import Lake, Table
from suites.indexes.rig import INVALID, create, kind, segments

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
        ("ZONEMAP", "id", "id >= 590"),
        ("BLOOMFILTER", "id", "id IN (7, 590)"),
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


# Each type with two rising values, and the higher one in SQL.
HASHED = [
    (pa.int8(), -1, 7, "7"),
    (pa.uint64(), 1, 7, "7"),
    (pa.float32(), -0.5, 1.5, "1.5"),
    (pa.float64(), -0.5, 1.5, "1.5"),
    (pa.string(), "", "oak", "'oak'"),
    (pa.large_string(), "", "oak", "'oak'"),
    (pa.binary(), b"", b"oak", "X'6f616b'"),
    (pa.date32(), date(1969, 1, 1), date(2026, 1, 2), "DATE '2026-01-02'"),
    (pa.time64("us"), time(0), time(4, 5), "TIME '04:05:00'"),
    (pa.timestamp("ms"), datetime(1969, 1, 1), datetime(2026, 1, 2), "TIMESTAMP '2026-01-02 00:00:00'"),
    (pa.timestamp("us", "UTC"), datetime(1969, 1, 1), datetime(2026, 1, 2), "'2026-01-02T00:00:00Z'"),
]
NOT_HASHED = [
    (pa.bool_(), False, True, "true"),
    (pa.decimal128(6, 2), Decimal("-1.50"), Decimal("7.25"), "7.25"),
]


@pytest.mark.parametrize("using", ["ZONEMAP", "BLOOMFILTER"])
def test_zones_of_each_column_type(lake: Lake, using: str) -> None:
    types = HASHED + NOT_HASHED if using == "ZONEMAP" else HASHED
    columns = {
        f"c{n}": pa.array([low, low, low, high, None, high, None, None], type)
        for n, (type, low, high, _) in enumerate(types)
    }
    table = lake.table(pa.table({"id": range(8)} | columns), max_rows_per_file=2)
    for column, (type, _, _, high) in zip(columns, types, strict=True):
        lake.sql.execute(create(table, f"by_{column}", column, using))
        for test, wanted in ((f"= {high}", [3, 5]), (f"< {high}", [0, 1, 2]), ("IS NULL", [4, 6, 7])):
            found = lake.sql.column(f"SELECT id FROM {table} WHERE {column} {test} ORDER BY id")
            assert found == wanted, (type, test)
        plan = lake.sql.explain(f"SELECT id FROM {table} WHERE {column} = {high}")
        assert (f"lanceScalarIndex=by_{column}" in plan) != pa.types.is_floating(type), type
        assert table.open().to_table(["id"], filter=f"{column} IS NULL")["id"].to_pylist() == [4, 6, 7], type
    assert_listings_agree(lake, table)


def test_zones_refuse_the_types_that_they_cannot_hold(lake: Lake) -> None:
    plain = {f"c{n}": pa.array([low, high], type) for n, (type, low, high, _) in enumerate(NOT_HASHED)}
    table = lake.table(pa.table(plain | {"labels": [["oak"], []]}))
    for using, column in [("ZONEMAP", "labels"), *(("BLOOMFILTER", name) for name in [*plain, "labels"])]:
        assert kind(lake.sql.fails(create(table, "i", column, using))) == INVALID, (using, column)
    assert table.versions == [1]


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
