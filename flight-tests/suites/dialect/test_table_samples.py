"""`TABLESAMPLE` and `USING SAMPLE`: how many rows they take, and that a seed always takes the same ones."""

import math

import lance
import pytest

from harness.lake import pairs

ROWS = 6000
SAMPLES = [
    "SELECT id FROM {} TABLESAMPLE (10 PERCENT) REPEATABLE (7)",
    "SELECT id FROM {} TABLESAMPLE (50 ROWS) REPEATABLE (7)",
    "SELECT id FROM {} USING SAMPLE 10% (bernoulli, 7)",
    "SELECT id FROM (SELECT id % 500 AS id FROM {}) x TABLESAMPLE (10 PERCENT) REPEATABLE (7)",
    "SELECT id FROM (SELECT id % 500 AS id FROM {}) x USING SAMPLE 50 ROWS REPEATABLE (7)",
    "SELECT id FROM {} WHERE hash(7, id) % 10 = 0",
]


@pytest.fixture(scope="module", autouse=True)
def table(engines):
    engines.load("t", pairs(range(ROWS)), max_rows_per_file=1000)


@pytest.fixture(scope="module")
def other(serve_module, engines):
    return serve_module(engines.warehouse)


def ids(client, sql, parameters=None):
    return sorted(client.column(sql, parameters))


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_seed_takes_the_same_rows_on_any_server_with_any_settings(engines, other, sample):
    sql = sample.format("t")
    wanted = ids(engines.sql, sql)
    assert wanted
    for headers in ({}, {"partitions": "1"}, {"partitions": "5"}, {"use-rewrites": "false"}):
        assert ids(other.connect(headers=headers), sql) == wanted, headers


@pytest.mark.parametrize("sample", SAMPLES)
def test_endpoints_share_one_sample(engines, other, sample):
    sql = sample.format("t")
    endpoints = engines.server.connect_flight(headers={"lancegate-endpoints": "3"}).info(sql).endpoints
    parts = [other.flight.get(endpoint.ticket.ticket)["id"].to_pylist() for endpoint in endpoints]
    assert sorted(id for part in parts for id in part) == ids(engines.sql, sql)
    if sample == SAMPLES[0]:
        assert len(parts) == 3


@pytest.mark.parametrize("stable", [True, False])
def test_later_commits_do_not_change_the_sample_of_a_version(engines, stable):
    name = f"changed_{stable}".lower()
    path = engines.warehouse / f"{name}.lance"
    lance.write_dataset(pairs(range(ROWS)), path, max_rows_per_file=1000, enable_stable_row_ids=stable)
    before = [ids(engines.sql, sample.format(name)) for sample in SAMPLES]
    engines.sql.execute(f"DELETE FROM {name} WHERE id % 3 = 0")
    engines.sql.execute(f"INSERT INTO {name} SELECT * FROM t")
    lance.dataset(path).optimize.compact_files()
    assert [ids(engines.sql, sample.format(f"{name} FOR VERSION AS OF 1")) for sample in SAMPLES] == before


def test_a_filter_does_not_change_which_rows_are_drawn(engines):
    for sql in (sample.format("t") for sample in SAMPLES[:2]):
        assert ids(engines.sql, f"{sql} WHERE id >= 3000") == [
            id for id in ids(engines.sql, sql) if id >= 3000
        ]


def test_a_seed_may_be_a_parameter(engines):
    sql = "SELECT id FROM t TABLESAMPLE (? PERCENT) REPEATABLE (?)"
    assert ids(engines.sql, sql, [10, 7]) == ids(engines.sql, SAMPLES[0].format("t"))


@pytest.mark.parametrize("seeds", [("REPEATABLE (1)", "REPEATABLE (2)"), ("", "")])
def test_two_samples_are_independent(engines, seeds):
    one, two = ({*ids(engines.sql, f"SELECT id FROM t TABLESAMPLE (50 PERCENT) {seed}")} for seed in seeds)
    assert is_plausible(len(one & two), ROWS, 0.25)


def is_plausible(count, rows, share):
    """Within six standard deviations, which chance misses once in 500 million."""
    return abs(count - rows * share) <= 6 * math.sqrt(rows * share * (1 - share))


@pytest.mark.parametrize("rows", ["t", "(SELECT 1 AS one FROM t) x"])
@pytest.mark.parametrize(
    ("sample", "share"),
    [
        ("TABLESAMPLE BERNOULLI (10)", 0.1),
        ("TABLESAMPLE SYSTEM (30) REPEATABLE (1)", 0.3),
        ("TABLESAMPLE (2.5 PERCENT) REPEATABLE (2)", 0.025),
        ("USING SAMPLE 90%", 0.9),
        ("USING SAMPLE 0%", 0),
        ("USING SAMPLE 100 PERCENT", 1),
    ],
)
def test_a_percentage_takes_about_that_share(engines, rows, sample, share):
    assert is_plausible(engines.sql.value(f"SELECT count(*) FROM {rows} {sample}"), ROWS, share)


@pytest.mark.parametrize("count", [0, 1, 1200, ROWS + 1])
def test_a_count_takes_that_many_rows_from_all_over_the_table(engines, count):
    drawn = ids(engines.sql, f"SELECT id FROM t USING SAMPLE {count} ROWS")
    assert len(set(drawn)) == len(drawn) == min(count, ROWS)
    assert is_plausible(sum(id < ROWS / 2 for id in drawn), len(drawn), 0.5)


@pytest.mark.parametrize(
    "sample", ["(101 PERCENT)", "(-1 ROWS)", "(1.5 ROWS)", "(id ROWS)", "(1) REPEATABLE ('x')"]
)
def test_a_bad_sample_is_refused(engines, sample):
    assert "sample" in engines.refusal(f"SELECT id FROM t TABLESAMPLE {sample}")
