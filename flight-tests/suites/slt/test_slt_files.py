"""Each `.slt` file here runs in one ADBC session, on its own copy of `fixtures/warehouse`."""

from pathlib import Path

import pytest

from harness.sample import copy_warehouse
from suites.slt.slt_runner import parse, problems

FILES = sorted(Path(__file__).parent.glob("*.slt"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_file(file, serve, tmp_path):
    if found := problems(file.read_text(), serve(copy_warehouse(tmp_path)).sql):
        pytest.fail("\n\n".join(found), pytrace=False)


def test_the_runner_notices_each_kind_of_difference(serve, tmp_path):
    wrong = [
        "query I\nSELECT 1\n----\n2",
        "query T\nSELECT 1\n----\n1",
        "query I\nSELECT 1\n----",
        "query I\nVALUES (2), (1)\n----\n1\n2",
        "query error .\nSELECT 1",
        "query error ERR_TIMEOUT\nSELECT FROM WHERE",
        "statement ok\nSELECT FROM WHERE",
        "statement count 2\nSELECT 1",
    ]
    assert len(problems("\n\n".join(wrong), serve(tmp_path).sql)) == len(wrong)


@pytest.mark.parametrize("text", ["query I\nSELECT 1", "statement fine\nSELECT 1", "query error\nSELECT 1"])
def test_the_runner_refuses_a_malformed_record(text):
    with pytest.raises(ValueError, match="line 1"):
        list(parse(text))
