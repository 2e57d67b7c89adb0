"""The latest version of a local table with too many versions to list each time is always found."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from harness.lake import pairs

VERSIONS = 210


@pytest.fixture(scope="module")
def template(module_lake):
    table = module_lake.table(pairs([1]))
    dataset = table.open()
    for number in range(1, VERSIONS):
        dataset.update_config({"number": str(number)})
    return table


@pytest.fixture
def table(lake, template):
    """A copy, which the server has listed."""
    table = lake.name()
    shutil.copytree(template.uri, table.uri)
    assert_is_current(lake, table)
    return table


def assert_is_current(lake, table):
    assert lake.sql.column(f"SELECT id FROM {table} ORDER BY id") == table.ids()


def assert_takes_a_write(lake, table):
    ids, version = table.ids(), table.version
    lake.sql.execute(f"INSERT INTO {table} VALUES (99, 0)")
    assert (table.ids(), table.version) == ([*ids, 99], version + 1)
    assert_is_current(lake, table)


def hint(table):
    return Path(table.uri) / "_versions" / "latest_version_hint.json"


@pytest.mark.parametrize("hinted", ["right", "old", "missing", "damaged", "too high"])
def test_each_commit_of_another_writer(lake, table, hinted):
    texts = {"old": hint(table).read_text(), "damaged": "{", "too high": '{"version": 9999}'}
    for number in range(2, 5):
        table.write(pairs([number]))
        if hinted == "missing":
            hint(table).unlink()
        elif hinted in texts:
            hint(table).write_text(texts[hinted])
        assert lake.sql.column(f"SELECT id FROM {table} ORDER BY id") == list(range(1, number + 1))
    assert_takes_a_write(lake, table)


@pytest.mark.parametrize("tagged", [1, VERSIONS])
def test_a_cleanup_that_keeps_a_tagged_version(lake, table, tagged):
    table.open().tags.create("kept", tagged)
    for number in range(2, 5):
        table.write(pairs([number]))
    table.open().cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)
    assert_is_current(lake, table)
    assert table.versions == [tagged, VERSIONS + 3]
    assert_takes_a_write(lake, table)


@pytest.mark.parametrize("dropper", ["server", "another program"])
def test_a_new_table_of_the_same_name(lake, table, dropper):
    if dropper == "server":
        lake.sql.execute(f"DROP TABLE {table}")
    else:
        shutil.rmtree(table.uri)
    table.write(pairs([7]), "create")
    assert_is_current(lake, table)
    assert_takes_a_write(lake, table)
