"""A view is in every listing, and shows only to those who have a grant on its name."""

import lance
import pyarrow as pa
import pytest

from harness.client import failure
from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.flight_sql import command
from harness.lake import pairs, tuples

QUERY = "SELECT id, v * 2 AS twice FROM orders WHERE id > 1"
ROLES = ADMIN_ROLE | {
    "view": {"read": ["lance.default.big"]},
    "table": {"read": ["lance.default.orders"]},
    "maker": {"alter": ["lance.default.mine*"]},
    "mine": {"read": ["lance.default.mine*"]},
}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    lance.write_dataset(pairs([1, 2]), warehouse / "orders.lance")
    server = serve_module(warehouse, config={"auth": {"secret": SECRET, "roles": ROLES}})
    server.connect(token=token("admin")).execute(f"CREATE VIEW big (n) AS {QUERY}")
    return server


@pytest.fixture(scope="module")
def sql(server):
    return server.connect(token=token("view", "table"))


@pytest.fixture(scope="module")
def client(server):
    return server.connect_flight(token=token("view", "table"))


def test_show_and_describe(sql):
    assert sql.column("SHOW TABLES") == ["big", "orders"]
    assert sql.column("SHOW VIEWS") == ["big"]
    assert [row[:2] for row in sql.rows("DESCRIBE big")] == [("n", "BIGINT"), ("twice", "BIGINT")]


def test_information_schema(sql):
    here = "WHERE table_schema = 'default' ORDER BY ALL"
    assert sql.rows(f"SELECT table_name, table_type FROM information_schema.tables {here}") == [
        ("big", "VIEW"),
        ("orders", "BASE TABLE"),
    ]
    assert sql.rows(f"SELECT table_name, view_definition FROM information_schema.views {here}") == [
        ("big", QUERY)
    ]
    assert sql.rows(
        f"SELECT table_name, ordinal_position, column_name FROM information_schema.columns {here}"
    ) == [
        ("big", 1, "n"),
        ("big", 2, "twice"),
        ("orders", 1, "id"),
        ("orders", 2, "v"),
    ]


@pytest.mark.parametrize(
    ("types", "listed"),
    [([], {"big": "VIEW", "orders": "TABLE"}), (["VIEW"], {"big": "VIEW"}), (["TABLE"], {"orders": "TABLE"})],
)
def test_get_tables(client, types, listed):
    found = client.query(command("CommandGetTables", {2: "default", 4: types}))
    assert dict(tuples(found.select(["table_name", "table_type"]))) == listed


def test_a_driver_gets_its_type_and_its_columns(sql, client):
    assert {"TABLE", "VIEW"} <= set(sql.connection.adbc_get_table_types())
    [row] = client.query(command("CommandGetTables", {3: "big", 5: 1})).to_pylist()
    assert pa.ipc.read_schema(pa.py_buffer(row["table_schema"])).names == ["n", "twice"]
    assert sql.connection.adbc_get_table_schema("big").names == ["n", "twice"]
    assert client.query(command("CommandGetPrimaryKeys", {3: "big"})).num_rows == 0


def test_list_flights(client):
    flights = {info.descriptor.path[-1]: info for info in client.client.list_flights(options=client.options)}
    assert set(flights) == {b"big", b"orders"}
    info = client.client.get_flight_info(flights[b"big"].descriptor, client.options)
    assert tuples(client.get(info.endpoints[0].ticket.ticket)) == [(2, 40)]


def test_show_create_makes_it_again(server):
    admin = server.connect(token=token("admin"))
    admin.execute('CREATE VIEW "mine, ""odd""" ("A b") AS SELECT \'it\'\'s\' -- a remark')
    [shown] = admin.dicts('SHOW CREATE VIEW "mine, ""odd"""')
    assert list(shown) == ["name", "statement"]
    admin.execute('DROP VIEW "mine, ""odd"""')
    admin.execute(shown["statement"])
    assert admin.dicts('FROM "mine, ""odd"""') == [{"A b": "it's"}]


def test_reading_needs_the_view_and_all_that_it_reads(server, sql):
    assert sql.rows("FROM big") == [(2, 40)]
    for role in ("view", "table"):
        for statement in ("FROM big", "DESCRIBE big", "EXPLAIN FROM big"):
            assert server.connect(token=token(role)).fails(statement).status == "NOT_FOUND"


def test_a_view_without_a_grant_is_in_no_listing(server):
    sql, client = server.connect(token=token("table")), server.connect_flight(token=token("table"))
    listings = [
        "SHOW TABLES",
        "SHOW VIEWS",
        *(f"FROM information_schema.{n}" for n in ("tables", "columns", "views")),
    ]
    seen = [sql.rows(text) for text in listings] + tuples(client.query(command("CommandGetTables")))
    seen += [info.descriptor.path for info in client.client.list_flights(options=client.options)]
    assert "big'" not in str(seen) + sql.fails("FROM bigg").message
    assert sql.fails("SHOW CREATE VIEW big").status == "NOT_FOUND"


def test_a_ticket_is_checked_for_both_grants(server, client):
    ticket = client.ticket("FROM big")
    for role in ("view", "table"):
        other = server.connect_flight(token=token(role))
        assert failure(lambda other=other: other.get(ticket)).status in ("NOT_FOUND", "PERMISSION_DENIED")
    assert tuples(client.get(ticket)) == [(2, 40)]


def test_making_one_needs_alter_and_a_query_that_the_maker_may_run(server):
    def as_(*roles):
        return server.connect(token=token(*roles))

    create = "CREATE VIEW mine AS SELECT id FROM orders"
    assert as_("mine", "table").fails(create).status == "PERMISSION_DENIED"
    assert as_("maker").fails(create).name == "ERR_TABLE_NOT_FOUND"
    as_("maker", "table").execute(create)
    assert as_("maker", "table").fails("FROM mine").status == "PERMISSION_DENIED"
    for statement in (
        "DROP VIEW mine",
        "COMMENT ON VIEW mine IS 'x'",
        "CREATE OR REPLACE VIEW mine AS SELECT 1",
    ):
        assert as_("mine", "table").fails(statement).status == "PERMISSION_DENIED"
    as_("maker").execute("DROP VIEW mine")
