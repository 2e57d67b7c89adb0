"""ADBC, pandas, polars and pyarrow.flight, each used as its own manual says."""

import time

import lance
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.flight as flight
import pytest

from harness.client import failure
from harness.flight_sql import command, statement

EVERYONE = "SELECT * FROM people ORDER BY id"


@pytest.fixture(scope="module")
def people(sample_warehouse):
    return lance.dataset(sample_warehouse / "people.lance").to_table()


def test_adbc_reads_what_pylance_reads(sql, people):
    assert sql.query(EVERYONE).equals(people)


def test_the_db_api_describes_and_fetches(sql):
    with sql.connection.cursor() as cursor:
        cursor.execute("SELECT ID, NAME FROM people WHERE id < 4 ORDER BY id")
        assert [column[:2] for column in cursor.description] == [("id", pa.int64()), ("name", pa.string())]
        assert cursor.fetchone() == (1, "Ada")
        assert cursor.fetchall() == [(2, "Bo"), (3, "Cy")]


def test_results_keep_the_stored_spelling(sql):
    assert sql.query("SELECT userid, `Order Total` FROM mixedcase").column_names == ["UserId", "Order Total"]
    assert sql.query("SELECT USERID AS Who FROM mixedcase").column_names == ["Who"]
    assert sql.query("SELECT count(*) FROM people").column_names == ["count(*)"]


def test_a_join_may_return_one_name_twice(sql):
    assert sql.query("SELECT * FROM sales.eu.vat a, sales.eu.vat b").column_names == ["city", "percent"] * 2


def test_adbc_gets_a_schema_without_running_the_statement(sql, people):
    with sql.connection.cursor() as cursor:
        assert cursor.adbc_execute_schema(EVERYONE) == people.schema
        assert cursor.adbc_execute_schema("SELECT id / 0 AS x FROM people").types == [pa.int64()]
    assert (
        sql.connection.adbc_get_table_schema("people", db_schema_filter="default").types
        == people.schema.types
    )


def test_adbc_reads_partitions_on_another_connection(sql, sample, people):
    with sql.connection.cursor() as cursor:
        [partition], schema = cursor.adbc_execute_partitions(EVERYONE)
    with sample.connect().connection.cursor() as cursor:
        cursor.adbc_read_partition(partition)
        assert cursor.fetch_arrow_table().equals(people)
    assert schema == people.schema


def test_adbc_lists_objects(sql):
    [catalog] = sql.connection.adbc_get_objects(db_schema_filter="sales%").read_all().to_pylist()
    columns = {
        (database["db_schema_name"], table["table_name"]): [c["column_name"] for c in table["table_columns"]]
        for database in catalog["catalog_db_schemas"]
        for table in database["db_schema_tables"]
    }
    assert catalog["catalog_name"] == "lance"
    assert columns == {
        ("sales", "orders"): ["order_id", "person_id", "amount"],
        ("sales.eu", "vat"): ["city", "percent"],
    }
    assert "TABLE" in sql.connection.adbc_get_table_types()
    assert sql.connection.adbc_get_info()["vendor_name"] == "lancegate"


def test_adbc_lists_the_types_of_columns(sql):
    objects = sql.connection.adbc_get_objects(db_schema_filter="default", table_name_filter="nested")
    [table] = objects.read_all().to_pylist()[0]["catalog_db_schemas"][0]["db_schema_tables"]
    listed = [(column["column_name"], column["xdbc_type_name"]) for column in table["table_columns"]]
    assert listed == [row[:2] for row in sql.rows("DESCRIBE nested")]


@pytest.mark.filterwarnings("error")
def test_pandas(sql, people):
    pd.testing.assert_frame_equal(pd.read_sql(EVERYONE, sql.connection), people.to_pandas())
    assert sorted(pd.read_sql("people", sql.connection)["id"]) == [1, 2, 3, 4, 5, 6]


def test_polars(sql, people):
    assert pl.read_database(EVERYONE, sql.connection).equals(pl.from_arrow(people))
    assert pl.concat(pl.read_database(EVERYONE, sql.connection, iter_batches=True)).height == 6
    options = {"parameters": [3]}
    one = pl.read_database("SELECT name FROM people WHERE id = ?", sql.connection, execute_options=options)
    assert one.item() == "Cy"


@pytest.mark.parametrize(
    "request_bytes", [EVERYONE.encode(), statement(EVERYONE)], ids=["plain", "flight_sql"]
)
def test_pyarrow_gets_the_advertised_schema_and_the_rows(sample, people, request_bytes):
    client = sample.flight
    descriptor = flight.FlightDescriptor.for_command(request_bytes)
    assert client.client.get_schema(descriptor).schema == client.info(request_bytes).schema == people.schema
    assert client.query(request_bytes).equals(people)


@pytest.mark.parametrize("start", ["", "\n", "\n\n  ", "\t", "-- é\n", "/* */"])
def test_pyarrow_sends_a_read_as_the_ticket(sample, people, start):
    assert sample.flight.get(start + EVERYONE).equals(people)
    assert sample.flight.query(start + EVERYONE).equals(people)


def test_list_flights_gives_each_table_as_a_flight(sample, people):
    client = sample.flight.client
    flights = {tuple(info.descriptor.path): info for info in client.list_flights()}
    assert (b"lance", b"sales.eu", b"vat") in flights
    info = client.get_flight_info(flights[b"lance", b"default", b"people"].descriptor)
    assert client.do_get(info.endpoints[0].ticket).read_all().sort_by("id").equals(people)


def test_list_actions_names_only_actions_that_exist(sample):
    actions = {action.type: action.description for action in sample.flight.client.list_actions()}
    assert {"CreatePreparedStatement", "SetSessionOptions", "vector_search"} <= set(actions)
    assert "BeginTransaction" not in actions
    assert all(actions.values())


@pytest.mark.parametrize("order", ["writes first", "writes late", "reads first"])
def test_a_handshake_needs_no_credentials_when_the_server_has_none(sample, order):
    class Anonymous(flight.ClientAuthHandler):
        def authenticate(self, outgoing, incoming):
            self.token = incoming.read() if order == "reads first" else None
            if order != "writes first":
                time.sleep(0.2)
            outgoing.write(b"")
            if self.token is None:
                self.token = incoming.read()

        def get_token(self):
            return self.token

    client = sample.connect_flight()
    client.client.authenticate(Anonymous(), flight.FlightCallOptions(timeout=20))
    assert client.get("SELECT 1").num_rows == 1


def test_what_is_not_offered_is_unimplemented(sample):
    client = sample.flight
    calls = [
        lambda: client.action("BeginTransaction", command("ActionBeginTransactionRequest")),
        lambda: client.info(command("CommandStatementSubstraitPlan")),
    ]
    assert [client.fails(call).name for call in calls] == ["ERR_NOT_SUPPORTED"] * 2
    assert "vector_search" in failure(lambda: client.action("vector_serch")).message
