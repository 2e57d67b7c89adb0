"""What an application does with `lancedb`, step by step. Each chapter has tables of its own.

No step says what its answer is: embedded `lancedb` does. A step that must fail names the kind of its error.
"""

# mypy does not see the defaults of the client's text queries.
# mypy: disable-error-code="call-arg"

import datetime
import decimal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from lancedb import index
from lancedb.expr import col, lit
from lancedb.query import (
    BooleanQuery,
    BoostQuery,
    ColumnOrdering,
    FullTextOperator,
    MatchQuery,
    MultiMatchQuery,
    Occur,
    PhraseQuery,
)

from suites.http.clients import Synchronous as Client
from suites.http.outcomes import EXISTS, INVALID, MISSING, NO_COLUMN, Failed, plain
from suites.http.samples import OTHER_QUERY, QUERY, docs, every_type, other_vectors, stock

Step = Callable[[Client], Any]


@dataclass(frozen=True)
class Fails:
    kind: str
    step: Step

    def __call__(self, client: Client) -> Any:
        return self.step(client)


def content(c: Client, table: Any = None) -> pa.Table:
    """Sorted, since where a changed row lies is the writer's choice."""
    return c.scan(table).to_arrow().sort_by("id")


def ids_where(condition: Any, c: Client) -> list[int]:
    return sorted(c.scan().where(condition).select(["id"]).to_arrow()["id"].to_pylist())


def best(query: Any, count: int = 5) -> pa.Table:
    return query.select(["id", "_distance"]).limit(count).to_arrow()


def scores(query: Any) -> tuple[list[float], dict[int, float]]:
    """The scores of all matches in their order, and each row's. Rows that tie may come in any order."""
    rows = query.select(["id", "_score"]).limit(1000).to_arrow().to_pydict()
    return rows["_score"], dict(zip(rows["id"], rows["_score"], strict=True))


def indexes(c: Client) -> list[tuple[Any, ...]]:
    return sorted((i.name, i.index_type, i.columns, i.num_indexed_rows) for i in c.t.list_indices())


def upsert(c: Client, on: Any = "id") -> Any:
    return c.t.merge_insert(on).when_matched_update_all().when_not_matched_insert_all()


def by(column: str, **options: bool) -> ColumnOrdering:
    return ColumnOrdering(column_name=column, **options)


def quietly(step: Step) -> Step:
    """For a call whose reply says nothing, in words that differ."""

    def run(c: Client) -> None:
        step(c)

    return run


SHOP = {"namespace_path": ["shop"]}
TABLES: dict[str, Step] = {
    "none at first": lambda c: c.listed(c.db.list_tables()),
    "create": lambda c: c.start("b", stock(1, 2)),
    "create from dicts": lambda c: c.start("Mixed-case_1", [{"id": 1, "vector": [1.0, 2.0]}]),
    "create empty": lambda c: (c.start("a", schema=stock(1).schema), c.version(), content(c)),
    "list": lambda c: c.listed(c.db.list_tables()),
    "a page of names": lambda c: c.db.table_names(limit=2),
    "exists": lambda c: [c.db.table_exists([name]) for name in ("a", "ghost")],
    "open": lambda c: content(c, c.db.open_table("b")),
    "open a missing one": Fails(MISSING, lambda c: c.db.open_table("ghost")),
    "create twice": Fails(EXISTS, lambda c: c.db.create_table("b", stock(3))),
    "create if missing": lambda c: (c.start("b", stock(3), exist_ok=True), content(c)),
    "create if missing, with other columns": Fails(INVALID, lambda c: c.start("b", docs(1), exist_ok=True)),
    "overwrite": lambda c: (c.start("b", docs(2), mode="overwrite"), c.version(), content(c)),
    "every type": lambda c: (c.start("types", every_type()), content(c)),
    "drop": lambda c: (c.db.drop_table("b"), c.db.table_exists(["b"])),
    "drop a missing one": Fails(MISSING, lambda c: c.db.drop_table("b")),
    "create after a drop": lambda c: (c.start("b", stock(7)), c.version(), content(c)),
    "create a namespace": quietly(lambda c: c.db.create_namespace(["shop"])),
    "create it twice": Fails(EXISTS, lambda c: c.db.create_namespace(["shop"])),
    "create a nested one": quietly(lambda c: c.db.create_namespace(["shop", "eu"])),
    "list namespaces": lambda c: [c.listed(c.db.list_namespaces(path)) for path in ([], ["shop"])],
    "describe a namespace": quietly(lambda c: c.db.describe_namespace(["shop"])),
    "describe a missing one": Fails(MISSING, lambda c: c.db.describe_namespace(["ghost"])),
    "create in a namespace": lambda c: (c.start("b", stock(8, 9), **SHOP), content(c)),
    "create in a missing one": Fails(MISSING, lambda c: c.start("b", stock(1), namespace_path=["ghost"])),
    "list a namespace": lambda c: c.listed(c.db.list_tables(["shop"])),
    "one name, two tables": lambda c: [c.db.open_table("b", **where).count_rows() for where in ({}, SHOP)],
    "drop in a namespace": lambda c: (c.db.drop_table("b", **SHOP), c.listed(c.db.list_tables(["shop"]))),
    "drop namespaces": quietly(lambda c: [c.db.drop_namespace(path) for path in (["shop", "eu"], ["shop"])]),
    "no namespace is left": lambda c: c.listed(c.db.list_namespaces()),
}

