"""`docs/sql.md` against the binary and the list of error kinds."""

import re

from harness.server import REPOSITORY

PAGE = (REPOSITORY / "docs" / "sql.md").read_text()


def test_the_examples_give_rows(serve):
    sql = serve(command="demo").sql
    examples = "".join(re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    assert len(examples) > 10
    assert [text for text in examples if not sql.rows(text) and text.startswith("SELECT")] == []


def test_listings_have_the_documented_columns(sql):
    rows = re.findall(r"^\| `((?:SHOW|DESCRIBE|SELECT) [^`\[]+).*\| (`.+) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 12
    for text, columns in rows:
        assert sql.query(re.sub(r"\bt\b", "people", text)).column_names == re.findall(r"`([a-z_]+)`", columns)


def test_every_general_error_is_listed_with_its_status():
    source = (REPOSITORY / "src" / "error" / "kind.rs").read_text()
    kinds = {name: status.upper() for name, status in re.findall(r'1105 "(ERR_(?!INCR)\w+)" (\w+),', source)}
    rows = re.findall(r"^\| (`ERR_.+?) \| (\w+) \|", PAGE, re.MULTILINE)
    assert {
        name: status.replace("_", "") for names, status in rows for name in re.findall(r"\w+", names)
    } == kinds
