"""The table of deliberate differences in docs/differences.md is true of both engines."""

import re

import duckdb
import pytest

from harness.server import REPOSITORY

PAGE = (REPOSITORY / "docs" / "differences.md").read_text()
ROWS = re.findall(r"^\| `(.+?)` \| (`.+?`|error) \| (`.+?`|error) \|", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    return serve_module(tmp_path_factory.mktemp("empty"))


@pytest.mark.parametrize(("expression", "ours", "theirs"), ROWS)
def test_a_difference(server, expression, ours, theirs):
    sql = f"SELECT {expression}"
    if ours == "error":
        assert server.sql.fails(sql).name == "ERR_INVALID_ARGUMENT"
    else:
        assert f"`{server.sql.value(sql)}`" == ours
    if theirs == "error":
        with pytest.raises(duckdb.Error):
            duckdb.sql(sql).fetchall()
    else:
        assert f"`{duckdb.sql(sql).fetchall()[0][0]}`" == theirs
