"""`lancegate sql` prints the rows of a `SUBSCRIBE` as they come."""

import subprocess

import pytest

from harness.server import binary, environment
from harness.wait import wait_until
from suites.cli.terminal import Terminal


@pytest.fixture
def table(desk):
    desk.server.sql.execute(f"CREATE TABLE {desk.table} AS SELECT 'first' AS word")
    return desk.table


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_a_script_follows_a_table_until_the_stream_ends(desk, table, format):
    line = [binary(), "sql", "--uri", desk.server.uri, "--format", format, "-c", f"SUBSCRIBE TO {table}"]
    output = desk.folder / "output"
    with (
        output.open("w") as file,
        subprocess.Popen(line, env=environment(desk.folder), stdout=file, stderr=subprocess.PIPE) as program,
    ):
        try:
            wait_until(lambda: "first" in output.read_text(), "the table's row")
            desk.server.sql.execute(f"INSERT INTO {table} VALUES ('second')")
            wait_until(lambda: "offset" in output.read_text().partition("second")[2], "the commit's offset")
            desk.server.sql.execute(f"ALTER TABLE {table} ADD COLUMN n INT")
            assert b"ERR_SCHEMA_CHANGED" in program.communicate(timeout=60)[1]
        finally:
            program.kill()
    assert (program.returncode, output.read_text().count("first")) == (1, 1)


def test_the_shell_follows_a_table_until_ctrl_c(desk, table):
    shell = Terminal([binary(), "sql", "--uri", desk.server.uri], environment(desk.folder), 200)
    try:
        shell.expect("lancegate> ")
        shell.type(f"SUBSCRIBE TO {table};\r")
        shell.expect("first")
        desk.server.sql.execute(f"INSERT INTO {table} VALUES ('second')")
        shell.expect("second")
        shell.type("\x03")
        shell.expect("lancegate> ")
        shell.type("SELECT 111111 * 7;\r")
        shell.expect("777777")
    finally:
        shell.close()
