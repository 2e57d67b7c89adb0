"""Functions that sum up a list, or pick from it."""

import math
from decimal import Decimal

import pyarrow as pa

from suites.functions.answers import REFUSED
from suites.functions.arguments import (
    DOUBLE_LISTS,
    GREATEST,
    ITEMS,
    LEAST,
    LISTS,
    TEXT_LISTS,
    VECTORS,
    pool,
    texts,
)
from suites.functions.calls import Call, Difference, strict, where
from suites.functions.table.lists import NULL_MAP, Items, cosine_distance, dot, of_vectors

SAMPLES = pool(pa.list_(pa.float64()), [2.0, -7.5, None, 2.0, 10.25, 1.0], [], [None], [4.0], [1.0, 1.0, 2.5])
AMOUNTS = pool(pa.list_(pa.decimal128(4, 2)), [Decimal("99.99"), None, Decimal("99.97")], [])
FLAGS = pool(pa.list_(pa.bool_()), [True, False, True], [], [None], [True, None], [False], [True] * 5)
PLACES = pool(pa.list_(pa.int64()), [2, 1, 2], [], [0, -1, 9, GREATEST, LEAST], [None])
OF_NUMBERS = (
    "sum median var_pop var_samp stddev_pop stddev_samp product sem skewness kurtosis kurtosis_pop mad"
)

BIGINT_SUM = Difference(
    "A sum of integers is a BIGINT", where(lambda items: len(items) == 2), lambda _: REFUSED
)


def least_mode(items: Items) -> object:
    present = sorted(item for item in items if item is not None)
    return max(present, key=present.count, default=None)


CALLS = [
    *(Call(f"list_{name}", SAMPLES) for name in OF_NUMBERS.split()),
    Call("list_avg", SAMPLES, aliases="list_mean"),
    *(Call("list_sum", kind) for kind in [LISTS, DOUBLE_LISTS, AMOUNTS]),
    Call("list_sum", pool(pa.list_(pa.int64()), [GREATEST, 1, -1], [GREATEST, 1]), but=[BIGINT_SUM]),
    *(Call(f"list_{name}", DOUBLE_LISTS) for name in ["avg", "median", "product", "min"]),
    *(Call(f"list_{name}", LISTS) for name in ["bit_and", "bit_or", "bit_xor", "count", "first", "last"]),
    *(Call(f"list_{name}", kind) for name in ["entropy", "histogram"] for kind in [LISTS, TEXT_LISTS]),
    *(Call("list_mode", kind, right=strict(least_mode)) for kind in [LISTS, TEXT_LISTS]),
    *(Call(f"list_bool_{name}", FLAGS) for name in ["and", "or"]),
    Call("list_unique", DOUBLE_LISTS, aliases="array_unique list_approx_count_distinct"),
    Call("list_string_agg", TEXT_LISTS),
    Call("list_string_agg({0}, '-')", LISTS, duck="list_aggregate({0}, 'string_agg', '-')"),
    Call("list_aggregate({0}, 'max')", TEXT_LISTS, aliases="aggregate array_aggr array_aggregate list_aggr"),
    *(Call(f"list_aggregate({{0}}, {rest})", LISTS) for rest in ["'SUM'", "'count'", "'string_agg', '|'"]),
    Call("list_aggregate({0}, 'nothing')", LISTS, right=lambda _: REFUSED),
    Call("list_value", ITEMS, ITEMS, aliases="list_pack array_value"),
    Call("list_select", TEXT_LISTS, PLACES, aliases="array_select"),
    Call("list_where", LISTS, FLAGS, aliases="array_where"),
    *(Call("list_grade_up", kind, aliases="grade_up array_grade_up") for kind in [LISTS, DOUBLE_LISTS]),
    Call(
        "list_reverse_sort", LISTS, duck="list_sort({0}, 'DESC', 'NULLS LAST')", aliases="array_reverse_sort"
    ),
    Call("list_reverse_sort({0}, 'NULLS FIRST')", LISTS),
    Call("l2_distance", VECTORS, VECTORS, right=of_vectors(math.dist)),
    Call(
        "list_inner_product",
        VECTORS,
        VECTORS,
        right=of_vectors(dot),
        aliases="list_dot_product array_inner_product array_dot_product",
    ),
    Call(
        "list_negative_inner_product",
        VECTORS,
        VECTORS,
        right=of_vectors(lambda a, b: -dot(a, b)),
        aliases="list_negative_dot_product array_negative_inner_product array_negative_dot_product",
    ),
    Call(
        "1 + list_cosine_distance({0}, {1})",
        VECTORS,
        VECTORS,
        right=of_vectors(lambda a, b: None if (d := cosine_distance(a, b)) is None else 1 + d),
        aliases="array_cosine_distance",
    ),
    Call(
        "list_cosine_similarity",
        VECTORS,
        VECTORS,
        right=of_vectors(lambda a, b: None if (d := cosine_distance(a, b)) is None else 1 - d),
        aliases="array_cosine_similarity",
    ),
    *(
        Call(f"{name}({NULL_MAP}, {{1}})", ITEMS, wanted)
        for keys in [texts("a", "b", "", "z")]
        for name, wanted in [
            ("map_contains", keys),
            ("map_extract_value", keys),
            ("map_contains_value", ITEMS),
        ]
    ),
]
