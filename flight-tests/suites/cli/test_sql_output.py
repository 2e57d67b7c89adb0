"""`lancegate sql --output` writes one result as a file, whole or not at all."""

import json
import os

import pyarrow.parquet as pq
import pytest

from harness.file_rows import MANY_TYPES

QUERY = "SELECT '007' AS id, 'a,\"b\"' || chr(10) || 'é' AS text, 0.1::DOUBLE AS share"
ROWS = [{"id": "007", "text": 'a,"b"\né', "share": 0.1}]


def write(desk, query, *arguments):
    result = desk.run("sql", "-c", query, *arguments)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.json", "a.jsonl", "a.ndjson"])
def test_what_it_writes_loads_again(desk, name):
    write(desk, QUERY, "--output", name)
    assert desk.load(name) == ROWS


def test_parquet_keeps_types_and_an_empty_result_its_columns(desk):
    desk.server.sql.ingest(desk.table, MANY_TYPES)
    for rows in (2, 0):
        write(desk, f"USE lance.default; SELECT * FROM {desk.table} LIMIT {rows}", "-o", "a.parquet")
        read = pq.read_table(desk.folder / "a.parquet")
        assert (read.schema.types, read.to_pylist()) == (
            MANY_TYPES.schema.types,
            MANY_TYPES.to_pylist()[:rows],
        )


def test_a_file_of_a_querys_rows_brings_no_key_along(desk):
    desk.server.sql.execute(f"CREATE TABLE {desk.table}_keyed (PRIMARY KEY (id)) AS SELECT 1 AS id")
    write(desk, f"SELECT id FROM {desk.table}_keyed, generate_series(1, 2)", "-o", "a.parquet")
    assert desk.load("a.parquet") == [{"id": 1}] * 2


def test_the_format_may_be_named(desk):
    assert "--format" in desk.run("sql", "-c", QUERY, "-o", "a.dat").stderr
    write(desk, QUERY, "-o", "a.dat", "--format", "json")
    assert [json.loads((desk.folder / "a.dat").read_text())] == ROWS


def test_the_file_has_the_usual_permissions(desk):
    write(desk, QUERY, "-o", "a.csv")
    assert (desk.folder / "a.csv").stat().st_mode == (desk.folder / desk.save("b.csv", "")).stat().st_mode


@pytest.mark.parametrize(
    "script",
    ["SELECT 1 / (50000 - value) AS n FROM generate_series(1, 60000)", "SELECT 1; SELECT 2", "FROM nothing"],
    ids=["fails late", "two results", "fails at once"],
)
def test_a_failure_leaves_the_old_file(desk, script):
    desk.save("out/a.csv", "old")
    assert desk.run("sql", "-c", script, "-o", "out/a.csv").returncode == 1
    assert (os.listdir(desk.folder / "out"), (desk.folder / "out/a.csv").read_text()) == (["a.csv"], "old")


def test_a_file_that_cannot_be_made_stops_the_script_before_it_runs(desk):
    result = desk.run("sql", "-c", f"CREATE TABLE {desk.table} (id INT); SELECT 1", "-o", "missing/a.csv")
    assert (result.returncode, "missing" in result.stderr, desk.version()) == (1, True, 0)
