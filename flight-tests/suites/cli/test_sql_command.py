"""`lancegate sql` in scripts."""

import csv
import io
import json

import pytest

from harness.server import run
from harness.wait import free_port

AWKWARD = "SELECT 'a,\"b\"' || chr(10) || 'é' AS text, CAST(NULL AS INT) AS nothing, 2 AS n"


@pytest.fixture
def cli(sample, tmp_path):
    return lambda *arguments, stdin="": run(
        "sql", "--uri", sample.uri, *arguments, home=tmp_path, stdin=stdin
    )


def test_a_table_is_the_default(cli):
    result = cli("-c", "SELECT id, name FROM people WHERE id IN (1, 6) ORDER BY id")
    rows = [line.replace("│", " ").replace("|", " ").split() for line in result.stdout.splitlines()]
    assert [row for row in rows if len(row) == 2] == [["id", "name"], ["1", "Ada"], ["6", "Zoë"]]
    assert (result.returncode, "\x1b" in result.stdout) == (0, False)


def test_csv(cli):
    rows = list(csv.reader(io.StringIO(cli("-c", AWKWARD, "--format", "csv").stdout)))
    assert rows == [["text", "nothing", "n"], ['a,"b"\né', "", "2"]]
    assert cli("-c", "SELECT id FROM people LIMIT 0", "--format", "csv").stdout == "id\n"


def test_csv_and_tables_show_nested_values(cli):
    for shape in ("csv", "table"):
        assert "[a, b]" in cli("-c", "SELECT * FROM nested", "--format", shape).stdout


def test_json(cli):
    def rows(text):
        return [json.loads(line) for line in cli("-c", text, "--format", "json").stdout.splitlines()]

    assert rows(AWKWARD) == [{"text": 'a,"b"\né', "nothing": None, "n": 2}]
    assert rows("SELECT tags, info FROM nested WHERE id = 1") == [
        {"tags": ["a", "b"], "info": {"Size": 3, "label": "x"}}
    ]


@pytest.mark.parametrize("source", ["-c", "-f", "stdin"])
def test_a_script_is_split_into_statements_of_one_session(cli, tmp_path, source):
    script = (
        "USE sales; -- not; here\nSELECT ';' AS \"a;\" /* ; */;;\nSELECT count(*) AS n\nFROM orders\n-- end"
    )
    (tmp_path / "script.sql").write_text(script)
    arguments = {"-c": ["-c", script], "-f": ["-f", "script.sql"], "stdin": []}[source]
    result = cli(*arguments, "--format", "csv", stdin=script)
    assert (result.returncode, result.stdout.split()[-4:]) == (0, ["a;", ";", "n", "4"])


def test_a_script_gets_every_row_and_number(cli):
    shown = cli("-c", "SELECT value, range(1000, 1100) FROM generate_series(1, 200)").stdout
    assert shown.count("1050") == 200


def test_a_change_prints_no_table(desk):
    script = "CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE id = 3"
    result = desk.run("sql", "-c", script)
    said = [line.split(" in ")[0] for line in result.stderr.splitlines()]
    assert (result.stdout, said) == ("", ["done", "2 rows changed", "0 rows changed"])
    for query in ("SELECT count(*) AS count FROM t", "DELETE FROM t WHERE id = 2 RETURNING id AS count"):
        assert desk.run("sql", "-c", query, "--format", "csv").stdout == "count\n2\n"


def test_a_script_stops_at_its_first_failure(cli):
    result = cli("-c", "SELECT 1 AS one; SELECT * FROM nothing; SELECT 2 AS two", "--format", "csv")
    assert (result.returncode, result.stdout) == (1, "one\n1\n")
    assert "ERR_TABLE_NOT_FOUND" in result.stderr


def test_the_address_may_come_from_a_variable(sample, tmp_path):
    result = run(
        "sql", "-c", "SELECT 1 AS n", "--format", "csv", home=tmp_path, env={"LANCEGATE_URI": sample.uri}
    )
    assert result.stdout == "n\n1\n"


def test_a_server_that_is_not_there(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    result = run("sql", "--uri", f"grpc://{address}", "-c", "SELECT 1", home=tmp_path)
    assert (result.returncode, address in result.stderr) == (1, True)
