"""Aggregate functions."""

import math

from suites.functions.groups import (
    BOOLEANS,
    DATES,
    DECIMALS,
    DOUBLES,
    FINITE,
    INTEGERS,
    LISTS,
    SMALL_INTEGERS,
    TEXTS,
    TIMESTAMPS,
    GroupCall,
    Instead,
)

NUMBERS = [INTEGERS, SMALL_INTEGERS, DOUBLES, DECIMALS]
REGRESSIONS = ["avgx", "avgy", "count", "intercept", "r2", "slope", "sxx", "sxy", "syy"]
OF_PAIRS = ["corr", "covar_pop", *(f"regr_{end}" for end in REGRESSIONS)]
BIGINT_SUM = Instead("A sum of integers is a BIGINT, and fails on overflow", only="greatest")
DECIMAL_MEAN = Instead("The mean of decimals is a decimal with four more places", lambda mean: round(mean, 6))
CUT_MEAN = Instead(
    "The mean of distinct decimals is cut there", lambda mean: math.trunc(round(mean * 1e6, 3)) / 1e6
)
FLOAT_MEAN = Instead(
    "The mean of integers is summed as doubles", lambda mean: 0.0 if mean == -0.5 else mean, "both_ends"
)
NO_SPREAD = Instead(
    "NULL without any spread, as in PostgreSQL", lambda value: None if math.isnan(value) else value
)


def nan_unless_finite(name: str) -> str:
    """As in PostgreSQL. DuckDB refuses the spread of values that are not finite, or whose squares are not."""
    finite = name + "({0}) FILTER (WHERE abs({0}) < 1e150)"
    return f"CASE WHEN bool_or(abs({{0}}) >= 1e150) THEN 'NaN'::DOUBLE ELSE {finite} END"


CALLS = [
    GroupCall("count(*)", INTEGERS),
    *(GroupCall("count({0})", kind) for kind in [INTEGERS, LISTS]),
    *(GroupCall("count(DISTINCT {0})", kind) for kind in [INTEGERS, DOUBLES, TEXTS, LISTS]),
    *(GroupCall("approx_distinct({0})", kind, "count(DISTINCT {0})") for kind in [INTEGERS, TEXTS, DATES]),
    *(
        GroupCall(name + "({0})", kind)
        for name in ["min", "max"]
        for kind in [INTEGERS, DOUBLES, DECIMALS, TEXTS, BOOLEANS, TIMESTAMPS, LISTS]
    ),
    *(GroupCall(f"sum({each}{{0}})", INTEGERS, but=BIGINT_SUM) for each in ["", "DISTINCT "]),
    *(GroupCall("sum({0})", kind) for kind in NUMBERS[1:]),
    GroupCall("avg({0})", INTEGERS, but=FLOAT_MEAN),
    *(GroupCall("avg({0})", kind, aliases="mean") for kind in NUMBERS[1:3]),
    GroupCall("avg({0})", DECIMALS, but=DECIMAL_MEAN),
    GroupCall("avg(DISTINCT {0})", DECIMALS, but=CUT_MEAN),
    GroupCall("avg(DISTINCT {0})", FINITE),
    *(GroupCall("median({0})", kind) for kind in NUMBERS),
    GroupCall("median(DISTINCT {0})", FINITE),
    *(GroupCall(name + "({0})", INTEGERS) for name in ["bit_and", "bit_or", "bit_xor"]),
    GroupCall("bit_xor(DISTINCT {0})", INTEGERS),
    *(GroupCall(name + "({0})", BOOLEANS) for name in ["bool_and", "bool_or"]),
    GroupCall("var_samp({0})", FINITE, aliases="var var_sample"),
    GroupCall("var_pop({0})", FINITE, aliases="var_population"),
    GroupCall("stddev({0})", FINITE, aliases="stddev_samp"),
    GroupCall("stddev_pop({0})", FINITE),
    *(GroupCall(name + "({0})", DOUBLES, nan_unless_finite(name)) for name in ["var_pop", "stddev"]),
    GroupCall("stddev({0})", SMALL_INTEGERS),
    GroupCall("var_samp(DISTINCT {0})", FINITE),
    GroupCall("covar_samp(b, {0})", FINITE, aliases="covar"),
    *(GroupCall(name + "(b, {0})", FINITE, but=NO_SPREAD) for name in OF_PAIRS),
    *(GroupCall(name + "({0}, b)", FINITE, but=NO_SPREAD) for name in ["regr_slope", "regr_syy"]),
    # NULL if either side has no spread.
    GroupCall("regr_r2({0}, b)", FINITE, "CASE WHEN regr_syy({0}, b) > 0 THEN regr_r2({0}, b) END"),
    *(
        GroupCall(f"percentile_cont({share}) WITHIN GROUP (ORDER BY {{0}}{order})", kind)
        for share, order, kind in [
            (0.25, "", FINITE),
            (0.25, " DESC", FINITE),
            (0.5, "", SMALL_INTEGERS),
            (0, "", DOUBLES),
            (1, "", DOUBLES),
            (0.5, "", DOUBLES),
        ]
    ),
    GroupCall("quantile_cont({0}, 0.3)", FINITE),
    GroupCall("approx_median({0}) BETWEEN min({0}) AND max({0})", FINITE, "min({0}) <= max({0})"),
    GroupCall("approx_median({0}) BETWEEN min({0}) AND max({0})", SMALL_INTEGERS, "min({0}) <= max({0})"),
    *(
        GroupCall(f"{start}{share}) WITHIN GROUP (ORDER BY {{0}})", FINITE, end + "({0})")
        for start in ["approx_percentile_cont(", "approx_percentile_cont_with_weight(1, "]
        for share, end in [("0.0", "min"), ("1.0", "max")]
    ),
    *(GroupCall("array_agg({0} ORDER BY id DESC)", kind) for kind in [INTEGERS, TEXTS, LISTS]),
    *(GroupCall("array_agg(DISTINCT {0} ORDER BY {0})", kind) for kind in [INTEGERS, DOUBLES]),
    GroupCall("string_agg({0}, ',' ORDER BY id)", TEXTS),
    GroupCall("string_agg({0}, '' ORDER BY id DESC)", TEXTS),
    # As in PostgreSQL, a NULL separator is none.
    GroupCall("string_agg({0}, NULL ORDER BY id)", TEXTS, "string_agg({0}, '' ORDER BY id)"),
    GroupCall("string_agg(DISTINCT a, ',' ORDER BY a)", TEXTS),
    *(
        GroupCall(f"{end}_value({{0}} ORDER BY id)", kind, end + "({0} ORDER BY id)")
        for end in ["first", "last"]
        for kind in [INTEGERS, TEXTS, LISTS]
    ),
    GroupCall("first_value({0} ORDER BY id) IGNORE NULLS", INTEGERS, "any_value({0} ORDER BY id)"),
    *(
        GroupCall(f"nth_value({{0}}, {n} ORDER BY id)", INTEGERS, f"list({{0}} ORDER BY id)[{n}]")
        for n in [2, -2, 99]
    ),
]

# It needs grouping sets, so it has whole queries.
GROUPING_QUERIES = [
    "SELECT x, grouping(x), count(*) FROM t GROUP BY ROLLUP (x)",
    "SELECT x, id, grouping(x, id), grouping(id, x), grouping(id) FROM t GROUP BY CUBE (x, id)",
    "SELECT x, grouping(x) FROM t GROUP BY GROUPING SETS ((x), (x), ())",
    "SELECT x, grouping(x) FROM t GROUP BY x",
    "SELECT x, grouping(x) FROM t WHERE id < 0 GROUP BY ROLLUP (x)",
]
