"""A CSV file as a spreadsheet saves it loads as the clean one does, or the message names the flag."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

CLEAN = 'id,name,price,day\n007,Zoë,1.5,2026-09-01\n12,"Oak, ""old""",,2026-09-02\n'
SEMICOLONS = 'id;name;price;day\n007;Zoë;1.5;2026-09-01\n12;"Oak, ""old""";;2026-09-02\n'
ROWS = [
    {"id": "007", "name": "Zoë", "price": 1.5, "day": date(2026, 9, 1)},
    {"id": "12", "name": 'Oak, "old"', "price": None, "day": date(2026, 9, 2)},
]
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "bars": SEMICOLONS.replace(";", "|"),
    "sep line": "sep=;\r\n" + SEMICOLONS,
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty rows": ",,,\n" + CLEAN.replace("\n", "\n,,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
}
FLAGGED = {
    "title": ("Sales in 2026\n\n" + CLEAN, ["--skip", "2"]),
    "padded title": ("Sales in 2026;;;\n;;;\n" + SEMICOLONS, ["--skip", "2"]),
    "windows-1252": (CLEAN.encode("cp1252"), ["--encoding", "windows-1252"]),
    "decimal comma": (SEMICOLONS.replace("1.5", "1,5"), ["--decimal", ","]),
}


@pytest.mark.parametrize("form", SAVED)
def test_it_loads_as_the_clean_file(desk, form):
    assert desk.load(desk.save("a.csv", SAVED[form])) == ROWS


@pytest.mark.parametrize("form", FLAGGED)
def test_the_refusal_names_the_flag_that_loads_it(desk, form):
    content, flag = FLAGGED[form]
    assert flag[0] in desk.refusal(desk.save("a.csv", content))
    assert desk.load("a.csv", *flag) == ROWS


def test_a_delimiter_may_be_named(desk):
    assert desk.load(desk.save("a.csv", SEMICOLONS.replace(";", "~")), "--delimiter", "~") == ROWS


@pytest.mark.parametrize(("mark", "cell"), [(",", "1.234,5"), (".", "1,234.5")])
def test_thousands_need_the_decimal_mark(desk, mark, cell):
    assert "--decimal" in desk.refusal(desk.save("a.csv", f"id;n\n1;{cell}\n"))
    assert desk.load("a.csv", "--decimal", mark) == [{"id": 1, "n": 1234.5}]


def test_types_and_what_stays_text(desk):
    columns = {
        "BIGINT": [("-5", -5), ("0", 0), ("9223372036854775807", 2**63 - 1)],
        "DOUBLE": [("0.5", 0.5), ("1e-3", 0.001)],
        "BOOLEAN": [("TRUE", True), ("false", False)],
        "DATE": [("2026-09-01", date(2026, 9, 1))],
        "TIMESTAMP": [("2026-09-01 12:00:00.5", datetime(2026, 9, 1, 12, 0, 0, 500_000))],
        "TIMESTAMP WITH TIME ZONE": [("2026-09-01T12:00:00+02:00", datetime(2026, 9, 1, 10, tzinfo=UTC))],
        "VARCHAR": [
            (text, text) for text in ("007", "+47", "1" * 20, "01/02/2026", "2026-02-30", "NA", "0x1F")
        ]
        + [("", None)],
    }
    cases = [(kind, cell, value) for kind, cells in columns.items() for cell, value in cells]
    lines = [[f"c{at}" for at in range(len(cases))], [cell for _, cell, _ in cases]]
    [row] = desk.load(desk.save("a.csv", "\n".join(map(",".join, lines))))
    assert list(zip(desk.types(), row.values(), strict=True)) == [(kind, value) for kind, _, value in cases]


def test_types_come_from_all_rows_of_all_files(desk):
    desk.save("set/a.csv", "id,n,big\n" + "1,2,9007199254740993\n" * 20_000)
    desk.save("set/b.csv", "n;big;id\n0.5;0.5;007\n")
    rows = desk.load("set")
    assert rows[0] == {"id": "1", "n": 2.0, "big": "9007199254740993"}
    assert rows[-1] == {"id": "007", "n": 0.5, "big": "0.5"}


def test_text_goes_to_the_types_of_an_existing_table(desk):
    columns = "code TEXT, exact DECIMAL(22,2), vec VECTOR(2), n INT, state TEXT DEFAULT 'new'"
    desk.server.sql.execute(f"CREATE TABLE {desk.table} ({columns})")
    assert desk.load(desk.save("a.csv", 'n,code,exact,vec\n3,1.50,12345678901234567890.12,"[1, 0.5]"\n')) == [
        {"code": "1.50", "exact": Decimal("12345678901234567890.12"), "vec": [1, 0.5], "n": 3, "state": "new"}
    ]
    assert "many" in desk.refusal(desk.save("b.csv", "n\n" + "1\n" * 20_000 + "many\n"))
    assert "colour" in desk.refusal(desk.save("c.csv", "n,colour\n1,red\n"))


def test_a_cell_may_hold_lines_and_delimiters(desk):
    rows = desk.load(desk.save("a.csv", 'id,body\n1,"a;b;c\n\nd,e"\n2,5" disk\n'))
    assert [row["body"] for row in rows] == ["a;b;c\n\nd,e", '5" disk']


def test_one_column_is_not_split(desk):
    assert desk.load(desk.save("a.csv", "name\na;b\nc|d\n")) == [{"name": "a;b"}, {"name": "c|d"}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('id,name\n1,a\n2,"open\n3,c\n', "line 3"),
        ("id,name\n1,a\n2,b,c\n", "line 3"),
        ("id,name\r\n1,a\r\n\r\n2\r\n", "line 4"),
        ("id,name,id\n1,a,2\n", "'id'"),
    ],
    ids=["unclosed quote", "long row", "short row", "repeated name"],
)
def test_a_damaged_file_is_refused_with_its_place(desk, content, words):
    assert words in desk.refusal(desk.save("a.csv", content))
