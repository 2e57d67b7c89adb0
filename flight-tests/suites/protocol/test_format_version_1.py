"""Today's binary opens the records, tickets and handles that the first one wrote."""

import shutil

import pytest

from harness.flight_sql import command
from harness.format_samples import SAMPLES, WINDOW, jobs, serve_samples
from harness.lake import tuples


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return shutil.copytree(SAMPLES / "state", tmp_path_factory.mktemp("format") / "state")


@pytest.fixture(scope="module")
def server(serve_module, minio, state):
    return serve_samples(serve_module, minio, state)


def test_tickets(server):
    ticket = (SAMPLES / "read.ticket").read_bytes()
    [(count, last, now)] = tuples(server.flight.get(ticket))
    assert (count, last) == (9, 6)
    assert tuples(server.flight.get(ticket)) == [(count, last, now)]
    assert server.flight.get((SAMPLES / "outcome.ticket").read_bytes()).to_pydict() == {"count": [2]}


def test_a_handle(server):
    query = command("CommandPreparedStatementQuery", {1: (SAMPLES / "bound.handle").read_bytes()})
    assert tuples(server.flight.query(query)) == [(6,)]


def test_a_cookie(server):
    session = server.connect(headers={"cookie": (SAMPLES / "session-cookie").read_text()})
    assert dict(session.rows("SHOW VARIABLES"))["time_zone"] == "Asia/Tokyo"


def test_a_created_catalog(server):
    assert ("stored", "rest") in server.sql.rows("SHOW CATALOGS")


def test_a_seal_answers_its_window(server, state):
    assert sorted(server.sql.column(f"SELECT row_id FROM {WINDOW}")) == [4, 5, 6]
    assert len(list(state.glob("ledger/*/*"))) == 1


def test_index_jobs_are_listed_and_their_chains_go_on(server, state):
    assert jobs(server.sql) == [(1, "by_id", "COMMITTED")]
    server.sql.execute("CREATE INDEX by_id ON people (id) USING BITMAP")
    assert jobs(server.sql) == [(1, "by_id", "COMMITTED"), (2, "by_id", "COMMITTED")]
    assert len(list(state.glob("fences/*"))) == 1
