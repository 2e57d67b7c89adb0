"""The stock client repeats a write on some statuses, so those come only when nothing was committed."""

import contextlib
import socket
from urllib.parse import urlsplit

import pytest
from lancedb.remote.errors import HttpError, LanceDBClientError

from harness.lake import pairs
from harness.lake_fixtures import background, lake, module_lake
from harness.processes import settle
from harness.proxy import Proxy
from harness.wait import wait_until
from suites.http.wire import ARROW_STREAM, HTTP, REPEATED, arrow_stream, call, connect

__all__ = ["background", "lake", "module_lake"]

MANIFEST = r"_versions/.*\.manifest"
BEFORE = [(1, 10), (2, 20)]
INCREMENT = {"updates": [["v", "v + 1"]]}
WRITES = {
    "update": ("update/", INCREMENT, [(1, 11), (2, 21)]),
    "insert": ("insert/", pairs([3]), [*BEFORE, (3, 30)]),
    "delete": ("delete/", {"predicate": "id = 1"}, [(2, 20)]),
    "merge": ("merge_insert/?on=id&when_not_matched_insert_all=true", pairs([2, 3]), [*BEFORE, (3, 30)]),
    "add column": (
        "add_columns/",
        {"new_columns": [{"name": "w", "expression": "v"}]},
        [(1, 10, 10), (2, 20, 20)],
    ),
}
ON_S3 = {"x-lancedb-database": "s3"}


@pytest.fixture(scope="module")
def server(module_lake):
    return module_lake.serve(HTTP)


def increment(server, table, **options):
    return (
        connect(server, catalog=table.catalog, **options)
        .open_table(table.name)
        .update(values_sql={"v": "v + 1"})
    )


def lose_the_commits_answer(lake):
    """The manifest is stored, and from then on the store only fails, so the server cannot find out."""
    commit = lake.proxy.on("PUT", MANIFEST, times=1).fail(500, after=True)
    lake.proxy.on(when=lambda _: bool(commit.hits)).fail(500)


def test_a_lost_reply_does_not_increment_twice(lake, server):
    table = lake.table(pairs([1, 2]))
    with Proxy(server.http_url) as network:
        network.on("POST", "/update/", times=1).reset(after=True)
        with pytest.raises(LanceDBClientError):
            increment(server, table, url=network.endpoint)
        assert [request.status for request in network.requests("POST", "/update/")] == [200]
    assert table.rows() == [(1, 11), (2, 21)]


def test_an_unknown_outcome_does_not_increment_twice(lake, server):
    table = lake.table(pairs([1, 2]), "s3")
    lose_the_commits_answer(lake)
    with Proxy(server.http_url) as network:
        with pytest.raises(HttpError, match="ERR_WRITE_OUTCOME_UNKNOWN"):
            increment(server, table, url=network.endpoint)
        [request] = network.requests("POST", "/update/")
    assert request.status not in REPEATED
    assert table.rows() == [(1, 11), (2, 21)]


def test_a_commit_whose_answer_alone_is_lost_succeeds(lake, server):
    table = lake.table(pairs([1, 2]), "s3")
    commit = lake.proxy.on("PUT", MANIFEST, times=1).fail(500, after=True)
    assert increment(server, table).rows_updated == 2
    assert (len(commit.hits), table.rows()) == (1, [(1, 11), (2, 21)])


@pytest.mark.parametrize("kind", WRITES)
def test_a_status_that_invites_a_repeat_means_that_nothing_was_committed(lake, server, kind):
    """The store takes its Nth request and then fails for good, for every N."""
    path, body, after = WRITES[kind]
    statuses = []
    while 200 not in statuses:
        table = lake.table(pairs([1, 2]), "s3")
        fault = lake.proxy.on(skip=len(statuses), times=1).fail(500, after=True)
        lake.proxy.on(when=lambda _, fault=fault: bool(fault.hits)).fail(500)
        reply = call(server, f"/v1/table/{table.name}/{path}", body, headers=ON_S3)
        lake.clear_faults()
        allowed = (
            [after] if reply.status == 200 else [BEFORE] if reply.status in REPEATED else [BEFORE, after]
        )
        assert table.rows() in allowed, (fault.hits, reply)
        statuses.append(reply.status)
        assert len(statuses) < 60, reply
    assert {503, 422} <= set(statuses)


def test_a_write_that_runs_out_of_time_while_it_commits(lake, background):
    server = lake.serve(HTTP | {"limits": {"query_timeout": "3s"}})
    table = lake.table(pairs([1, 2]), "s3")
    commit = lake.proxy.on("PUT", MANIFEST).hold(after=True)
    reply = background.submit(call, server, f"/v1/table/{table.name}/update/", INCREMENT, headers=ON_S3)
    commit.wait()
    with contextlib.suppress(TimeoutError):
        reply.result(5)
    commit.release()
    assert reply.result().status not in REPEATED
    assert table.rows() == [(1, 11), (2, 21)]


def test_clients_that_race_each_increment_once(lake, server, background):
    table, second = lake.table(pairs([1]), "s3"), lake.serve(HTTP)
    writes = [background.submit(increment, replica, table) for replica in [server, second] * 4]
    assert [write.result().rows_updated for write in writes] == [1] * 8
    assert table.rows() == [(1, 18)]


def test_an_upload_that_breaks_off_between_batches_adds_nothing(lake, server):
    table = lake.table(pairs([1, 2]))
    unfinished = arrow_stream(pairs([3]))[:-8]
    address = urlsplit(server.http_url)
    with socket.create_connection((address.hostname, address.port)) as upload:
        head = f"POST /v1/table/{table.name}/insert/ HTTP/1.1\r\nhost: localhost\r\n"
        head += "transfer-encoding: chunked\r\n"
        upload.sendall(f"{head}content-type: {ARROW_STREAM}\r\n\r\n{len(unfinished):x}\r\n".encode())
        upload.sendall(unfinished + b"\r\n")
        # The write starts before its body has ended.
        wait_until(lambda: len(server.sql.rows("SHOW PROCESSLIST")) == 2, "the write to start")
    settle(server, running=0, queued=0)
    wait_until(lambda: len(server.sql.rows("SHOW PROCESSLIST")) == 1, "the write to end")
    assert (table.version, table.rows()) == (1, BEFORE)
