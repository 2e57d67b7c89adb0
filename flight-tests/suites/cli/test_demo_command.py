"""`lancegate demo` serves a warehouse on which all that it suggests works."""

import re

import lance

from harness.server import REPOSITORY, Server
from harness.wait import wait_until


def suggestions(demo: Server) -> list[str]:
    wait_until(lambda: "INDEX JOBS;" in demo.output, "the last suggestion")
    return re.findall(r"^  (.+;)$", demo.output, re.MULTILINE)


def test_every_suggestion_gives_rows_and_a_second_run_keeps_the_tables(serve, tmp_path):
    demo = serve(command="demo", args=["--dir", tmp_path / "demo"])
    statements = suggestions(demo)
    assert [text for text in statements if not demo.sql.rows(text)] == []
    for feature in ("@tag", "@branch", "@incr", "vector_search", "full_text_search"):
        assert feature in "".join(statements)
    demo.sql.execute("DELETE FROM orders WHERE id > 10")
    assert demo.stop() == 0
    left = lance.dataset(tmp_path / "demo" / "orders.lance").count_rows()
    assert (
        serve(command="demo", args=["--dir", tmp_path / "demo"]).sql.value("SELECT count(*) FROM orders")
        == left
    )


def test_the_readmes_statements_run_on_it(serve):
    demo = serve(command="demo")
    readme = (REPOSITORY / "README.md").read_text()
    [statements] = re.findall(r"on the sample warehouse:\s+```sql\n(.*?)```", readme, re.DOTALL)
    results = [demo.flight.query(text) for text in statements.split(";")[:-1]]
    assert len(results) > 1
    assert all(result.num_rows for result in results)


def test_without_a_folder_it_leaves_nothing_behind(serve, tmp_path):
    demo = serve(command="demo", env={"TMPDIR": str(tmp_path)})
    assert demo.sql.column("SHOW TABLES") == ["docs", "items", "orders", "people", "products"]
    assert demo.stop() == 0
    assert list(tmp_path.iterdir()) == []
