"""`lancegate sql -f` reads a script however an editor saved it."""

import codecs

import lance
import pyarrow as pa
import pytest

from harness.server import run

SCRIPT = """-- It's a script; with comments.
SELECT 'a;b' AS "x;y"; /* one; more */
USE sales;;
SELECT id
  FROM orders -- no semicolon ends this one
"""


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("scripts")
    lance.write_dataset(pa.table({"id": [7]}), warehouse / "sales" / "orders.lance")
    return serve_module(warehouse)


def run_script(server, folder, script: bytes):
    (folder / "script.sql").write_bytes(script)
    return run("sql", "--uri", server.uri, "--format", "csv", "-f", "script.sql", home=folder)


@pytest.mark.parametrize(
    "script",
    [
        SCRIPT.encode(),
        SCRIPT.rstrip().encode(),
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + SCRIPT.encode(),
        SCRIPT.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["plain", "no final newline", "crlf", "cr", "byte-order mark", "utf-16"],
)
def test_scripts(server, tmp_path, script):
    result = run_script(server, tmp_path, script)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.split()
    assert (lines[:2], lines[-2:]) == (["x;y", "a;b"], ["id", "7"])


def test_a_script_in_another_encoding_is_refused(server, tmp_path):
    result = run_script(server, tmp_path, "SELECT 'caf\u00e9'".encode("cp1252"))
    assert (result.returncode, result.stdout) == (1, "")
    assert "UTF-8" in result.stderr


def test_a_script_stops_at_its_first_error(server, tmp_path):
    result = run_script(server, tmp_path, b"SELECT 11;\nSELECT * FROM tress;\nSELECT 22;")
    assert result.returncode == 1
    assert "11" in result.stdout and "22" not in result.stdout
    assert "ERR_TABLE_NOT_FOUND" in result.stderr
