"""A write that names its row by an indexed key does not scan the table."""

import pytest

from harness.lake import pairs
from suites.writes.keys import keyed

FILES = 16
# The planner samples so many for a join, however large the table.
SAMPLED_FILES = 4
ROWS = 1000
KEY = 2500
MERGE = (
    "MERGE INTO {t} t USING %s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
)
WRITES = {
    "update": ("UPDATE {t} SET v = -1 WHERE id = ?", [-1]),
    "delete": ("DELETE FROM {t} WHERE id = ?", []),
    "upsert of values": (MERGE % "(VALUES (?, -1)) s(id, v)", [-1]),
    "upsert of a query": (MERGE % "(SELECT ? AS id, -1 AS v) s", [-1]),
}
# On a table with a primary key, whose ids are even.
CHECKED = {
    "insert": "INSERT INTO {t} VALUES (2 * ? + 1, 0)",
    "update of the key": "UPDATE {t} SET id = id + 1 WHERE id = 2 * ?",
    "do nothing": "INSERT INTO {t} VALUES (2 * ? + 1, 0) ON CONFLICT DO NOTHING",
    "do update": "INSERT INTO {t} VALUES (2 * ?, 0) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
}


def files_read(lake, table, statement, keys):
    lake.proxy.forget()
    with lake.sql.connection.cursor() as cursor:
        cursor.executemany(statement.format(t=table), [(key,) for key in keys])
    return len({request.path for request in lake.proxy.requests("GET", f"/{table.name}.lance/data/")})


@pytest.mark.parametrize("keys", [[KEY], [KEY, KEY + 7]], ids=["one row", "two rows"])
@pytest.mark.parametrize("write", WRITES)
def test_a_keyed_write_uses_the_index(lake, write, keys):
    statement, left = WRITES[write]
    table = lake.table(pairs(range(FILES * ROWS)), "s3", max_rows_per_file=ROWS)
    table.open().create_scalar_index("id", "BTREE")
    assert files_read(lake, table, statement, keys) <= 1 + SAMPLED_FILES
    wanted = [(i, v) for i in range(FILES * ROWS) for v in (left if i in keys else [10 * i])]
    assert table.rows() == wanted


def test_without_an_index_it_reads_them_all(lake):
    table = lake.table(pairs(range(FILES * ROWS)), "s3", max_rows_per_file=ROWS)
    assert files_read(lake, table, WRITES["upsert of values"][0], [KEY]) == FILES


@pytest.mark.parametrize("keys", [[KEY], [KEY, KEY + 7]], ids=["one row", "two rows"])
@pytest.mark.parametrize("write", CHECKED)
def test_a_primary_key_is_checked_by_its_index(lake, write, keys):
    table = keyed(lake, pairs(range(0, 2 * FILES * ROWS, 2)), "s3", max_rows_per_file=ROWS)
    table.open().create_scalar_index("id", "BTREE")
    assert files_read(lake, table, CHECKED[write], keys) <= 1 + SAMPLED_FILES + len(keys)
    assert table.version == 3


def test_the_index_of_a_declared_key_serves_its_check(lake):
    table = lake.name("s3")
    lake.sql.execute(f"CREATE TABLE {table} (id BIGINT, v BIGINT, PRIMARY KEY (id, v))")
    table.write(pairs(range(FILES * ROWS)).cast(table.open().schema), max_rows_per_file=ROWS)
    table.open().optimize.optimize_indices()
    assert files_read(lake, table, f"INSERT INTO {table} VALUES (?, -1)", [KEY]) <= 2
