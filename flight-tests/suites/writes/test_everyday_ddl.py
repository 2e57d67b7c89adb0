"""Dropping several tables, renaming one, tags as bounds, and advice for what stays refused."""

import lance
import pytest

from harness.lake import pairs
from harness.windows import between, events


def test_all_tables_of_a_drop_are_looked_up_first(lake):
    one, two, missing = lake.table(pairs([1])), lake.table(pairs([2]), "s3"), lake.name()
    assert lake.sql.fails(f"DROP TABLE {one}, {missing}, {two}").name == "ERR_TABLE_NOT_FOUND"
    assert (one.exists(), two.exists()) == (True, True)
    lake.sql.execute(f"DROP TABLE IF EXISTS {one}, {missing}, {two}, {one}")
    assert (one.exists(), two.exists()) == (False, False)


def test_a_column_may_have_the_name_of_a_refused_option(lake):
    table = lake.name()
    lake.sql.execute(f"CREATE TABLE {table} (id INT, references TEXT)")
    lake.sql.execute(f"ALTER TABLE {table} ADD auto_increment INT")
    assert table.open().schema.names == ["id", "references", "auto_increment"]


def test_a_renamed_table_keeps_its_history(lake):
    old, new, sql = lake.table(pairs([1])), lake.name(), lake.sql
    old.write(pairs([2])).tags.create("first", 1)
    old.open().create_scalar_index("id", "BTREE", name="by_id")
    assert sql.value(f"SELECT count(*) FROM {old}") == 2
    sql.execute(f"ALTER TABLE {old} RENAME TO {new.name}")
    assert sql.fails(f"FROM {old}").name == "ERR_TABLE_NOT_FOUND"
    sql.execute(f"INSERT INTO {new} VALUES (3, 30)")
    assert (new.ids(), sql.rows(f"FROM {new}@tag(first)")) == ([1, 2, 3], [(1, 10)])
    assert "lanceScalarIndex=by_id" in sql.explain(f"FROM {new} WHERE id = 1")


def test_two_tables_swap_their_names(lake):
    one, two, spare = lake.table(pairs([1])), lake.table(pairs([2])), lake.name()
    assert [lake.sql.value(f"SELECT id FROM {table}") for table in (one, two)] == [1, 2]
    for old, new in ((one, spare), (two, one), (spare, two)):
        lake.sql.execute(f"ALTER TABLE {old} RENAME TO {new.name}")
    assert [lake.sql.value(f"SELECT id FROM {table}") for table in (one, two)] == [2, 1]


def test_a_rename_that_would_copy_or_break_something_is_refused(lake):
    table, cloned, sql = lake.table(pairs([1])), lake.table(pairs([1])), lake.sql
    clone = lake.name()
    cloned.open().shallow_clone(clone.uri, 1)
    assert sql.fails(f"ALTER TABLE {table} RENAME TO {cloned.name}").name == "ERR_ALREADY_EXISTS"
    for source, target in (
        (lake.table(pairs([1]), "s3"), "renamed"),
        (lake.table(pairs([1]), "managed"), "renamed"),
        (lake.table(pairs([1]), "branch").on(None), "renamed"),
        (cloned, "renamed"),
        (table, '"../renamed"'),
    ):
        refused = sql.fails(f"ALTER TABLE {source} RENAME TO {target}")
        assert refused.status in ("UNIMPLEMENTED", "FAILED_PRECONDITION", "INVALID_ARGUMENT"), refused
        assert source.ids() == [1]
    assert lance.dataset(clone.uri).count_rows() == 1
    sql.execute("CREATE DATABASE elsewhere")
    assert "database" in sql.fails(f"ALTER TABLE {table} RENAME TO elsewhere.renamed").message


def test_tags_bound_a_change_read(lake):
    table, sql = lake.table(pairs([1])), lake.sql
    for id in (2, 3, 4):
        table.write(pairs([id]))
    for tag, version in (("a", 1), ("b", 3)):
        table.open().tags.create(tag, version)
    for bounds, start, end in (
        ("startTag => 'a', endTag => 'b'", 1, 3),
        ("startTag => 'b'", 3, None),
        ("startVersion => 2, endTag => 'b'", 2, 3),
    ):
        found = events(sql.query(f"FROM {table}@incr({bounds})"))
        assert found == events(sql.query(f"FROM {between(table, start, end, None)}"))
        assert sorted(row[0] for row in found) == list(range(start + 1, (end or 4) + 1))
    assert sql.fails(f"FROM {table}@incr(startTag => 'c')").name == "ERR_SNAPSHOT_NOT_FOUND"
    assert sql.fails(f"FROM {table}@incr(startTag => 'a', startVersion => 1)").status == "INVALID_ARGUMENT"

    ticket = lake.server.flight.ticket(f"SELECT id FROM {table}@incr(startTag => 'b')")
    table.open().tags.update("b", 1)
    assert lake.server.flight.get(ticket)["id"].to_pylist() == [4]


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("CREATE TABLE {new} (id INT CHECK (id > 0))", "query"),
        ("CREATE TABLE {new} (id INT UNIQUE)", "PRIMARY KEY"),
        ("CREATE TABLE {new} (id INT, UNIQUE (id))", "PRIMARY KEY"),
        ("CREATE TABLE {new} (id INT REFERENCES {t} (id))", "leave out"),
        ("CREATE TABLE {new} (id INT, FOREIGN KEY (id) REFERENCES {t} (id))", "leave out"),
        ("CREATE TABLE {new} (id SERIAL)", "gen_random_uuid"),
        ("CREATE TEMPORARY TABLE {new} (id INT)", "WITH"),
        ("CREATE INDEX ON {t} (id, v)", "one column"),
        ("CREATE UNIQUE INDEX i ON {t} (id)", "PRIMARY KEY"),
        ("BEGIN", "statement"),
        ("COPY {t} FROM 'rows.csv'", "lancegate load"),
        ("LOAD DATA INFILE 'rows.csv' INTO TABLE {t}", "lancegate load"),
    ],
)
def test_what_stays_refused_says_what_to_write(lake, statement, advice):
    table, new = lake.table(pairs([1])), lake.name()
    assert advice in lake.sql.fails(statement.format(t=table, new=new)).message
    assert (table.version, new.exists()) == (1, False)
