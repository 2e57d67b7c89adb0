"""Requests to an object store wait for each other only if they must. A guess never becomes an answer."""

from concurrent.futures import ThreadPoolExecutor

import lance
import pytest

from harness.client import failure
from harness.lake import pairs, tuples
from harness.proxy import Proxy
from harness.wait import wait_until

LOOKUP = r"prefix=t\.lance/(&|$)"
VERSIONS = r"prefix=t\.lance/_versions/"
LISTED = r"prefix=__manifest/"


def write(bucket, name, ids, **options):
    uri = bucket.uri(f"{name}.lance")
    return lance.write_dataset(pairs(ids), uri, storage_options=bucket.storage(), **options)


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def proxy(minio, background):
    """Ends before `background`, which releases what a failed test has left waiting."""
    with Proxy(minio.endpoint) as proxy:
        yield proxy


@pytest.fixture
def client(serve, bucket, proxy):
    write(bucket, "t", [1, 2, 3])
    return serve(config={"catalogs": {"lance": bucket.catalog("", proxy.endpoint)}}).flight


@pytest.mark.parametrize("name", ["t", "default.t", "lance.default.t"])
def test_a_table_and_its_latest_version_are_sought_at_once(client, proxy, background, name):
    held = [proxy.on("GET", path).hold() for path in (LOOKUP, VERSIONS, LISTED)]
    answer = background(client.get, f"SELECT sum(id) FROM {name}")
    for rule in held:
        rule.wait()
    for rule in held:
        rule.release()
    assert tuples(answer.result()) == [(6,)]
    assert [len(proxy.requests("GET", path)) for path in (LOOKUP, VERSIONS, LISTED)] == [1, 1, 1]


def test_the_tables_of_a_statement_share_one_look_at_the_warehouse(client, bucket, proxy):
    for name in "uv":
        write(bucket, name, [1, 2])
    assert tuples(client.get("SELECT count(*) FROM t, u, v")) == [(12,)]
    assert len(proxy.requests("GET", LISTED)) == 1


def test_a_statement_does_not_join_a_look_that_began_before_it(client, proxy, background):
    earlier = proxy.on("GET", LISTED, times=1).hold(after=True)
    first = background(client.get, "SELECT count(*) FROM t")
    earlier.wait()
    assert tuples(client.get("SELECT count(*) FROM t")) == [(3,)]
    assert len(proxy.requests("GET", LISTED)) == 2
    earlier.release()
    assert tuples(first.result()) == [(3,)]


def test_a_deregistered_table_is_not_read_from_its_folder(client, bucket):
    assert tuples(client.get("SELECT count(*) FROM t")) == [(3,)]
    bucket.minio.fs.open_output_stream(f"{bucket.name}/t.lance/.lance-deregistered").close()
    assert failure(lambda: client.get("SELECT count(*) FROM t")).status == "NOT_FOUND"


def test_a_ticket_is_checked_while_its_scan_runs(client, proxy, background):
    ticket = client.ticket("SELECT sum(id) FROM t")
    check = proxy.on("HEAD", r"\.manifest$").hold()
    answer = background(client.get, ticket)
    check.wait()
    wait_until(lambda: proxy.requests("GET", "/data/"), "the scan to begin")
    assert not answer.done()
    check.release()
    assert tuples(answer.result()) == [(6,)]


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_ticket_of_a_replaced_table_gives_no_row(client, bucket, is_cached):
    if is_cached:
        client.get("SELECT * FROM t")
    ticket = client.ticket("SELECT * FROM t")
    bucket.minio.fs.delete_dir(f"{bucket.name}/t.lance")
    write(bucket, "t", [7, 8, 9])
    refusal = failure(lambda: client.stream(ticket).read_chunk())
    assert "dropped and made again" in refusal.message
