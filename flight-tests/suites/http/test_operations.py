"""A setting turns the port on. It shares TLS, limits, metrics, the audit log and shutdown with Flight."""

import http.client
import json
import re
import socket
import ssl
from contextlib import closing
from urllib.parse import urlsplit

import lance
import pyarrow as pa
import pytest
from lancedb.remote import TlsConfig

from harness import logs
from harness.credentials import Authority, token
from harness.endless import HOLDABLE, hold
from harness.lake import pairs
from harness.rpc import Rpc
from harness.wait import wait_until
from suites.http.wire import HTTP, JSON_ROWS, SCAN, arrow_rows, call, connect, dial, refusal
from suites.security import world

COUNT = "/v1/table/notes/count_rows/"
ROWS = 200_000
# Far more bytes than the sockets hold, so the server is still sending while the client does not read.
LARGE = SCAN | {"columns": {"id": "id", "padding": "repeat(CAST(id AS string), 50)"}}


@pytest.fixture(scope="module")
def warehouse(warehouse):
    lance.write_dataset(pairs(range(ROWS)), warehouse / "t.lance")
    return warehouse


def begin(connection, query=LARGE, headers=None):
    headers = {"content-type": "application/json"} | (headers or {})
    connection.request("POST", "/v1/table/t/query/", json.dumps(query), headers)
    return connection.getresponse()


def is_closed(server):
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", urlsplit(server.http_url).port)) != 0


def test_it_is_off_unless_asked_for(serve, warehouse):
    plain = serve(warehouse)
    assert plain.sql.value("SELECT 1") == 1
    assert "http on" not in plain.output
    asked = serve(warehouse, args=["--http-listen", "127.0.0.1:0"])
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", asked.http_url)
    assert call(asked, COUNT, {}).json() == 3


def test_tls(serve, warehouse, tmp_path):
    authority = Authority()
    (tmp_path / "ca.crt").write_text(authority.cert)
    server = serve(warehouse, config=HTTP | world.config() | {"tls": authority.issue().save(tmp_path)})
    assert server.http_url.startswith("https://")
    db = connect(server, token("reader"), tls_config=TlsConfig(ssl_ca_cert=str(tmp_path / "ca.crt")))
    assert db.open_table("notes").count_rows() == 3
    assert db.execute_query("SELECT * FROM notes").read_all().num_rows == 3

    for protocols in ([], ["http/1.1"]):
        trusting = ssl.create_default_context(cadata=authority.cert)
        trusting.set_alpn_protocols(protocols)
        assert call(server, COUNT, {}, token=token("reader"), tls=trusting).json() == 3
    with pytest.raises((OSError, http.client.HTTPException)):
        call(server, COUNT, {}, token=token("reader"))


def test_client_certificates(serve, warehouse, tmp_path):
    authority = Authority()
    (tmp_path / "ca.crt").write_text(authority.cert)
    files = authority.issue().save(tmp_path)
    tls = files | {"client_ca_file": tmp_path / "ca.crt"}
    server = serve(warehouse, config=HTTP | world.config() | {"tls": tls})
    context = ssl.create_default_context(cadata=authority.cert)
    with pytest.raises(OSError):
        call(server, COUNT, {}, token=token("reader"), tls=context)
    context.load_cert_chain(files["cert_file"], files["key_file"])
    assert call(server, COUNT, {}, token=token("reader"), tls=context).json() == 3


def test_the_audit_log(guarded):
    notes = connect(guarded, token("reader", sub="rita")).open_table("notes")
    notes.search([1, 0]).where("body != 'private words'").limit(2).to_arrow()
    notes.search("private kite").to_arrow()
    assert "lance.default.notes:2" in logs.audit_of(guarded, user="rita", rows=2, outcome="ok")["pins"]
    logs.audit_of(guarded, user="rita", rows=1, outcome="ok")

    bearer = token("admin", sub="walter")
    connect(guarded, bearer).create_table("audited", world.ROWS).update("id > 1", {"body": "private"})
    for rows in (3, 2):
        line = logs.audit_of(guarded, user="walter", rows=rows, outcome="ok")
        assert "audited" in line["statement"] + line["pins"]

    refused = call(guarded, "/v1/table/notes/drop/", token=token("reader", sub="rita")).json()["error"]
    assert logs.audit_of(guarded, query_id=logs.query_id(refused))["outcome"] == "ERR_PERMISSION_DENIED"
    call(guarded, COUNT, {}, token="wrong")
    logs.audit_of(guarded, outcome="ERR_UNAUTHENTICATED")
    assert "private" not in guarded.log
    assert bearer not in guarded.log


