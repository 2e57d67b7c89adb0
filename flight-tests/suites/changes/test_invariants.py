"""The eight invariants of time windows, end to end. docs/changes.md lists them under the same numbers."""

import contextlib
import itertools
import threading
from collections import Counter
from datetime import timedelta

import pytest

from harness.flight_sql import decode
from harness.lake import PLACES, bag, pairs
from harness.stamps import HOUR, WrongClock, cut, millis, now, restamp
from harness.windows import KINDS, between, replay, window

IMPATIENT = {"change-visible-timeout-ms": "50"}


@pytest.fixture(scope="module")
def second(module_lake):
    return module_lake.serve()


def ids(sql, table, start, end):
    return sql.column(f"SELECT id FROM {window(table, start, end)} ORDER BY id")


def times(sql, table, start, end):
    rows = sql.rows(f"SELECT id, _commit_timestamp FROM {window(table, start, end)}")
    return {id: millis(moment) for id, moment in rows}


def appended(lake, versions):
    """A table whose version n adds the id n, and the times before, between and after its versions."""
    cuts = [cut()]
    table = lake.table(pairs([1]))
    for version in range(2, versions + 1):
        cuts.append(cut())
        table.write(pairs([version]))
    return table, [*cuts, cut()]


def assert_expired(sql, relation):
    refused = sql.fails(f"SELECT * FROM {relation}")
    assert (refused.status, refused.code, refused.name) == ("OUT_OF_RANGE", 1105, "ERR_INCR_WINDOW_EXPIRED")


def test_1_an_answer_never_changes(lake, second):
    tables = [lake.table(pairs(range(4)), place, max_rows_per_file=2) for place in PLACES]
    start = cut()
    for table in tables:
        lake.sql.execute(f"UPDATE {table} SET v = 0 WHERE id = 1")
        table.open().delete("id = 2")
        table.write(pairs([9]))
    end = cut()

    def answers(server):
        relations = [window(table, start, end, kind) for table in tables for kind in KINDS]
        return [bag(server.sql.query(f"SELECT * FROM {relation}")) for relation in relations]

    first_server = lake.serve()
    first = answers(first_server)
    assert [rows.total() for rows in first] == [4, 4, 1] * len(tables)
    first_server.kill()
    for table in tables:
        table.open().delete("id = 9")
        table.open().optimize.compact_files()
        table.open(1).restore()
        table.open().add_columns({"w": "id"})
    assert answers(second) == first
    assert answers(lake.serve()) == first


@pytest.mark.parametrize("place", PLACES)
def test_2_adjacent_windows_partition_the_versions(lake, second, place):
    table, cuts = lake.table(pairs(range(4)), place), [None]
    for statement in (
        "INSERT INTO {t} VALUES (7, 7)",
        "UPDATE {t} SET v = v + 1",
        "DELETE FROM {t} WHERE id < 2",
    ):
        cuts.append(cut())
        second.sql.execute(statement.format(t=table))
        table.write(pairs([8]))
    cuts += [cut(), cut()]
    for kind in "DETAIL", "MIN_DELTA":
        copy, replicas = Counter(), itertools.cycle([lake.sql, second.sql])
        for bounds, version in zip(itertools.pairwise(cuts), [1, 3, 5, 7, 7], strict=True):
            replay(copy, next(replicas).query(f"SELECT * FROM {window(table, *bounds, kind)}"))
            assert copy == bag(table.open(version).to_table())
    parts = [
        bag(lake.sql.query(f"SELECT * FROM {window(table, *pair)}")) for pair in itertools.pairwise(cuts)
    ]
    assert sum(parts, Counter()) == bag(lake.sql.query(f"SELECT * FROM {window(table, None, cuts[-1])}"))


@pytest.mark.parametrize("place", PLACES)
def test_3_acknowledged_before_the_end_is_in_and_begun_after_it_is_out(lake, second, place):
    table, start = lake.table(pairs([]), place), None
    writers = [
        lambda id, sql=sql: sql.execute(f"INSERT INTO {table} VALUES ({id}, 0)")
        for sql in (lake.sql, second.sql)
    ]
    for n, write in enumerate([*writers, lambda id: table.write(pairs([id]))], 1):
        write(2 * n)
        end = cut()
        write(2 * n + 1)
        assert ids(lake.sql, table, start, end) == ([2 * n - 1] if start else []) + [2 * n]
        start = end


def test_4_an_outside_commit_stalled_across_a_seal_appears_once_and_later(lake, background):
    table, stamped, go_on = lake.table(pairs([1])), threading.Event(), threading.Event()

    @contextlib.contextmanager
    def lock(version):
        # Lance takes the lock after it has stamped the manifest.
        stamped.set()
        go_on.wait(60)
        yield

    writer = background.submit(table.write, pairs([2]), commit_lock=lock)
    assert stamped.wait(60)
    end = cut()
    assert ids(lake.sql, table, None, end) == [1]
    go_on.set()
    writer.result()
    later = cut()
    assert ids(lake.sql, table, None, end) == [1]
    [(id, moment)] = times(lake.sql, table, end, later).items()
    assert (id, end <= moment < later) == (2, True)
    assert millis(lake.sql.value(f"SELECT _commit_timestamp FROM {between(table, 1, 2)}")) < end