FILTERS: list[Any] = [
    "id < 3 OR id >= 398",
    "ID == 7",
    "kind = 'a' AND id < 30",
    "`Kind` IS NULL",
    "\"Kind\" != 'a' AND NOT `odd name` AND id < 20",
    "is_valid(Kind) AND id < 13",
    "id IN (1, 2, 300) OR id BETWEEN 10 AND 12",
    "id / 2 = 3 OR id % 199 = 0",
    "price = 0.1",
    "price IN (0.3, 4.9) AND price <= 0.3",
    "meta.year = 2003 AND meta['by'] = 'kite'",
    "`meta`.`year` > 2023",
    "tags[1] = 'oak'",
    "array_has_any(tags, ['fox', 'pine']) AND array_contains(tags, 'dog')",
    "title LIKE 'fox%' AND body NOT ILIKE '%OAK%'",
    "regexp_match(title, '^oak (fox|dog)$')",
    "upper(title) = 'OAK FOX' OR starts_with(body, 'lamp lamp')",
    "title || '!' = 'oak fox!' OR title = 'it''s'",
    "seen < timestamp '2024-01-02 12:00:00'",
    "seen >= date '2024-04-25' OR seen = timestamp(3) '2024-01-01 07:00:00'",
    "CAST(id AS string) = '12' OR CAST(price AS int) = 4 AND id < 45",
    "id < 2 -- the first two",
]
EXPRESSIONS = {
    "columns": (col("Kind") == "a") & col("id").isin([3, 4, 6]),
    "cast": (col("id").cast("float") < 2.5) | col("title").contains("oak fox"),
    "time": col("seen") < lit(datetime.datetime(2024, 1, 2)),
    "decimal": col("id") < lit(decimal.Decimal("1.5")),
}
SCANS: dict[str, Step] = {
    "create": lambda c: c.start("scans", docs()),
    "all": lambda c: c.scan().to_arrow(),
    "head": lambda c: c.t.head(3),
    "limit and offset": lambda c: c.scan().select(["body", "id"]).limit(4).offset(7).to_arrow(),
    "an offset past the end": lambda c: c.scan().offset(1000).to_arrow(),
    "a nested column": lambda c: c.scan().select(["meta.year", "odd name"]).limit(2).to_arrow(),
    "computed columns": lambda c: c.scan().select({"z": "id * 2", "a": "upper(title)"}).limit(3).to_arrow(),
    "row ids": lambda c: c.with_row_id(c.scan().select(["id"]).where("id > 396")).to_arrow(),
    "order": lambda c: c.scan().order_by([by("price", ascending=False), by("id")]).limit(9).to_arrow(),
    "order with NULLs first": lambda c: (
        c.scan().order_by([by("Kind", nulls_first=True), by("id")]).select(["id"]).limit(4).offset(35)
    ).to_arrow(),
    "count": lambda c: [c.t.count_rows(), c.t.count_rows("price > 4"), c.t.count_rows("false")],
    "take row ids": lambda c: c.t.take_row_ids([300, 4]).select(["id"]).to_arrow().sort_by("id"),
    **{f"where {text}": partial(ids_where, text) for text in FILTERS},
    **{f"an expression with {name}": partial(ids_where, built) for name, built in EXPRESSIONS.items()},
    "an unknown column in a filter": Fails(NO_COLUMN, partial(ids_where, "ghost = 1")),
    "a quoted name in another case": Fails(NO_COLUMN, partial(ids_where, "`kind` = 'a'")),
    "an unknown column": Fails(NO_COLUMN, lambda c: c.scan().select(["ghost"]).to_arrow()),
    "a broken filter": Fails(INVALID, partial(ids_where, "id = = =")),
    "a filter that is no condition": Fails(INVALID, lambda c: c.t.count_rows("title")),
    "a subquery": Fails(INVALID, partial(ids_where, "id IN (SELECT 1)")),
    "plans": lambda c: [bool(c.scan().explain_plan()), bool(c.near(QUERY).analyze_plan())],
    "delete and add": lambda c: (c.t.delete("id % 3 = 0"), c.t.add(docs(20, 400))),
    "a page over two files": lambda c: c.scan().select(["id"]).offset(262).limit(8).to_arrow(),
    "take offsets": lambda c: c.t.take_offsets([270, 0, 5]).select(["id"]).to_arrow().sort_by("id"),
    "take no offsets": lambda c: c.t.take_offsets([]).to_arrow(),
    "statistics": lambda c: c.t.stats() | {"total_bytes": c.t.stats()["total_bytes"] > 0},
}

