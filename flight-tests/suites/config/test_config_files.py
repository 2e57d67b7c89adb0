"""`check-config` accepts files as people save them, and says what is wrong with the others."""

import re
from pathlib import Path

import pytest

from harness.credentials import SECRET
from harness.server import REPOSITORY, run

EXAMPLE = Path(__file__).with_name("example.toml").read_text()
WAREHOUSE = 'warehouse = "data"\n'
AUTH = f'{WAREHOUSE}[auth]\nsecret = "{SECRET}"\n'


@pytest.fixture
def check(tmp_path):
    (tmp_path / "data").mkdir()

    def check(content, **env):
        (tmp_path / "c.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return run("check-config", "c.toml", home=tmp_path, env=env)

    return check


SAVED = {
    "crlf": EXAMPLE.replace("\n", "\r\n"),
    "byte order mark": "\ufeff" + EXAMPLE,
    "no last newline": EXAMPLE.rstrip(),
    "single quotes": EXAMPLE.replace('"', "'"),
    "indented": EXAMPLE.replace("\n", " \n\t"),
    "size with a space": EXAMPLE.replace("2GiB", "2 GiB"),
    "size in bytes": EXAMPLE.replace('"2GiB"', "2_147_483_648"),
    "duration as text": EXAMPLE.replace("600", '"10m"'),
    "number as text": EXAMPLE.replace("2048", '"2048"'),
}


@pytest.mark.parametrize("case", SAVED)
def test_another_spelling_means_the_same(check, case):
    result = check(SAVED[case])
    assert (result.returncode, result.stdout) == (0, check(EXAMPLE).stdout), result.stderr
    assert SECRET[:20] not in result.stdout


WRONG = [
    (WAREHOUSE + 'lisen = "127.0.0.1:1"', "lisen.*listen"),
    (WAREHOUSE + "[limit]\nqueued = 1", "limit.*limits"),
    (WAREHOUSE + "[limits]\nmemory_byte = 1", "memory_byte.*memory_bytes"),
    ('[catalogs.a]\nwarehose = "data"', "warehose.*warehouse"),
    (AUTH + 'roles.a = { raed = ["a.b.c"] }', "raed.*read"),
    (WAREHOUSE + '[limits]\nmemory_bytes = "lots"', "limits.memory_bytes"),
    (WAREHOUSE + '[limits]\nquery_timeout = "soon"', "limits.query_timeout"),
    (WAREHOUSE + "[limits]\nqueued = -1", "limits.queued"),
    (WAREHOUSE + "[limits]\nrunning = 0", "limits.running"),
    (WAREHOUSE + '[telemetry]\nlog_format = "xml"', "log_format.*json"),
    (WAREHOUSE + "limits = 3", "limits"),
    (WAREHOUSE + 'listen = "nonsense"', "listen"),
    (WAREHOUSE + "\nlisten = ", "line 3"),
    (WAREHOUSE * 2, "line 2"),
    ('[catalogs.a]\ntype = "rest"', "uri"),
    ('[catalogs.a]\ntype = "hive"', "hive"),
    (WAREHOUSE + 'listen = "0.0.0.0:50051"', "auth.*allow_anonymous"),
    (WAREHOUSE + '[auth]\nsecret = "short"', "secret.*32"),
    (AUTH + 'previous_secrets = ["short"]', "previous_secrets.*32"),
    (WAREHOUSE + '[auth]\nsecret = "${UNSET}"', "UNSET"),
    (WAREHOUSE + '[auth]\nsecret_file = "absent"', "secret_file"),
    (AUTH + 'secret_file = "c.toml"', "secret_file"),
    (WAREHOUSE + '[auth]\noidc = { issuer = "http://127.0.0.1:1", audience = "a" }', "secret"),
    (WAREHOUSE + "[auth]\nallow_anonymous = true\nroles.a = { admin = true }", "secret"),
    (AUTH + 'oidc = { issuer = "http://127.0.0.1:1" }', "audience"),
    (AUTH + 'public_key = "text"', "public_key"),
    (AUTH + 'users.ada = { password_hash = "plain text", roles = [] }', "password_hash"),
    (AUTH + 'roles.a = { read = ["notes"] }', "catalog.database.table"),
    (WAREHOUSE + '[tls]\ncert_file = "c.toml"', "key_file"),
    (WAREHOUSE + '[cluster]\nlisten = "127.0.0.1:1"\npeers = ["127.0.0.1:1"]', "secret"),
]


@pytest.mark.parametrize(("content", "said"), WRONG, ids=[said for _, said in WRONG])
def test_a_mistake_is_named(check, content, said):
    result = check(content)
    assert result.returncode in {1, 2}
    assert re.search(said, result.stderr, re.DOTALL), result.stderr


@pytest.mark.parametrize("line", ['secret = "{}', "secret = {}", 'secrte = "{}"', 'secret = ["{}"]'])
def test_an_error_never_quotes_a_secret(check, line):
    result = check(f"{WAREHOUSE}[auth]\n{line.format(SECRET)}\n")
    assert result.returncode != 0
    assert SECRET[:20] not in result.stderr


def test_a_file_in_another_encoding_is_named_as_such(check):
    result = check(EXAMPLE.encode("latin-1"))
    assert result.returncode != 0
    assert "UTF-8" in result.stderr


def test_every_documented_key_is_known(check):
    manual = (REPOSITORY / "docs/configuration.md").read_text()
    sections = re.findall(r"^## `\[(\S+)\]`\n(.*?)(?=^## |\Z)", manual, re.MULTILINE | re.DOTALL)
    keys = [
        f"{table}.{key}"
        for table, text in sections
        for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
        for key in re.findall(r"`(\S+?)`", cell)
    ]
    assert len(keys) > 50
    assert "unknown" in check(f"{WAREHOUSE}limits.undocumented = 1").stderr
    assert [key for key in keys if "unknown configuration key" in check(f"{WAREHOUSE}{key} = 1").stderr] == []