def test_4_so_does_a_commit_stalled_on_another_replica(lake, second, background):
    table = lake.table(pairs([1]), "s3")
    held = lake.proxy.on("PUT", r"\.manifest", times=1).hold()
    writer = background.submit(second.sql.execute, f"INSERT INTO {table} VALUES (2, 20)")
    held.wait()
    end = cut()
    assert ids(lake.sql, table, None, end) == [1]
    # The writer's own replica now answers from the ledger too, with no wait.
    assert ids(second.connect(headers=IMPATIENT), table, None, end) == [1]
    held.release()
    writer.result()
    assert (ids(second.sql, table, None, end), ids(second.sql, table, end, cut())) == ([1], [2])


def test_5_seals_form_a_chain(lake, background, tmp_path):
    replicas = [lake.serve({"state": tmp_path, "incremental": {"clock_margin_ms": 0}}) for _ in range(2)]
    table = lake.table(pairs([]))

    def write_and_read(sql):
        for _ in range(5):
            sql.execute(f"INSERT INTO {table} VALUES (1, 1)")
            ids(sql, table, None, cut())

    for worker in [background.submit(write_and_read, server.connect()) for server in replicas * 2]:
        worker.result()
    [folder] = (tmp_path / "ledger").iterdir()
    files = sorted(folder.iterdir(), key=lambda path: int(path.name))
    assert [int(path.name) for path in files] == list(range(1, len(files) + 1))
    # The field numbers of `Seal` and `SealedVersion` in state.proto. A record ends in an 8-byte checksum.
    seals, sealed = [decode(path.read_bytes()[:-8]) for path in files], []
    for earlier, seal in itertools.pairwise(seals):
        assert earlier[4] == seal[3] < seal[4]
    for seal in seals:
        versions = [(decode(entry)[1][0], decode(entry)[3][0]) for entry in seal[6]]
        assert all(
            moment < seal[4][0] and (seal is seals[0] or moment >= seal[3][0]) for _, moment in versions
        )
        sealed += versions
    # Appends that meet on one replica share a version.
    assert ([version for version, _ in sealed], len(table.rows())) == (table.versions, 20)
    assert sealed == sorted(sealed, key=lambda entry: entry[1])


def test_5_no_answer_comes_before_its_seal_is_stored(lake, background):
    first, other = (lake.serve(state_on_s3=True).sql for _ in range(2))
    table = lake.table(pairs([1]))
    end = cut()
    held = lake.proxy.on("PUT", "/state/ledger/", times=1).hold()
    reader = background.submit(ids, first, table, None, end)
    held.wait()
    # The other replica takes the same slot, and sees a late commit that the first did not.
    table.write(pairs([2]))
    restamp(table, 2, end - 1)
    assert ids(other, table, None, end) == [1, 2]
    assert not reader.done()
    held.release()
    assert reader.result() == [1, 2]

    table.write(pairs([3]))
    lake.proxy.on("PUT", "/state/ledger/", times=1).reset(after=True)
    later = cut()
    assert ids(first, table, end, later) == ids(other, table, end, later) == [3]


def test_6_a_stalled_commit_holds_up_only_its_table_and_only_later_ends(lake, background):
    table, neighbour = lake.table(pairs([1]), "s3"), lake.table(pairs([7]), "s3")
    table.open().create_branch("dev")
    sql, before = lake.server.connect(headers=IMPATIENT), cut()
    held = lake.proxy.on("PUT", r"\.manifest", times=1).hold()
    writer = background.submit(lake.sql.execute, f"INSERT INTO {table} VALUES (2, 20)")
    held.wait()
    after = cut()
    assert ids(sql, neighbour, None, after) == [7]
    assert ids(sql, table.on("dev"), None, after) == ids(sql, table, None, before) == [1]
    assert sql.fails(f"SELECT * FROM {window(table, before, after)}").code == 5101
    held.release()
    writer.result()
    assert ids(sql, table, before, after) == [2]


def test_7_cleanup_after_a_seal(lake):
    table, cuts = appended(lake, 5)
    assert ids(lake.sql, table, None, cuts[5]) == [1, 2, 3, 4, 5]
    table.open().cleanup_old_versions(versions=[2])
    for relation in (
        window(table, cuts[1], cuts[3]),
        window(table, cuts[2], cuts[3], None),
        between(table, 1, 3),
    ):
        assert_expired(lake.sql, relation)
    assert lake.sql.column(f"SELECT id FROM {window(table, cuts[1], cuts[3], None)} ORDER BY id") == [2, 3]
    assert ids(lake.sql, table, cuts[3], cuts[5]) == [4, 5]


