"""JSON's functions give the same on text and on a JSON column that pylance wrote."""

import lance
import pyarrow as pa
import pytest

from suites.dialect.engines import Case

# The keys are in order, since Lance sorts them.
DOCUMENTS = [
    '{"items":[1,"b",null,{"c":[2.5]}],"plan":"pro","seats":5,"who":{"name":"Å \\"日\\""}}',
    '{"plan":"free","seats":null}',
    "{}",
    "[10,20]",
    '"text"',
    "null",
    None,
]
QUERIES = [
    "SELECT id, doc -> 'who', doc ->> 'plan', doc -> 1, doc ->> -1, doc -> 'who' ->> 'name' FROM {}",
    "SELECT id, doc ->> '$.items[3].c[0]', doc -> '/items/2', doc ->> '$.items[#-3]' FROM {}",
    "SELECT id, json_extract(doc, '$.items'), json_extract_string(doc, 'plan') FROM {}",
    "SELECT id, json(doc), json_valid(doc), json_type(doc), json_keys(doc), json_array_length(doc) FROM {}",
    "SELECT id, json_exists(doc, '$.seats'), json_value(doc, '$.plan'), json_keys(doc, 'who') FROM {}",
    "SELECT id, (doc ->> 'seats')::INT FROM {}",
    "SELECT id FROM {} WHERE (doc ->> 'seats')::INT > 3 OR (doc ->> 'plan') = 'free'",
    "SELECT doc ->> 'plan' AS plan, count(*) FROM {} GROUP BY plan",
    "SELECT id, json_object('plan', doc -> 'plan', 'all', doc::JSON) FROM {}",
]
# On text, these make a JSON string of the document.
KEEPING_THE_TYPE = [
    "SELECT id, typeof(doc), to_json(doc), json_array(doc, id) FROM stored",
    "SELECT id, json_array(d) FROM (SELECT id, doc AS d FROM stored ORDER BY id LIMIT 3) t",
    "SELECT json_group_array(doc) FROM stored WHERE id = 1",
    "SELECT id, json_array(coalesce(doc, '[]'::JSON), CASE WHEN id < 2 THEN doc END) FROM stored",
    "SELECT id, to_json([doc]), to_json({'d': doc}) FROM stored",
]
# What DuckDB lacks, on the first document.
VALUES = {
    "doc #> '{items,3}'": '{"c":[2.5]}',
    "doc #>> ['who', 'name']": 'Å "日"',
    "json_extract_path_text(doc, 'items', '1')": "b",
    "json_get_string(doc, 'plan')": "pro",
    "json_get_int(doc, 'seats')": 5,
    "json_get_float(json_get(doc, 'items'), '0')": 1.0,
    "json_array_contains(doc, '$.items', 'b')": True,
    "json_extract(doc, '$.items[*].c')": "[2.5]",
    "json_array(json_array_elements(doc -> 'items' -> 3 -> 'c')::JSON)": "[2.5]",
}


@pytest.fixture(scope="module", autouse=True)
def tables(engines):
    ids = list(range(len(DOCUMENTS)))
    engines.load("written", pa.table({"id": ids, "doc": DOCUMENTS}))
    stored = pa.table({"id": ids, "doc": pa.array(DOCUMENTS, pa.json_())})
    lance.write_dataset(stored, engines.warehouse / "stored.lance")
    engines.duckdb.execute("CREATE TABLE stored AS SELECT id, doc::JSON AS doc FROM written")


@pytest.mark.parametrize("table", ["written", "stored"])
@pytest.mark.parametrize("query", QUERIES)
def test_a_query(engines, query, table):
    engines.check(Case(query.format(table)))


@pytest.mark.parametrize("query", KEEPING_THE_TYPE)
def test_a_document_is_not_quoted_again(engines, query):
    engines.check(Case(query))


@pytest.mark.parametrize("table", ["written", "stored"])
@pytest.mark.parametrize("call", VALUES)
def test_a_value(engines, call, table):
    assert engines.sql.value(f"SELECT {call} FROM {table} WHERE id = 0") == VALUES[call]


def test_a_result_is_stored_as_json(engines):
    engines.sql.execute("CREATE TABLE made AS SELECT doc -> 'who' AS who FROM written WHERE id = 0")
    assert lance.dataset(engines.warehouse / "made.lance").to_table().schema.field("who").type == pa.json_()
