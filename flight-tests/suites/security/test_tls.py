"""TLS, client certificates and renewal."""

import socket
import ssl

import pytest
from cryptography.hazmat.primitives.serialization import PrivateFormat

from harness.client import failure
from harness.credentials import Authority, token
from harness.rpc import Rpc
from harness.server import run, to_toml
from harness.wait import wait_until
from suites.security import world

ROOTS = "adbc.flight.sql.client_option.tls_root_certs"
COUNT = "SELECT count(*) FROM notes"


@pytest.fixture(scope="module")
def authority():
    return Authority()


@pytest.fixture(scope="module")
def server(serve_module, warehouse, authority, tmp_path_factory):
    tls = authority.issue(PrivateFormat.TraditionalOpenSSL).save(tmp_path_factory.mktemp("tls"))
    return serve_module(warehouse, config=world.config() | {"tls": tls})


def presented(server, authority):
    context = ssl.create_default_context(cadata=authority.cert)
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", server.port)), server_hostname="localhost"
    ) as tls:
        assert tls.selected_alpn_protocol() == "h2"
        return ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True))


def test_clients_connect_over_tls(server, authority, tmp_path):
    assert server.uri.startswith("grpc+tls://")
    login = {ROOTS: authority.cert, "username": "ada", "password": world.PASSWORD}
    assert server.connect(options=login).value(COUNT) == 3
    client = server.connect_flight(token=token("reader"), tls_root_certs=authority.cert)
    assert client.get("SELECT * FROM notes").num_rows == 3

    (tmp_path / "ca.crt").write_text(authority.cert)
    line = ["sql", "--uri", server.uri, "--token", token("reader"), "--format", "csv", "-c", COUNT]
    assert run(*line, "--ca-file", "ca.crt", home=tmp_path).stdout.split()[-1] == "3"
    assert run(*line, home=tmp_path).returncode != 0


def test_plain_and_silent_connections_hold_nobody_up(server, authority):
    with socket.create_connection(("127.0.0.1", server.port)), Rpc(server.address, token("reader")) as plain:
        assert plain.get(COUNT).status == "UNAVAILABLE"
        assert server.connect(token=token("reader"), options={ROOTS: authority.cert}).value(COUNT) == 3


def test_client_certificates(serve, warehouse, authority, tmp_path):
    (tmp_path / "ca.crt").write_text(authority.cert)
    tls = authority.issue().save(tmp_path) | {"client_ca_file": tmp_path / "ca.crt"}
    server = serve(warehouse, config=world.config() | {"tls": tls})

    def read(certificate, bearer):
        own = {"cert_chain": certificate.cert, "private_key": certificate.key} if certificate else {}
        return server.connect_flight(token=bearer, tls_root_certs=authority.cert, **own).get(COUNT)

    assert read(authority.issue(), token("reader")).num_rows == 1
    assert failure(lambda: read(None, token("reader"))).status == "UNAVAILABLE"
    assert failure(lambda: read(Authority("other").issue(), token("reader"))).status == "UNAVAILABLE"
    assert failure(lambda: read(authority.issue(), None)).status == "UNAUTHENTICATED"


def test_a_renewed_certificate_needs_no_restart(serve, warehouse, authority, tmp_path):
    old, new = authority.issue(), authority.issue()
    tls = old.save(tmp_path)
    server = serve(warehouse, config=world.config() | {"tls": tls})
    sql = server.connect(token=token("reader"), options={ROOTS: authority.cert})
    assert presented(server, authority) == old.cert
    for half_done in ("", new.cert):
        tls["cert_file"].write_text(half_done)
        assert presented(server, authority) == old.cert
    tls["key_file"].write_text(new.key)
    wait_until(lambda: presented(server, authority) == new.cert, "the new certificate")
    assert sql.value(COUNT) == 3


@pytest.mark.parametrize("key", ["another key", "not PEM", "missing"])
def test_unusable_files_stop_the_start(warehouse, authority, tmp_path, key):
    tls = authority.issue().save(tmp_path)
    tls["key_file"].write_text(authority.issue().key if key == "another key" else "text")
    if key == "missing":
        tls["key_file"].unlink()
    (tmp_path / "c.toml").write_text(to_toml({"warehouse": warehouse, "listen": "127.0.0.1:0", "tls": tls}))
    for line in (["check-config"], ["serve", "--config"]):
        result = run(*line, "c.toml", home=tmp_path)
        assert result.returncode != 0
        assert "key_file" in result.stderr or "tls.key" in result.stderr
