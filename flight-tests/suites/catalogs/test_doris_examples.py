"""The examples of Apache Doris's Lance time travel (pull request 68453), on MinIO and a REST namespace."""

import lance
import pytest

from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.namespace import Namespace
from harness.proxy import Proxy
from harness.sample import COMMIT_TIMES, FIXTURES, fork_dev
from suites.catalogs.version_lists import VersionList

TOKEN = "a-token-for-the-namespace"
FS = "lance_demo_fs.`default`.time_travel"
REST = "lance_demo_rest.`default`.time_travel_managed"
ROWS = [(n, f"v{(n + 2) // 3}") for n in range(1, 10)]


@pytest.fixture(scope="module")
def doris(minio, serve_module, tmp_path_factory):
    bucket = minio.bucket()
    recorded = {"_managed": (1, 2, 3), "_managed_lagging": (1, 2), "_managed_partial": (1, 3)}
    for suffix in ("", *recorded):
        bucket.upload(FIXTURES / "warehouse" / "time_travel.lance", f"lance/time_travel{suffix}.lance")
    for name in ("time_travel", "time_travel_managed"):
        fork_dev(lance.dataset(bucket.uri(f"lance/{name}.lance"), storage_options=bucket.storage()))
    vending = {"vend_input_storage_options": "true"}
    with (
        Namespace(
            bucket.uri("lance"), managed=True, storage=bucket.storage(), properties=vending
        ) as namespace,
        Proxy(namespace.uri) as proxy,
    ):
        proxy.on(when=lambda request: request.headers.get("authorization") != f"Bearer {TOKEN}").fail(401)
        for suffix, versions in recorded.items():
            listed = VersionList(proxy, f"time_travel{suffix}")
            listed.stamp(*COMMIT_TIMES)
            listed.keep(*versions)
        config = {"allowed_locations": [bucket.uri(), minio.endpoint, proxy.endpoint]}
        sql = serve_module(tmp_path_factory.mktemp("empty"), config=config, env=minio.wrong_keys()).sql
        store = f'"s3.endpoint" = "{minio.endpoint}", "s3.region" = "us-east-1", "use_path_style" = "true"'
        sql.execute("SET time_zone = 'UTC';")
        sql.execute(f"""CREATE CATALOG lance_demo_fs PROPERTIES (
            "type" = "lance", "lance.catalog.type" = "filesystem", "warehouse" = "{bucket.uri("lance")}",
            "s3.access_key" = "{ACCESS_KEY}", "s3.secret_key" = "{SECRET_KEY}", {store});""")
        sql.execute(f"""CREATE CATALOG lance_demo_rest PROPERTIES (
            "type" = "lance", "lance.catalog.type" = "rest", "lance.rest.uri" = "{proxy.endpoint}",
            "lance.rest.security.type" = "bearer", "lance.rest.bearer-token" = "{TOKEN}",
            "lance.namespace.root_database" = "default", {store});""")
        yield sql


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        (f"{FS} FOR VERSION AS OF 1", ROWS[:3]),
        (f"{FS}@tag(v2)", ROWS[:6]),
        (f"{FS}@branch(dev)", [*ROWS[:6], (100, "dev")]),
    ],
)
def test_rows(doris, table, rows):
    assert doris.rows(f"SELECT * FROM {table} ORDER BY row_id;") == rows


@pytest.mark.parametrize(
    ("table", "count", "last"),
    [
        (f"{FS} FOR TIME AS OF '2026-09-19 13:06:10'", 6, 6),
        (f"{FS}@branch(dev) FOR VERSION AS OF 2", 6, 6),
        (f"{REST} FOR VERSION AS OF 2", 6, 6),
        (f"{REST}_lagging", 6, 6),
        (f"{REST}_partial FOR TIME AS OF '2026-09-19 13:06:10'", 3, 3),
        (f"{REST}@branch(dev)", 7, 100),
        (f"{REST}@tag(v1)", 3, 3),
        (f"{REST}@tag(on_dev)", 7, 100),
    ],
)
def test_counts(doris, table, count, last):
    assert doris.rows(f"SELECT count(*), max(row_id) FROM {table};") == [(count, last)]


def test_a_self_join_of_two_versions(doris):
    text = f"""SELECT a.row_id, a.tag AS tag_v1, b.tag AS tag_v3
        FROM {FS} FOR VERSION AS OF 1 a JOIN {FS} FOR VERSION AS OF 3 b ON a.row_id = b.row_id
        ORDER BY a.row_id;"""
    assert doris.dicts(text) == [{"row_id": n, "tag_v1": "v1", "tag_v3": "v1"} for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f"{FS} FOR VERSION AS OF 99", "Lance version 99 of default.time_travel was not found ("),
        (f"{FS} FOR TIME AS OF '2026-09-19 13:06:07'", "has no version at or before '2026-09-19 13:06:07'"),
        (f"{FS}@tag(no_such_tag)", "Lance tag 'no_such_tag' of default.time_travel was not found"),
        (f"{FS}@branch(nope)", "Lance branch 'nope' of default.time_travel was not found"),
        (f"{REST}@branch(nope)", "Lance branch 'nope' of default.time_travel_managed was not found"),
        (
            f"{REST}_lagging FOR VERSION AS OF 3",
            "Lance version 3 of default.time_travel_managed_lagging was not found in the namespace",
        ),
        (
            f"{REST}_partial@tag(v2)",
            "version 2 of default.time_travel_managed_partial (tag 'v2') was not found in the namespace",
        ),
    ],
)
def test_errors(doris, table, message):
    failed = doris.fails(f"SELECT count(*) FROM {table};")
    assert (failed.code, failed.status) == (1105, "NOT_FOUND")
    assert message in failed.message


@pytest.mark.parametrize(
    ("table", "parts"),
    [
        (f"{REST}_lagging", "CatalogType=rest Version=2 ManagedVersioning=true Fragments=2"),
        (
            f"{FS}@branch(dev)",
            "CatalogType=filesystem Version=3 ManagedVersioning=false Branch=dev Fragments=3",
        ),
    ],
)
def test_explain(doris, table, parts):
    plan = doris.explain(f"SELECT row_id FROM {table};")
    assert [part for part in parts.split() if f"lance{part}" not in plan] == []


def test_catalogs_join_in_one_statement(doris):
    assert doris.value(f"SELECT count(*) FROM {FS} JOIN {REST}_lagging USING (row_id)") == 6
