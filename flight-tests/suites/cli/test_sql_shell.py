"""`lancegate sql` at a terminal."""

import re

import pytest

from harness.server import binary, environment
from harness.wait import wait_until
from suites.cli.terminal import Terminal

PROMPT = r"lancegate> "
UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


@pytest.fixture(scope="module")
def server(serve_module, sample_warehouse):
    return serve_module(sample_warehouse, config={"telemetry": {"metrics_listen": "127.0.0.1:0"}})


@pytest.fixture
def open_shell(server, tmp_path):
    opened = []

    def open_shell(columns=100):
        opened.append(Terminal([binary(), "sql", "--uri", server.uri], environment(tmp_path), columns))
        opened[-1].expect(PROMPT)
        return opened[-1]

    yield open_shell
    for shell in opened:
        shell.close()


def answer(shell: Terminal, keys: str, ending: str = r"\d+ rows?") -> str:
    shell.type(keys + "\r")
    return shell.expect(ending) + shell.expect(PROMPT)


def test_a_statement_may_span_lines_and_is_timed(open_shell):
    shell = open_shell()
    shell.type("SELECT name\r")
    shell.expect(r"\.\.\. ")
    shown = answer(shell, "FROM people WHERE id = 6;")
    assert "Zoë" in shown
    assert re.search(r"1 row\b.*\d ?m?s\b", shown)


def test_a_failure_leaves_the_shell_and_its_session_as_they_were(open_shell):
    shell = open_shell()
    answer(shell, "USE sales; SELECT * FROM nothing;", "ERR_TABLE_NOT_FOUND")
    assert "430" in answer(shell, "SELECT sum(amount) FROM orders;")


def test_history_outlasts_the_shell(open_shell):
    shell = open_shell()
    answer(shell, "SELECT 6 * 7;")
    shell.type(CTRL_D)
    assert shell.process.wait(30) == 0
    assert "42" in answer(open_shell(), UP)


def test_a_table_fits_the_terminal(open_shell):
    shown = answer(open_shell(columns=60), "SELECT *, repeat('x', 500) FROM people;")
    assert max(len(line) for line in shown.splitlines()) <= 60


@pytest.mark.parametrize(
    ("command", "words"),
    [
        *((command, "timing") for command in ("help", "HELP;", "\\?")),
        *((command, "time_travel") for command in ("\\d", "\\dt", ".tables")),
        ("\\d sales.orders", "person_id"),
        ("\\d nothing", "ERR_TABLE_NOT_FOUND"),
        ("\\x", "help"),
    ],
)
def test_a_command_needs_no_semicolon_and_leaves_the_next_statement_whole(open_shell, command, words):
    shell = open_shell()
    answer(shell, command, words)
    assert "42" in answer(shell, "SELECT 6 * 7;")


def test_a_line_within_a_statement_is_no_command(open_shell):
    shell = open_shell()
    shell.type("SELECT 6 * 7 AS\r")
    shell.expect(r"\.\.\. ")
    assert "42" in answer(shell, "help;")


def test_timing_can_be_turned_off(open_shell):
    shell = open_shell()
    answer(shell, "\\timing", "off")
    assert not re.search(r"\d ?m?s\b", answer(shell, "SELECT 1;"))


def test_tab_completes_keywords_tables_and_columns(open_shell):
    shell = open_shell()
    assert "Zoë" in answer(shell, "SELECT * FROM peop\t WHER\t nam\t > 'Z';")
    answer(shell, "USE sales;", "done")
    assert "430" in answer(shell, "SELECT sum(amou\t) FROM orde\t;")


def test_tab_knows_a_new_table_and_quotes_what_needs_it(desk):
    shell = Terminal([binary(), "sql", "--uri", desk.server.uri], environment(desk.folder), 100)
    try:
        shell.expect(PROMPT)
        answer(shell, "SELE\t 1;")
        answer(shell, 'CREATE TABLE zebras AS SELECT 6 * 7 AS "stripe count";', "done|changed")
        assert "42" in answer(shell, "SELECT strip\t FROM zeb\t;")
    finally:
        shell.close()


def test_a_long_result_is_cut_to_the_screen_until_all_is_asked_for(open_shell):
    shell, query = open_shell(), "SELECT value + 1000 AS n FROM generate_series(1, 500) ORDER BY n;"
    shown = answer(shell, query, r"the first \d+ rows")
    assert (shown.count("\n") <= 40, "1001" in shown, "\\all" in shown) == (True, True, True)
    answer(shell, "\\all", "\n")
    assert {str(n) for n in range(1001, 1501)} <= set(re.findall(r"\d+", answer(shell, query, "500 rows")))


def test_many_columns_and_vectors_are_shortened(open_shell):
    shell = open_shell(columns=80)
    columns = ", ".join(f"{n} AS column_{n}" for n in range(30))
    table = [line for line in answer(shell, f"SELECT {columns};").splitlines() if line[:1] in ("│", "|")]
    assert (len(table), max(map(len, table)) <= 80, "column_0" in table[0]) == (2, True, True)
    shown = answer(shell, "SELECT range(1000, 1384)::VECTOR(384) AS v;")
    assert ("1001" in shown, "1200" in shown) == (True, False)


def test_a_long_statement_shows_a_spinner_and_ctrl_c_cancels_it(open_shell, server):
    shell = open_shell()
    shell.type("SELECT max(value % 7) FROM generate_series(1, 1000000000000000);\r")
    shell.expect(r"\d s\b|\ds\b")
    wait_until(lambda: server.metric("statements_running") == 1)
    shell.type(CTRL_C)
    assert "commit" not in shell.expect("cancelled") + shell.expect(PROMPT)
    wait_until(lambda: server.metric("statements_running") == 0)
    assert "42" in answer(shell, "SELECT 6 * 7;")
