"""`lancegate load` commits all of its files at once, or nothing."""

import signal
import subprocess

import lance
import pyarrow as pa
import pytest

from harness.credentials import SECRET, token
from harness.file_rows import MANY_TYPES, ids
from harness.server import binary, environment, run
from harness.wait import wait_until
from suites.cli.terminal import Terminal


def values(rows):
    return sorted(tuple(row.values()) for row in rows)


def test_parquet_keeps_its_types(desk):
    assert desk.load(desk.save("a.parquet", MANY_TYPES)) == MANY_TYPES.to_pylist()
    assert lance.dataset(desk.location).schema.types == MANY_TYPES.schema.types


def test_it_creates_appends_and_replaces_in_one_commit_each(desk):
    files = [desk.save(f"{id}.parquet", ids(id)) for id in (1, 2, 3)]
    assert (values(desk.load(*files[:2])), desk.version()) == ([(1,), (2,)], 1)
    assert (values(desk.load(*files[1:])), desk.version()) == ([(1,), (2,), (2,), (3,)], 2)
    assert (desk.load(desk.save("a.csv", "name\noak\n"), "--replace"), desk.version()) == (
        [{"name": "oak"}],
        3,
    )


def test_a_folder_gives_its_data_files_and_their_partitions(desk):
    desk.save("set/year=2024/a.parquet", ids(1))
    desk.save("set/year=2025/b.parquet", ids(2))
    desk.save("set/_temporary/c.parquet", ids(3))
    desk.save("set/_SUCCESS", "")
    desk.save("set/README.md", "# Notes\n")
    assert values(desk.load("set")) == [(1, 2024), (2, 2025)]
    desk.save("set/_delta_log/0.json", "{}")
    assert "Delta" in desk.refusal("set")


def test_json_lines_take_their_types_from_all_rows(desk):
    lines = ['{"id": "007", "n": 1, "tags": ["a"], "place": {"x": 1}}'] * 3000
    lines += ["", '{"n": 0.5, "id": "8", "late": true}']
    rows = desk.load(desk.save("a.jsonl", "\ufeff" + "\r\n".join(lines)))
    assert list(rows[0].items()) == [
        ("id", "007"),
        ("n", 1),
        ("tags", ["a"]),
        ("place", {"x": 1}),
        ("late", None),
    ]
    assert (len(rows), rows[-1]["n"], rows[-1]["late"]) == (3001, 0.5, True)


def test_json_keeps_large_integers_and_leaves_room_in_an_empty_column(desk):
    desk.load(desk.save("a.ndjson", '{"id": 9007199254740993, "note": null}\n'))
    rows = desk.load(desk.save("b.ndjson", '{"id": 2, "note": "later"}\n'))
    assert values(rows) == [(2, "later"), (2**53 + 1, None)]


def test_json_goes_into_the_types_of_a_table_without_loss(desk):
    desk.server.sql.execute(f"CREATE TABLE {desk.table} (id INT, day DATE, vec VECTOR(2))")
    [row] = desk.load(desk.save("a.json", '{"id": 1, "day": "2026-09-01", "vec": [1, 0.5]}'))
    assert (row["id"], str(row["day"]), row["vec"]) == (1, "2026-09-01", [1, 0.5])
    assert "id" in desk.refusal(desk.save("b.json", '{"id": 1.5}'))


def test_the_format_may_be_named(desk):
    assert "--format" in desk.refusal(desk.save("export.dat", "id\n1\n"))
    assert desk.load("export.dat", "--format", "csv") == [{"id": 1}]


def test_keys_and_conflicts(desk):
    first, second = desk.save("a.csv", "id,v\n1,old\n2,old\n"), desk.save("b.csv", "id,v\n2,new\n3,new\n")
    assert "ERR_DUPLICATE_KEY" in desk.refusal(first, second, "--key", "id")
    assert "nothing" in desk.refusal(first, "--key", "nothing")
    desk.load(first, "--key", "id")
    assert "ERR_DUPLICATE_KEY" in desk.refusal(second)
    assert values(desk.load(second, "--on-conflict", "nothing")) == [(1, "old"), (2, "old"), (3, "new")]
    rows = desk.load(second, "--key", "id", "--on-conflict", "update")
    assert values(rows) == [(1, "old"), (2, "new"), (3, "new")]


