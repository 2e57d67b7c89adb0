"""The audit log says who did what, and no log or error holds a secret."""

import base64

import lance
import pytest

from harness import logs
from harness.client import failure
from harness.credentials import SECRET, basic, token
from harness.flight_sql import prepare
from harness.minio import SECRET_KEY
from harness.rpc import Rpc
from suites.security import world


def test_a_read(server):
    sql = server.connect(token=token("reader", sub="rita"))
    sql.query("SELECT id FROM notes@tag(v1) WHERE body <> 'private words' AND id < 31337")
    line = logs.audit_of(server, user="rita", rows=3)
    assert line["outcome"] == "ok"
    assert "notes@tag" in line["statement"]
    assert "private" not in line["statement"] and "31337" not in line["statement"]
    assert "lance.default.notes:1" in line["pins"]
    assert line["query_id"] and line["kind"] and line["elapsed_ms"] >= 0


def test_a_write_an_ingest_and_a_search(server):
    server.connect(token=token("admin", sub="ingrid")).ingest("audited", world.ROWS)
    server.connect(token=token("admin", sub="walter")).execute("DELETE FROM audited WHERE id > 1")
    request = {"table": "notes", "query": "red kite", "top_k": 1}
    server.connect_flight(token=token("reader", sub="sara")).search("full_text_search", request)
    for user, rows, table in (("ingrid", 3, "audited"), ("walter", 2, "audited"), ("sara", 1, "notes")):
        line = logs.audit_of(server, user=user, rows=rows, outcome="ok")
        assert table in line["statement"] + line["pins"]
    assert "red kite" not in server.log


def test_no_line_is_lost(server):
    sql = server.connect(token=token("admin", sub="lena"))
    for _ in range(10):
        sql.ingest("often", world.ROWS, "create_append")
    assert [line["rows"] for line in logs.audit(server) if line["user"] == "lena"].count(3) == 10


@pytest.mark.parametrize(
    ("sql", "name"),
    [
        ("SELEC 1", "ERR_SYNTAX"),
        ("TRUNCATE notes", "ERR_PERMISSION_DENIED"),
        ("SELECT 1 / (id - id) FROM notes", None),
    ],
)
def test_a_failure_is_logged_under_the_id_in_its_message(server, reader, sql, name):
    failed = reader.fails(sql)
    line = logs.audit_of(server, query_id=logs.query_id(failed.message), outcome=name or failed.name)
    assert line["user"] == "ada"


def test_the_log_tells_a_hidden_table_from_a_missing_one(server, reader):
    def logged(name):
        query_id = logs.query_id(reader.fails(f"SELECT * FROM {name}").message)
        logs.audit_of(server, query_id=query_id)
        return str([line for line in logs.records(server) if line.get("query_id") == query_id])

    assert "grant" in logged("vault")
    assert "ghost" in logged("ghost")


def test_logins_are_logged(server):
    with Rpc(server.address) as rpc:
        rpc.call("Handshake", b"", headers=basic("ada", world.PASSWORD))
        rpc.call("Handshake", b"", headers=basic("ada", "wrong"))
    assert logs.audit_of(server, kind="authenticate", outcome="ok")["user"] == "ada"
    assert logs.audit_of(server, kind="authenticate", outcome="ERR_UNAUTHENTICATED")


def test_a_caller_cannot_forge_a_text_log_line(serve, warehouse):
    server = serve(warehouse, config={"auth": world.config()["auth"]})
    sql = server.connect(token=token("reader", sub="eve\nFORGED user"))
    sql.fails('SELECT * FROM "x\nFORGED table"')
    sql.fails('SELECT "y\nFORGED column" FROM notes')
    server.stop()
    assert "FORGED" in server.log
    assert "\nFORGED" not in server.log


def test_no_secret_reaches_a_log_an_error_a_ticket_or_the_state(serve, bucket, tmp_path):
    lance.write_dataset(world.ROWS, bucket.uri("x.lance"), storage_options=bucket.storage())
    config = world.config() | {"catalogs": {"lance": bucket.catalog()}, "state": tmp_path / "state"}
    server = serve(config=config | {"telemetry": {"log_level": "debug"}})
    bearer, wrong_key = token("admin"), "wrong-storage-key-4711"
    sql, client = server.connect(token=bearer), server.connect_flight(token=bearer)
    storage = bucket.storage()

    def keys(secret):
        given = {"endpoint": storage["aws_endpoint"], "region": storage["aws_region"]}
        given |= {"access_key": storage["aws_access_key_id"], "secret_key": secret}
        return ", ".join(f'"s3.{key}"="{value}"' for key, value in given.items())

    def read(secret):
        return f'SELECT * FROM s3("uri"="{bucket.uri("x.lance")}", "format"="lance", {keys(secret)})'

    filesystem = f'"type"="lance", "lance.catalog.type"="filesystem", "warehouse"="{bucket.uri()}"'
    sql.execute(f"CREATE CATALOG made PROPERTIES ({filesystem}, {keys(SECRET_KEY)})")
    assert sql.query(read(SECRET_KEY)).num_rows == sql.value("SELECT count(*) FROM made.default.x") == 3
    seen = [client.ticket(read(SECRET_KEY)), prepare(client, read(SECRET_KEY)).handle]
    seen += [sql.explain(read(SECRET_KEY)), sql.rows(f"SHOW /* {wrong_key} */ PROCESSLIST")]
    for text in (
        read(wrong_key),
        read(wrong_key).replace('"s3.secret_key"=', '"s3.secret_key" '),
        read(wrong_key).replace('"s3.secret_key"', '"s3.secret_kye"'),
        read(wrong_key).replace("s3(", "s4("),
        read(wrong_key).replace('"', "'")[:-2],
        f"CREATE CATALOG other PROPERTIES ({filesystem} {keys(wrong_key)})",
    ):
        seen.append(sql.fails(text).message)
    forged = token("admin", key="y" * 32)
    seen.append(failure(lambda: server.connect_flight(token=forged).get("SELECT 1")).message)
    with Rpc(server.address) as rpc:
        login = rpc.call("Handshake", b"", headers=basic("ada", world.PASSWORD))
        seen.append(rpc.call("Handshake", b"", headers=basic("ada", "mistyped-password")).message)
    server.stop()
    seen += [server.log, *(file.read_bytes() for file in tmp_path.glob("state/**/*") if file.is_file())]

    encoded = base64.b64encode(f"ada:{world.PASSWORD}".encode()).decode()
    signatures = [text.split(".")[2] for text in (bearer, forged, login.headers["authorization"])]
    for secret in (SECRET, SECRET_KEY, wrong_key, "correct horse", "mistyped-password", encoded, *signatures):
        assert [line for text in seen for line in str(text).splitlines() if secret in line] == []