@pytest.mark.parametrize("removed", [[1, 2], [2, 3], [3]], ids=str)
def test_7_cleanup_before_a_seal(lake, removed):
    table, cuts = appended(lake, 5)
    table.open().cleanup_old_versions(versions=removed)
    for (first, start), (last, end) in itertools.combinations(enumerate(cuts), 2):
        for kind in "DETAIL", "MIN_DELTA":
            relation = window(table, start, end, kind)
            try:
                found = lake.sql.column(f"SELECT id FROM {relation} ORDER BY id")
            except Exception:
                assert first <= max(removed)
                assert_expired(lake.sql, relation)
            else:
                assert found == list(range(first + 1, last + 1)), (first, last, kind)
    assert lake.sql.value(f"SELECT count(*) FROM {window(table, None, cuts[5], None)}") == 5


def test_7_vacuum_seals_first(lake):
    table, cuts = appended(lake, 3)
    table.open().tags.create("kept", 1)
    lake.sql.execute(f"VACUUM {table} RETAIN 0 HOURS")
    assert table.versions == [1, 3]
    # Only a seal can still tell that version 2 came after this start.
    assert lake.sql.column(f"SELECT id FROM {window(table, cuts[1], cuts[3], None)} ORDER BY id") == [2, 3]
    assert_expired(lake.sql, window(table, cuts[1], cuts[3]))


def test_7_a_ticket_outlived_by_its_history(lake):
    table, cuts = appended(lake, 3)
    client = lake.server.flight
    ticket = client.ticket(f"SELECT * FROM {window(table, cuts[1], cuts[3])}")
    table.open().cleanup_old_versions(timedelta(0))
    assert client.fails(lambda: client.get(ticket)).name == "ERR_INCR_WINDOW_EXPIRED"


@pytest.mark.parametrize("versions", [1, 2, 3])
def test_7_a_table_dropped_and_made_again(lake, second, versions):
    table, cuts = appended(lake, 2)
    assert ids(lake.sql, table, None, cuts[2]) == [1, 2]
    second.sql.execute(f"DROP TABLE {table}")
    for version in range(versions):
        table.write(pairs([10 + version]), "append" if version else "create")
    made = cut()
    for sql in lake.sql, second.sql:
        for bounds in (None, cuts[2]), (cuts[1], cuts[2]), (cuts[2], made):
            assert_expired(sql, window(table, *bounds))
    assert ids(lake.sql, table, None, made) == list(range(10, 10 + versions))
    table.write(pairs([20]))
    assert ids(second.sql, table, made, cut()) == [20]


def test_8_boundaries(lake):
    table, t = appended(lake, 5)[0], now() - HOUR
    stamps = [(t - 1, 999_999), (t, 0), (t, 500), (t + 9, 0), (t + 5, 0)]
    for version, stamp in enumerate(stamps, 1):
        restamp(table, version, *stamp)
    assert ids(lake.sql, table, None, t - 1) == []
    assert ids(lake.sql, table, None, t) == [1]
    assert ids(lake.sql, table, t, t) == []
    assert ids(lake.sql, table, t, t + 1) == [2, 3]
    # A version is never later than one that follows it.
    assert times(lake.sql, table, t + 1, t + 6) == {4: t + 5, 5: t + 5}


def test_8_writers_with_wrong_clocks(lake):
    table, start = lake.table(pairs([1])), None
    for version, error in (2, HOUR), (3, -HOUR):
        ids(lake.sql, table, None, start := cut())
        table.write(pairs([version]))
        restamp(table, version, now() + error)
        # A stamp from the future counts as the moment of the seal, which may be the next window's.
        middle = cut()
        found = times(lake.sql, table, start, middle)
        end = cut()
        found = [*found.items(), *times(lake.sql, table, middle, end).items()]
        assert [(id, start <= moment < end) for id, moment in found] == [(version, True)]


def test_8_replicas_with_wrong_clocks(lake, tmp_path):
    clock = WrongClock(tmp_path / "offset", -3600)
    odd = lake.serve(env=clock.env).sql
    table = lake.table(pairs([1]))
    first = cut()
    assert odd.fails(f"SELECT * FROM {window(table, None, first)}").code == 5100
    assert ids(lake.sql, table, None, first) == ids(odd, table, None, first) == [1]
    odd.execute(f"INSERT INTO {table} VALUES (2, 20)")
    second_end = cut()
    assert ids(lake.sql, table, first, second_end) == [2]

    clock.step_to(0)
    status = "SELECT current_tso, committed_tso FROM information_schema.tso_status"
    [before] = odd.rows(status)
    clock.step_to(-3600)
    [after] = odd.rows(status)
    assert (after[0] >= before[0], after[1] >= before[1]) == (True, True)

    clock.step_to(2)
    odd.execute(f"INSERT INTO {table} VALUES (3, 30)")
    assert ids(odd, table, second_end, early := cut() + 2000) == [3]
    table.write(pairs([4]))
    assert ids(lake.sql, table, second_end, early) == [3]
    assert ids(odd, table, early, cut() + 2000) == [4]
