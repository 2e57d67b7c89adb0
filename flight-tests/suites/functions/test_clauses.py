"""Aggregates that stand for an expression, or hold all their values, take the clauses that others do."""

import pytest

from suites.dialect.engines import Case

X = [4, None, 2, 2, 9, 9, 9, 1]
FRAME = "OVER (ORDER BY id ROWS 2 PRECEDING)"
# A call, and DuckDB's spelling if it needs another.
CALLS = {
    "any_value(x) FILTER (WHERE id IN (1, 2))": "",
    "arg_min(id, x) FILTER (WHERE x > 2 AND id < 5)": "",
    "arg_max(id, x ORDER BY id DESC)": "6",
    "count_if(x > 2) FILTER (WHERE id > 0)": "",
    "favg(DISTINCT x)": "avg(DISTINCT x)",
    "mode(x) FILTER (WHERE x < 9)": "",
    "quantile_disc(DISTINCT x, [0.5, 1.0]) FILTER (WHERE id > 0)": "",
    "json_agg(x) FILTER (WHERE id = 1)": "'[null]'",
    "wavg(x, id) FILTER (WHERE x < 9)": "(sum(x * id) FILTER (x < 9))::DOUBLE / sum(id) FILTER (x < 9)",
}
OVER_A_FRAME = {
    f"any_value(x) {FRAME}": "",
    f"first(x) {FRAME}, last(x) {FRAME}, list(x) {FRAME}": "",
    f"mode(x) FILTER (WHERE x > 4) {FRAME}": "",
    f"max(x, 2) {FRAME}": f"list_sort(list(x) FILTER (x IS NOT NULL) {FRAME}, 'DESC')[:2]",
    f"geomean(x) {FRAME}": f"exp(avg(ln(x)) {FRAME})",
    f"json_group_array(x) {FRAME}": f"to_json(list(x) {FRAME})",
    f"approx_count_distinct(x) {FRAME}": f"count(DISTINCT x) {FRAME}",
}
REFUSED = [
    "max(x, 0)",
    "arg_min(id, x, -1)",
    "quantile_disc(x, 2)",
    "approx_top_k(x, 0)",
    "year(DISTINCT now())",
]


@pytest.fixture(scope="module", autouse=True)
def table(engines):
    engines.load_numbered(X)


@pytest.mark.parametrize("call", CALLS)
def test_an_aggregate(engines, call):
    engines.check(
        Case(f"SELECT count(*), {call} FROM t", duck=f"SELECT count(*), {CALLS[call] or call} FROM t")
    )


@pytest.mark.parametrize("call", OVER_A_FRAME)
def test_over_a_frame(engines, call):
    engines.check(Case(f"SELECT id, {call} FROM t", duck=f"SELECT id, {OVER_A_FRAME[call] or call} FROM t"))


@pytest.mark.parametrize("call", REFUSED)
def test_a_refusal(engines, call):
    engines.refusal(f"SELECT {call} FROM t")
