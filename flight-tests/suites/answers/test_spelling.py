"""Case, quotes, comments, white space and time literals: each spelling works, or names its mistake."""

from datetime import UTC, datetime

import lance
import pyarrow as pa
import pytest

MOMENT = datetime(2026, 9, 19, 13, 6, 10, 500_000)
MOMENTS = [MOMENT.replace(hour=0, minute=0, second=0, microsecond=0), MOMENT.replace(second=0, microsecond=0)]
MOMENTS += [MOMENT.replace(microsecond=0), MOMENT]


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spelling")
    trees = pa.table({"TreeId": [1, 2], "name": ["oak", "ash"], "planted on": [1990, 2001]})
    lance.write_dataset(trees, folder / "Trees.lance").tags.create("v1", 1)
    zoned = pa.array([moment.replace(tzinfo=UTC) for moment in MOMENTS], pa.timestamp("ms", "Asia/Tokyo"))
    lance.write_dataset(
        pa.table({"id": range(4), "naive": MOMENTS, "zoned": zoned}), folder / "moments.lance"
    )
    return folder


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    return serve_module(warehouse)


@pytest.mark.parametrize(
    "sql",
    [
        "select treeid from trees where name = 'oak'",
        "SELECT TREEID FROM TREES WHERE NAME = 'oak'",
        "SeLeCt T.treeID FrOm LANCE.DEFAULT.trees t WhErE t.Name = 'oak'",
        'SELECT "TreeId" FROM "lance"."default"."Trees" WHERE "planted on" = 1990',
        "SELECT `TreeId` FROM `lance`.`default`.`Trees` WHERE `planted on` = 1990",
        'SELECT `Trees`."TreeId" FROM default . Trees LIMIT 1',
        "select treeid from trees for version as of 1 where treeid = 1",
        "select treeid from trees@TAG(v1) where treeid = 1",
        "select treeid from trees /* here */ @ tag ( 'v1' ) where treeid = 1",
        "SELECT treeid FROM trees FOR -- which?\r\n VERSION /* ; */ AS\tOF 1 WHERE treeid = 1",
        "-- it's a comment; with ? and $1\nSELECT treeid FROM trees WHERE treeid = 1 -- and no newline",
        "/* outer /* inner */ outer */ SELECT treeid FROM trees WHERE treeid = 1; -- after the end",
        "SELECT treeid\r\nFROM trees\r\nWHERE treeid = 1;\r\n\r\n",
        "SELECT treeid -- old line ends\rFROM trees\rWHERE treeid = 1",
        "\ufeffSELECT treeid FROM trees WHERE treeid = 1",
        "\n\t  SELECT treeid FROM trees WHERE treeid = 1 ;; ",
        "SELECT\u00a0treeid FROM\u00a0trees WHERE treeid\u00a0= 1",
        "(SELECT treeid FROM trees WHERE treeid != 2)",
        "WITH Oaks AS (SELECT * FROM trees WHERE name = 'oak') SELECT treeid FROM OAKS",
    ],
)
def test_spellings_of_one_query(server, sql):
    assert server.sql.dicts(sql) == [{"TreeId": 1}]
    assert server.flight.get(sql).to_pylist() == [{"TreeId": 1}]


@pytest.mark.parametrize(
    "sql", ["\ufeff-- list\r\nshow\r\n  Tables like 'Tr%';\r\n", "/**/SHOW TABLES LIKE 'Tr%'--"]
)
def test_our_own_statements_are_as_lenient(server, sql):
    assert server.sql.column(sql) == ["Trees"]


def test_text_in_quotes_is_left_alone(server):
    text = 'a\r\nb -- c; /* d */ ? $1 `e` "f" t@tag(x) \\ \u00a0\ufeff\u2019'
    assert server.sql.value(f"SELECT '{text}'") == text


@pytest.mark.parametrize(
    ("sql", "name", "cause"),
    [
        ("", "ERR_SYNTAX", "statement"),
        ("-- only a comment", "ERR_SYNTAX", "statement"),
        ("SELECT 1; SELECT 2", "ERR_SYNTAX", "one statement"),
        ("SELECT 'oak", "ERR_SYNTAX", "unterminated"),
        ("SELECT 1 /* open", "ERR_SYNTAX", "comment"),
        ("SELECT name\r\nFROM trees\r\nWHERE name = = 1", "ERR_SYNTAX", "line: 3"),
        ("SELECT * FROM trees WHERE name = \u2018oak\u2019", "ERR_SYNTAX", "\u2018"),
        ('SELECT * FROM trees WHERE name = "oak"', "ERR_INVALID_ARGUMENT", "oak"),
        ("SELECT * FROM moments WHERE naive = '19/09/2026'", "ERR_INVALID_ARGUMENT", "19/09/2026"),
    ],
)
def test_mistakes_name_their_cause(server, sql, name, cause):
    failed = server.sql.fails(sql or " ")
    assert (failed.name, cause in failed.message.lower()) == (name, True), failed.message


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("2026-09-19", 0),
        ("2026-09-19 13:06", 1),
        ("2026-09-19 13:06:10", 2),
        ("2026-09-19 13:06:10.5", 3),
        ("2026-09-19 13:06:10.500", 3),
        ("2026-09-19T13:06:10Z", 2),
        ("2026-09-19T15:06:10.5+02:00", 3),
        ("2026-09-19T08:06-05:00", 1),
    ],
)
def test_timestamp_spellings(server, text, row):
    for column, literal in (("naive", "TIMESTAMP "), ("naive", ""), ("zoned", "TIMESTAMPTZ "), ("zoned", "")):
        sql = f"SELECT id FROM moments WHERE {column} = {literal}'{text}'"
        # The type TIMESTAMP drops an offset, as in PostgreSQL, and no row has that wall clock.
        is_dropped = literal == "TIMESTAMP " and text[-6] in "+-" and "T" in text
        assert server.sql.column(sql) == ([] if is_dropped else [row]), sql
    assert server.sql.column("SELECT id FROM moments WHERE zoned = ?", [text]) == [row]


def test_a_local_time_is_in_the_sessions_zone(server):
    berlin = server.connect(headers={"time-zone": "Europe/Berlin"})
    assert berlin.column("SELECT id FROM moments WHERE zoned = '2026-09-19 15:06'") == [1]
    assert berlin.column("SELECT id FROM moments WHERE zoned = TIMESTAMP '2026-09-19 15:06'") == [1]
    assert berlin.column("SELECT id FROM moments WHERE naive = '2026-09-19 13:06'") == [1]
    for skipped_or_repeated in ("2026-03-29 02:30", "2026-10-25 02:30"):
        assert (
            "offset" in berlin.fails(f"SELECT id FROM moments WHERE zoned > '{skipped_or_repeated}'").message
        )