VECTORS: dict[str, Step] = {
    "create": lambda c: c.start("vectors", docs()),
    "ten by default": lambda c: c.near(QUERY).to_arrow(),
    "cosine": lambda c: best(c.near(QUERY).distance_type("cosine")),
    "dot": lambda c: best(c.near(QUERY).distance_type("dot")),
    "the distance comes unasked": lambda c: c.near(QUERY).select(["title", "id"]).limit(2).to_arrow(),
    "the distance first": lambda c: c.near(QUERY).select(["_distance", "id"]).limit(2).to_arrow(),
    "computed columns": lambda c: c.near(QUERY).select({"far": "_distance * 2", "id": "id"}).to_arrow(),
    "row ids": lambda c: best(c.with_row_id(c.near(QUERY))),
    "offset": lambda c: best(c.near(QUERY).offset(3)),
    "more than there are": lambda c: c.near(QUERY).limit(5000).to_arrow().num_rows,
    "prefilter": lambda c: best(c.near(QUERY).where("kind = 'b' AND price = 0.1")),
    "postfilter": lambda c: best(c.postfilter(c.near(QUERY), "id % 2 = 0"), 10),
    "a range of distances": lambda c: best(c.near(QUERY).distance_range(0.3, 0.4), 100),
    "order": lambda c: best(c.near(QUERY).order_by([by("id")])),
    "two queries": lambda c: best(c.near([QUERY, OTHER_QUERY]), 3).sort_by("query_index"),
    "another dimension": Fails(INVALID, lambda c: best(c.near([1.0, 2.0], "vector"))),
    "an empty table": lambda c: (c.start("no_vectors", schema=docs(1).schema), best(c.near(QUERY))),
    "create other kinds": lambda c: c.start("other_vectors", other_vectors()),
    "the column of that dimension": lambda c: best(c.near([0.1, 0.5, 0.9])),
    "hamming": lambda c: best(c.near([3, 200], "bits").distance_type("hamming"))["_distance"].to_pylist(),
    "multi-vector": lambda c: best(c.near([QUERY[:4], QUERY[4:]], "bag").distance_type("cosine")),
}

