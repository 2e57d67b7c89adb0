"""Settings travel with the client: in its token, its cookies or its headers."""

import pytest

from harness.client import Sql, failure
from harness.flight_sql import decode, encode, statement

OPTION = "adbc.flight.sql.session.option."
AT_SIX_PAST = "SELECT max(row_id) FROM default.time_travel FOR TIME AS OF '2026-09-19 15:06:08'"


@pytest.fixture(scope="module")
def replica(serve_module, sample_warehouse):
    return serve_module(sample_warehouse)


def variables(session: Sql) -> dict[str, str]:
    return dict(session.rows("SHOW VARIABLES"))


def test_defaults(sql):
    assert variables(sql) == {
        "partitions": "0",
        "use_rewrites": "true",
        "catalog": "lance",
        "schema": "default",
        "time_zone": "UTC",
        "query_timeout": "3600",
        "change_visible_timeout_ms": "10000",
        "use_scalar_index": "true",
    }


def test_a_setting_stays_in_its_session(sql, sample):
    sql.execute("USE sales")
    sql.execute("SET time_zone = '+02:00'")
    assert (sql.value("SELECT count(*) FROM orders"), sql.value(AT_SIX_PAST)) == (4, 3)
    assert sample.connect().value(AT_SIX_PAST) == 9


def test_a_set_holds_although_its_result_is_never_fetched(sql):
    with sql.connection.cursor() as cursor:
        cursor.execute("SET time_zone = '+02:00'")
    assert sql.value(AT_SIX_PAST) == 3


def test_a_set_that_adbc_would_lose_is_refused_with_advice(sql):
    """The driver ignores the response headers of an update."""
    with sql.connection.cursor() as cursor:
        assert "execute" in failure(lambda: cursor.executescript("SET time_zone = '+02:00'")).message


def test_a_set_takes_a_parameter(sql):
    sql.execute("SET time_zone = ?", ["+02:00"])
    assert sql.value(AT_SIX_PAST) == 3


def test_adbc_session_options(sql):
    connection = sql.connection
    assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == ("lance", "default")
    connection.adbc_current_db_schema = "sales"
    connection.adbc_connection.set_options(**{OPTION + "time_zone": "+02:00", OPTION + "query_timeout": 9})
    assert connection.adbc_current_db_schema == "sales"
    assert (sql.value("SELECT count(*) FROM orders"), sql.value(AT_SIX_PAST)) == (4, 3)
    assert variables(sql)["query_timeout"] == "9"
    connection.adbc_connection.set_options(**{"adbc.flight.sql.session.optionerase.time_zone": ""})
    assert sql.value(AT_SIX_PAST) == 9


@pytest.mark.parametrize("option", ["adbc_current_catalog", "adbc_current_db_schema"])
def test_a_missing_catalog_or_schema_is_not_found(sql, option):
    assert failure(lambda: setattr(sql.connection, option, "nothing")).status == "NOT_FOUND"
    assert sql.value("SELECT count(*) FROM people") == 6


def test_each_bad_session_option_gets_its_own_reason(sample):
    options = {"colour": {1: "red"}, "time_zone": {1: "Mars/Base"}, "use_scalar_index": {2: 0}}
    request = encode({1: [{1: name, 2: value} for name, value in options.items()]})
    [reply] = sample.flight.action("SetSessionOptions", request)
    errors = {entry[1][0]: decode(entry[2][0])[1] for entry in map(decode, decode(reply)[1])}
    assert errors == {b"colour": [1], b"time_zone": [2]}


@pytest.mark.parametrize("given", ["authorization", "set-cookie"])
def test_a_setting_holds_on_another_replica(sample, replica, given):
    client = sample.connect_flight()
    client.info(statement("SET time_zone = '+02:00'"))
    value = client.received[given]
    headers = {"cookie": value.split(";")[0]} if given == "set-cookie" else {given: value}
    assert replica.connect(headers=headers).value(AT_SIX_PAST) == 3


def test_adbc_with_cookies_on(sample):
    session = sample.connect(options={"adbc.flight.sql.rpc.with_cookie_middleware": "true"})
    for zone, last in [("+02:00", 3), ("UTC", 9)]:
        session.execute(f"SET time_zone = '{zone}'")
        assert session.value(AT_SIX_PAST) == last


def test_headers(sample):
    client = sample.connect_flight(headers={"catalog": "lance", "schema": "sales", "time-zone": "+02:00"})
    assert client.get("SELECT * FROM orders").num_rows == 4
    assert client.get(AT_SIX_PAST).column(0).to_pylist() == [3]
    wrong = sample.connect_flight(headers={"time-zone": "Mars/Base"})
    assert "Mars/Base" in failure(lambda: wrong.get("SELECT 1")).message


def test_a_set_that_a_header_would_overrule_is_refused(sample):
    session = sample.connect(headers={"schema": "sales"})
    assert "header" in session.fails("USE sales.eu").message
    assert session.column("SHOW TABLES") == ["orders"]


@pytest.mark.parametrize("text", ["SET time_zone = '+02:00'", "USE sales"])
def test_a_set_in_plain_sql_is_refused_with_advice(sample, text):
    assert "header" in failure(lambda: sample.flight.query(text)).message
    assert "header" in failure(lambda: sample.flight.get(text)).message


def test_closing_a_session(sample):
    assert [decode(reply)[1] for reply in sample.flight.action("CloseSession")] == [[1]]
