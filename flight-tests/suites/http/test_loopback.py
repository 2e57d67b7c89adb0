"""Without `[auth]`, only the programs of this machine reach the port, and no web page does."""

import lance
import pytest

from harness.credentials import token
from harness.server import run, to_toml
from suites.http.wire import call, refusal

COUNT = "/v1/table/notes/count_rows/"
BROWSERS = [
    {"origin": "https://pages.example"},
    {"origin": "null"},
    {"origin": "http://localhost:3000"},
    {"sec-fetch-site": "cross-site"},
    {"sec-fetch-site": "same-origin"},
    # A page's own name, once it has been made to resolve to this machine.
    {"host": "pages.example"},
    {"host": "pages.example:10024"},
    {"host": "localhost.pages.example"},
    {"host": "127.0.0.1.pages.example"},
]


@pytest.mark.parametrize("headers", BROWSERS, ids=str)
def test_a_browser_is_refused(server, warehouse, headers):
    # A form may send text anywhere without asking first.
    form = headers | {"content-type": "text/plain"}
    replies = [
        call(server, "/v1/table/notes/delete/", b'{"predicate": "true"}', headers=form),
        call(server, "/v1/table/notes/drop/", headers=form),
        call(server, "/v1/table/", method="GET", headers=headers),
    ]
    assert [refusal(reply) for reply in replies] == [(403, "ERR_PERMISSION_DENIED")] * 3
    assert lance.dataset(warehouse / "notes.lance").count_rows() == 3


def test_no_page_is_given_leave(server):
    asking = {"origin": "https://pages.example", "access-control-request-method": "POST"}
    reply = call(server, COUNT, method="OPTIONS", headers=asking)
    assert reply.status == 403
    assert [name for name in reply.headers if name.startswith("access-control")] == []


@pytest.mark.parametrize("host", ["localhost", "localhost:8080", "127.0.0.1:8080", "[::1]:8080"])
def test_loopback_names_pass(server, host):
    assert call(server, COUNT, {}, headers={"host": host}).json() == 3


def test_with_auth_the_token_decides(guarded):
    proxied = {"host": "lance.example", "origin": "https://pages.example"}
    assert call(guarded, COUNT, {}, token=token("reader"), headers=proxied).json() == 3
    assert call(guarded, COUNT, {}, headers=proxied).status == 401


def test_an_open_port_does_not_leave_loopback(warehouse, tmp_path):
    config = {"warehouse": warehouse, "listen": "127.0.0.1:0", "http": {"listen": "0.0.0.0:0"}}
    (tmp_path / "open.toml").write_text(to_toml(config))
    for line in (
        ["check-config", "open.toml"],
        ["serve", "--config", "open.toml"],
        ["serve", warehouse, "--listen", "127.0.0.1:0", "--http-listen", "0.0.0.0:0"],
    ):
        result = run(*line, home=tmp_path)
        assert result.returncode != 0
        assert "auth" in result.stderr
        assert "http on" not in result.stdout
    (tmp_path / "meant.toml").write_text(to_toml(config | {"auth": {"allow_anonymous": True}}))
    assert run("check-config", "meant.toml", home=tmp_path).returncode == 0