FOX, OAK = MatchQuery("fox", "body"), MatchQuery("oak", "body")
TEXT: dict[str, Step] = {
    "create": lambda c: c.start("texts", docs(60)),
    "without an index": Fails(INVALID, lambda c: scores(c.text("fox"))),
    "index": lambda c: (c.t.create_index("body", config=index.FTS(with_position=True)), indexes(c)),
    "words": lambda c: scores(c.text("foxes and dogs")),
    "ten by default": lambda c: (rows := c.text("fox").to_arrow(), len(rows), rows.column_names)[1:],
    "only a stop word": lambda c: c.text("the").to_arrow(),
    "prefilter": lambda c: scores(c.text("fox").where("id < 30")),
    "offset": lambda c: c.text("fox oak").offset(2).limit(3).to_arrow()["_score"].to_pylist(),
    "all words": lambda c: scores(c.text(MatchQuery("fox oak", "body", operator=FullTextOperator.AND))),
    "fuzzy": lambda c: scores(c.text(MatchQuery("rivet", "body", fuzziness=1))),
    "phrase": lambda c: scores(c.text(PhraseQuery("fox dog", "body"))),
    "phrase with slop": lambda c: sorted(scores(c.text(PhraseQuery("fox dog", "body", slop=2)))[1]),
    "boost": lambda c: scores(c.text(BoostQuery(FOX, OAK, negative_boost=0.25))),
    "must and must not": lambda c: scores(c.text(BooleanQuery([(Occur.MUST, FOX), (Occur.MUST_NOT, OAK)]))),
    "should": lambda c: scores(c.text(BooleanQuery([(Occur.SHOULD, FOX), (Occur.SHOULD, OAK)]))),
    # Rows that tie in a text search would make their ranks, and so the fused scores, a matter of chance.
    "hybrid": lambda c: (
        c.hybrid(QUERY, "fox oak lamp").where("id < 7").select(["id"]).to_arrow().sort_by("id")
    ),
    "a second index": lambda c: (c.t.create_index("title", config=index.FTS(stem=False)), indexes(c)),
    "every indexed column": lambda c: scores(c.text("whale")),
    "one named column": lambda c: scores(c.text("whale", ["title"])),
    "weighted columns": lambda c: scores(c.text(MultiMatchQuery("kite", ["title", "body"], boosts=[3, 1]))),
    "a phrase without positions": Fails(INVALID, lambda c: scores(c.text(PhraseQuery("fox dog", "title")))),
    "tokens": lambda c: [token.text for token in c.t.tokenize("The foxes", column="body")],
    "new rows are found": lambda c: (c.t.add(docs(9, 60)), sorted(scores(c.text("fox", ["body"]))[1])),
}


def scalar_index(column: str, config: Any, condition: str, c: Client) -> Any:
    c.t.create_index(column, config=config)
    return c.t.index_stats(f"{column}_idx"), ids_where(condition, c)


def vector_index(config: Any, c: Client) -> Any:
    """The search has the index's metric, and is so thorough that it is exact."""
    c.t.create_index("vector", config=config, replace=True, name="near")
    return c.t.index_stats("near"), best(c.near(QUERY).nprobes(2).refine_factor(80), 5)


SCALAR_INDEXES = {
    "BTREE": ("id", index.BTree(), "id BETWEEN 5 AND 9"),
    "BITMAP": ("Kind", index.Bitmap(), "Kind = 'c' AND id < 40"),
    "LABEL_LIST": ("tags", index.LabelList(), "array_has_all(tags, ['oak', 'pine'])"),
    "NGRAM": ("title", index.NGram(), "contains(title, 'ver sto')"),
    "ZONEMAP": ("seen", index.ZoneMap(), "seen < date '2024-01-03'"),
    "BLOOMFILTER": ("body", index.ScalarPlugin("bloomfilter"), "body = 'fox dog'"),
    "a nested column": ("meta.year", index.BTree(), "meta.year = 2001"),
}
VECTOR_INDEXES = [
    index.IvfPq(num_partitions=2, num_sub_vectors=2),
    index.IvfSq(num_partitions=2, distance_type="dot"),
    index.IvfRq(num_partitions=2),
    index.HnswSq(num_partitions=1, m=16, ef_construction=100),
    index.HnswFlat(num_partitions=1, m=16, ef_construction=100),
    index.IvfFlat(num_partitions=2, distance_type="cosine"),
]
INDEXES: dict[str, Step] = {
    "create": lambda c: (c.start("indexed", docs()), indexes(c)),
    **{name: partial(scalar_index, *arguments) for name, arguments in SCALAR_INDEXES.items()},
    **{type(config).__name__: partial(vector_index, config) for config in VECTOR_INDEXES},
    "list": indexes,
    "wait": lambda c: c.t.wait_for_index(["near", "id_idx"], datetime.timedelta(seconds=20)),
    "prewarm": lambda c: c.t.prewarm_index("id_idx"),
    "another metric than the index's": lambda c: best(c.near(QUERY).distance_type("l2")),
    "past the index": lambda c: best(c.near(QUERY).distance_type("cosine").bypass_vector_index()),
    "twice": Fails(EXISTS, lambda c: c.t.create_index("id", config=index.BTree(), replace=False)),
    "if missing": lambda c: c.t.create_index("id", config=index.BTree(), replace=False, exist_ok=True),
    "statistics of a missing one": lambda c: c.t.index_stats("ghost"),
    "new rows": lambda c: (quietly(lambda c: c.t.add(docs(50, 400)))(c), c.t.index_stats("near")),
    "new rows are found": lambda c: best(c.near(QUERY).nprobes(2).where("id >= 390")),
    "a fast search leaves them out": lambda c: best(
        c.near(QUERY).nprobes(2).where("id >= 390").fast_search()
    ),
    "optimize": quietly(lambda c: c.t.optimize()),
    "all rows are indexed": lambda c: (indexes(c), c.t.index_stats("near").num_unindexed_rows),
    "drop": lambda c: (c.t.drop_index("near"), indexes(c)),
    "drop a missing one": Fails(MISSING, lambda c: c.t.drop_index("near")),
}

