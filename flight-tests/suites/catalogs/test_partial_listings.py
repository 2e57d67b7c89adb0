"""A namespace that cannot be listed hides only itself, and tables may be listed by their full ids."""

import re

import pytest

from harness.flight_sql import command
from harness.lake import pairs
from harness.namespace import Namespace
from harness.proxy import Response

TABLES = {"default": "top", "a": "middle", "a.b": "deep", "c": "side"}
EVERY_TABLE = {f"rest.{database}.{table}" for database, table in TABLES.items()} | {"lance.default.near"}
REFUSALS = {
    400: Response.of_json({"error": "expected a namespace of two levels", "code": 13}, 400),
    403: Response.of_json({"error": "forbidden", "code": 15}, 403),
}
IDS = {"default": "[$]", "a": "a", "a.b": "a[$]b"}


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    with Namespace(tmp_path_factory.mktemp("rest")) as namespace:
        for database, table in TABLES.items():
            if database != "default":
                namespace.create_namespace(database)
            namespace.write(f"{database}.{table}".removeprefix("default."), pairs([1]))
        yield namespace


@pytest.fixture(scope="module")
def server(serve_module, namespace, module_proxy, tmp_path_factory):
    catalogs = {"rest": namespace.catalog(module_proxy.endpoint)}
    server = serve_module(tmp_path_factory.mktemp("warehouse"), config={"catalogs": catalogs})
    server.sql.ingest("near", pairs([1]))
    return server


def refuse(proxy, path, status):
    return proxy.on("GET", f"/namespace/{path}").handle(lambda *_: REFUSALS[status])


def dotted(result, columns):
    return {".".join(row.values()) for row in result.select(range(columns)).to_pylist()}


def objects(server):
    return {
        f"{catalog['catalog_name']}.{database['db_schema_name']}.{table['table_name']}"
        for catalog in server.sql.connection.adbc_get_objects().read_all().to_pylist()
        for database in catalog["catalog_db_schemas"]
        for table in database["db_schema_tables"]
    }


def flights(server):
    return {b".".join(info.descriptor.path).decode() for info in server.flight.client.list_flights()}


def information(server, view):
    found = server.sql.query(f"SELECT table_catalog, table_schema, table_name FROM information_schema.{view}")
    return {name for name in dotted(found, 3) if ".information_schema." not in name}


LISTINGS = {
    "GetTables": lambda server: dotted(server.flight.query(command("CommandGetTables")), 3),
    "GetTables with schemas": lambda server: dotted(
        server.flight.query(command("CommandGetTables", {5: 1})), 3
    ),
    "ListFlights": flights,
    "GetObjects": objects,
    "information_schema.tables": lambda server: information(server, "tables"),
    "information_schema.columns": lambda server: information(server, "columns"),
}


@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize(("database", "status"), [("default", 400), ("a", 403), ("a.b", 400)])
def test_tables_that_cannot_be_listed_hide_no_others(server, proxy, listing, database, status):
    refuse(proxy, f"{IDS[database]}/table/list", status)
    assert LISTINGS[listing](server) == EVERY_TABLE - {f"rest.{database}.{TABLES[database]}"}


@pytest.mark.parametrize("status", REFUSALS)
def test_one_catalogs_listing_leaves_out_what_is_refused(server, proxy, status):
    refuse(proxy, "a/table/list", status)
    found = dotted(server.flight.query(command("CommandGetTables", {1: "rest"})), 3)
    assert found == {"rest.default.top", "rest.a.b.deep", "rest.c.side"}


@pytest.mark.parametrize("status", REFUSALS)
@pytest.mark.parametrize(("database", "hidden"), [("a", {"a.b"}), ("a.b", set())])
def test_children_that_cannot_be_listed_hide_no_others(server, proxy, database, hidden, status):
    refuse(proxy, f"{IDS[database]}/list", status)
    databases = {f"rest.{name}" for name in TABLES.keys() - hidden}
    everywhere = databases | {"lance.default"}
    assert dotted(server.flight.query(command("CommandGetDbSchemas")), 2) == everywhere
    assert dotted(server.flight.query(command("CommandGetDbSchemas", {1: "rest"})), 2) == databases
    schemata = server.sql.query("SELECT catalog_name, schema_name FROM information_schema.schemata")
    assert everywhere <= dotted(schemata, 2)
    assert flights(server) == EVERY_TABLE - {f"rest.{name}.{TABLES[name]}" for name in hidden}


@pytest.mark.parametrize("status", REFUSALS)
def test_a_catalog_that_refuses_every_listing_hides_no_other(server, proxy, status):
    refuse(proxy, "", status)
    assert "lance.default" in dotted(server.flight.query(command("CommandGetDbSchemas")), 2)
    assert {name: listing(server) for name, listing in LISTINGS.items()} == {
        name: {"lance.default.near"} for name in LISTINGS
    }
    assert server.sql.fails("SHOW DATABASES FROM rest").name


@pytest.mark.parametrize(
    ("status", "name"), [(400, "ERR_INVALID_ARGUMENT"), (403, "ERR_STORAGE_ACCESS_DENIED")]
)
def test_naming_the_namespace_gives_its_error(server, proxy, status, name):
    refuse(proxy, "a/table/list", status)
    assert server.sql.fails("SHOW TABLES FROM rest.a").name == name
    named = command("CommandGetTables", {1: "rest", 2: "a"})
    assert server.flight.fails(lambda: server.flight.query(named)).name == name
    assert server.sql.column("SELECT id FROM rest.a.middle") == [1]


@pytest.mark.parametrize(
    ("keys", "database"), [({}, "a.b"), ({"parent": "a"}, "b"), ({"delimiter": "~"}, "a.b")], ids=str
)
def test_tables_that_are_listed_by_their_full_ids_open(serve, namespace, proxy, keys, database):
    delimiter = keys.get("delimiter", "$")
    listed = {"tables": [delimiter.join(["a", "b", "deep"])]}
    proxy.on("GET", f"/namespace/a{re.escape(delimiter)}b/table/list").rewrite(lambda _: listed)
    sql = serve(config={"catalogs": {"rest": namespace.catalog(proxy.endpoint, **keys)}}).sql
    assert sql.column(f"SHOW TABLES FROM `{database}`") == ["deep"]
    assert sql.column(f"SELECT id FROM `{database}`.DEEP") == [1]
    columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 'deep' ORDER BY 1"
    assert sql.column(columns) == ["id", "v"]
