"""No name, path or statement reaches a file outside the warehouse, even an admin's."""

import shutil

import lance
import pytest

from harness.client import failure
from harness.credentials import token
from harness.proxy import Proxy, Response
from suites.security.world import ROWS

# Each would lead from the warehouse to its sibling `outside`, if it were taken as a path.
ESCAPES = [
    "../outside/x",
    "..%2Foutside%2Fx",
    "%2e%2e/outside/x",
    "..\\outside\\x",
    "{outside}/x",
    "..",
    "x\n",
]
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "PERMISSION_DENIED", "UNIMPLEMENTED", "FAILED_PRECONDITION"}


@pytest.fixture(scope="module")
def outside(warehouse):
    folder = warehouse.parent / "outside"
    lance.write_dataset(ROWS, folder / "x.lance")
    (folder / "x.csv").write_text("id\n1\n")
    shutil.copytree(folder, warehouse.parent / "warehouse-2")
    (warehouse / "link.lance").symlink_to(folder / "x.lance")
    (warehouse / "linked").symlink_to(folder)
    return folder


@pytest.fixture(autouse=True)
def nothing_changes_outside(warehouse, outside):
    def files():
        return {path for path in warehouse.parent.rglob("*") if not path.is_relative_to(warehouse)}

    before = files()
    yield
    assert files() == before


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT * FROM "{n}"',
        'SELECT * FROM "{n}".x',
        "SELECT * FROM lance_versions('\"{n}\"')",
        'SELECT * FROM notes@tag("{n}")',
        'SELECT * FROM notes@branch("../../{n}")',
        'CREATE TABLE "{n}" (id BIGINT)',
        'CREATE DATABASE "{n}"',
        'ALTER TABLE notes CREATE TAG "../../../{n}"',
        'ALTER TABLE notes CREATE BRANCH "../../{n}"',
        'INSERT INTO "{n}" SELECT * FROM notes',
        'DROP TABLE "{n}"',
        'DROP DATABASE "{n}" CASCADE',
    ],
)
def test_a_name_is_never_a_path(admin, outside, sql):
    for name in ESCAPES:
        assert admin.fails(sql.format(n=name.format(outside=outside))).status in REFUSALS


def test_names_outside_sql_are_never_paths(server, admin, outside):
    for name in (name.format(outside=outside) for name in ESCAPES):
        assert failure(lambda name=name: admin.ingest(name, ROWS, "create_append")).status in REFUSALS
    for schema in ("../outside", str(outside), "linked"):
        sql = server.connect(token=token("admin"), headers={"schema": schema})
        assert sql.fails("SELECT * FROM x").status in REFUSALS
        assert failure(lambda s=schema: admin.ingest("y", ROWS, db_schema_name=s)).status in REFUSALS


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM link",
        "SELECT * FROM linked.x",
        "TRUNCATE link",
        "CREATE OR REPLACE TABLE link (id BIGINT)",
        "CREATE TABLE linked.y (id BIGINT)",
        "CREATE DATABASE linked.deeper",
        "DROP TABLE linked.x",
    ],
)
def test_a_symbolic_link_leads_nowhere(admin, sql):
    assert admin.fails(sql).status in REFUSALS | {"ALREADY_EXISTS"}


@pytest.mark.parametrize(
    "folder",
    [
        "{o}",
        "file://{o}",
        "{w}/../outside",
        "file://{w}/%2e%2e/outside",
        "file://{w}/..%2Foutside",
        "{w}-2",
        "{w}/linked",
        "{w}/missing/../../outside",
        "../outside",
    ],
)
def test_a_location_must_be_allowed(admin, warehouse, outside, folder):
    folder = folder.format(o=outside, w=warehouse)
    there, missing = (
        admin.fails(f'SELECT * FROM local("file_path"="{folder}/{name}.lance", "format"="lance")')
        for name in "xy"
    )
    assert there.status == missing.status
    assert there.status in REFUSALS
    properties = f'"type"="lance", "lance.catalog.type"="filesystem", "warehouse"="{folder}"'
    assert admin.fails(f"CREATE CATALOG c PROPERTIES ({properties})").status in REFUSALS


def test_allowed_locations_widen_and_narrow(serve, warehouse, outside):
    sql = serve(warehouse, config={"allowed_locations": [outside]}).sql
    read = 'SELECT count(*) FROM local("file_path"="{}.lance", "format"="lance")'
    assert sql.value(read.format(outside / "x")) == sql.value("SELECT count(*) FROM notes") == 3
    assert sql.fails(read.format(warehouse / "notes")).status == "PERMISSION_DENIED"


def test_an_address_in_sql_is_not_called_unless_listed(admin):
    with Proxy("") as mock:
        mock.on().handle(lambda *_: Response(404))
        keys = f'"s3.endpoint"="{mock.endpoint}", "s3.region"="r", "s3.access_key"="a", "s3.secret_key"="s"'
        rest = f'"type"="lance", "lance.catalog.type"="rest", "lance.rest.uri"="{mock.endpoint}"'
        for sql in (
            f'SELECT * FROM s3("uri"="s3://b/x.lance", "format"="lance", {keys})',
            f"CREATE CATALOG c PROPERTIES ({rest})",
        ):
            assert admin.fails(sql).status == "PERMISSION_DENIED"
        assert mock.requests() == []


@pytest.mark.parametrize(
    "sql",
    [
        "COPY notes TO '{o}/copy.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{o}/copy.csv'",
        "CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{o}/x.csv'",
        "SELECT * FROM '{o}/x.csv'",
        "SELECT * FROM read_csv('{o}/x.csv')",
        "SELECT 1 AS one INTO made",
        "CREATE VIEW v AS SELECT * FROM '{o}/x.csv'",
        "CREATE FUNCTION f() RETURNS INT RETURN 1",
        "PREPARE p AS SELECT * FROM vault",
        "SET datafusion.runtime.temp_directory = '{o}'",
        "SET datafusion.execution.batch_size = 1",
        "SELECT * FROM information_schema.df_settings",
    ],
)
def test_the_engines_own_doors_are_shut(admin, outside, sql):
    assert admin.fails(sql.format(o=outside)).status in REFUSALS


def test_a_ticket_is_no_way_out(server, warehouse, outside):
    client = server.connect_flight(token=token("admin"))
    # Names of one length, so that the ticket stays well-formed.
    shutil.copytree(outside / "x.lance", warehouse / "twelve_bytes.lance")
    (warehouse / "a_link_to_it.lance").symlink_to(outside / "x.lance")
    ticket = client.ticket('SELECT * FROM "twelve_bytes"')
    for name in (b"../outside/x", b"a_link_to_it"):
        forged = ticket.replace(b"twelve_bytes", name)
        assert forged != ticket
        assert failure(lambda forged=forged: client.get(forged)).status in REFUSALS


def test_a_ticket_never_writes(server, warehouse):
    client = server.connect_flight(token=token("admin"))
    read, write = b"SELECT * FROM notes", b"DELETE   FROM notes"
    for ticket in (write, b"EXPLAIN ANALYZE " + write, client.ticket(read).replace(read, write)):
        assert failure(lambda ticket=ticket: client.get(ticket)).status in REFUSALS
    assert lance.dataset(warehouse / "notes.lance").count_rows() == 3


def test_a_pin_cannot_stand_for_another_table(server):
    client = server.connect_flight(token=token("reader"))
    hidden = server.connect_flight(token=token("admin")).ticket("SELECT * FROM vault")
    forged = hidden.replace(b"FROM vault", b"FROM notes")
    assert forged != hidden
    assert failure(lambda: client.get(forged)).status in REFUSALS
