"""With managed versioning the namespace is the truth, whatever storage holds."""

import itertools
import shutil

import pytest
from lance_namespace import DeclareTableRequest

from harness.namespace import Namespace
from harness.proxy import Proxy, Response
from harness.sample import COMMIT_TIMES, FIXTURES
from suites.catalogs.version_lists import VersionList

TIME_TRAVEL = FIXTURES / "warehouse" / "time_travel.lance"
NUMBERS = itertools.count(1)


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    with Namespace(tmp_path_factory.mktemp("managed"), managed=True) as namespace:
        yield namespace


@pytest.fixture(scope="module")
def server(serve_module, namespace, module_proxy):
    return serve_module(config={"catalogs": {"managed": namespace.catalog(module_proxy.endpoint)}})


@pytest.fixture
def table(namespace):
    name = f"t{next(NUMBERS)}"
    shutil.copytree(TIME_TRAVEL, f"{namespace.root}/{name}.lance")
    return name


@pytest.fixture
def listed(proxy, table):
    listed = VersionList(proxy, table)
    listed.stamp(*COMMIT_TIMES)
    return listed


@pytest.fixture
def version(server, table):
    """The version that a selector reads: each one adds three rows."""
    return lambda selector="": server.sql.value(f"SELECT max(row_id) FROM {table} {selector}") // 3


def test_a_list_that_lags_and_then_grows(server, table, listed, version):
    third = listed.entries.pop(3)
    assert (version(), version("FOR TIME AS OF '2100-01-01'")) == (2, 2)
    assert server.sql.column(f"SELECT version FROM lance_versions('{table}') ORDER BY 1") == [1, 2]
    assert "in the namespace" in server.sql.fails(f"SELECT * FROM {table}@tag(v3)").message
    listed.entries[3] = third
    assert (version(), version("FOR TIME AS OF '2100-01-01'"), version("FOR VERSION AS OF 3")) == (3, 3, 3)


def test_a_version_that_is_withdrawn_is_gone_even_for_caches_and_tickets(server, table, listed, version):
    ticket = server.flight.ticket(f"SELECT * FROM {table}")
    assert version("FOR VERSION AS OF 3") == 3
    listed.keep(1, 2)
    assert version() == 2
    assert server.sql.fails(f"SELECT * FROM {table} FOR VERSION AS OF 3").name == "ERR_SNAPSHOT_NOT_FOUND"
    assert server.flight.fails(lambda: server.flight.get(ticket)).name == "ERR_SNAPSHOT_NOT_FOUND"


def test_times_are_the_namespaces_own_and_need_not_rise(listed, version):
    listed.stamp(1000, 3000, 2000)
    seconds = ("01", "01.999", "02", "03")
    assert [version(f"FOR TIME AS OF '1970-01-01 00:00:{second}'") for second in seconds] == [1, 1, 3, 3]


def test_an_untimed_list_uses_the_stamps_of_the_listed_versions_only(listed, version):
    listed.stamp(None, None, None)
    assert version("FOR TIME AS OF '2026-09-19 13:06:10'") == 2
    listed.keep(1, 3)
    assert version("FOR TIME AS OF '2026-09-19 13:06:10'") == 1


def test_a_list_in_pages_and_in_any_order(listed, version):
    listed.keep(2, 3, 1)
    listed.page_size = 1
    assert (version(), version("FOR TIME AS OF '2026-09-19 13:06:08'")) == (3, 1)
    listed.honours_order = False
    assert (version(), version("FOR TIME AS OF '2026-09-19 13:06:08'")) == (3, 1)


def test_a_page_token_that_repeats_is_an_error(server, proxy, table):
    proxy.on("POST", "version/list").rewrite(lambda body: body | {"page_token": "again"})
    assert server.sql.fails(f"SELECT * FROM {table} FOR TIME AS OF '2100-01-01'").name == "ERR_NAMESPACE"


@pytest.mark.parametrize("selector", ["", "FOR TIME AS OF '2100-01-01'"])
def test_an_empty_list_does_not_fall_back_to_storage(server, table, listed, selector):
    listed.keep()
    assert "no versions" in server.sql.fails(f"SELECT * FROM {table} {selector}").message


@pytest.mark.parametrize("selector", ["", "FOR VERSION AS OF 1", "@tag(v1)"])
@pytest.mark.parametrize(("status", "code"), [(500, 18), (404, 4)])
def test_a_failing_version_call_does_not_fall_back_to_storage(server, proxy, table, selector, status, code):
    reply = Response.of_json({"error": "at /srv/x.lance, src/a.rs:1:2", "code": code}, status)
    proxy.on("POST", "/version/").handle(lambda *_: reply)
    failed = server.sql.fails(f"SELECT * FROM {table}{' ' * selector.startswith('FOR')}{selector}")
    assert failed.status == ("UNAVAILABLE" if status == 500 else "NOT_FOUND")
    assert "/srv" not in failed.message


def test_a_table_that_is_only_declared(server, namespace):
    namespace.client.declare_table(DeclareTableRequest(id=["promised"]))
    assert (
        "declared in the namespace but has no data yet" in server.sql.fails("SELECT * FROM promised").message
    )


@pytest.mark.parametrize("location", ["", "/somewhere/else.lance"])
def test_a_location_that_is_not_the_tables_uri(server, proxy, table, location):
    proxy.on("POST", f"{table}/describe").rewrite(lambda body: body | {"location": location})
    failed = server.sql.fails(f"SELECT * FROM {table}")
    assert "location" in failed.message
    assert "else.lance" not in failed.message


def test_a_recorded_version_whose_manifest_was_cleaned_up(server, namespace, table, listed):
    dataset = namespace.open(table)
    dataset.tags.delete("v1")
    dataset.cleanup_old_versions(retain_versions=1, error_if_tagged_old_versions=False)
    message = server.sql.fails(f"SELECT * FROM {table} FOR VERSION AS OF 1").message
    assert f"Lance version 1 of default.{table} was not found (" in message


def test_a_manifest_that_is_still_staged_is_read_with_read_only_credentials(serve, bucket):
    bucket.upload(TIME_TRAVEL, "t.lance")
    with (
        Namespace(bucket.uri(), managed=True, storage=bucket.storage()) as namespace,
        Proxy(namespace.uri) as proxy,
        Proxy(bucket.minio.endpoint) as store,
    ):
        head = VersionList(proxy, "t").entries[3]
        final = head["manifest_path"]
        head["manifest_path"] += "-0b5e2c1a-7f43-4d7e-9a55-3c2f6f1d8e90"
        bucket.minio.fs.move(f"{bucket.name}/{final}", f"{bucket.name}/{head['manifest_path']}")
        store.on("PUT|DELETE|POST").fail(403, b"<Error><Code>AccessDenied</Code></Error>")
        catalog = namespace.catalog(proxy.endpoint, storage=bucket.storage(store.endpoint))
        sql = serve(config={"catalogs": {"managed": catalog}}).sql
        assert sql.value("SELECT max(row_id) FROM t") == 9
        assert sql.value("SELECT max(row_id) FROM t FOR VERSION AS OF 3") == 9
