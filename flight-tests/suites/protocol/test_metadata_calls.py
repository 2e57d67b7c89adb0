"""Flight SQL's metadata commands, with the schemas and SqlInfo members that drivers insist on."""

import pyarrow as pa
import pytest

from harness.flight_sql import command
from harness.lake import tuples

KEY_COLUMNS = [
    f"{side}_{part}_name" for side in ("pk", "fk") for part in ("catalog", "db_schema", "table", "column")
]
# The member of SqlInfo's union that JDBC casts each key to.
MEMBERS = {
    "string_value": [0, 1, 2, 504, 513, 514, 529, 530, 531],
    "bool_value": [
        *(3, 4, 5, 515, 516, 523, 524, 527, 532, 536, 537, 539, 556, 563, 565, 566),
        *range(518, 522),
        *range(572, 577),
    ],
    "int32_bitmask": [8, 522, 525, 526, 528, 533, 534, 535, 538, 540, 564, 567],
    "bigint_value": [*range(541, 556), *range(557, 563)],
    "string_list": [*range(508, 513)],
    "int32_to_int32_list_map": [517],
}


@pytest.fixture
def ask(sample):
    def ask(name, fields=None):
        info = sample.flight.info(command(name, fields))
        result = sample.flight.get(info.endpoints[0].ticket.ticket)
        assert result.schema == info.schema
        return result

    return ask


def test_catalogs_and_table_types(ask):
    assert ask("CommandGetCatalogs").to_pydict() == {"catalog_name": ["lance"]}
    assert "TABLE" in ask("CommandGetTableTypes")["table_type"].to_pylist()


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({1: "lance", 2: "s%"}, ["sales", "sales.eu"]),
        ({2: "sale_"}, ["sales"]),
        ({2: "s.les"}, []),
        ({1: "nowhere"}, []),
    ],
)
def test_schemas(ask, fields, names):
    assert tuples(ask("CommandGetDbSchemas", fields)) == [("lance", name) for name in names]


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({2: "sales%"}, ["orders", "vat"]),
        ({1: "lance", 2: "default", 3: "%e"}, ["MixedCase", "people"]),
        ({3: r"multi\_frag"}, ["multi_frag"]),
        ({3: r"peopl\_"}, []),
        ({3: "people", 4: ["VIEW"]}, []),
        ({3: "people", 4: ["VIEW", "TABLE"]}, ["people"]),
        ({3: "SELECT * FROM (x) WHERE '[' \\"}, []),
        ({1: "nowhere"}, []),
    ],
)
def test_tables(ask, fields, names):
    assert ask("CommandGetTables", fields)["table_name"].to_pylist() == names


def test_tables_with_their_schemas_for_jdbc(sample):
    client = sample.connect_flight(headers={"arrow-types": "jdbc"})
    [row] = client.query(command("CommandGetTables", {3: "time_travel", 5: 1})).to_pylist()
    schema = pa.ipc.read_schema(pa.py_buffer(row.pop("table_schema")))
    assert list(row.values()) == ["lance", "default", "time_travel", "TABLE"]
    assert schema.types == [pa.int32(), pa.string()]
    assert [field.metadata[b"ARROW:FLIGHT:SQL:TYPE_NAME"] for field in schema] == [b"INTEGER", b"VARCHAR"]


def test_primary_keys_are_empty(ask):
    result = ask("CommandGetPrimaryKeys", {3: "people"})
    names = ["catalog_name", "db_schema_name", "table_name", "column_name", "key_name", "key_sequence"]
    assert (result.column_names, result.num_rows) == (names, 0)


@pytest.mark.parametrize(
    "name", ["CommandGetImportedKeys", "CommandGetExportedKeys", "CommandGetCrossReference"]
)
def test_foreign_keys_are_empty(ask, name):
    result = ask(name, {3: "people"})
    names = [*KEY_COLUMNS, "key_sequence", "fk_key_name", "pk_key_name", "update_rule", "delete_rule"]
    assert (result.column_names, result.num_rows) == (names, 0)


def test_every_type_that_is_listed_can_be_cast_to(ask, sql):
    names = ask("CommandGetXdbcTypeInfo")["type_name"].to_pylist()
    assert {"BIGINT", "VARCHAR", "TIMESTAMP"} <= set(names)
    casts = ", ".join(f"CAST(NULL AS {name}) AS c{number}" for number, name in enumerate(names))
    assert sql.rows(f"SELECT {casts}") == [(None,) * len(names)]
    assert ask("CommandGetXdbcTypeInfo", {1: -5})["type_name"].to_pylist() == ["BIGINT"]


def test_sql_info_has_every_key_that_jdbc_reads_in_the_right_member(ask):
    result = ask("CommandGetSqlInfo")
    values = result["value"].combine_chunks()
    assert values.type.mode == "dense"
    members = [values.type[code].name for code in values.type_codes.to_pylist()]
    found = dict(zip(result["info_name"].to_pylist(), members, strict=True))
    wanted = {key: member for member, keys in MEMBERS.items() for key in keys}
    assert {key: found.get(key) for key in wanted} == wanted


def test_sql_info_gives_only_the_keys_that_were_asked_for(ask):
    answer = dict(tuples(ask("CommandGetSqlInfo", {1: [0, 3, 8, 504, 9999]})))
    assert answer == {0: "lancegate", 3: False, 8: 0, 504: '"'}
