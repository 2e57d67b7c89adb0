"""`serve` and `check-config`: where settings come from, and what a mistake in them says."""

import re

import lance
import pytest

from harness.lake import pairs
from harness.server import run
from harness.wait import free_port

GOOD = """
warehouse = "data"
[limits]
memory_bytes = "2GiB"
query_timeout = "90s"
"""


def check(home, text, **env):
    (home / "data").mkdir(exist_ok=True)
    (home / "lancegate.toml").write_text(text)
    return run("check-config", "lancegate.toml", home=home, env=env)


def test_help_names_the_commands_and_version_the_version(tmp_path):
    text = run("--help", home=tmp_path).stdout
    assert set(re.findall(r"^  ([a-z][\w-]+) ", text, re.MULTILINE)) - {"help"} == {
        *("serve", "demo", "sql", "load", "token", "hash-password", "check-config")
    }
    assert re.fullmatch(r"lancegate \d+\.\d+\.\d+\n", run("--version", home=tmp_path).stdout)


def test_standard_output_has_only_the_address(sample):
    sample.sql.query("SELECT 1")
    assert re.fullmatch(r"listening on grpc://127\.0\.0\.1:[1-9]\d*\n", sample.output)


def test_flags_beat_variables_which_beat_the_file(serve, tmp_path):
    in_file, in_variable, in_flag = (f"127.0.0.1:{free_port()}" for _ in range(3))
    config, env = {"listen": in_file}, {"LANCEGATE_LISTEN": in_variable}
    assert serve(tmp_path, config=config, listen=None).address == in_file
    assert serve(tmp_path, config=config, env=env, listen=None).address == in_variable
    assert serve(tmp_path, config=config, env=env, listen=in_flag).address == in_flag


def test_variables_alone_configure_a_server(serve, sample_warehouse):
    env = {
        "LANCEGATE_CATALOGS__MINE__WAREHOUSE": str(sample_warehouse),
        "LANCEGATE_LIMITS_QUERY_TIMEOUT": "7s",
    }
    sql = serve(env=env).sql
    assert sql.value("SELECT count(*) FROM mine.default.people") == 6
    assert dict(sql.rows("SHOW VARIABLES"))["query_timeout"] == "7"


def test_the_first_catalog_is_the_default_and_paths_are_relative_to_the_file(serve, tmp_path):
    for rows, name in enumerate(["zebra", "ant"], 1):
        lance.write_dataset(pairs(range(rows)), tmp_path / name / "t.lance")
    file = tmp_path / "lancegate.toml"
    file.write_text('[catalogs.zebra]\nwarehouse = "zebra"\n[catalogs.ant]\nwarehouse = "${FOLDER}"\n')
    sql = serve(env={"LANCEGATE_CONFIG": str(file), "FOLDER": "ant"}).sql
    assert sql.rows("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM ant.default.t)") == [(1, 2)]


def test_a_warehouse_may_be_a_relative_path(serve, sample_warehouse):
    relative = "../" * len(serve.folder.parts) + str(sample_warehouse).lstrip("/")
    assert serve(relative).sql.value("SELECT count(*) FROM people") == 6


def test_sigterm_ends_an_idle_server_cleanly(serve, tmp_path):
    assert serve(tmp_path).stop() == 0


def test_a_table_is_no_warehouse(sample_warehouse, tmp_path):
    result = run("serve", sample_warehouse / "people.lance", "--listen", "127.0.0.1:0", home=tmp_path)
    assert (result.returncode, f"serve {sample_warehouse}\n" in result.stderr) == (1, True)


def test_what_stops_a_server_from_starting_is_said(sample, tmp_path):
    (tmp_path / "file").touch()
    for arguments, said in [
        ((tmp_path, "--listen", sample.address), sample.address),
        ((tmp_path, "--listen", "nonsense"), "nonsense"),
        ((tmp_path / "file", "--listen", "127.0.0.1:0"), "file"),
        (("ftp://127.0.0.1/x", "--listen", "127.0.0.1:0"), "s3://"),
        (("--config", "missing.toml"), "missing.toml"),
        (("--listen", "127.0.0.1:0"), "warehouse"),
    ]:
        result = run("serve", *arguments, home=tmp_path)
        assert (result.returncode > 0, result.stdout, said in result.stderr.lower()) == (True, "", True), (
            result
        )


def test_check_config_accepts_a_good_file(tmp_path):
    result = check(tmp_path, GOOD)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('lisen = "127.0.0.1:1"' + GOOD, "lisen.*listen"),
        (GOOD + "memory_byte = 1", "memory_byte.*memory_bytes"),
        (GOOD + "[limit]\nqueued = 1", "limit.*limits"),
        ('[catalogs.x]\nwarehose = "data"', "warehose.*warehouse"),
        ('[catalogs.x]\ntype = "rest"', "uri"),
        (
            '[catalogs.x]\nuri = "http://127.0.0.1:1"\nbearer_token = "a"\napi_key = "b"',
            "bearer_token.*api_key",
        ),
        ('[catalogs.x]\nuri = "http://127.0.0.1:1"\nbearer_token_file = "absent"', "absent"),
        (GOOD.replace("2GiB", "two"), "memory_bytes"),
        (GOOD.replace("90s", "soon"), "query_timeout"),
        (GOOD.replace("data", "${NOT_SET}"), "NOT_SET"),
        (GOOD + "queued = ", "line 6"),
        ('listen = "0.0.0.0:50051"' + GOOD, "allow_anonymous"),
    ],
    ids=lambda value: value[-20:],
)
def test_check_config_names_the_mistake(tmp_path, text, said):
    result = check(tmp_path, text)
    assert result.returncode > 0
    assert re.search(said, result.stderr, re.DOTALL), result.stderr


def test_a_misspelt_variable_is_a_mistake_too(tmp_path):
    assert "memory_bytes" in check(tmp_path, GOOD, LANCEGATE_LIMITS__MEMORY_BYTE="1").stderr
