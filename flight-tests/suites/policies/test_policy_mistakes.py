"""A mistake in a role shows when the configuration is checked."""

import pytest

from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.server import run, to_toml

DOCS = "lance.default.docs"
READ = {"read": [DOCS]}
UNUSABLE = {
    "syntax": READ | {"rows": {DOCS: "tenant = = 'a'"}},
    "empty": READ | {"rows": {DOCS: ""}},
    "more than a condition": READ | {"rows": {DOCS: "tenant = 'a' ORDER BY id"}},
    "subquery": READ | {"rows": {DOCS: "id IN (SELECT id FROM numbers)"}},
    "placeholder": READ | {"rows": {DOCS: "tenant = ?"}},
    "rows of an admin": {"admin": True, "rows": {DOCS: "id = 1"}},
    "columns of an admin": {"admin": True, "hide": {DOCS: ["email"]}},
    "on a table without a grant": READ | {"rows": {"lance.default.doc": "id = 1"}},
}
STRAY = {
    "read": {"read": ["lanse.default.docs"]},
    "write": {"write": ["lanse.*"]},
    "alter": {"alter": ["lanse*.default.*"]},
    "rows": READ | {"rows": {"lanse.default.docs": "id = 1"}},
    "hide": READ | {"hide": {"lanse.default.docs": ["email"]}},
}


def config(role):
    return {"auth": {"secret": SECRET, "roles": ADMIN_ROLE | {"clerk": role}}}


@pytest.fixture
def check(tmp_path):
    def check(role):
        (tmp_path / "c.toml").write_text(to_toml({"warehouse": tmp_path} | config(role)))
        return run("check-config", "c.toml", home=tmp_path)

    return check


def test_a_sound_role_passes(check):
    role = {"read": ["*", "lan*.*"], "rows": {DOCS: "tenant = claim('tenant')"}, "hide": {"*": ["email"]}}
    assert check(role).returncode == 0


@pytest.mark.parametrize("mistake", UNUSABLE)
def test_an_unusable_policy_is_refused(check, mistake):
    result = check(UNUSABLE[mistake])
    assert (result.returncode != 0, "clerk" in result.stderr) == (True, True), result.stderr


def test_the_server_does_not_start_with_one(serve, tmp_path):
    with pytest.raises(RuntimeError, match="clerk"):
        serve(tmp_path, config=config(UNUSABLE["subquery"]))


@pytest.mark.parametrize("key", STRAY)
def test_a_pattern_that_names_no_catalog_is_refused(check, key):
    result = check(STRAY[key])
    assert (result.returncode != 0, "lanse" in result.stderr) == (True, True), result.stderr


def test_the_server_only_warns_and_a_created_catalog_counts(serve, check, tmp_path):
    server = serve(tmp_path, config=config(STRAY["read"]))
    assert "lanse" in server.log
    (tmp_path / "other").mkdir()
    server.connect(token=token("admin")).execute(
        f"""CREATE CATALOG lanse PROPERTIES ("warehouse" = "{tmp_path / "other"}")"""
    )
    assert check(STRAY["read"]).returncode == 0
