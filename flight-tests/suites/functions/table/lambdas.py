"""Functions that take a lambda."""

from suites.functions.arguments import DOUBLE_LISTS, ITEMS, LISTS, NESTED_LISTS, TEXT_ITEMS, TEXT_LISTS
from suites.functions.calls import Call

CALLS = [
    Call(
        "list_transform({0}, x -> x % 3)",
        LISTS,
        aliases="apply array_apply list_apply array_transform",
    ),
    Call("list_transform({0}, lambda x: x + {1})", LISTS, ITEMS),
    Call("list_transform({0}, (x, n) -> concat(n, upper(x), {1}))", TEXT_LISTS, TEXT_ITEMS),
    Call("list_transform({0}, x -> 7)", LISTS),
    Call("list_transform({0}, x -> NULL)", LISTS),
    Call("list_transform({0}, x -> CASE WHEN x <> 1 THEN 10 / (x % 5 - 1) END)", LISTS),
    Call("list_transform({0}, x -> list_transform(x, y -> y + len(x)))", NESTED_LISTS),
    Call("list_transform({0}, x -> list_filter(x, x -> x > 1))", NESTED_LISTS),
    Call("list_filter({0}, x -> x > {1})", LISTS, ITEMS, aliases="filter array_filter"),
    Call("list_filter({0}, lambda x, n: n > 1 OR x IS NULL)", TEXT_LISTS),
    Call("list_filter({0}, x -> x >= 0)", DOUBLE_LISTS),
    Call("list_reduce({0}, (total, x) -> total - x)", LISTS, aliases="reduce array_reduce"),
    Call("list_reduce({0}, (total, x) -> greatest(total, x), {1})", LISTS, ITEMS),
    Call("list_reduce({0}, lambda total, x, n: concat(total, n, x))", TEXT_LISTS),
    Call("list_reduce({0}, lambda total, x, n: concat(total, n, x), {1})", TEXT_LISTS, TEXT_ITEMS),
]
