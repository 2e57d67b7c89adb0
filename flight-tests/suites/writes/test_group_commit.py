"""Small appends that wait for a table share a commit, and each is told its own true outcome."""

import pytest

from harness.client import Failure
from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.lake import bag, pairs
from harness.processes import listed, settle
from harness.wait import wait_until
from harness.windows import between

# The table, once the statement that holds up the others has ended.
START = [(1, 111)]


@pytest.fixture(scope="module")
def server(module_lake):
    return module_lake.serve({"auth": {"secret": SECRET, "roles": ADMIN_ROLE}})


@pytest.fixture(scope="module")
def root(server):
    return server.connect(token=token("admin", sub="root"))


class Line:
    """Statements behind a held commit. Its UPDATE has lost a conflict, so none may pass it."""

    def __init__(self, lake, server, root, pool):
        self.lake, self.server, self.root, self.pool = lake, server, root, pool
        self.table = lake.table(pairs([1]), "s3")
        self.started = []
        self.commits(times=1).handle(self._lose_to_a_rival)
        self._held = self.commits(times=1).hold()
        self._first = self.add(f"UPDATE {self.table} SET v = v + 1")
        self._held.wait()

    def _lose_to_a_rival(self, request, forward):
        self.table.open().update({"v": "v + 100"})
        return forward(request)

    def commits(self, **options):
        return self.lake.proxy.on("PUT", rf"/{self.table.name}\.lance/_versions/.*\.manifest", **options)

    def add(self, call, user="ada", **options):
        """`call` is a statement, or a function of a session."""
        sql = self.server.connect(token=token("admin", sub=user), **options)
        self.started.append(
            self.pool.submit(call, sql) if callable(call) else self.pool.submit(sql.value, call)
        )
        return self.started[-1]

    def insert(self, *ids, **options):
        rows = ", ".join(f"({i}, {10 * i})" for i in ids)
        return self.add(f"INSERT INTO {self.table} VALUES {rows}", **options)

    def gather(self):
        """Waits until each statement has ended, or has given up its place among those that run."""

        def all_wait():
            return len(listed(self.root)) == sum(not call.done() for call in self.started)

        wait_until(all_wait, "the statements to arrive")
        settle(self.server, running=1, queued=0)

    def release(self):
        self.gather()
        self._held.release()
        assert self._first.result() == 1


@pytest.fixture
def line(lake, server, root, background):
    return Line(lake, server, root, background)


def failed(call):
    return Failure.of(call.exception())


def rows(*ids):
    return START + [(i, 10 * i) for i in ids]


def test_appends_of_every_kind_share_a_version_and_a_fragment(line):
    table = line.table

    def bound(sql):
        with sql.connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {table} VALUES (?, ?)", [(5, 50), (6, 60), (7, 70)])
            return cursor.rowcount

    calls = [
        line.insert(2),
        line.insert(3, 4),
        line.add(bound),
        line.add(lambda sql: sql.ingest(table.name, pairs(range(8, 12)), "append", catalog_name="s3")),
        line.add(f"INSERT INTO {table} (v, id) SELECT 10 * i, i FROM range(12, 17) r(i)"),
    ]
    line.release()
    assert [call.result() for call in calls] == [1, 2, 3, 4, 5]
    assert (table.rows(), table.versions) == (rows(*range(2, 17)), [1, 2, 3, 4])
    assert [fragment.count_rows() for fragment in table.open().get_fragments()] == [1, 15]
    changes = line.root.query(f"SELECT id, v FROM {between(table, 3, 4)}")
    assert bag(changes) == bag(pairs(range(2, 17)))


def test_a_shared_version_names_each_author_once(line):
    calls = [line.insert(i, user=user) for i, user in enumerate(["cy", "bob", "cy"], 2)]
    line.release()
    assert [call.result() for call in calls] == [1, 1, 1]
    history = line.root.rows(f"SELECT rows, author FROM lance_versions('{line.table}') ORDER BY version")
    assert history == [(1, None), (1, None), (1, "ada"), (4, "bob, cy")]


