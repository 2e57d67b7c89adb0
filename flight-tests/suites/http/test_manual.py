"""The examples of docs/lancedb.md run on `lancegate demo`, and do what the page says."""

import json
import re
import subprocess

import lance
import pytest

from harness.server import REPOSITORY
from suites.http.outcomes import align

PAGE = (REPOSITORY / "docs" / "lancedb.md").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("manual") / "demo"


@pytest.fixture(scope="module")
def demo(serve_module, folder):
    return serve_module(command="demo", args=["--dir", folder])


def examples(language, demo):
    own = {"http://127.0.0.1:10024": demo.http_url, "grpc://127.0.0.1:50051": demo.uri}
    blocks = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    return [re.sub(r"(http|grpc)://[\w.:]+", lambda found: own[found[0]], block) for block in blocks]


def test_python_prints_what_its_comments_say(demo, folder, capsys):
    names = {}
    for code in examples("python", demo):
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code) != []
    # LlamaIndex's rows are in the server's warehouse, not in a store of its own.
    assert lance.dataset(folder / "chunks.lance").to_table()["text"].to_pylist() == ["carp"]


def test_curl_gets_json_rows(demo, folder):
    [line] = examples("sh", demo)
    rows = json.loads(subprocess.run(line, shell=True, capture_output=True, timeout=60, check=True).stdout)
    nearest = {"column": "vec", "q": [0.1, 0.7, 0.2], "k": 2, "use_index": False}
    expected = lance.dataset(folder / "docs.lance").to_table(
        ["id", "body", "_distance"], nearest=nearest, filter="year >= 2020", prefilter=True
    )
    assert align(rows, expected.to_pylist()) == expected.to_pylist()
