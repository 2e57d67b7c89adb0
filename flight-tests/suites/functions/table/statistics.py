"""DuckDB's aggregate functions that PostgreSQL lacks, and other names for those that it has."""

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
    GroupCall,
)

# The values by how often they come. Ties go to the least.
TALLIES = "list_transform(map_entries(histogram({0})), e -> (-e.value::INT, e.key))"
COMMONEST = f"list_transform(list_sort({TALLIES}), e -> e[2])"

CALLS = [
    GroupCall("first({0} ORDER BY id DESC)", TEXTS, aliases="arbitrary"),
    GroupCall("last({0} ORDER BY id)", INTEGERS),
    GroupCall("any_value({0} ORDER BY id)", LISTS),
    GroupCall("any_value({0}) IS NULL", TEXTS, "count({0}) = 0"),
    GroupCall("list({0} ORDER BY id)", TEXTS),
    GroupCall("arg_max({0}, id)", TEXTS, aliases="argmax max_by"),
    GroupCall("arg_min({0}, id)", INTEGERS, aliases="argmin min_by"),
    GroupCall("arg_max({0}, b - id)", DOUBLES),
    *(GroupCall(f"arg_{end}_null({{0}}, id)", INTEGERS) for end in ["min", "max"]),
    *(
        GroupCall(f"arg_{end}({{0}}, id, 2)", TEXTS, f"arg_{end}({{0}}, id, 2) FILTER ({{0}} IS NOT NULL)")
        for end in ["min", "max"]
    ),
    *(GroupCall(f"{end}({{0}}, 2)", INTEGERS, f"{end}({{0}}, 2)") for end in ["min", "max"]),
    GroupCall("count_star()", INTEGERS),
    GroupCall("count()", INTEGERS, "count(*)"),
    GroupCall("count_if({0})", BOOLEANS, aliases="countif"),
    GroupCall("every({0})", BOOLEANS, "bool_and({0})"),
    GroupCall("variance({0})", FINITE),
    *(GroupCall("approx_count_distinct({0})", kind, "count(DISTINCT {0})") for kind in [DOUBLES, LISTS]),
    GroupCall("approx_quantile({0}, 1.0)", FINITE, "max({0})"),
    GroupCall("string_agg({0} ORDER BY id)", TEXTS, aliases="group_concat listagg"),
    GroupCall(
        "listagg({0}, '-') WITHIN GROUP (ORDER BY id DESC)", TEXTS, "listagg({0}, '-' ORDER BY id DESC)"
    ),
    GroupCall("group_concat({0}, '' ORDER BY id)", SMALL_INTEGERS),
    GroupCall("fsum({0})", FINITE, aliases="kahan_sum sumkahan"),
    *(
        GroupCall(name + "({0})", FINITE)
        for name in ["favg", "sem", "skewness", "kurtosis", "kurtosis_pop", "mad"]
    ),
    *(GroupCall("product({0})", kind) for kind in [DOUBLES, SMALL_INTEGERS]),
    GroupCall("product(DISTINCT {0})", FINITE, "product(DISTINCT {0})"),
    GroupCall("geomean(abs({0}))", FINITE, "geomean(abs({0}))", aliases="geometric_mean"),
    GroupCall("weighted_avg({0}, b)", FINITE, "weighted_avg({0}, b)", aliases="wavg"),
    GroupCall("entropy({0})", TEXTS),
    *(GroupCall("histogram({0})", kind) for kind in [TEXTS, INTEGERS]),
    *(GroupCall("mode({0})", kind, COMMONEST + "[1]") for kind in [INTEGERS, TEXTS, DATES]),
    GroupCall("mode() WITHIN GROUP (ORDER BY {0})", DECIMALS, COMMONEST + "[1]"),
    GroupCall("approx_top_k({0}, 2)", TEXTS, COMMONEST + "[:2]"),
    GroupCall("quantile_disc({0}, 0.5)", INTEGERS, aliases="quantile"),
    *(
        GroupCall(f"quantile_disc({{0}}, {share})", kind, f"quantile_disc({{0}}, {share})")
        for share, kind in [(0, TEXTS), (1, DOUBLES), (0.4, DECIMALS), ("[0.25, 0.75]", DATES)]
    ),
    GroupCall("quantile_cont({0}, [0.1, 0.5])", FINITE),
    *(
        GroupCall(f"percentile_disc({share}) WITHIN GROUP (ORDER BY {{0}}{order})", FINITE)
        for share, order in [(0.25, ""), (0.25, " DESC"), ("[0.2, 0.6]", "")]
    ),
    # As in PostgreSQL. DuckDB gives the least.
    GroupCall("percentile_disc(0) WITHIN GROUP (ORDER BY {0} DESC)", FINITE, "max({0})"),
    GroupCall(
        "json_group_array({0} ORDER BY id)",
        TEXTS,
        "to_json(list({0} ORDER BY id))",
        aliases="json_agg jsonb_agg",
    ),
    GroupCall(
        "json_group_object(id, {0} ORDER BY id)",
        LISTS,
        "to_json(map(list(id ORDER BY id), list({0} ORDER BY id)))",
        aliases="json_object_agg",
    ),
]
