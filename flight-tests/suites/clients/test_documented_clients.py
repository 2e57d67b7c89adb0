"""The examples of docs/clients.md do what the page says."""

import re

import pytest

from harness.server import REPOSITORY

PAGE = (REPOSITORY / "docs" / "clients.md").read_text()


def examples(language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("code", examples("python"), ids=lambda code: code.splitlines()[0])
def test_python_prints_what_its_comments_say(server, capsys, code):
    exec(code.replace("localhost:50051", server.address), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code) != []


@pytest.mark.parametrize("code", examples("java"), ids=lambda code: code[:30])
def test_java_is_what_maven_runs(code):
    sources = (REPOSITORY / "flight-tests/suites/java").glob("*/src/test/java/lancegate/Documented*.java")
    assert any(" ".join(code.split()) in " ".join(path.read_text().split()) for path in sources)
