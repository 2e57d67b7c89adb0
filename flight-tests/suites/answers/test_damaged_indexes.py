"""Indexes that Lance's own maintenance left wrong on disk give no wrong rows, and healthy ones serve."""

import random
from collections.abc import Callable, Iterable

import lance
import pyarrow as pa
import pytest

from harness.client import Sql
from harness.lake import Table

WORDS = ["oak", "elm", "fir"]
COLUMNS = {
    "BTREE": "b",
    "BITMAP": "m",
    "LABEL_LIST": "labels",
    "NGRAM": "g",
    "ZONEMAP": "z",
    "INVERTED": "t",
    "IVF_FLAT": "vec",
}
VECTOR = pa.list_(pa.float32(), 2)


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.fixture(scope="module")
def sql(serve_module, warehouse):
    return serve_module(warehouse).sql


@pytest.fixture
def table(warehouse, request) -> Table:
    name = "".join(letter if letter.isalnum() else "_" for letter in request.node.name.lower())
    return Table("lance", name, str(warehouse / f"{name}.lance"))


def point(word: str | None) -> list[float]:
    return [float(WORDS.index(word)) if word in WORDS else -1.0, 1.0]


def rows(ids: Iterable[int], word: str | None = "oak") -> pa.Table:
    """Each column of `COLUMNS` holds the word in its own way. No index is on `word`."""
    ids = list(ids)
    texts = pa.array([word] * len(ids), pa.string())
    return pa.table(
        {"id": ids, "other": [0] * len(ids)}
        | dict.fromkeys(["word", "b", "m", "g", "z", "t"], texts)
        | {
            "labels": pa.array([[word]] * len(ids), pa.list_(pa.string())),
            "vec": pa.array([point(word)] * len(ids), VECTOR),
        }
    )


def build(table: Table, kinds: Iterable[str]) -> None:
    for kind in kinds:
        column, dataset = COLUMNS[kind], table.open()
        if kind == "IVF_FLAT":
            centroids = pa.array([point("elm")], VECTOR)
            dataset.create_index(column, kind, f"{column}_idx", num_partitions=1, ivf_centroids=centroids)
        else:
            options = {"with_position": True} if kind == "INVERTED" else {}
            dataset.create_scalar_index(column, kind, f"{column}_idx", **options)


def oaks(table: Table, kinds: Iterable[str], stable: bool = False) -> None:
    table.write(rows(range(6)), "create", max_rows_per_file=3, enable_stable_row_ids=stable)
    build(table, kinds)


def rebuild(sql: Sql, table: Table, kind: str) -> None:
    using = 'ANN PROPERTIES ("index_type"="IVF_FLAT", "num_partitions"="1")' if kind == "IVF_FLAT" else kind
    sql.execute(f"CREATE OR REPLACE INDEX {COLUMNS[kind]}_idx ON {table} ({COLUMNS[kind]}) USING {using}")


def predicate(kind: str, word: str) -> str:
    special = {"NGRAM": f"contains(g, '{word}')", "LABEL_LIST": f"array_has(labels, '{word}')"}
    return special.get(kind, f"{COLUMNS[kind]} = '{word}'")


def query(table: Table, kind: str, word: str = "oak", top_k: int = 100, more: str = "") -> str:
    arguments = f"table => '{table}', top_k => {top_k}{more}"
    if kind == "INVERTED":
        return f"SELECT id FROM full_text_search({arguments}, query => '{word}')"
    if kind == "IVF_FLAT":
        return (
            f"SELECT id FROM vector_search({arguments}, query_vector => '{point(word)}') WHERE _distance = 0"
        )
    return f"SELECT id FROM {table} WHERE {predicate(kind, word)}"


def having(table: Table, word: str) -> list[int]:
    data = table.open().to_table(columns=["id", "word"]).to_pylist()
    return sorted(row["id"] for row in data if row["word"] == word)


def assert_right(sql: Sql, table: Table, kinds: Iterable[str], note: object = "") -> None:
    for word in WORDS:
        wanted = having(table, word)
        for kind in kinds:
            assert sorted(sql.column(query(table, kind, word))) == wanted, (kind, word, note)


def state(sql: Sql, table: Table, kind: str) -> str:
    [row] = [row for row in sql.dicts(f"SHOW INDEX FROM {table}") if row["Column_name"] == COLUMNS[kind]]
    assert list(row)[-1] == "State"
    return row["State"]