def test_metrics(server):
    names = ("calls_total", "rows_sent_total", "rows_written_total")
    before = [server.metric(name) for name in names]
    call(server, "/v1/table/notes/query/", SCAN)
    call(server, "/v1/table/measured/create/", pairs(range(7)))
    call(server, "/v1/table/invented/describe/")
    wait_until(lambda: server.metric("calls_total") == before[0] + 3, "three calls to be counted")
    assert [server.metric(name) - was for name, was in zip(names, before, strict=True)] == [3, 3, 7]

    call(server, "/v1/table/notes/invented/")
    with closing(http.client.HTTPConnection(urlsplit(server.metrics_url).netloc)) as scraper:
        scraper.request("GET", "/metrics")
        assert b"invented" not in scraper.getresponse().read()


def test_a_full_queue_is_an_invitation_to_try_again(serve, warehouse):
    server = serve(warehouse, config=HTTP | HOLDABLE | {"limits": {"running": 1, "queued": 0}})
    with Rpc(server.address) as rpc:
        [running] = hold(server, rpc)
        reply = call(server, "/v1/table/t/update/", {"updates": [["v", "v + 1"]]})
        assert (*refusal(reply), reply.json()["code"]) == (429, "ERR_OVERLOADED", 21)
        running.cancel()
    assert lance.dataset(warehouse / "t.lance").version == 1


def test_limits_hold(serve, warehouse):
    limits = {"top_k": 5, "sql_bytes": 2000, "message_in_bytes": "64KiB"}
    server = serve(warehouse, config=HTTP | {"limits": limits})
    for path, body in (
        ("notes/query/", {"vector": [[1, 0]] * 4, "k": 2}),
        ("notes/count_rows/", {"predicate": f"body = '{'x' * 3000}'"}),
        ("notes/describe/", {"padding": "x" * 70_000}),
        ("t/insert/", pairs(range(5000))),
    ):
        status, name = refusal(call(server, f"/v1/table/{path}", body))
        assert (status in (400, 413), name) == (True, "ERR_LIMIT_EXCEEDED"), path
    # The bound is on each batch of an upload, not on all of them.
    batches = pa.Table.from_batches(pairs(range(20_000)).to_batches(1000))
    assert call(server, "/v1/table/uploaded/create/", batches).status == 200


@pytest.mark.parametrize("headers", [{}, JSON_ROWS], ids=["Arrow", "JSON"])
def test_a_result_that_fails_midway_does_not_look_complete(server, headers):
    failing = SCAN | {"columns": LARGE["columns"] | {"share": f"1 / (id - {ROWS - 1})"}}
    with closing(dial(server)) as connection:
        reply = begin(connection, failing, headers)
        assert reply.status == 200
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            reply.read()


def test_a_client_that_leaves_ends_its_query(server):
    with closing(dial(server)) as connection, closing(begin(connection)):
        assert len(server.sql.rows("SHOW PROCESSLIST")) == 2
    wait_until(lambda: len(server.sql.rows("SHOW PROCESSLIST")) == 1, "the query to end")


def test_a_result_finishes_within_the_grace_and_idle_clients_hold_nothing_up(serve, warehouse):
    server = serve(warehouse, config=HTTP | {"server": {"shutdown_grace": "10m"}})
    with closing(dial(server)) as idle, closing(dial(server)) as silent, closing(dial(server)) as busy:
        begin(idle, SCAN | {"k": 1}).read()
        silent.connect()
        reply = begin(busy)
        server.process.terminate()
        wait_until(lambda: is_closed(server), "the port to close")
        assert arrow_rows(reply.read()).num_rows == ROWS
        assert server.process.wait(60) == 0


def test_a_result_past_the_grace_does_not_look_complete(serve, warehouse):
    server = serve(warehouse, config=HTTP | {"server": {"shutdown_grace": "200ms"}})
    with closing(dial(server)) as connection:
        reply = begin(connection)
        assert server.stop() == 0
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            reply.read()
