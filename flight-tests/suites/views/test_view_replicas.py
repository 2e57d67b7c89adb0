"""Views lie in the shared state: every replica sees a change at once, and a ticket keeps what it saw."""

import pytest

from harness.client import Failure
from harness.lake import pairs, tuples

RECORD = r"/state/views/\d+"


@pytest.fixture(scope="module")
def replicas(module_lake):
    return [module_lake.serve(state_on_s3=True) for _ in range(2)]


def test_each_change_is_seen_at_once(replicas):
    one, two = (replica.sql for replica in replicas)
    assert two.fails("FROM fresh").name == "ERR_TABLE_NOT_FOUND"
    one.execute("CREATE VIEW fresh AS SELECT 1 AS n")
    assert (two.value("FROM fresh"), "fresh" in two.column("SHOW TABLES")) == (1, True)
    two.execute("CREATE OR REPLACE VIEW fresh AS SELECT 2 AS n")
    assert one.value("FROM fresh") == 2
    one.execute("DROP VIEW fresh")
    assert two.fails("FROM fresh").name == "ERR_TABLE_NOT_FOUND"


def test_a_ticket_pins_definitions_and_tables(lake, replicas):
    table, sql = lake.table(pairs([1, 2])), replicas[0].sql
    sql.execute(f"CREATE VIEW inner_one AS SELECT v FROM {table}")
    sql.execute("CREATE VIEW outer_one AS SELECT sum(v) AS total FROM inner_one")
    ticket = replicas[0].flight.ticket("FROM outer_one")
    for change in (
        f"INSERT INTO {table} VALUES (3, 30)",
        "CREATE OR REPLACE VIEW inner_one AS SELECT 0 AS v",
        "DROP VIEW outer_one",
        "CREATE TABLE outer_one AS SELECT -1 AS total",
    ):
        sql.execute(change)
        assert [tuples(replica.flight.get(ticket)) for replica in replicas] == [[(30,)]] * 2, change
    sql.execute(f"DROP TABLE {table}")
    table.write(pairs([7]), "create")
    client = replicas[1].flight
    assert client.fails(lambda: client.get(ticket)).status == "NOT_FOUND"


def test_a_prepared_statement_follows_the_view(replicas):
    with replicas[0].sql.connection.cursor() as cursor:
        for n in (1, 2):
            replicas[1].sql.execute(f"CREATE OR REPLACE VIEW moving AS SELECT {n} AS n")
            cursor.execute("SELECT n + ? FROM moving", [10])
            assert cursor.fetchall() == [(n + 10,)]


@pytest.mark.parametrize(("ours", "theirs"), [("same", "same"), ("left_one", "right_one")])
def test_two_replicas_create_at_once(lake, replicas, background, ours, theirs):
    held = lake.proxy.on("PUT", RECORD, times=1).hold()
    slow = background.submit(replicas[0].connect().execute, f"CREATE VIEW {ours} AS SELECT 1 AS n")
    held.wait()
    replicas[1].sql.execute(f"CREATE VIEW {theirs} AS SELECT 2 AS n")
    held.release()
    error = slow.exception()
    assert (error and Failure.of(error).name) == ("ERR_ALREADY_EXISTS" if ours == theirs else None)
    for name, n in {ours: 1, theirs: 2}.items():
        assert [replica.sql.value(f"FROM {name}") for replica in replicas] == [n, n]


def test_a_cycle_that_two_replicas_close_is_an_error_until_one_view_is_replaced(lake, replicas, background):
    sql = replicas[1].sql
    for name in ("hen", "egg"):
        sql.execute(f"CREATE VIEW {name} AS SELECT 1 AS n")
    held = lake.proxy.on("PUT", RECORD, times=1).hold()
    slow = background.submit(replicas[0].connect().execute, "CREATE OR REPLACE VIEW hen AS FROM egg")
    held.wait()
    sql.execute("CREATE OR REPLACE VIEW egg AS FROM hen")
    held.release()
    slow.result()
    refused = sql.fails("FROM hen")
    assert (refused.status, "hen" in refused.message) == ("INVALID_ARGUMENT", True), refused.message
    sql.execute("FROM information_schema.columns")
    sql.execute("CREATE OR REPLACE VIEW egg AS SELECT 2 AS n")
    assert sql.value("FROM hen") == 2


@pytest.mark.parametrize("lands", [True, False])
def test_a_lost_reply_is_never_called_a_failure(lake, replicas, background, lands):
    name = f"lost_{lands}"
    lake.proxy.on("PUT", RECORD, times=1).reset(after=lands)
    error = background.submit(replicas[0].sql.execute, f"CREATE VIEW {name} AS SELECT 1 AS n").exception()
    is_there = name in replicas[1].sql.column("SHOW VIEWS")
    assert Failure.of(error).name == "ERR_WRITE_OUTCOME_UNKNOWN" if error else is_there


def test_a_new_replica_need_not_read_every_change(serve, tmp_path):
    (tmp_path / "warehouse").mkdir()
    first, lagging = (
        serve(tmp_path / "warehouse", config={"state": tmp_path / "state"}).sql for _ in range(2)
    )
    first.execute("CREATE VIEW dropped AS SELECT 0 AS n")
    assert lagging.column("SHOW VIEWS") == ["dropped"]
    first.execute("DROP VIEW dropped")
    wanted = {}
    for n in range(70):
        wanted[f"v{min(n, 5)}"] = n
        first.execute(f"CREATE OR REPLACE VIEW v{min(n, 5)} AS SELECT {n} AS n")
    sorted((tmp_path / "state" / "views").iterdir())[2].write_bytes(b"damaged")
    for sql in (lagging, serve(tmp_path / "warehouse", config={"state": tmp_path / "state"}).sql):
        assert {name: sql.value(f"FROM {name}") for name in sql.column("SHOW VIEWS")} == wanted
