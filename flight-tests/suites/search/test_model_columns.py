"""A column that a model fills: every write fills it, and a search on it takes text."""

import json
import shutil
from typing import Any

import pyarrow as pa
import pytest

from harness.client import Sql, failure
from harness.corpus import nearest
from harness.credentials import SECRET, token
from harness.embeddings import Embeddings, hashed
from harness.flight_sql import encode
from harness.format_samples import FILLED
from harness.lake import Lake, Table
from harness.minilm import DIMENSION, MiniLm
from harness.server import Server
from suites.search.asking import HYBRID, VECTOR, Asker, call, ids, request, scores

COLUMNS = "(id BIGINT, body TEXT, vec FLOAT[8] AS (embed('small', body)))"
START = {1: "oak", 2: "elm", 3: "old oak"}
SOURCE = "(VALUES (1, 'ash'), (4, 'yew')) s(id, body)"
MERGE = f"MERGE INTO {{t}} t USING {SOURCE} ON t.id = s.id"
VALUE = str([1.0] * 8)


@pytest.fixture(scope="module")
def server(module_lake: Lake, module_endpoint: Embeddings) -> Server:
    return module_lake.serve({"models": {"small": module_endpoint.options(batch_size=4, retries=0)}})


@pytest.fixture
def sql(server: Server) -> Sql:
    return server.sql


@pytest.fixture(params=["action", "sql"])
def ask(server: Server, request: pytest.FixtureRequest) -> Asker:
    return Asker(server, in_sql=request.param == "sql")


@pytest.fixture
def notes(lake: Lake, sql: Sql, endpoint: Embeddings) -> Table:
    table = lake.name()
    sql.execute(f"CREATE TABLE {table} {COLUMNS}")
    sql.execute(f"INSERT INTO {table} VALUES {', '.join(map(str, START.items()))}")
    endpoint.clear()
    return table


def assert_filled(table: Table, bodies: dict[int, Any]) -> None:
    wanted = [(id, body, hashed([body])[0].tolist() if body else None) for id, body in sorted(bodies.items())]
    assert table.rows() == wanted


def test_to_pylance_it_is_a_plain_column(notes: Table) -> None:
    field = notes.open().schema.field("vec")
    assert field.type == pa.list_(pa.float32(), 8)
    assert json.loads(field.metadata[b"lancegate:embedding"])["model"] == "small"
    assert_filled(notes, START)


def test_a_column_of_format_version_1_is_still_filled(lake: Lake, sql: Sql) -> None:
    table = lake.name()
    shutil.copytree(FILLED, table.uri)
    sql.execute(f"INSERT INTO {table} VALUES (2, 'elm')")
    assert_filled(table, {1: "oak", 2: "elm"})


@pytest.mark.parametrize(
    ("statement", "changes"),
    [
        ("INSERT INTO {t} VALUES (4, 'yew')", {4: "yew"}),
        ("INSERT INTO {t} (body, id) VALUES ('yew', 4), (NULL, 5), ('', 6)", {4: "yew", 5: None, 6: ""}),
        ("INSERT INTO {t} (id) VALUES (4)", {4: None}),
        ("INSERT INTO {t} VALUES (4, 'yew', NULL), (5, 'ash', DEFAULT)", {4: "yew", 5: "ash"}),
        ("INSERT INTO {t} SELECT id + 10, upper(body) FROM {t} WHERE id < 3", {11: "OAK", 12: "ELM"}),
        ("UPDATE {t} SET body = body || 's' WHERE id < 3", {1: "oaks", 2: "elms"}),
        ("UPDATE {t} SET body = NULL WHERE id = 2", {2: None}),
        (f"UPDATE {{t}} t SET body = s.body FROM {SOURCE} WHERE s.id = t.id", {1: "ash"}),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET body = s.body", {1: "ash"}),
        (f"{MERGE} WHEN NOT MATCHED THEN INSERT (id, body) VALUES (s.id, s.body)", {4: "yew"}),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *", {1: "ash", 4: "yew"}),
        (
            f"{MERGE} WHEN MATCHED THEN UPDATE SET id = t.id "
            "WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.body)",
            {4: "yew"},
        ),
        ("UPDATE {t} SET id = id", {}),
    ],
)
def test_a_write_embeds_the_texts_that_it_sets(
    sql: Sql, endpoint: Embeddings, notes: Table, statement: str, changes: dict[int, Any]
) -> None:
    sql.execute(statement.format(t=notes))
    assert_filled(notes, START | changes)
    assert sorted(endpoint.texts()) == sorted(filter(None, changes.values()))


