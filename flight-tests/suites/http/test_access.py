"""Every route asks for a token and a grant, and a table without a grant looks like a missing one."""

import re
import time

import lancedb
import pytest
from lancedb.remote.errors import HttpError, SqlError

from harness.credentials import SECRET, token
from suites.http.routes import ROUTES, TABLE_ROUTES
from suites.http.wire import HTTP, SCAN, call, connect, refusal
from suites.security import world

ENDS = ("", "/")
BAD_TOKENS = {
    "missing": None,
    "expired": token("admin", exp=int(time.time()) - 3600),
    "signed by another": token("admin", key=SECRET[::-1]),
    "no token at all": "sk-0123456789",
}
GRANTS = {"read", "write", "alter"}


@pytest.fixture(scope="module")
def warehouse(warehouse):
    world.copy_table(warehouse, "work/notes")
    return warehouse


@pytest.fixture(autouse=True)
def nothing_changes(warehouse):
    def files():
        return {path for path in warehouse.rglob("*") if "_lancegate" not in path.parts}

    before = files()
    yield
    assert files() == before


def told(reply, name):
    """All that a reply says, but for the name that was asked for and the query's id."""
    body = re.sub(r"\(query \S+\)", "", reply.body.decode()).replace(name, "NAME")
    return reply.status, body, reply.headers.get("x-lancedb-error-code")


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_bad_token_is_refused(guarded, route):
    name = "notes" if route.is_on_a_table else "payroll"
    for why, bad in BAD_TOKENS.items():
        bearer = {"authorization": f"Bearer {bad}"} if bad else {}
        for reply in (route.send(guarded, name, "/", token=bad), route.send(guarded, name, headers=bearer)):
            assert (*refusal(reply), reply.json()["code"]) == (401, "ERR_UNAUTHENTICATED", 16), why


@pytest.mark.parametrize("route", [route for route in TABLE_ROUTES if route.grant], ids=str)
def test_the_other_grants_do_not_do(guarded, route):
    others = token(*(GRANTS - {route.grant}))
    for end in ENDS:
        reply = route.send(guarded, "work$notes", end, token=others)
        assert (*refusal(reply), reply.json()["code"]) == (403, "ERR_PERMISSION_DENIED", 15)


@pytest.mark.parametrize(
    "route", [r for r in TABLE_ROUTES if "also needs `read`" in r.operation["summary"]], ids=str
)
def test_a_write_that_reads_needs_both(guarded, route):
    assert route.send(guarded, "work$notes", "/", token=token("write", "alter")).status == 403


def test_a_writer_cannot_replace_a_table(guarded):
    path = "/v1/table/work$notes/insert/?mode=overwrite"
    assert call(guarded, path, world.ROWS.select(["id"]), token=token("write", "read")).status == 403


@pytest.mark.parametrize("route", TABLE_ROUTES, ids=str)
def test_a_hidden_table_looks_like_a_missing_one(guarded, route):
    for end in ENDS:
        hidden, missing = (
            told(route.send(guarded, name, end, token=token("owner")), name) for name in ("vault", "ghost")
        )
        assert hidden == missing
        assert hidden[0] == 404 or (str(route), hidden[0]) == ("table/create", 403)


@pytest.mark.parametrize("route", [route for route in ROUTES if "/namespace/" in route.path], ids=str)
def test_a_hidden_namespace_looks_like_a_missing_one(guarded, route):
    hidden, missing = (
        told(route.send(guarded, name, token=token("owner")), name) for name in ("payroll", "nowhere")
    )
    assert hidden == missing
    assert hidden[0] in (403, 404)


def test_listings_hold_only_what_is_granted(guarded):
    def listed(role):
        db = connect(guarded, token(role))
        everywhere = call(guarded, "/v1/table", method="GET", token=token(role)).json()["tables"]
        return list(db.list_tables()), list(db.list_namespaces()), sorted(everywhere)

    assert listed("reader") == (["notes"], [], ["notes"])
    assert listed("read") == ([], ["work"], ["work$notes"])
    with pytest.raises(HttpError, match="ERR_CATALOG_NOT_FOUND"):
        listed("no such role")
    assert listed("admin")[:2] == (["notes", "vault"], ["payroll", "work"])


def test_either_header_carries_the_token(guarded):
    path = "/v1/table/notes/count_rows/"
    assert call(guarded, path, {}, token=token("reader")).json() == 3
    assert call(guarded, path, {}, headers={"authorization": f"Bearer {token('reader')}"}).json() == 3


def test_only_a_reader_learns_the_location(guarded, warehouse):
    for end in ENDS:
        path, body = f"/v1/table/work$notes/describe{end}", {"with_table_uri": True, "vend_credentials": True}
        location = call(guarded, path, body, token=token("read")).json()["location"]
        assert location.endswith(str(warehouse / "work" / "notes.lance"))
        blind = call(guarded, path, body, token=token("write", "alter"))
        assert "schema" in blind.json()
        assert b"notes.lance" not in blind.body


def test_the_stock_client_shows_the_refusals(guarded):
    with pytest.raises(HttpError, match="ERR_UNAUTHENTICATED"):
        connect(guarded, BAD_TOKENS["expired"]).open_table("notes")
    db = connect(guarded, token("reader"))
    with pytest.raises(lancedb.remote.errors.TableNotFoundError):
        db.open_table("vault")
    with pytest.raises(HttpError, match="ERR_PERMISSION_DENIED"):
        db.open_table("notes").delete("id = 1")


@pytest.mark.parametrize("parameters", [None, [1]])
def test_the_clients_sql_is_guarded_alike(guarded, parameters):
    def count(bearer, table):
        sql = f"SELECT count(*) AS n FROM {table} WHERE id > {'$1' if parameters else 1}"
        return connect(guarded, bearer).execute_query(sql, parameters=parameters).read_all().to_pylist()

    assert count(token("reader"), "notes") == [{"n": 2}]
    with pytest.raises(SqlError, match="ERR_TABLE_NOT_FOUND"):
        count(token("reader"), "vault")
    with pytest.raises(SqlError, match="ERR_UNAUTHENTICATED"):
        count(BAD_TOKENS["expired"], "notes")
    with pytest.raises(SqlError, match="ERR_PERMISSION_DENIED"):
        connect(guarded, token("reader")).open_table("notes").optimize()


def test_a_read_only_catalog_refuses_every_change(serve, warehouse):
    server = serve(config=HTTP | {"catalogs": {"lance": {"warehouse": warehouse, "read_only": True}}})
    changes = [route for route in TABLE_ROUTES if route.grant in ("write", "alter")]
    answers = {str(route): refusal(route.send(server, "notes", "/")) for route in changes}
    assert answers == dict.fromkeys(answers, (400, "ERR_READ_ONLY"))
    assert call(server, "/v1/table/notes/query/", SCAN).status == 200
