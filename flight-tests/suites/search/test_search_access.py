"""Searches pass the same grants, admission and audit as any read."""

import lance
import pytest

from harness.corpus import docs
from harness.credentials import SECRET, token
from harness.endless import HOLDABLE, ROWS, hold
from harness.lake import Lake, Table, pairs
from harness.logs import audit_of
from harness.rpc import Rpc
from harness.server import Server
from harness.wait import wait_until
from suites.search.asking import HYBRID, SEARCHES, TEXT, VECTOR, call, request


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    table = module_lake.table(docs(20))
    table.open().create_scalar_index("body", "INVERTED")
    return table


@pytest.fixture(scope="module")
def server(module_lake: Lake, table: Table) -> Server:
    roles = {"reader": {"read": [str(table)]}, "writer": {"write": [str(table)]}}
    return module_lake.serve(
        {"auth": {"secret": SECRET, "roles": roles}, "telemetry": {"log_format": "json"}}
    )


@pytest.mark.parametrize("name", [VECTOR, TEXT, HYBRID])
def test_a_search_needs_read_and_is_audited(server: Server, table: Table, name: str) -> None:
    body, sql = request(table, **SEARCHES[name]), f"SELECT * FROM {call(name, table, **SEARCHES[name])}"
    for role, status in (("writer", "PERMISSION_DENIED"), ("stranger", "NOT_FOUND")):
        client = server.connect_flight(token=token(role))
        assert client.fails(lambda: client.search(name, body)).status == status  # noqa: B023
        assert client.fails(lambda: client.get(sql)).status == status  # noqa: B023
    assert server.flight.fails(lambda: server.flight.search(name, body)).status == "UNAUTHENTICATED"

    assert server.connect_flight(token=token("reader", sub=name)).search(name, body).num_rows == 10
    line = audit_of(server, user=name)
    assert (int(line["rows"]), table.name in line["pins"]) == (10, True)
    assert "oak" not in line["statement"]


def test_a_filter_reads_no_other_table(lake: Lake, server: Server, table: Table) -> None:
    body = request(table, query="oak", filter=f"id IN (SELECT id FROM {lake.table(docs(5))})")
    client = server.connect_flight(token=token("reader"))
    assert client.fails(lambda: client.search(TEXT, body)).status in ("INVALID_ARGUMENT", "NOT_FOUND")


def test_a_search_is_admitted_like_a_statement(lake: Lake, table: Table) -> None:
    lance.write_dataset(pairs(range(ROWS)), lake.warehouse / "t.lance")
    server = lake.serve(HOLDABLE | {"limits": {"running": 1, "queued": 0}})
    body = request(table, query="oak")
    with Rpc(server.address) as rpc:
        [reading] = hold(server, rpc)
        assert server.flight.fails(lambda: server.flight.search(TEXT, body)).name == "ERR_OVERLOADED"
        reading.cancel()
    wait_until(lambda: server.metric("statements_running") == 0, "the read to end")
    assert server.flight.search(TEXT, body).num_rows == 10
