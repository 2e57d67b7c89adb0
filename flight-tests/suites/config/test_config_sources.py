"""Flags, variables, files and secrets: where a running server takes each value from."""

import socket

import lance
import pytest

from harness.credentials import ADMIN_ROLE, SECRET, claims_of, token
from harness.lake import pairs
from harness.server import run


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Three warehouses. Each has one table, named like itself."""
    root = tmp_path_factory.mktemp("sources")
    for name in ("flag", "variable", "file"):
        lance.write_dataset(pairs([1]), root / name / f"{name}.lance")
    (root / "c.toml").write_text('warehouse = "file"\nlimits.sql_bytes = 100\n')
    return root


def test_flags_beat_variables_which_beat_the_file(serve, root):
    named = {"LANCEGATE_CONFIG": str(root / "c.toml")}
    variable = named | {"LANCEGATE_WAREHOUSE": str(root / "variable")}
    assert serve(env=named).sql.column("SHOW TABLES") == ["file"]
    assert serve(env=variable).sql.column("SHOW TABLES") == ["variable"]
    assert serve(root / "flag", env=variable).sql.column("SHOW TABLES") == ["flag"]


@pytest.mark.parametrize("name", ["LANCEGATE_LIMITS__SQL_BYTES", "LANCEGATE_LIMITS_SQL_BYTES"])
def test_a_variable_reaches_into_a_table(serve, root, name):
    sql = serve(args=["--config", root / "c.toml"], env={name: "1KiB"}).sql
    assert sql.value("SELECT 1".ljust(1024)) == 1
    assert sql.fails("SELECT 1".ljust(1025)).name == "ERR_LIMIT_EXCEEDED"


def test_variables_alone_are_a_configuration(serve, root):
    env = {
        "LANCEGATE_LISTEN": "127.0.0.1:0",
        "LANCEGATE_CATALOGS__MY_LAKE__WAREHOUSE": str(root / "variable"),
        # All digits, and still text.
        "LANCEGATE_AUTH_SECRET": "1" * 40,
        "LANCEGATE_AUTH__ROLES__ADMIN__ADMIN": "true",
    }
    sql = serve(env=env, listen=None).connect(token=token("admin", key="1" * 40))
    assert sql.value("SELECT count(*) FROM my_lake.default.variable") == 1


def test_a_misspelt_variable_is_an_error(root):
    result = run("check-config", "c.toml", home=root, env={"LANCEGATE_LIMITS__SQL_BYTE": "1"})
    assert result.returncode != 0
    assert "sql_bytes" in result.stderr.lower()


def test_variables_of_the_client_and_of_kubernetes_are_not_settings(root):
    env = {"LANCEGATE_URI": "grpc://127.0.0.1:1", "LANCEGATE_TOKEN": "t", "LANCEGATE_PASSWORD": "p"}
    env |= {"LANCEGATE_PORT": "tcp://127.0.0.1:1", "LANCEGATE_SERVICE_HOST": "127.0.0.1"}
    result = run("check-config", "c.toml", home=root, env=env)
    assert result.returncode == 0, result.stderr


def test_the_first_catalog_is_the_default(serve, root):
    catalogs = {"zulu": {"warehouse": root / "file"}, "alpha": {"warehouse": root / "flag"}}
    assert serve(config={"catalogs": catalogs}).sql.column("SHOW TABLES") == ["file"]


@pytest.mark.parametrize(
    ("line", "env"),
    [
        ('secret = "${WHOLE}"', {"WHOLE": SECRET}),
        (f'secret = "{SECRET[:9]}${{REST}}"', {"REST": SECRET[9:]}),
        ('secret_file = "unix"', {}),
        ('secret_file = "windows"', {}),
        ('secret_file = "absent"', {"LANCEGATE_AUTH_SECRET": SECRET}),
    ],
)
def test_a_secret_by_reference(tmp_path, line, env):
    folder = tmp_path / "etc"
    folder.mkdir()
    (folder / "unix").write_text(f"{SECRET}\n")
    (folder / "windows").write_bytes(f"{SECRET}\r\n".encode())
    (folder / "c.toml").write_text(f"[auth]\n{line}\n")
    result = run("token", "--config", "etc/c.toml", "--subject", "ada", home=tmp_path, env=env)
    assert result.returncode == 0, result.stderr
    assert claims_of(result.stdout.strip())["sub"] == "ada"


def test_an_open_address_needs_a_word_on_auth(serve, root):
    refused = run("serve", "flag", "--listen", "0.0.0.0:0", home=root)
    assert (refused.returncode != 0, refused.stdout) == (True, "")
    assert "auth.allow_anonymous" in refused.stderr
    guarded = serve(
        root / "flag", config={"auth": {"secret": SECRET, "roles": ADMIN_ROLE}}, listen="0.0.0.0:0"
    )
    assert guarded.uri.startswith("grpc://0.0.0.0:")


def test_a_taken_port_is_named(root):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("serve", "flag", "--listen", address, home=root)
    assert result.returncode != 0
    assert address in result.stderr


def test_a_port_that_no_service_gave_is_a_mistake(root):
    result = run("check-config", "c.toml", home=root, env={"LANCEGATE_PORT": "50051"})
    assert result.returncode != 0
    assert "'port' (from LANCEGATE_PORT)" in result.stderr


def test_the_file_may_refer_to_a_variable_of_any_name(tmp_path):
    (tmp_path / "c.toml").write_text('[auth]\nsecret = "${LANCEGATE_AUTH_MINE}"\n')
    result = run("check-config", "c.toml", home=tmp_path, env={"LANCEGATE_AUTH_MINE": SECRET})
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("grants", ["lance.default.x, lance.default.flag", '["lance.default.flag"]'])
def test_a_variable_gives_a_list_to_a_name_in_any_case(serve, root, grants):
    config = {"auth": {"secret": SECRET, "roles": {"Readers": {"read": []}}}}
    server = serve(root / "flag", config=config, env={"LANCEGATE_AUTH__ROLES__READERS__READ": grants})
    assert server.connect(token=token("Readers")).value("SELECT count(*) FROM flag") == 1
