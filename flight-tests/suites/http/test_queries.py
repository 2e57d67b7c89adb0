"""A query's columns, order, page and fuzziness are those of an embedded table."""

import pyarrow as pa
import pytest
from lancedb import index
from lancedb.query import BooleanQuery, ColumnOrdering, FullTextOperator, MatchQuery, Occur

from suites.http.twins import ids

DATA = pa.table(
    {
        "id": range(30),
        "g": [i * 7 % 30 for i in range(30)],
        "m": [{"g": i * 11 % 30} for i in range(30)],
        "body": [("dog" if i % 10 == 9 else "fox") + " pad" * i for i in range(30)],
        "vector": pa.array([[i, 1] for i in range(30)], pa.list_(pa.float32(), 2)),
    }
)
WORDS = pa.table({"id": range(6), "body": ["fox dog", "fox", "ox walnut", "dog", "walnut dog fox", "ox"]})


def scan(table):
    return table.search()


def near(table):
    return table.search([0.0, 1.0])


def text(table):
    if not table.list_indices():
        table.create_index("body", config=index.FTS())
    return table.search("fox", query_type="fts")


def by(column, ascending=True):
    return [ColumnOrdering(column_name=column, ascending=ascending)]


@pytest.mark.parametrize("offset", [0, 3, 25])
@pytest.mark.parametrize(("column", "ascending"), [("g", True), ("id", False), ("m.g", True)])
def test_a_text_search_sorts_all_matches(twins, column, ascending, offset):
    assert twins.agree(DATA, lambda t: ids(text(t).order_by(by(column, ascending)).limit(4).offset(offset)))


@pytest.mark.parametrize("prefilter", [True, False])
@pytest.mark.parametrize("search", [near, text])
def test_an_order_with_a_filter(twins, search, prefilter):
    twins.agree(DATA, lambda t: ids(search(t).where("id % 2 = 0", prefilter).order_by(by("g")).limit(6)))


@pytest.mark.parametrize("search", [scan, near, text])
@pytest.mark.parametrize(("output", "column"), [("g", "g"), ("m", "m.g")])
def test_the_order_is_by_the_stored_column(twins, search, output, column):
    outputs = {"id": "id", output: f"0 - {column}"}
    twins.agree(DATA, lambda table: ids(search(table).select(outputs).order_by(by(column)).limit(4)))


@pytest.mark.parametrize("search", [near, text])
def test_an_offset_counts_after_a_postfilter(twins, search):
    def page(table, offset):
        return ids(search(table).where("id % 2 = 0", prefilter=False).limit(6).offset(offset))

    twins.agree(DATA, lambda table: [page(table, offset) for offset in (0, 1, 2, 4, 8, 40)])


@pytest.mark.parametrize("search", [scan, near, text])
def test_a_star_selects_all_columns(twins, search):
    twins.agree(DATA, lambda table: search(table).select(["*"]).limit(2).to_arrow().column_names)


@pytest.mark.parametrize(
    ("operator", "occur"),
    [(FullTextOperator.AND, Occur.MUST), (FullTextOperator.OR, Occur.SHOULD)],
    ids=["and", "or"],
)
@pytest.mark.parametrize(
    ("words", "edits"),
    [
        ("fox,dog", {"fox": 1, "dog": 1}),
        ("fax-dig", {"fax": 1, "dig": 1}),
        ("fax\ndig", {"fax": 1, "dig": 1}),
        (" fax  dog ", {"fax": 1, "dog": 1}),
        ("the fax", {"fax": 1}),
        ("ox/wolnat", {"ox": 0, "wolnat": 2}),
        ("ex,wolnat", {"ex": 0, "wolnat": 2}),
        ("wolnt.dug", {"wolnt": 1, "dug": 1}),
    ],
)
def test_fuzziness_goes_by_each_tokens_length(twins, words, edits, operator, occur):
    """The client documents this for None. An embedded table needs each token's edits spelt out."""
    embedded = twins.embedded.create_table("words", WORDS, mode="overwrite")
    embedded.create_index("body", config=index.FTS())
    spelt = BooleanQuery([(occur, MatchQuery(word, "body", fuzziness=most)) for word, most in edits.items()])
    expected = sorted(ids(embedded.search(spelt)))

    for indexed in (6, 3, 0):
        table = twins.served.create_table(f"words{indexed}", WORDS.slice(0, indexed), mode="overwrite")
        if indexed:
            table.create_index("body", config=index.FTS())
        table.add(WORDS.slice(indexed))
        query = MatchQuery(words, "body", fuzziness=None, operator=operator)
        assert sorted(ids(table.search(query))) == expected, f"{indexed} rows indexed"
