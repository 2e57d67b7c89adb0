"""No amount of comment or white space keeps a statement's verb and table out of its audit line."""

import pytest

from harness import logs
from harness.credentials import token

PADDINGS = {
    "block": "/*" + "x" * 4000 + "*/",
    "huge": "/*" + "x" * 200_000 + "*/",
    "lines": "-- it's a line\n" * 1000,
    "blocks": "/* x */" * 1000,
    "accents": "/*" + "é" * 4001 + "*/",
    "spaces": " \n" * 4000,
}


@pytest.mark.parametrize("name", PADDINGS)
@pytest.mark.parametrize("form", ["{} DROP TABLE {}", "DROP TABLE {} {}"], ids=["before", "within"])
def test_a_drop_is_named_despite_padding(server, admin, name, form):
    table = f"orders_{name}_{form.index('DROP')}"
    admin.execute(f"CREATE TABLE {table} (id BIGINT)")
    server.connect(token=token("admin", sub=table)).execute(form.format(PADDINGS[name], table))
    assert logs.audit_of(server, user=table, outcome="ok")["statement"] == f"DROP TABLE {table}"


def test_a_refused_statement_is_named_without_its_literals(server, reader):
    failed = reader.fails(PADDINGS["block"] + "DELETE FROM notes WHERE body = 'private words'")
    line = logs.audit_of(server, query_id=logs.query_id(failed.message))
    assert line["statement"] == "DELETE FROM notes WHERE body = ?"


def test_a_long_literal_does_not_hide_the_table_after_it(server):
    server.connect(token=token("reader", sub="lit")).query(f"SELECT '{'x' * 5000}' FROM notes")
    assert logs.audit_of(server, user="lit", rows=3)["statement"] == "SELECT ? FROM notes"