WRITES: dict[str, Step] = {
    "create": lambda c: c.start("writes", stock(1, 2, 3)),
    "add": lambda c: c.t.add(stock(4, 5)),
    "add some columns": lambda c: (c.t.add([{"count": 6.0, "id": 6}]), content(c)),
    "add a stream": lambda c: (c.t.add(stock(7, 8, 9).to_reader(1)), c.t.count_rows()),
    "update to values": lambda c: (c.update("id = 1", {"name": "it's", "count": None}), content(c)),
    "update by SQL": lambda c: (c.update("id > 5", sql={"count": "count + id"}), content(c)),
    "update all": lambda c: (c.update(None, sql={"name": "concat(name, '.')"}), content(c)),
    "double quotes in a value": lambda c: (c.update("id = 2", sql={"name": '"count"'}), content(c)),
    "update an unknown column": Fails(NO_COLUMN, lambda c: c.update(None, sql={"count": "ghost"})),
    "delete": lambda c: (c.t.delete("id IN (8, 9)"), content(c)),
    "delete by an expression": lambda c: c.t.delete(col("id") == 7),
    "delete by an unknown column": Fails(NO_COLUMN, lambda c: c.t.delete("ghost = 1")),
    "upsert": lambda c: (upsert(c).execute(stock(1, 10, count=2)), content(c)),
    "upsert on two columns": lambda c: (
        upsert(c, ["id", "name"]).execute(stock(10, 11, count=3)),
        content(c),
    ),
    "insert the new": lambda c: (
        c.t.merge_insert("id").when_not_matched_insert_all().execute(stock(2, 12, count=4)),
        content(c),
    ),
    "update the older": lambda c: (
        c.t.merge_insert("id")
        .when_matched_update_all(where="target.count < source.count")
        .execute(stock(1, 12, count=3)),
        content(c),
    ),
    "merge some columns": lambda c: (upsert(c).execute([{"count": 9, "id": 3}, {"id": 13}]), content(c)),
    "replace a range": lambda c: (
        upsert(c).when_not_matched_by_source_delete("id > 10").execute(stock(12, 14, count=5)),
        content(c),
    ),
    "two rows for one": Fails(INVALID, lambda c: upsert(c).execute(stock(1, 1))),
    "a merge without clauses": Fails(INVALID, lambda c: c.t.merge_insert("id").execute(stock(1))),
    "mirror": lambda c: (upsert(c).when_not_matched_by_source_delete().execute(stock(1, 20)), content(c)),
    "overwrite": lambda c: (c.t.add(stock(30), mode="overwrite"), content(c)),
    "overwrite with fewer columns": lambda c: (c.t.add([{"id": 31}], mode="overwrite"), content(c)),
    "change nothing": lambda c: (
        c.update("id < 0", {"id": 1}).rows_updated,
        c.t.delete("id < 0").num_deleted_rows,
    ),
    "create rich rows": lambda c: c.start("rich", docs(3)),
    "update rich values": lambda c: (
        c.update("id = 1", {"vector": QUERY, "tags": ["x"], "seen": datetime.datetime(2020, 1, 2, 3, 4, 5)}),
        c.update("id = 2", {"meta": {"year": 1999, "by": "me"}, "price": 0.1, "odd name": True}),
        content(c),
    ),
}

