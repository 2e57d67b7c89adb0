"""docs/functions.md names every function and no other, and its examples give the results that it shows."""

import re

import pytest

from harness.server import REPOSITORY

PAGE = (REPOSITORY / "docs" / "functions.md").read_text()
ROW = re.compile(r"^\|([^|]*)\|([^|]*)\|([^|]*)\|$", re.MULTILINE)
READ_THE_TABLE = ("Aggregates", "Windows")
NAMES = {name for names, _, _ in ROW.findall(PAGE) for name in re.findall(r"`([a-z]\w*)`", names)}
EXAMPLES = [
    (
        example.strip(" `"),
        " FROM t" if section.startswith(READ_THE_TABLE) else "",
        re.findall("`(.*?)`", shown),
    )
    for section in PAGE.split("\n## ")
    for _, example, shown in ROW.findall(section)
    if "`" in example
]


@pytest.fixture(scope="module", autouse=True)
def table(engines):
    [statement] = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    engines.sql.execute(statement)


def test_the_names_are_those_of_the_server(engines):
    assert set(engines.sql.column("SHOW FUNCTIONS")) == NAMES


@pytest.mark.parametrize(("example", "source", "shown"), EXAMPLES, ids=[row[0] for row in EXAMPLES])
def test_an_example(engines, example, source, shown):
    assert sorted(engines.sql.column(f"SELECT CAST(({example}) AS TEXT){source}")) == shown