def test_a_bad_statement_fails_alone(line):
    good = [line.insert(2), line.insert(3)]
    bad = line.add(f"INSERT INTO {line.table} VALUES (4, 40), (5, 'seven')")
    line.release()
    assert (failed(bad).status, "seven" in failed(bad).message) == ("INVALID_ARGUMENT", True)
    assert [call.result() for call in good] == [1, 1]
    assert (line.table.rows(), line.table.version) == (rows(2, 3), 4)


def test_a_denied_commit_fails_for_all(line):
    calls = [line.insert(2), line.insert(3)]
    line.commits().fail(403)
    line.release()
    assert [failed(call).name for call in calls] == ["ERR_STORAGE_ACCESS_DENIED"] * 2
    assert (line.table.rows(), line.table.version) == (START, 3)


def test_a_data_file_that_cannot_be_written_fails_for_all(line):
    calls = [line.insert(2), line.insert(3)]
    line.lake.proxy.on("PUT|POST", "/data/").fail(500)
    line.release()
    assert [failed(call).name for call in calls] == ["ERR_STORAGE"] * 2
    assert (line.table.rows(), line.table.version) == (START, 3)


def test_a_commit_whose_reply_is_lost_succeeds_for_all(line):
    calls = [line.insert(2), line.insert(3, 4)]
    lost = line.commits(times=1).reset(after=True)
    line.release()
    assert ([call.result() for call in calls], len(lost.hits)) == ([1, 2], 1)
    assert (line.table.rows(), line.table.version) == (rows(2, 3, 4), 4)


def test_a_commit_that_may_still_land_is_unknown_to_all(line):
    calls = [line.insert(2), line.insert(3)]
    lost = line.commits().reset()
    line.release()
    assert [failed(call).name for call in calls] == ["ERR_WRITE_OUTCOME_UNKNOWN"] * 2
    assert line.table.rows() == START
    for request in lost.hits:
        line.lake.proxy.forward(request)
    assert (line.table.rows(), line.table.version) == (rows(2, 3), 4)


def test_a_shared_commit_passes_another_writers(line):
    calls = [line.insert(2), line.insert(3)]

    def come_second(request, forward):
        line.table.write(pairs([4]))
        return forward(request)

    line.commits(times=1).handle(come_second)
    line.release()
    assert [call.result() for call in calls] == [1, 1]
    assert (line.table.rows(), line.table.version) == (rows(2, 3, 4), 5)


def kill(line, user):
    [query_id] = [row["query_id"] for row in listed(line.root) if row["user"] == user]
    line.root.execute(f"KILL QUERY '{query_id}'")


def test_a_member_that_is_killed_while_it_waits_is_left_out(line):
    doomed = line.insert(2, user="bob")
    line.gather()
    others = [line.insert(3), line.insert(4)]
    line.gather()
    kill(line, "bob")
    assert failed(doomed).status == "CANCELLED"
    line.release()
    assert [call.result() for call in others] == [1, 1]
    assert (line.table.rows(), line.table.version) == (rows(3, 4), 4)


def test_a_member_that_times_out_while_it_waits_is_left_out(line):
    def impatient(sql):
        sql.execute("SET query_timeout = 1")
        sql.execute(f"INSERT INTO {line.table} VALUES (2, 20)")

    doomed, other = line.add(impatient), line.insert(3)
    assert failed(doomed).status == "DEADLINE_EXCEEDED"
    line.release()
    assert other.result() == 1
    assert line.table.rows() == rows(3)


def test_a_member_that_is_killed_during_the_commit_is_not_told_that_it_failed(line):
    doomed, other = line.insert(2, user="bob"), line.insert(3)
    shared = line.commits(times=1).hold()
    line.release()
    shared.wait()
    kill(line, "bob")
    assert failed(doomed).name == "ERR_WRITE_OUTCOME_UNKNOWN"
    shared.release()
    assert other.result() == 1
    assert line.table.rows() == rows(2, 3)