def plan(sql: Sql, table: Table, kind: str) -> str:
    """Without the table's name and place, which may have any word in them."""
    return sql.explain(query(table, kind)).replace(table.uri, "").replace(table.name, "")


def assert_serves(sql: Sql, table: Table, kind: str) -> None:
    key = "lanceIndex" if kind in ("INVERTED", "IVF_FLAT") else "lanceScalarIndex"
    text = plan(sql, table, kind)
    assert f"{key}={COLUMNS[kind]}_idx" in text
    assert "damaged" not in text
    assert state(sql, table, kind) == "ready"
    assert_right(sql, table, [kind])


def compact(table: Table, defer: bool = False, rows_each: int = 1000) -> None:
    table.open().optimize.compact_files(defer_index_remap=defer, target_rows_per_fragment=rows_each)


def add_segment(table: Table) -> None:
    table.open().optimize.optimize_indices(num_indices_to_merge=0)


def merge_segments(table: Table) -> None:
    table.open().optimize.optimize_indices(num_indices_to_merge=100)


def upsert(table: Table, data: pa.Table) -> None:
    table.open().merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(data)


def rewrite_in_place(table: Table, row: int, word: str | None) -> None:
    dataset = table.open()
    [fragment] = [fragment for fragment in dataset.get_fragments() if fragment.count_rows(f"id = {row}")]
    updated, fields = fragment.update_columns(rows([row], word).drop_columns("other"), left_on="id")
    change = lance.LanceOperation.Update(
        updated_fragments=[updated], fields_modified=fields, update_mode="rewrite_columns"
    )
    lance.LanceDataset.commit(table.uri, change, read_version=dataset.version)


def lost_remap(table: Table, kinds: Iterable[str]) -> None:
    """The second compaction remaps addresses that the first one never put into the index."""
    oaks(table, kinds)
    compact(table, defer=True)
    table.open().delete("id = 0")
    compact(table)


def lost_remap_among_sound_rows(table: Table, kinds: Iterable[str]) -> None:
    """One fragment ends up with rows that the index has and rows that it lost."""
    lost_remap(table, kinds)
    table.write(rows([6, 7]))
    merge_segments(table)
    compact(table)


def stale_segment(table: Table, kinds: Iterable[str], word: str | None = "elm") -> None:
    """The first segment keeps the old value under the row's stable id."""
    oaks(table, kinds, stable=True)
    upsert(table, rows([0], word))
    add_segment(table)


def stale_under_null(table: Table, kinds: Iterable[str]) -> None:
    stale_segment(table, kinds, None)


def stale_and_merged(table: Table, kinds: Iterable[str]) -> None:
    stale_segment(table, kinds)
    merge_segments(table)


def stale_in_place(table: Table, kinds: Iterable[str]) -> None:
    """Both segments have all rows of the first fragment."""
    oaks(table, kinds)
    rewrite_in_place(table, 0, "elm")
    add_segment(table)


def unnoticed_rewrite(table: Table, kinds: Iterable[str]) -> None:
    """The commit names the list's item, and the index the list, so the fragment stays covered."""
    oaks(table, kinds)
    rewrite_in_place(table, 0, "elm")


def unnoticed_and_compacted(table: Table, kinds: Iterable[str]) -> None:
    unnoticed_rewrite(table, kinds)
    compact(table)


def dangling_rows(table: Table, kinds: Iterable[str]) -> None:
    """A fragment leaves the index's coverage and then the table, so nothing masks its entries."""
    unnoticed_rewrite(table, kinds)
    table.open().delete("id < 3")


def dangling_ids(table: Table, kinds: Iterable[str]) -> None:
    """The index keeps a deleted row's stable id, and compaction drops the deletion that masked it."""
    oaks(table, kinds, stable=True)
    table.open().delete("id = 0")
    compact(table)


Damage = Callable[[Table, Iterable[str]], None]
# With the indexes that each leaves unfit for use. Rows too many do a filter no harm: it checks them again.
DAMAGES: dict[Damage, list[str]] = {
    lost_remap: ["BTREE", "NGRAM", "INVERTED"],
    lost_remap_among_sound_rows: ["BTREE", "NGRAM", "INVERTED"],
    stale_segment: ["INVERTED"],
    stale_under_null: ["INVERTED"],
    stale_and_merged: ["INVERTED"],
    stale_in_place: ["INVERTED"],
    unnoticed_rewrite: ["LABEL_LIST"],
    unnoticed_and_compacted: ["LABEL_LIST"],
    dangling_rows: [],
    dangling_ids: [],
}
UNFIT = [(damage, kind) for damage, kinds in DAMAGES.items() for kind in kinds]


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_index_gives_the_right_rows(sql, table, damage):
    damage(table, COLUMNS)
    assert_right(sql, table, COLUMNS)


