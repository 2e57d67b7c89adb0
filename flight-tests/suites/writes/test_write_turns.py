"""The writers of one replica take turns, so they need no second try and lose no update."""

import pytest

from harness.lake import pairs

WRITERS = 8
ROUNDS = 3
UPSERT = (
    "MERGE INTO {t} t USING (VALUES ({key}, 1)) s(id, v) ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET v = t.v + s.v WHEN NOT MATCHED THEN INSERT *"
)


@pytest.fixture(scope="module")
def server(module_lake):
    return module_lake.serve({"limits": {"write_retries": 0}})


def together(server, background, statement):
    """The counts of `statement(writer, round)`, for all writers at once."""
    sessions = [server.connect() for _ in range(WRITERS)]

    def write(writer):
        return [sessions[writer].value(statement(writer, turn)) for turn in range(ROUNDS)]

    return [count for counts in background.map(write, range(WRITERS)) for count in counts]


@pytest.mark.parametrize("place", ["local", "s3"])
def test_increments_of_one_row(lake, server, background, place):
    table = lake.table(pairs([1, 2], 0), place)
    counts = together(server, background, lambda *_: f"UPDATE {table} SET v = v + 1 WHERE id = 1")
    assert (counts, table.rows()) == ([1] * WRITERS * ROUNDS, [(1, WRITERS * ROUNDS), (2, 0)])


@pytest.mark.parametrize("place", ["local", "s3"])
def test_upserts_of_the_same_keys_beside_appends(lake, server, background, place):
    table = lake.table(pairs([0], 0), place)

    def statement(writer, turn):
        if writer < 2:
            return f"INSERT INTO {table} VALUES ({100 + ROUNDS * writer + turn}, 0)"
        return UPSERT.format(t=table, key=turn)

    assert together(server, background, statement) == [1] * WRITERS * ROUNDS
    upserted = [(key, WRITERS - 2) for key in range(ROUNDS)]
    assert table.rows() == upserted + [(100 + i, 0) for i in range(2 * ROUNDS)]