COLUMNS: dict[str, Step] = {
    "create": lambda c: c.start("columns", stock(1, 2)),
    "add computed": lambda c: (
        c.t.add_columns({"twice": "id * 2", "note": "CAST(NULL AS string)", "small": "CAST(id AS int)"}),
        content(c),
    ),
    "add empty": lambda c: (c.t.add_columns(pa.field("vector", pa.list_(pa.float32(), 2))), content(c)),
    "add from an unknown one": Fails(NO_COLUMN, lambda c: c.t.add_columns({"x": "ghost + 1"})),
    "rename": lambda c: (c.t.alter_columns({"path": "twice", "rename": "Two Times"}), content(c)),
    "retype": lambda c: (c.t.alter_columns({"path": "small", "data_type": pa.int64()}), content(c)),
    "require": lambda c: (
        c.t.alter_columns({"path": "name", "nullable": False}),
        str(c.schema().field("name")),
    ),
    "require one with NULLs": Fails(
        INVALID, lambda c: c.t.alter_columns({"path": "note", "nullable": False})
    ),
    "metadata": lambda c: (
        c.t.update_field_metadata({"path": "count", "metadata": {"unit": "box"}}),
        c.schema().field("count").metadata,
    ),
    "drop": lambda c: (c.t.drop_columns(["note", "Two Times"]), content(c)),
    "add rows afterwards": lambda c: (c.t.add([{"id": 3, "name": "c", "vector": [1.0, 2.0]}]), content(c)),
}


def tags(c: Client) -> dict[str, int]:
    return {name: tag["version"] for name, tag in c.t.tags.list().items()}


def branches(c: Client) -> dict[str, Any]:
    return {name: (b["parent_branch"], b["parent_version"]) for name, b in c.t.branches.list().items()}


def trial(c: Client) -> Any:
    return c.t.branches.checkout("trial")


HISTORY: dict[str, Step] = {
    "create": lambda c: (c.start("history", stock(1)), c.t.add(stock(2)), c.t.delete("id = 1")),
    "versions": lambda c: [version["version"] for version in c.t.list_versions()],
    "check out": lambda c: (c.t.checkout(2), c.version(), c.t.count_rows(), content(c)),
    "check out the latest": lambda c: (c.t.checkout_latest(), c.version(), content(c)),
    "check out a missing one": Fails(MISSING, lambda c: c.t.checkout(99)),
    "restore": lambda c: (c.t.restore(1), c.version(), content(c)),
    "tag": lambda c: (c.t.tags.create("first", 1), c.t.tags.create("v1.0", 2), tags(c)),
    "tag twice": Fails(EXISTS, lambda c: c.t.tags.create("first", 2)),
    "tag a missing version": Fails(MISSING, lambda c: c.t.tags.create("late", 99)),
    "move a tag": lambda c: (c.t.tags.update("first", 3), c.t.tags.get_version("first")),
    "move a missing tag": Fails(MISSING, lambda c: c.t.tags.update("ghost", 1)),
    "check out a tag": lambda c: (c.t.checkout("v1.0"), content(c), c.t.checkout_latest()),
    "delete a tag": lambda c: (c.t.tags.delete("first"), tags(c)),
    "a missing tag": Fails(MISSING, lambda c: c.t.tags.get_version("first")),
    "branch": lambda c: (content(c, c.t.branches.create("trial", from_version=2)), branches(c)),
    "branch twice": Fails(EXISTS, lambda c: c.t.branches.create("trial")),
    "write on a branch": lambda c: (trial(c).add(stock(5)), trial(c).delete("id = 1"), content(c, trial(c))),
    "main is as it was": lambda c: (c.version(), content(c)),
    "a branch's versions": lambda c: [version["version"] for version in trial(c).list_versions()],
    "delete a branch": lambda c: (c.t.branches.delete("trial"), branches(c)),
    "delete a missing branch": Fails(MISSING, lambda c: c.t.branches.delete("trial")),
}

CHAPTERS = {
    "tables": TABLES,
    "scans": SCANS,
    "vectors": VECTORS,
    "text": TEXT,
    "indexes": INDEXES,
    "writes": WRITES,
    "columns": COLUMNS,
    "history": HISTORY,
}


def play(chapter: str, client: Client) -> dict[str, Any]:
    """Each step's outcome. A failure is an outcome too, and the next step follows."""
    outcomes = {}
    for name, step in CHAPTERS[chapter].items():
        try:
            outcomes[name] = plain(step(client))
        except Exception as error:
            outcomes[name] = Failed.of(error)
    return outcomes
