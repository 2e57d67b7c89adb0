"""A write that names its row by an indexed key does not scan the table."""

import pytest

from harness.lake import pairs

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
