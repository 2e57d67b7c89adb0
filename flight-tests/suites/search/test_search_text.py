"""Full-text search: BM25 as pylance scores it, phrases, fuzziness and coverage."""

from typing import Any

import pyarrow as pa
import pytest
from lance.query import FullTextOperator, MatchQuery, PhraseQuery

from harness.corpus import docs
from harness.lake import Lake, Table
from suites.search.asking import TEXT, Asker, call, ids, scores

DATA = docs(200)


def texts(lake: Lake, *bodies: str | None, kind: pa.DataType | None = None) -> Table:
    table = lake.table(pa.table({"id": range(len(bodies)), "body": pa.array(bodies, kind)}))
    table.open().create_scalar_index("body", "INVERTED", name="words", with_position=True)
    return table


def append(table: Table, *bodies: str) -> None:
    start = table.open().count_rows()
    table.write(pa.table({"id": range(start, start + len(bodies)), "body": bodies}))


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    table = module_lake.table(DATA, max_rows_per_file=80)
    table.open().create_scalar_index("body", "INVERTED", name="words", with_position=True)
    return table


@pytest.mark.parametrize(
    ("arguments", "query"),
    [
        ({"query": "oak"}, MatchQuery("oak", "body")),
        ({"query": "Oaks, ELM!"}, MatchQuery("Oaks, ELM!", "body")),
        (
            {"query": "oak elm", "operator": "and"},
            MatchQuery("oak elm", "body", operator=FullTextOperator.AND),
        ),
        ({"query": "walnat", "max_fuzzy_distance": 1}, MatchQuery("walnat", "body", fuzziness=1)),
        ({"query": "oak elm", "query_type": "phrase"}, PhraseQuery("oak elm", "body")),
        ({"query": "oak elm", "query_type": "phrase", "slop": 2}, PhraseQuery("oak elm", "body", slop=2)),
    ],
    ids=lambda value: " ".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_scores_are_pylances(ask: Asker, table: Table, arguments: dict[str, Any], query: Any) -> None:
    wanted = scores(table.open().to_table(["id", "_score"], full_text_query=query))
    assert len(wanted) > 10
    assert scores(ask(TEXT, table, top_k=1000, **arguments)) == pytest.approx(wanted)
    best = ask(TEXT, table, column="body", **arguments)
    assert best["_score"].to_pylist() == pytest.approx(sorted(wanted.values(), reverse=True)[:10])
    assert best.drop_columns("_score").to_pylist() == DATA.take(ids(best)).to_pylist()


def test_a_phrase_matches_the_rows_that_hold_it(action: Asker, table: Table) -> None:
    wanted = {row["id"] for row in DATA.to_pylist() if "oak elm" in row["body"]}
    assert set(ids(action(TEXT, table, query="oak elm", query_type="phrase", top_k=1000))) == wanted


@pytest.mark.parametrize("query", ["baobab", "the", "?!"])
def test_no_match_is_an_empty_result(ask: Asker, table: Table, query: str) -> None:
    got = ask(TEXT, table, query=query)
    assert (got.num_rows, got.column_names) == (0, [*DATA.column_names, "_score"])


def test_a_filter_applies_before_or_after(action: Asker, table: Table) -> None:
    ranking = ids(action(TEXT, table, query="oak elm", top_k=1000))
    before = action(TEXT, table, query="oak elm", filter="kind = 1")
    assert ids(before) == [id for id in ranking if id % 5 == 1][:10]
    after = action(TEXT, table, query="oak elm", filter="kind = 1", prefilter=False)
    assert ids(after) == [id for id in ranking[:10] if id % 5 == 1]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()], ids=str)
def test_null_deleted_and_updated_rows(lake: Lake, action: Asker, kind: pa.DataType) -> None:
    table = texts(lake, "oak", None, "oak", "oak", "elm", kind=kind)
    table.open().delete("id = 0")
    table.open().update({"body": "'elm'"}, "id = 2")
    table.open().update({"body": "'oak'"}, "id = 4")
    assert sorted(ids(action(TEXT, table, query="oak"))) == [3, 4]


