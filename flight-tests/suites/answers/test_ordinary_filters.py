"""The guards against wrong answers cost ordinary filters neither their pushdown nor their indexes."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import lance
import pyarrow as pa
import pytest

ROWS = range(2000)
START = datetime(2026, 1, 1)
DATA = pa.table(
    {
        "id": ROWS,
        "small": pa.array(ROWS, pa.int16()),
        "ratio": [n / 4 for n in ROWS],
        "single": pa.array([n / 4 for n in ROWS], pa.float32()),
        "price": pa.array([Decimal(n) / 100 for n in ROWS], pa.decimal128(10, 2)),
        "name": [f"name-{n}" for n in ROWS],
        "body": [f"text {n} here" for n in ROWS],
        "flag": [n == 7 for n in ROWS],
        "day": [date(2026, 1, 1) + timedelta(n) for n in ROWS],
        "naive": pa.array([START + timedelta(hours=n) for n in ROWS], pa.timestamp("s")),
        "zoned": pa.array(
            [START.replace(tzinfo=UTC) + timedelta(hours=n) for n in ROWS], pa.timestamp("us", "Asia/Tokyo")
        ),
        "tags": [[f"t{n}"] for n in ROWS],
    }
)
INDEXES = dict.fromkeys(DATA.column_names, "BTREE") | {
    "body": "NGRAM",
    "flag": "BITMAP",
    "tags": "LABEL_LIST",
}


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("ordinary")
    dataset = lance.write_dataset(DATA, warehouse / "t.lance", max_rows_per_file=1000)
    for column, kind in INDEXES.items():
        dataset.create_scalar_index(column, kind, name=f"by_{column}")
    return serve_module(warehouse)


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.from_arrow(DATA).create("t")
        yield connection


@pytest.mark.parametrize(
    ("column", "text", "parameters"),
    [
        ("id", "id = 7", None),
        ("id", "id = ?", [7]),
        ("id", "id IN (1, 2, 3, 4, 5)", None),
        ("id", "id = 1 OR id = 1999", None),
        ("id", "id BETWEEN 5 AND 9", None),
        ("id", "id < 2.5", None),
        ("id", "id = 7 AND length(name) > 1", None),
        ("small", "small = 7", None),
        ("small", "small = ?", [7]),
        ("ratio", "ratio = 1.5", None),
        ("ratio", "ratio BETWEEN 1 AND 2", None),
        ("ratio", "ratio > 499.5", None),
        ("single", "single < 0.6", None),
        ("price", "price = 1.50", None),
        ("price", "price < 0.035", None),
        ("name", "name = 'name-7'", None),
        ("name", "name = ?", ["name-7"]),
        ("name", "name LIKE 'name-199%'", None),
        ("name", "name IS NULL", None),
        ("body", "contains(body, '1234')", None),
        ("flag", "flag", None),
        ("flag", "flag IS TRUE", None),
        ("day", "day = DATE '2026-01-05'", None),
        ("day", "day < '2026-01-05'", None),
        ("naive", "naive = TIMESTAMP '2026-01-01 05:00:00'", None),
        ("naive", "naive < '2026-01-01 05:00:00.5'", None),
        ("naive", "naive = ?", [START]),
        ("zoned", "zoned = TIMESTAMPTZ '2026-01-01 14:00:00+09:00'", None),
        ("zoned", "zoned < '2026-01-01 05:00:00'", None),
        ("tags", "array_has_any(tags, ['t1', 't2'])", None),
    ],
)
def test_the_index_serves(server, oracle, column, text, parameters):
    sql = f"SELECT id FROM t WHERE {text} ORDER BY id"
    assert server.sql.rows(sql, parameters) == oracle.execute(sql, parameters).fetchall()
    plan = server.sql.explain(sql, parameters)
    assert re.search(rf"lancePushdownPredicate=.*\b{column}\b", plan), plan
    assert re.search(rf"lanceScalarIndex=.*\bby_{column}\b", plan), plan


def test_the_setting_turns_indexes_off(server):
    plan = server.connect(headers={"use-scalar-index": "false"}).explain("SELECT name FROM t WHERE id = 7")
    assert "by_id" not in plan
    assert re.search(r"lancePushdownPredicate=.*\bid\b", plan), plan