@pytest.mark.parametrize(("damage", "kind"), UNFIT)
def test_a_damaged_index_is_named_and_serves_again_once_rebuilt(sql, table, damage, kind):
    damage(table, [kind])
    text = plan(sql, table, kind)
    assert "damaged" in text
    assert "lanceScalarIndex=" not in text
    assert state(sql, table, kind) == "damaged"
    rebuild(sql, table, kind)
    assert_serves(sql, table, kind)


@pytest.mark.parametrize(
    ("damage", "kind", "word"),
    [
        (lost_remap, "BTREE", "oak"),
        (lost_remap_among_sound_rows, "NGRAM", "oak"),
        (stale_segment, "BITMAP", "oak"),
        (stale_in_place, "BTREE", "oak"),
        (unnoticed_rewrite, "LABEL_LIST", "elm"),
    ],
)
def test_delete_removes_the_matching_rows(sql, table, damage, kind, word):
    damage(table, [kind])
    before, matching = table.ids(), having(table, word)
    assert sql.execute(f"DELETE FROM {table} WHERE {predicate(kind, word)}") == len(matching)
    assert table.ids() == [row for row in before if row not in matching]


@pytest.mark.parametrize("damage", [lost_remap, stale_in_place, dangling_rows, dangling_ids])
def test_searches_fill_their_page_with_matching_rows(sql, table, damage):
    damage(table, ["INVERTED", "IVF_FLAT"])
    wanted = having(table, "oak")
    for kind, more in [
        ("INVERTED", ""),
        ("INVERTED", ", query_type => 'phrase'"),
        ("IVF_FLAT", ""),
        ("IVF_FLAT", ", nprobes => 1"),
    ]:
        assert sorted(sql.column(query(table, kind, top_k=len(wanted), more=more))) == wanted, (kind, more)
        filtered = query(table, kind, top_k=2, more=f"{more}, filter => 'id > 3'")
        assert sorted(sql.column(filtered)) == [4, 5], (kind, more)


@pytest.mark.parametrize("damage", [lost_remap, stale_segment, unnoticed_rewrite])
def test_damage_is_found_without_history_and_after_optimize(sql, table, damage):
    damage(table, DAMAGES[damage])
    table.open().cleanup_old_versions(retain_versions=1)
    assert table.versions == [table.version]
    assert_right(sql, table, DAMAGES[damage])
    table.write(rows([10], "fir"))
    sql.execute(f"OPTIMIZE TABLE {table}")
    assert_right(sql, table, DAMAGES[damage])


def test_a_restore_brings_back_a_stale_row(sql, table):
    oaks(table, ["INVERTED"], stable=True)
    upsert(table, rows([0, 6], "elm"))
    add_segment(table)
    damaged = table.version
    table.open().delete("id = 0")
    assert_right(sql, table, ["INVERTED"])
    table.open(damaged).restore()
    table.open().delete("id = 1")
    assert_right(sql, table, ["INVERTED"])


def test_an_index_that_served_is_checked_again_when_it_changes(sql, table):
    kinds = DAMAGES[lost_remap]
    oaks(table, kinds)
    compact(table, defer=True)
    table.open().delete("id = 0")
    assert_right(sql, table, kinds)
    compact(table)
    assert_right(sql, table, kinds)


def test_healthy_indexes_serve_after_a_deferred_compaction(sql, table):
    oaks(table, COLUMNS)
    upsert(table, rows([1, 6], "elm"))
    merge_segments(table)
    for gone in (0, 3):
        table.open().delete(f"id = {gone}")
        compact(table, defer=True)
        for kind in COLUMNS:
            assert_serves(sql, table, kind)


def test_rows_without_tokens_are_not_damage(sql, table):
    data = pa.concat_tables(
        rows([row], word) for row, word in enumerate(["oak", None, "", "the", "a b", "?!?"])
    )
    table.write(data, "create", max_rows_per_file=3)
    kinds = ["BTREE", "NGRAM", "INVERTED", "LABEL_LIST"]
    build(table, kinds)
    compact(table, defer=True)
    for kind in kinds:
        assert_serves(sql, table, kind)