def test_a_key_is_never_ignored(desk):
    desk.load(desk.save("a.csv", "id\n1\n"))
    assert "key" in desk.refusal("a.csv", "--key", "id")
    assert "key" in desk.refusal("a.csv", "--on-conflict", "update")


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("z.parquet", b"PAR1 cut short"),
        ("z.parquet", pa.table({"id": [1], "extra": [1]})),
        ("z.parquet", pa.table({"id": [0.5]})),
    ],
    ids=["damaged", "other columns", "other type"],
)
def test_a_bad_last_file_commits_nothing(desk, exists, name, content):
    good = desk.save("a.parquet", ids(*range(50_000)))
    if exists:
        desk.load(good)
    assert name in desk.refusal(good, desk.save(name, content))


def test_what_cannot_be_read_is_named(desk):
    (desk.folder / "empty").mkdir()
    assert "missing.csv" in desk.refusal("missing.csv")
    assert "empty" in desk.refusal("empty")
    assert "nothing.csv" in desk.refusal(desk.save("nothing.csv", ""))
    assert "bad.jsonl" in desk.refusal(desk.save("bad.jsonl", '{"id": 1}\n{"id": \n'))


def test_files_without_rows_make_an_empty_table(desk):
    assert (desk.load(desk.save("a.parquet", ids())), desk.types()) == ([], ["BIGINT"])


def test_a_table_may_have_a_database_and_quotes(desk):
    desk.server.sql.execute("CREATE DATABASE shop")
    assert desk.run("load", 'shop."Order lines"', desk.save("a.csv", "id\n1\n")).returncode == 0
    assert desk.server.sql.column('SELECT id FROM shop."Order lines"') == [1]


def test_it_logs_in_as_the_shell_does(serve, tmp_path):
    roles = {"loader": {"write": ["*.*.*"], "alter": ["*.*.*"]}, "reader": {"read": ["*.*.*"]}}
    server = serve(tmp_path, config={"auth": {"secret": SECRET, "roles": roles}})
    (tmp_path / "a.csv").write_text("id\n1\n")
    results = [
        run("load", "t", "a.csv", "--uri", server.uri, "--token", token(role), home=tmp_path)
        for role in ("loader", "loader", "reader")
    ]
    assert [result.returncode for result in results] == [0, 0, 1], results
    assert "ERR_PERMISSION_DENIED" in results[2].stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_load_that_is_interrupted_commits_nothing(desk, ending):
    files = [desk.save("a.parquet", ids(*[1] * 2_000_000))] * 500
    command = [binary(), "load", "--uri", desk.server.uri, desk.table, *files]
    with subprocess.Popen(command, cwd=desk.folder, env=environment(desk.folder)) as process:
        try:
            wait_until(lambda: desk.server.metric("statements_running") == 1)
        finally:
            process.send_signal(ending)
    wait_until(lambda: desk.server.metric("statements_running") == 0)
    assert (process.returncode != 0, desk.version()) == (True, 0)


def test_only_a_terminal_gets_a_progress_bar(desk):
    path = desk.folder / desk.save("a.parquet", ids(1, 2, 3))
    result = desk.run("load", desk.table, str(path))
    assert "3 rows" in result.stdout + result.stderr and "\x1b" not in result.stdout + result.stderr
    command = [binary(), "load", "--uri", desk.server.uri, desk.table, *[str(path)] * 2]
    terminal = Terminal(command, environment(desk.folder), 100)
    try:
        terminal.expect(r"(?s)loading \[.*loaded 6 rows")
    finally:
        terminal.close()