def test_ingest_and_bound_rows(sql: Sql, notes: Table) -> None:
    bodies = {id: f"note {id}" for id in range(10, 30)}
    assert (
        sql.ingest(notes.name, pa.table({"body": list(bodies.values()), "id": list(bodies)}), "append") == 20
    )
    nulls = pa.table({"id": [4], "body": ["yew"], "vec": pa.nulls(1, pa.list_(pa.float32(), 8))})
    sql.ingest(notes.name, nulls, "append")
    with sql.connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {notes} VALUES (?, ?)", [(5, "ash"), (6, None)])
    assert_filled(notes, START | bodies | {4: "yew", 5: "ash", 6: None})


@pytest.mark.parametrize("statement", ["INSERT OVERWRITE {t} VALUES (7, 'fir')", "TRUNCATE TABLE {t}"])
def test_it_outlasts_the_rows(sql: Sql, notes: Table, statement: str) -> None:
    sql.execute(statement.format(t=notes))
    sql.execute(f"INSERT INTO {notes} VALUES (8, 'yew')")
    assert_filled(notes, {8: "yew"} | ({7: "fir"} if "fir" in statement else {}))


@pytest.mark.parametrize(
    "statement",
    [
        f"INSERT INTO {{t}} VALUES (4, 'yew', {VALUE})",
        f"UPDATE {{t}} SET vec = {VALUE}",
        f"{MERGE} WHEN MATCHED THEN UPDATE SET vec = {VALUE}",
        f"{MERGE} WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.body, {VALUE})",
        "ALTER TABLE {t} DROP COLUMN body",
        "ALTER TABLE {t} RENAME COLUMN body TO words",
        "ALTER TABLE {t} ALTER COLUMN body TYPE BLOB",
        "ALTER TABLE {t} ALTER COLUMN vec TYPE DOUBLE[8]",
    ],
)
def test_what_would_part_it_from_its_text_is_refused(sql: Sql, notes: Table, statement: str) -> None:
    version = notes.version
    refused = sql.fails(statement.format(t=notes))
    assert refused.name in ("ERR_INVALID_ARGUMENT", "ERR_FAILED_PRECONDITION", "ERR_NOT_SUPPORTED")
    assert "vec" in refused.message
    assert notes.version == version


