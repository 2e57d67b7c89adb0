"""Every form of text query, against BM25 worked out here."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from harness.corpus import WORDS, docs
from harness.flight_sql import encode
from harness.lake import Lake, Table
from suites.search.asking import TEXT, Asker, ids, scores

Scores = dict[int, float]
K1, B = 1.2, 0.75
RNG = np.random.default_rng(1)
DATA = docs(200).select(["id", "kind", "body"])
DATA = DATA.append_column("title", pa.array([" ".join(RNG.choice(WORDS, 1 + i % 4)) for i in range(200)]))
TOKENS = {column: [text.split() for text in DATA[column].to_pylist()] for column in ("body", "title")}


def word(text: str, column: str = "body") -> Scores:
    rows = TOKENS[column]
    having = {id: row for id, row in enumerate(rows) if text in row}
    idf = math.log(1 + (len(rows) - len(having) + 0.5) / (len(having) + 0.5))
    mean = sum(map(len, rows)) / len(rows)
    return {
        id: idf * row.count(text) * (K1 + 1) / (row.count(text) + K1 * (1 - B + B * len(row) / mean))
        for id, row in having.items()
    }


def either(*clauses: Scores) -> Scores:
    return {id: sum(clause.get(id, 0) for clause in clauses) for id in set().union(*clauses)}


def every(*clauses: Scores, should: Scores | None = None) -> Scores:
    summed = either(*clauses, should or {})
    return {id: score for id, score in summed.items() if all(id in clause for clause in clauses)}


def without(clause: Scores, *others: Scores) -> Scores:
    return {id: score for id, score in clause.items() if not any(id in other for other in others)}


def times(factor: float, clause: Scores) -> Scores:
    return {id: factor * score for id, score in clause.items()}


def phrase(first: str, second: str, column: str = "body") -> Scores:
    """A phrase scores as its words do."""
    both = every(word(first, column), word(second, column))
    return {id: score for id, score in both.items() if f"{first} {second}" in " ".join(TOKENS[column][id])}


def anywhere(text: str, title: float = 1) -> Scores:
    return either(word(text), times(title, word(text, "title")))


OAK, ELM, LARCH, HAZEL = map(word, ("oak", "elm", "larch", "hazel"))
BOTH = {"column": ["body", "title"]}


def web(query: str, **more: Any) -> dict[str, Any]:
    return {"query_type": "web", "query": query, **more}


def clause(**query: Any) -> dict[str, Any]:
    return {"query_type": "structured", "query": query}


QUERIES: dict[str, tuple[dict[str, Any], Scores]] = {
    "words": ({"query": "oak elm"}, either(OAK, ELM)),
    "words have no syntax": ({"query": '"oak" -elm'}, either(OAK, ELM)),
    "all words": ({"query": "oak elm", "operator": "and"}, every(OAK, ELM)),
    "phrase": ({"query": "oak elm", "query_type": "phrase"}, phrase("oak", "elm")),
    "columns": ({"query": "oak elm", **BOTH}, either(anywhere("oak"), anywhere("elm"))),
    "weights": ({"query": "oak", "column_weights": [1, 2.5], **BOTH}, anywhere("oak", 2.5)),
    "all words, each in any column": (
        {"query": "oak elm", "operator": "and", **BOTH},
        every(anywhere("oak"), anywhere("elm")),
    ),
    "phrase in any column": (
        {"query": "oak elm", "query_type": "phrase", **BOTH},
        either(phrase("oak", "elm"), phrase("oak", "elm", "title")),
    ),
    "web words": (web("oak elm"), every(OAK, ELM)),
    "web OR": (web("oak OR elm larch"), every(either(OAK, ELM), LARCH)),
    "web ORs": (web("oak OR elm OR larch"), either(OAK, ELM, LARCH)),
    "web minus": (web("oak -elm"), without(OAK, ELM)),
    "web quotes": (web('"oak elm" larch'), every(phrase("oak", "elm"), LARCH)),
    "web minus quotes": (web('oak -"oak elm"'), without(OAK, phrase("oak", "elm"))),
    "web OR quotes": (web('larch OR "oak elm" -hazel'), without(either(LARCH, phrase("oak", "elm")), HAZEL)),
    "web stop word": (web("the oak"), OAK),
    "web columns": (web("oak -elm", **BOTH), without(anywhere("oak"), anywhere("elm"))),
    "match": (clause(match="oak elm", operator="and", boost=2), times(2, every(OAK, ELM))),
    "must": (clause(must=["oak", "elm larch"]), every(OAK, either(ELM, LARCH))),
    "should": (clause(should=["oak", {"match": "elm", "boost": 3}]), either(OAK, times(3, ELM))),
    "must and should": (clause(must=["oak"], should=["elm"]), every(OAK, should=ELM)),
    "must not": (clause(should=["oak"], must_not=["elm", "larch"]), without(OAK, ELM, LARCH)),
    "stop words are left out": (clause(must=["the of", "oak"], must_not=["the"]), OAK),
    "a phrase and a column within": (
        clause(
            must=["larch"],
            should=[{"phrase": "oak elm", "boost": 3}, {"match": "oak", "column": "title"}],
            must_not=["hazel"],
        ),
        without(every(LARCH, should=either(times(3, phrase("oak", "elm")), word("oak", "title"))), HAZEL),
    ),
    "nested": (
        clause(should=[{"must": ["oak"], "must_not": ["elm"], "boost": 2}, "larch"], boost=0.5),
        times(0.5, either(times(2, without(OAK, ELM)), LARCH)),
    ),
}


def indexed(lake: Lake, rows: int) -> Table:
    table = lake.table(DATA[:rows], max_rows_per_file=80)
    for column in TOKENS:
        table.open().create_scalar_index(column, "INVERTED", with_position=True)
    return table


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    return indexed(module_lake, 200)


@pytest.fixture(scope="module")
def plain(module_lake: Lake) -> Table:
    return module_lake.table(DATA, max_rows_per_file=80)


@pytest.fixture(scope="module")
def changed(module_lake: Lake) -> Table:
    """Two index segments, rows beyond them, and no id that 7 divides."""
    table = indexed(module_lake, 100)
    table.write(DATA[100:150])
    table.open().optimize.optimize_indices(num_indices_to_merge=0)
    table.write(DATA[150:])
    table.open().delete("id % 7 = 0")
    return table


def assert_answers(ask: Asker, table: Table, case: str) -> None:
    arguments, wanted = {"column": "body"} | QUERIES[case][0], QUERIES[case][1]
    assert 3 < len(wanted) < 200
    assert scores(ask(TEXT, table, top_k=200, **arguments)) == pytest.approx(wanted, rel=1e-4)
    best = ask(TEXT, table, top_k=3, **arguments)
    assert best["_score"].to_pylist() == pytest.approx(sorted(wanted.values())[:-4:-1], rel=1e-4)


@pytest.mark.parametrize("case", QUERIES)
def test_with_indexes(ask: Asker, table: Table, case: str) -> None:
    assert_answers(ask, table, case)


@pytest.mark.parametrize("case", QUERIES)
def test_with_no_index(action: Asker, plain: Table, case: str) -> None:
    assert_answers(action, plain, case)


@pytest.mark.parametrize("case", QUERIES)
def test_the_rows_of_a_changed_table_with_a_filter(action: Asker, changed: Table, case: str) -> None:
    arguments, wanted = QUERIES[case]
    got = action(TEXT, changed, top_k=200, filter="kind > 0", **{"column": "body"} | arguments)
    assert sorted(ids(got)) == sorted(id for id in wanted if id % 7 and id % 5)


def test_slop_and_fuzziness_within_a_clause(action: Asker, table: Table, plain: Table) -> None:
    loose = ids(action(TEXT, table, column="body", query="oak elm", query_type="phrase", slop=2, top_k=200))
    assert set(loose) > set(phrase("oak", "elm"))
    query = {"must": [{"phrase": "oak elm", "slop": 2}, {"match": "walnat", "max_fuzzy_distance": 1}]}
    for searched in (table, plain):
        got = action(TEXT, searched, column="body", query=query, top_k=200)
        assert set(ids(got)) == set(loose) & set(word("walnut"))


def test_fuzziness_in_a_search_box_spares_phrases(ask: Asker, table: Table) -> None:
    search = {"column": "body", "max_fuzzy_distance": 1, "top_k": 200}
    got = ask(TEXT, table, **web('walnat "oak elm"'), **search)
    assert set(ids(got)) == set(word("walnut")) & set(phrase("oak", "elm"))
    assert ids(ask(TEXT, table, **web('"oak walnat"'), **search)) == []


@pytest.mark.parametrize(
    "query", ['"oak', 'oak"', "oak OR", "OR oak", "oak -", 'oak ""', "(oak", "oak OR OR", "oak:*", "oak\\"]
)
def test_a_search_box_forgives_stray_marks(action: Asker, table: Table, query: str) -> None:
    assert set(ids(action(TEXT, table, column="body", top_k=200, **web(query)))) == set(OAK)


@pytest.mark.parametrize("query", ['"', "-", "OR", '-""', "the"])
def test_a_search_box_with_no_word_finds_nothing(action: Asker, table: Table, query: str) -> None:
    assert ids(action(TEXT, table, column="body", **web(query))) == []


def test_columns_and_weights_in_protobuf(lake: Lake, table: Table) -> None:
    body = encode({1: str(table), 2: 200, 22: "oak", 33: ["body", "title"], 34: np.array([1, 2.5]).tobytes()})
    assert scores(lake.server.flight.search(TEXT, body)) == pytest.approx(anywhere("oak", 2.5), rel=1e-4)


def test_the_default_column(lake: Lake, ask: Asker, table: Table, plain: Table) -> None:
    one = lake.table(DATA)
    one.open().create_scalar_index("title", "INVERTED")
    assert set(ids(ask(TEXT, one, query="oak", top_k=200))) == set(word("oak", "title"))
    mixed = ask(TEXT, one, query="oak", top_k=200, **BOTH)
    assert scores(mixed) == pytest.approx(anywhere("oak"), rel=1e-4)
    for unclear in (table, plain):
        refused = ask.fails(TEXT, unclear, query="oak")
        assert (refused.status, "title" in refused.message) == ("INVALID_ARGUMENT", True), refused.message
