"""An unknown name gets the nearest one that the caller may see."""

import lance
import pyarrow as pa
import pytest

from harness.credentials import SECRET, token


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    trees = pa.table({"TreeId": [1, 2], "name": ["oak", "ash"], "planted on": [1990, 2001]})
    lance.write_dataset(trees, folder / "Trees.lance")
    lance.write_dataset(pa.table({"id": [7]}), folder / "sales" / "orders.lance")
    lance.write_dataset(pa.table({"amount": [1]}), folder / "salaries.lance")
    return folder


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.mark.parametrize(
    ("sql", "nearest"),
    [
        ("SELECT * FROM tress", "Trees"),
        ('SELECT * FROM "trees"', "Trees"),
        ("SELECT * FROM sales.order_s", "orders"),
        ("SELECT * FROM sale.orders", "sales"),
        ("SELECT * FROM lanse.sales.orders", "lance"),
        ("DESCRIBE tress", "Trees"),
        ("SELECT nmae FROM trees", "name"),
        ('SELECT "treeid" FROM trees', "TreeId"),
        ("SELECT 1 FROM trees t WHERE t.planted_on > 0", "planted on"),
        ("SELECT name FROM trees ORDER BY tree_id", "TreeId"),
        ("UPDATE trees SET nmae = 'x'", "name"),
        ("INSERT INTO trees (nmae) VALUES ('x')", "name"),
    ],
)
def test_an_unknown_name_suggests_the_nearest(server, sql, nearest):
    message = server.sql.fails(sql).message
    _, asked, suggestion = message.replace("Did you", "did you").partition("did you mean")
    assert asked and nearest in suggestion, message


def test_a_hidden_table_is_never_suggested(serve, warehouse):
    roles = {"all": {"read": ["lance.default.*"]}, "some": {"read": ["lance.default.Trees"]}}
    server = serve(warehouse, config={"auth": {"secret": SECRET, "roles": roles}})
    assert "salaries" in server.connect(token=token("all")).fails("SELECT * FROM salarie").message
    limited = server.connect(token=token("some"))
    assert "salaries" not in limited.fails("SELECT * FROM salarie").message
    assert "amount" not in limited.fails("SELECT amont FROM salaries").message
    assert "sales" not in limited.fails("SELECT * FROM sale.orders").message
    assert "Trees" in limited.fails("SELECT * FROM tress").message