def test_it_can_be_added_to_a_table_with_rows(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    table = lake.table(pa.table({"id": [1, 2, 3], "body": ["oak", None, "gone"]}))
    table.open().delete("id = 3")
    sql.execute(f"ALTER TABLE {table} ADD COLUMN vec FLOAT[8] AS (embed('small', body))")
    sql.execute(f"INSERT INTO {table} VALUES (4, 'yew')")
    assert_filled(table, {1: "oak", 2: None, 4: "yew"})
    assert endpoint.texts() == ["oak", "yew"]


def test_an_upsert_fills_it(lake: Lake, sql: Sql, endpoint: Embeddings) -> None:
    table = lake.name()
    sql.execute(f"CREATE TABLE {table} {COLUMNS.replace('BIGINT', 'BIGINT PRIMARY KEY')}")
    sql.execute(f"INSERT OR IGNORE INTO {table} VALUES (1, 'oak'), (2, 'elm')")
    sql.execute(f"INSERT OR REPLACE INTO {table} VALUES (1, 'ash'), (3, 'yew')")
    upsert = f"INSERT INTO {table} VALUES (2, 'fir') ON CONFLICT (id) DO UPDATE SET body = excluded.body"
    assert sql.value(f"{upsert} RETURNING vec") == hashed(["fir"])[0].tolist()
    assert_filled(table, {1: "ash", 2: "fir", 3: "yew"})


def test_an_ingest_with_its_own_vectors_is_refused(sql: Sql, notes: Table) -> None:
    refused = failure(lambda: sql.ingest(notes.name, notes.open().to_table(), "append"))
    assert (refused.status, "vec" in refused.message) == ("INVALID_ARGUMENT", True), refused.message
    assert_filled(notes, START)


def test_it_may_be_renamed_and_dropped_and_then_its_text_may(sql: Sql, notes: Table) -> None:
    sql.execute(f"ALTER TABLE {notes} RENAME COLUMN vec TO meaning")
    sql.execute(f"INSERT INTO {notes} VALUES (4, 'yew')")
    assert_filled(notes, START | {4: "yew"})
    for column in ("meaning", "body"):
        sql.execute(f"ALTER TABLE {notes} DROP COLUMN {column}")
    assert notes.open().schema.names == ["id"]


@pytest.mark.parametrize(
    ("column", "word"),
    [
        ("FLOAT[8] AS (embed('nothing', body))", "nothing"),
        ("FLOAT[9] AS (embed('small', body))", "8"),
        ("TEXT AS (embed('small', body))", "FLOAT[8]"),
        ("FLOAT[8] AS (embed('small', nope))", "nope"),
        ("FLOAT[8] AS (embed('small', id))", "text"),
        ("FLOAT[8] AS (embed('small', upper(body)))", "column"),
    ],
)
def test_a_bad_declaration_makes_no_table(lake: Lake, sql: Sql, column: str, word: str) -> None:
    table = lake.name()
    refused = sql.fails(f"CREATE TABLE {table} (id BIGINT, body TEXT, vec {column})")
    assert refused.name in ("ERR_INVALID_ARGUMENT", "ERR_NOT_SUPPORTED")
    assert word in refused.message
    assert not table.exists()


def test_create_table_as_fills_a_copy(lake: Lake, sql: Sql) -> None:
    source, copy = lake.table(pa.table({"id": list(START), "body": list(START.values())})), lake.name()
    sql.execute(f"CREATE TABLE {copy} {COLUMNS} AS SELECT id, body FROM {source}")
    sql.execute(f"INSERT INTO {copy} VALUES (4, 'yew')")
    assert_filled(copy, START | {4: "yew"})


def test_an_update_fills_what_pylance_wrote(sql: Sql, endpoint: Embeddings, notes: Table) -> None:
    notes.write(pa.table({"id": [4], "body": ["yew"]}))
    assert notes.rows()[-1] == (4, "yew", None)
    assert sql.execute(f"UPDATE {notes} SET body = body WHERE vec IS NULL") == 1
    assert_filled(notes, START | {4: "yew"})
    assert endpoint.texts() == ["yew"]


@pytest.mark.parametrize("write", ["insert", "update", "merge", "ingest", "create"])
def test_a_failed_call_commits_nothing(
    lake: Lake, sql: Sql, endpoint: Embeddings, notes: Table, write: str
) -> None:
    many = pa.table({"id": range(10, 30), "body": [f"note {id}" for id in range(20)]})
    sql.ingest(notes.name, many, "append")
    version, copy = notes.version, lake.name()
    statements = {
        "insert": f"INSERT INTO {notes} SELECT id, upper(body) FROM {notes}",
        "update": f"UPDATE {notes} SET body = upper(body)",
        "merge": f"MERGE INTO {notes} t USING {notes} s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET body = upper(s.body)",
        "create": f"CREATE TABLE {copy} {COLUMNS} AS SELECT id, upper(body) AS body FROM {notes}",
    }
    endpoint.refuse(500, skip=2)
    if write == "ingest":
        refused = failure(lambda: sql.ingest(notes.name, many, "append"))
    else:
        refused = sql.fails(statements[write])
    assert (refused.name, notes.version, copy.exists()) == ("ERR_MODEL", version, False)


def test_a_search_takes_text(ask: Asker, endpoint: Embeddings, notes: Table) -> None:
    vector = hashed(["old oak"])[0]
    got = ask(VECTOR, notes, query="old oak")
    assert endpoint.texts() == ["old oak"]
    assert ids(got) == nearest(notes.open().to_table(), vector)
    assert scores(got, "_distance")[3] == 0
    wanted = ask(HYBRID, notes, query="old oak", query_vector=vector)
    assert endpoint.texts() == ["old oak"]
    assert scores(ask(HYBRID, notes, query="old oak")) == scores(wanted)


def test_other_ways_to_give_the_text(server: Server, sql: Sql, notes: Table) -> None:
    wanted = nearest(notes.open().to_table(), hashed(["elm"])[0])
    assert ids(server.flight.search(VECTOR, encode({1: str(notes), 22: "elm"}))) == wanted
    for statement in (
        f"SELECT id FROM vector_search('{notes}', query => ?) ORDER BY _distance",
        f"SELECT id FROM vector_search('{notes}', query_vector => embed('small', ?)) ORDER BY _distance",
        f"SELECT id FROM {notes} ORDER BY vec <-> embed('small', ?) LIMIT 5",
    ):
        assert sql.column(statement, ["elm"]) == wanted, statement


def test_a_ticket_holds_its_vectors(lake: Lake, server: Server, endpoint: Embeddings, notes: Table) -> None:
    statements = [
        f"SELECT id FROM {call(VECTOR, notes, query='elm', top_k=1)}",
        f"SELECT id FROM {call(HYBRID, notes, query='elm', top_k=1)}",
        f"SELECT id FROM {notes} ORDER BY vec <=> embed('small', 'elm') LIMIT 1",
    ]
    tickets = [server.flight.ticket(statement) for statement in statements]
    endpoint.clear()
    for replica in (server, lake.serve({"models": {"small": endpoint.options()}})):
        assert [ids(replica.flight.get(ticket)) for ticket in tickets] == [[2]] * 3
    assert endpoint.requests() == []


def test_a_role_needs_the_model(lake: Lake, endpoint: Embeddings, notes: Table) -> None:
    roles = {
        "tables": {"read": [str(notes)], "write": [str(notes)]},
        "named": {"models": ["small"]},
        "any": {"models": ["*"]},
        "other": {"models": ["large"]},
    }
    models = {"small": endpoint.options(), "large": endpoint.options()}
    server = lake.serve({"auth": {"secret": SECRET, "roles": roles}, "models": models})
    statements = [
        "SELECT embed('small', 'oak')",
        f"SELECT embed('small', body) FROM {notes}",
        f"SELECT id FROM {call(VECTOR, notes, query='oak')}",
        f"SELECT id FROM {call(HYBRID, notes, query='oak')}",
        f"INSERT INTO {notes} VALUES (4, 'yew')",
        f"UPDATE {notes} SET body = 'ash' WHERE id = 1",
    ]
    denied = token("tables", "other")
    sql, flight = server.connect(token=denied), server.connect_flight(token=denied)
    refusals = [
        *map(sql.fails, statements),
        failure(lambda: sql.ingest(notes.name, pa.table({"id": [5], "body": ["fir"]}), "append")),
        flight.fails(lambda: flight.search(VECTOR, request(notes, query="oak"))),
    ]
    assert [refused.name for refused in refusals] == ["ERR_PERMISSION_DENIED"] * 8
    assert sql.execute(f"DELETE FROM {notes} WHERE id = 2") == 1
    assert flight.search(VECTOR, request(notes, query_vector=hashed(["oak"])[0])).num_rows == 2
    assert endpoint.requests() == []

    assert server.connect(token=token("any")).value(statements[0]) == hashed(["oak"])[0].tolist()
    allowed = server.connect(token=token("tables", "named"))
    for statement in statements:
        allowed.execute(statement)
    assert_filled(notes, {1: "ash", 3: "old oak", 4: "yew"})


def test_a_real_model_finds_by_meaning(lake: Lake) -> None:
    notes = {
        "boiling water for tea": "The kettle is on.",
        "a pet that barks": "Our dog chased the postman.",
        "financial markets": "Shares fell after the bank raised its rates.",
        "bad weather": "A storm brought heavy rain all night.",
    }
    table = lake.name()
    with Embeddings(MiniLm()) as endpoint:
        server = lake.serve({"models": {"mini": endpoint.options(dimensions=DIMENSION)}})
        server.sql.execute(f"CREATE TABLE {table} (body TEXT, vec FLOAT[384] AS (embed('mini', body)))")
        server.sql.ingest(table.name, pa.table({"body": list(notes.values())}), "append")
        ordered = f"SELECT body FROM {table} ORDER BY vec <=> embed('mini', ?) LIMIT 1"
        for query, body in notes.items():
            assert server.sql.value(ordered, [query]) == body
            for name, in_sql in ((VECTOR, False), (HYBRID, True)):
                assert Asker(server, in_sql)(name, table, query=query, top_k=1)["body"].to_pylist() == [body]
