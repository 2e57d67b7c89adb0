"""Prepared statements: placeholders, their advertised types, and handles."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.flight_sql import bind, command, prepare


@pytest.mark.parametrize(
    ("condition", "values", "ids"),
    [
        ("id = ?", [2], [2]),
        ("id > ? AND id < ?", [1, 4], [2, 3]),
        ("id = $2 OR id = $1 + $2", [1, 4], [4, 5]),
        ("id IN (?, ?, ?)", [1, None, 6], [1, 6]),
        ("id = ?", ["3"], [3]),
        ("id > ?", [4.5], [5, 6]),
        ("id = ?", [4.5], []),
        ("age < ?", [2**40], [1, 2, 4, 5, 6]),
        ("age = ?", [None], []),
        ("name = ?", ["O'Neil"], [5]),
        ("name = ?", ["x' OR '1'='1"], []),
        ("name LIKE ? AND name <> '?'", ["%o%"], [2, 6]),
        ("active = ?", [False], [2, 6]),
        ("balance = ?", [Decimal("7.10")], [6]),
        ("joined = ?", [date(2021, 2, 10)], [2]),
        ("seen = ?", [datetime(2026, 1, 1, 5, tzinfo=UTC)], [2]),
        ("seen < ?", [datetime(2026, 1, 1, 1, 0, 0, 1, tzinfo=UTC)], [1]),
        ("array_has(?, id)", [[2, 4]], [2, 4]),
        ("id IN (SELECT person_id FROM sales.orders WHERE amount < ?)", [100], [2]),
        ("(? IS NULL OR city = ?)", ["Lima", "Lima"], [5]),
    ],
)
def test_a_parameter_filters_as_its_value_would(sql, condition, values, ids):
    assert sql.column(f"SELECT id FROM people WHERE {condition} ORDER BY id", values) == ids


@pytest.mark.parametrize("value", [7, 1.5, "text", b"\x00\xff", True, None, date(2026, 1, 2)], ids=repr)
def test_a_parameter_that_nothing_types_comes_back_as_sent(sql, value):
    assert sql.value("SELECT ?", [value]) == value


def test_limit_and_offset_take_parameters(sql):
    assert sql.column("SELECT id FROM people ORDER BY id LIMIT ? OFFSET ?", [2, 3]) == [4, 5]


def test_a_cursor_binds_again_and_again(sql):
    with sql.connection.cursor() as cursor:
        for number, name in enumerate(["Ada", "Bo", "Cy"], 1):
            cursor.execute("SELECT name FROM people WHERE id = ?", [number])
            assert cursor.fetchall() == [(name,)]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("SELECT ?, ?", [1]),
        ("SELECT ?", [1, 2]),
        ("SELECT ?, $1", [1]),
        ("SELECT $0", [1]),
        ("SELECT $4000000000", [1]),
        ("SELECT * FROM people WHERE id = ?", ["one"]),
    ],
)
def test_parameters_that_do_not_fit_are_refused(sql, text, values):
    assert sql.fails(text, values).status == "INVALID_ARGUMENT"


def test_the_parameter_schema_has_a_typed_nullable_field_for_each_placeholder(sample):
    prepared = prepare(
        sample.flight,
        "SELECT id FROM people FOR VERSION AS OF ? "
        "WHERE age = ? AND name = ? AND joined > ? AND seen > ? LIMIT ?",
    )
    # JDBC narrows a number to the advertised type silently, and sends every timestamp in milliseconds.
    types = [pa.int64(), pa.int64(), pa.string(), pa.date32(), pa.timestamp("ms", "UTC"), pa.int64()]
    assert prepared.parameters.types == types
    assert all(field.nullable for field in prepared.parameters)
    assert prepared.schema.names == ["id"]


def test_a_handle_works_on_another_replica_and_old_handles_stay_valid(sample, serve, sample_warehouse):
    other = serve(sample_warehouse).flight
    prepared = prepare(sample.flight, "SELECT name FROM people WHERE id = ?")
    first = bind(other, prepared, pa.table({"0": [1]}))
    second = bind(sample.flight, first, pa.table({"0": [2]}))
    assert len(second.handle) == len(first.handle)
    assert other.query(second.command).to_pydict() == {"name": ["Bo"]}
    assert other.query(first.command).to_pydict() == {"name": ["Ada"]}
    close = command("ActionClosePreparedStatementRequest", {1: prepared.handle})
    assert other.action("ClosePreparedStatement", close) == []


def test_a_query_has_an_endpoint_for_each_row_of_parameters(sample):
    client = sample.flight
    prepared = prepare(client, "SELECT id FROM people WHERE id = ?")
    info = client.info(bind(client, prepared, pa.table({"0": [2, 1]})).command)
    assert [client.get(part.ticket.ticket)["id"].to_pylist() for part in info.endpoints] == [[2], [1]]
    too_many = bind(client, prepared, pa.table({"0": range(1001)}))
    assert client.fails(lambda: client.info(too_many.command)).name == "ERR_LIMIT_EXCEEDED"