@pytest.mark.parametrize("stable", [False, True])
def test_ordinary_maintenance_is_not_damage(sql, table, stable):
    oaks(table, COLUMNS, stable)
    table.write(rows([6, 7], "fir"))
    add_segment(table)
    upsert(table, rows([0, 8], "elm"))
    table.open().delete("id = 4")
    table.open().optimize.optimize_indices()
    compact(table)
    merge_segments(table)
    for kind in COLUMNS:
        assert_serves(sql, table, kind)


@pytest.mark.parametrize("kind", ["BTREE", "NGRAM", "INVERTED", "IVF_FLAT"])
def test_an_index_rebuilt_after_a_deferred_compaction_serves_and_is_compacted(sql, table, kind):
    oaks(table, [kind])
    compact(table, defer=True)
    table.write(rows([6, 7], "elm"))
    rebuild(sql, table, kind)
    assert_serves(sql, table, kind)
    sql.execute(f"OPTIMIZE TABLE {table}")
    assert len(table.open().get_fragments()) == 1
    assert_serves(sql, table, kind)


def test_optimize_keeps_a_remap_that_another_writer_deferred(sql, table):
    kinds = DAMAGES[lost_remap]
    oaks(table, kinds)
    compact(table, defer=True)
    table.open().delete("id = 0")
    sql.execute(f"OPTIMIZE TABLE {table}")
    for kind in kinds:
        assert_serves(sql, table, kind)


def test_optimize_leaves_no_remap_for_another_writer_to_lose(sql, table):
    kinds = DAMAGES[lost_remap]
    oaks(table, kinds)
    sql.execute(f"OPTIMIZE TABLE {table}")
    table.open().delete("id = 0")
    compact(table)
    for kind in kinds:
        assert_serves(sql, table, kind)


def test_optimize_leaves_no_stale_segment(sql, table):
    kinds = ["BITMAP", "INVERTED"]
    oaks(table, kinds, stable=True)
    sql.execute(f"UPDATE {table} SET word = 'elm', m = 'elm', t = 'elm' WHERE id = 0")
    sql.execute(f"OPTIMIZE TABLE {table}")
    assert table.open().to_table(filter="m = 'oak'")["id"].to_pylist() == [1, 2, 3, 4, 5]
    for kind in kinds:
        assert_serves(sql, table, kind)


@pytest.mark.parametrize("kind", ["INVERTED", "IVF_FLAT"])
def test_optimize_leaves_no_deleted_row_to_be_found(sql, table, kind):
    oaks(table, [kind], stable=True)
    sql.execute(f"DELETE FROM {table} WHERE id = 0")
    sql.execute(f"OPTIMIZE TABLE {table}")
    assert_right(sql, table, [kind])
    assert_serves(sql, table, kind)


@pytest.mark.parametrize("seed", range(4))
def test_random_maintenance(sql, table, seed):
    chance, stable = random.Random(seed), seed % 2 == 1
    oaks(table, COLUMNS, stable)
    versions, done = [table.version], []
    steps: dict[str, Callable[[int, str], object]] = {
        "append": lambda _, word: table.write(rows([100 + len(done), 200 + len(done)], word)),
        "delete": lambda row, _: table.open().delete(f"id = {row}"),
        "upsert": lambda row, word: upsert(table, rows([row], word)),
        "move": lambda row, _: table.open().update({"other": "other + 1"}, f"id = {row}"),
        "rewrite": lambda row, word: rewrite_in_place(table, row, word),
        "compact": lambda *_: compact(table, rows_each=chance.choice([4, 1000])),
        # Lance defers no remap on a table with stable row ids.
        "defer": lambda *_: compact(table, defer=not stable),
        "add segment": lambda *_: add_segment(table),
        "merge segments": lambda *_: merge_segments(table),
        "restore": lambda *_: table.open(chance.choice(versions)).restore(),
    }
    for name in chance.sample(list(steps), len(steps)) + chance.sample(list(steps), 4):
        steps[name](chance.choice(table.ids()), chance.choice(WORDS))
        versions.append(table.version)
        done.append(name)
        assert_right(sql, table, COLUMNS, done)
