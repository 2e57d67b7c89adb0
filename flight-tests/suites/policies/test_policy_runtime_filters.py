"""The filter that a join or a top-N hands to its scan raises no error from a hidden row."""

import lance
import pyarrow as pa
import pytest

from harness.credentials import token
from suites.policies import tenants
from suites.policies.tenants import reader

CONDITIONS = {"plain": "tenant = 'a'", "computed": "lower(tenant) = 'a'"}
OWN = pa.table({"id": range(5000), "tenant": ["a"] * 5000, "p": ["1"] * 5000, "d": [1] * 5000})
HIDDEN = pa.table({"id": [5000], "tenant": ["b"], "p": ["secret("], "d": [0]})
KEYS = [
    ("'1' ~ p", "true"),
    ("p ~ p", "true"),
    ("regexp_like('1', p)", "true"),
    ("CAST(p AS BIGINT)", "1"),
    ("1 / d", "1"),
    ("9223372036854775807 - d + 1", "9223372036854775807"),
]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    lance.write_dataset(pa.concat_tables([OWN, HIDDEN] * 4), folder / "docs.lance", max_rows_per_file=5001)
    return serve_module(folder, config=tenants.config(**{k: reader(v) for k, v in CONDITIONS.items()}))


@pytest.mark.parametrize(("key", "value"), KEYS)
@pytest.mark.parametrize("role", CONDITIONS)
def test_a_computed_key(server, role, key, value):
    sql, keyed = server.connect(token=token(role)), f"(SELECT id, p, {key} AS k FROM docs) d"
    for query in (
        f"SELECT count(*) FROM (VALUES ({value})) v(k) JOIN {keyed} ON d.k = v.k",
        f"SELECT count(*) FROM (VALUES ({value})) v(k) JOIN docs ON ({key}) = v.k",
        f"SELECT count(*) FROM {keyed} WHERE k IN (SELECT * FROM (VALUES ({value})))",
    ):
        assert sql.value(query) == 4 * len(OWN), query
    assert sql.column(f"SELECT id FROM docs ORDER BY {key}, id LIMIT 3") == [0] * 3
    assert sql.column(f"SELECT id FROM {keyed} ORDER BY k DESC, id DESC LIMIT 3") == [4999] * 3
