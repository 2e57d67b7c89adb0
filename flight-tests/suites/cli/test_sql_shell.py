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


def test_a_long_statement_shows_a_spinner_and_ctrl_c_cancels_it(open_shell, server):
    shell = open_shell()
    shell.type("SELECT max(value % 7) FROM generate_series(1, 1000000000000000);\r")
    shell.expect(r"\d s\b|\ds\b")
    wait_until(lambda: server.metric("statements_running") == 1)
    shell.type(CTRL_C)
    shell.expect("(?i)cancel")
    shell.expect(PROMPT)
    wait_until(lambda: server.metric("statements_running") == 0)
    assert "42" in answer(shell, "SELECT 6 * 7;")
