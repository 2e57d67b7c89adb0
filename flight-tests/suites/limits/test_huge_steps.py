"""A step that asks for more than memory and disk hold fails its statement, and not the process."""

import lance
import pyarrow as pa
import pytest

from harness.lake import pairs

WIDE = "BIGINT[4000][4000]"
STATEMENTS = {
    "cast": f"SELECT TRY_CAST(CAST(id AS TEXT) AS {WIDE}) FROM t",
    "padding": f"SELECT id, x FROM t LEFT JOIN (SELECT -1 AS k, CAST(NULL AS {WIDE}) AS x) ON id = k",
    "join": "SELECT max(octet_length(b) + id) FROM large JOIN t ON k = id * 0 + 1",
    "cross join": "SELECT b, id FROM large, t",
    "unnest": "SELECT b, unnest(range(50000)) FROM large",
    "subquery": "SELECT id, (SELECT b FROM large) FROM t",
    "write": "CREATE TABLE made AS SELECT b, id FROM large, t",
}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("huge")
    lance.write_dataset(pairs(range(5000)), folder / "t.lance")
    value = pa.array([b"x" * (64 << 20)], pa.large_binary())
    lance.write_dataset(pa.table({"k": [1], "b": value}), folder / "large.lance")
    return serve_module(folder, config={"limits": {"container_bytes": "2GiB"}})


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_statement_fails_alone(server, name):
    failure = server.sql.fails(STATEMENTS[name])
    assert failure.name == "ERR_MEMORY_LIMIT"
    assert "bytes at once, beyond limits.container_bytes" in failure.message
    assert server.sql.value("SELECT count(*) FROM t") == 5000
    assert server.sql.column("SHOW TABLES") == ["large", "t"]