def test_coverage_modes(lake: Lake, ask: Asker) -> None:
    table = texts(lake, "oak", "elm")
    assert ids(ask(TEXT, table, query="oak", coverage_mode="strict")) == [0]
    append(table, "Oaks", "elm")
    assert sorted(ids(ask(TEXT, table, query="oak"))) == [0, 2]
    assert sorted(ids(ask(TEXT, table, query="oak", coverage_mode="full"))) == [0, 2]
    assert ids(ask(TEXT, table, query="oak", coverage_mode="index_only")) == [0]
    refused = ask.fails(TEXT, table, query="oak", coverage_mode="strict")
    assert refused.status == "FAILED_PRECONDITION"
    assert "OPTIMIZE" in refused.message
    plan = lake.sql.explain(f"SELECT id FROM {call(TEXT, table, query='oak')}")
    assert "lanceIndex=words" in plan
    assert "lanceUnindexedFragments=1" in plan


def test_unindexed_rows_obey_the_operator_the_phrase_and_the_filter(lake: Lake, action: Asker) -> None:
    table = texts(lake, "oak elm", "elm oak", "oak")
    append(table, "oak elm", "elm oak", "oak")
    assert sorted(ids(action(TEXT, table, query="oak elm", operator="and"))) == [0, 1, 3, 4]
    assert sorted(ids(action(TEXT, table, query="oak elm", query_type="phrase"))) == [0, 3]
    assert sorted(ids(action(TEXT, table, query="oak", filter="id % 2 = 1"))) == [1, 3, 5]


def test_a_fuzzy_match_covers_unindexed_rows(lake: Lake, ask: Asker) -> None:
    table = texts(lake, "walnut", "elm")
    append(table, "walnut", "Walnot", "wolnot", "elm")
    fuzzy = {"query": "walnat", "max_fuzzy_distance": 1}
    assert sorted(ids(ask(TEXT, table, **fuzzy))) == [0, 2, 3]
    assert sorted(ids(ask(TEXT, table, query="walnat", max_fuzzy_distance=2))) == [0, 2, 3, 4]
    assert sorted(ids(ask(TEXT, table, filter="id > 2", **fuzzy))) == [3]
    assert ids(ask(TEXT, table, coverage_mode="index_only", **fuzzy)) == [0]
    assert ask.fails(TEXT, table, coverage_mode="strict", **fuzzy).status == "FAILED_PRECONDITION"


@pytest.mark.parametrize("indexed", [0, 3, 6], ids="{} rows indexed".format)
def test_auto_fuzziness_goes_by_each_words_length(lake: Lake, ask: Asker, indexed: int) -> None:
    bodies = ["ox", "oak", "walnut", "ox oak", "oak walnut", "birch"]
    table = texts(lake, *bodies[:indexed]) if indexed else lake.table(pa.table({"id": [0], "body": ["ox"]}))
    if rest := bodies[max(indexed, 1) :]:
        append(table, *rest)

    def found(query: str, **arguments: Any) -> list[int]:
        return sorted(ids(ask(TEXT, table, query=query, max_fuzzy_distance="auto", **arguments)))

    wanted = {"ox": [0, 3], "ex": [], "oek": [1, 3, 4], "eek": [], "borch": [5], "borck": []}
    wanted |= {"wolnat": [2, 4], "wolnad": [], "ex,borch": [5]}
    assert {query: found(query) for query in wanted} == wanted
    assert found("oek,wolnat", operator="and") == [4]


def test_a_column_with_no_index_has_the_default_tokenizer(lake: Lake, ask: Asker) -> None:
    bodies = ["The OAKS of the café", None, "an oak, an elm", "", "running elms", "x" * 50]
    plain, indexed = lake.table(pa.table({"id": range(6), "body": bodies})), texts(lake, *bodies)
    for query, wanted in {"oak": [0, 2], "Cafe": [0], "runs": [4], "the": [], "x" * 50: []}.items():
        assert sorted(ids(ask(TEXT, plain, query=query))) == wanted, query
        assert sorted(ids(ask(TEXT, indexed, query=query))) == wanted, query
    assert ids(ask(TEXT, plain, query="oek")) == []
    assert sorted(ids(ask(TEXT, plain, query="oek", max_fuzzy_distance=1))) == [0, 2]
    assert "lanceIndex=none" in lake.sql.explain(f"SELECT id FROM {call(TEXT, plain, query='oak')}")
