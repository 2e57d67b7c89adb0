"""Today's binary opens stored views, their tickets, and the marks of keys, defaults, comments and UUIDs."""

import shutil
import uuid

import lance
import pytest

from harness.format_samples import DEFINITIONS, serve_samples
from harness.lake import tuples

COMMENT = "SELECT table_comment FROM information_schema.tables WHERE table_name = ?"


@pytest.fixture(scope="module")
def server(serve_module, minio, tmp_path_factory):
    state = shutil.copytree(DEFINITIONS / "state", tmp_path_factory.mktemp("format") / "state")
    return serve_samples(serve_module, minio, state)


def test_views_are_read_and_their_chain_goes_on(server):
    sql = server.sql
    assert sql.column("SHOW VIEWS") == ["early", "total"]
    assert sql.dicts("SELECT * FROM total") == [{"total": 1 + 2 + 3 + 4}]
    assert sql.value(COMMENT, ["early"]) == "the first rows"
    sql.execute("CREATE VIEW later AS SELECT max(n) FROM early")
    assert sql.value("SELECT * FROM later") == 4


def test_a_ticket_holds_the_definition_of_its_day(server):
    assert tuples(server.flight.get((DEFINITIONS / "view.ticket").read_bytes())) == [(1 + 2,)]


def test_a_ticket_holds_returned_rows(server):
    assert server.flight.get((DEFINITIONS / "returning.ticket").read_bytes()).to_pylist() == [{"id": 2}]
    assert server.sql.value("SELECT count(*) FROM people WHERE id = 2") == 1


def test_the_marks_of_columns(serve, tmp_path):
    path = shutil.copytree(DEFINITIONS / "marked.lance", tmp_path / "marked.lance")
    sql = serve(tmp_path).sql
    assert sql.fails("INSERT INTO marked (id) VALUES (1)").name == "ERR_DUPLICATE_KEY"
    assert "UUID" in sql.fails("INSERT INTO marked (id, tag) VALUES (2, 'elm')").message
    sql.execute("INSERT INTO marked (id) VALUES (2)")
    [_, (key, word, tag)] = tuples(lance.dataset(path).to_table().sort_by("id"))
    assert (key, word, uuid.UUID(tag).version) == (2, "oak", 4)
    assert sql.value(COMMENT, ["marked"]) == "trees"
    comments = "SELECT column_comment FROM information_schema.columns WHERE table_name = 'marked'"
    assert sql.column(f"{comments} ORDER BY ordinal_position") == [None, "a tree", None]
