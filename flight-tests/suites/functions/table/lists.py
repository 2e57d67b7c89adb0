"""Functions of lists and maps."""

import math
from datetime import date
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from suites.dialect.values import sort_key
from suites.functions.answers import REFUSED, OrRefused
from suites.functions.arguments import (
    COUNTS,
    DOUBLE_ITEMS,
    DOUBLE_LISTS,
    GREATEST,
    ITEMS,
    LEAST,
    LISTS,
    NESTED_LISTS,
    POSITIONS,
    TEXT_ITEMS,
    TEXT_LISTS,
    VECTORS,
    integers,
    pool,
    texts,
)
from suites.functions.calls import FAR, Call, Difference, Rule, strict, where

Items = list[Any]
KINDS = [(LISTS, ITEMS), (TEXT_LISTS, TEXT_ITEMS), (DOUBLE_LISTS, DOUBLE_ITEMS)]
BOUNDS = integers(1, 0, 3, -1, -9, 9, GREATEST, LEAST)
ENDS = integers(5, 0, 1, -3)
STEPS = integers(2, 0, -1, GREATEST, LEAST)
STARTS = pool(pa.date32(), date(2024, 1, 31), date(2024, 4, 1), date.max)
NULL_MAP = "CASE WHEN {0} IS NOT NULL THEN map(['a', 'b'], [{0}, NULL]) END"


def of_list(rule: Rule) -> Rule:
    """NULL for a NULL list. Other arguments may be NULL."""
    return lambda items, *rest: None if items is None else rule(items, *rest)


def same(one: Any, other: Any) -> bool:
    """As `IS NOT DISTINCT FROM`, by which PostgreSQL's array functions look for an item."""
    return bool(one == other or (one != one and other != other))


def places(items: Items, item: Any) -> list[int]:
    return [n for n, other in enumerate(items, 1) if same(item, other)]


def distinct(items: Items) -> Items:
    """NULL is an item, as it is a row in the set operations of SQL. DuckDB drops it."""
    return [item for n, item in enumerate(items, 1) if places(items, item)[0] == n]


def removed(items: Items, item: Any, most: int | None = GREATEST) -> Items | None:
    """Our plain `array_remove` and `array_replace` stop at one match. PostgreSQL's are our `_all` forms."""
    if most is None:
        return None
    found = places(items, item)[: max(most, 0)]
    return [other for n, other in enumerate(items, 1) if n not in found]


def replaced(items: Items, item: Any, new: Any, most: int | None = GREATEST) -> Items | None:
    if most is None:
        return None
    found = places(items, item)[: max(most, 0)]
    return [new if n in found else other for n, other in enumerate(items, 1)]


def place_from(items: Items, item: Any, start: int | None) -> Any:
    if start is None:
        return OrRefused(None)
    place = next((n for n in places(items, item) if n >= start), None)
    return place if 1 <= start <= len(items) else OrRefused(place)


def stepped(items: Items, first: int, last: int, step: int) -> OrRefused:
    """A slice whose step is longer than any list."""
    first, last = (bound + len(items) + 1 if bound < 0 else bound for bound in (first, last))
    return OrRefused(items[first - 1 : first] if (first <= last if step > 0 else first >= last) else [])


def dimensions(items: Any) -> list[int]:
    """Of the first item at each depth."""
    return [len(items), *dimensions(items[0] if items else None)] if isinstance(items, list) else []


def of_vectors(rule: Rule) -> Rule:
    """Lengths must match, and a NULL item makes the result NULL or is refused."""

    def apply(*vectors: Items) -> Any:
        if any(None in vector for vector in vectors):
            return OrRefused(None)
        return rule(*vectors) if len(set(map(len, vectors))) == 1 else REFUSED

    return strict(apply)


def dot(one: Items, other: Items) -> float:
    return float(sum(a * b for a, b in zip(one, other, strict=True)))


def cosine_distance(one: Items, other: Items) -> float | None:
    lengths = math.hypot(*one) * math.hypot(*other)
    return 1 - dot(one, other) / lengths if any(one) and any(other) else None


def normalized(vector: Items) -> Items | None:
    return None if vector and not any(vector) else [item / math.hypot(*vector) for item in vector]


def split(text: str | None, delimiter: str | None, null: str | None = None) -> Items | None:
    """As PostgreSQL's `string_to_array`."""
    if not text:
        return None if text is None else []
    parts = list(text) if delimiter is None else text.split(delimiter) if delimiter else [text]
    return [None if part == null else part for part in parts]


def joined(items: Items, delimiter: str | None, null: str | None = None) -> str | None:
    """As PostgreSQL's `array_to_string`."""
    parts = [null if item is None else str(item) for item in items]
    return None if delimiter is None else delimiter.join(part for part in parts if part is not None)


NO_LISTS = Difference("As in PostgreSQL", lambda one, other: one is other is None, lambda *_: None)
NULL_IS_MISSING = Difference(
    "As in PostgreSQL, a list without NULL does not hold all of one with NULL",
    where(lambda items, wanted: None in wanted and None not in items),
    lambda *_: False,
)
NO_STEP = Difference("As in PostgreSQL's series, a step of 0 may be refused", lambda *given: given[-1] == 0)
HUGE_STEP = Difference(
    "DuckDB reads only 32 bits of a step", lambda *given: given[-1] in (LEAST, GREATEST), strict(stepped)
)
BAD_SIZE = Difference(
    "A NULL list needs no size",
    lambda items, size: items is None and (size or 0) < 0,
    lambda *_: OrRefused(None),
)
NO_START = Difference(
    "A bad start may be refused though the list is NULL",
    lambda items, _, start: items is None and (start or 0) < 1,
)
BAD_KEYS = Difference("Keys may be refused though the values are NULL", lambda _, values: values is None)

CALLS = [
    Call("make_array", ITEMS, ITEMS, duck="list_value", aliases="make_list"),
    Call("make_array", LISTS, LISTS, duck="list_value"),
    Call("make_array", duck="list_value"),
    Call("array_length", LISTS, aliases="list_length"),
    Call("array_length", NESTED_LISTS),
    Call(
        "array_length",
        NESTED_LISTS,
        integers(1, 2, 3, 0, -1, GREATEST),
        right=strict(lambda items, n: dict(enumerate(dimensions(items), 1)).get(n)),
    ),
    Call("cardinality", LISTS, duck="len"),
    Call("cardinality", NESTED_LISTS, duck="len(flatten({0}))"),
    Call("empty", LISTS, duck="len({0}) = 0", aliases="array_empty list_empty"),
    *(
        Call(
            "array_dims", kind, right=lambda items: dimensions(items) if items else None, aliases="list_dims"
        )
        for kind in [LISTS, NESTED_LISTS]
    ),
    Call("array_ndims", LISTS, right=strict(lambda _: 1), aliases="list_ndims"),
    Call("array_ndims", NESTED_LISTS, right=strict(lambda _: 2)),
    Call(
        "array_element",
        LISTS,
        POSITIONS,
        duck="list_extract",
        but=[FAR],
        aliases="array_extract list_element list_extract",
    ),
    Call("array_element", NESTED_LISTS, COUNTS, duck="list_extract"),
    Call("array_slice", LISTS, BOUNDS, BOUNDS, but=[FAR], aliases="list_slice"),
    Call("array_slice", LISTS, integers(1, 4, -1), integers(4, 1), STEPS, but=[NO_STEP, HUGE_STEP]),
    Call("array_pop_front", LISTS, aliases="list_pop_front"),
    Call("array_pop_back", LISTS, aliases="list_pop_back"),
    Call("array_any_value", LISTS, duck="list_any_value", aliases="list_any_value"),
    Call("array_reverse", LISTS, duck="list_reverse", aliases="list_reverse"),
    Call("array_compact", LISTS, duck="list_filter({0}, lambda x: x IS NOT NULL)", aliases="list_compact"),
    Call("flatten", NESTED_LISTS),
    Call("array_append", LISTS, ITEMS, aliases="list_append array_push_back list_push_back"),
    Call("array_prepend", ITEMS, LISTS, aliases="list_prepend array_push_front list_push_front"),
    Call("array_concat", LISTS, LISTS, but=[NO_LISTS], aliases="array_cat list_concat list_cat"),
    Call("array_concat", NESTED_LISTS, NESTED_LISTS, but=[NO_LISTS]),
    Call(
        "array_repeat",
        ITEMS,
        COUNTS,
        right=lambda item, n: None if n is None else [item] * n,
        aliases="list_repeat",
    ),
    Call("array_repeat", LISTS, COUNTS, right=lambda item, n: None if n is None else [item] * n),
    Call("array_resize", LISTS, COUNTS, but=[BAD_SIZE], aliases="list_resize"),
    Call("array_resize", TEXT_LISTS, integers(2, 0, 5), TEXT_ITEMS),
    Call(
        "arrays_zip",
        LISTS,
        TEXT_LISTS,
        right=lambda a, b: (
            None if a is b is None else [{"1": x, "2": y} for x, y in zip_longest(a or [], b or [])]
        ),
        aliases="list_zip",
    ),
    *(
        call
        for items, item in KINDS
        for call in [
            Call("array_has", items, item, aliases="list_has array_contains list_contains"),
            Call("array_has_all", items, items, but=[NULL_IS_MISSING], aliases="list_has_all"),
            Call("array_has_any", items, items, aliases="list_has_any arrays_overlap"),
            Call("array_position", items, item, aliases="list_position array_indexof list_indexof"),
            Call("array_positions", items, item, right=of_list(places), aliases="list_positions"),
            Call("array_max", items, duck="list_max", aliases="list_max"),
            Call("array_min", items, duck="list_min"),
            Call("array_sort", items, aliases="list_sort"),
            Call("array_distinct", items, right=strict(distinct), aliases="list_distinct"),
            Call(
                "array_union", items, items, right=strict(lambda a, b: distinct(a + b)), aliases="list_union"
            ),
            Call(
                "array_sort(array_intersect({0}, {1}), 'ASC', 'NULLS LAST')",
                items,
                items,
                name="array_intersect",
                right=strict(lambda a, b: sorted((x for x in distinct(a) if places(b, x)), key=sort_key)),
                aliases="list_intersect",
            ),
            Call(
                "array_except",
                items,
                items,
                right=strict(lambda a, b: [x for x in distinct(a) if not places(b, x)]),
                aliases="list_except",
            ),
            Call("array_remove_all", items, item, right=of_list(removed), aliases="list_remove_all"),
            Call("array_replace_all", items, item, item, right=of_list(replaced), aliases="list_replace_all"),
        ]
    ),
    Call(
        "array_position",
        LISTS,
        ITEMS,
        integers(2, 1, 0, -1, 9, LEAST),
        right=of_list(place_from),
        but=[NO_START],
    ),
    Call("array_sort({0}, 'DESC')", LISTS),
    Call("array_sort({0}, 'DESC', 'NULLS LAST')", LISTS),
    Call("array_sort({0}, 'ASC', 'NULLS FIRST')", LISTS),
    Call("array_sort", NESTED_LISTS),
    Call(
        "array_remove",
        LISTS,
        ITEMS,
        right=of_list(lambda items, item: removed(items, item, 1)),
        aliases="list_remove",
    ),
    Call("array_remove_n", LISTS, integers(1, 9), POSITIONS, right=of_list(removed), aliases="list_remove_n"),
    Call(
        "array_replace",
        LISTS,
        ITEMS,
        integers(7),
        right=of_list(lambda items, item, new: replaced(items, item, new, 1)),
        aliases="list_replace",
    ),
    Call(
        "array_replace_n",
        LISTS,
        integers(1),
        integers(7),
        POSITIONS,
        right=of_list(replaced),
        aliases="list_replace_n",
    ),
    Call(
        "array_to_string",
        LISTS,
        texts(",", ""),
        right=of_list(joined),
        aliases="list_to_string array_join list_join",
    ),
    Call("array_to_string", TEXT_LISTS, texts(",", ""), texts("?", ""), right=of_list(joined)),
    Call(
        "string_to_array",
        texts("a,b,,日", "", ","),
        texts(",", "", ",,"),
        right=split,
        aliases="string_to_list",
    ),
    Call("string_to_array", texts("a,b,,日", ""), texts(",", ""), texts("b", ""), right=split),
    *(
        call
        for name in ["range", "generate_series"]
        for call in [
            Call(name, ENDS),
            Call(name, ENDS, ENDS),
            Call(name, ENDS, ENDS, STEPS, but=[NO_STEP]),
            Call(name, integers(GREATEST - 2), integers(GREATEST), integers(1, 5)),
            Call(name + "({0}, DATE '2024-04-01', INTERVAL '1 month')", STARTS),
        ]
    ),
    Call("array_distance", VECTORS, VECTORS, right=of_vectors(math.dist), aliases="list_distance"),
    Call("inner_product", VECTORS, VECTORS, right=of_vectors(dot), aliases="dot_product"),
    Call(
        "1 + cosine_distance({0}, {1})",
        VECTORS,
        VECTORS,
        right=of_vectors(lambda a, b: None if (d := cosine_distance(a, b)) is None else 1 + d),
    ),
    Call("array_normalize", VECTORS, right=of_vectors(normalized), aliases="list_normalize"),
    Call("map", TEXT_LISTS, LISTS, but=[BAD_KEYS]),
    Call("map([{0}, 'k'], [{1}, 2])", texts("a", "", "k"), ITEMS),
    *(
        Call(f"{name}({NULL_MAP})", ITEMS)
        for name in ["map_keys", "map_values", "map_entries", "cardinality"]
    ),
    Call(f"map_extract({NULL_MAP}, {{1}})", ITEMS, texts("a", "b", "", "z"), aliases="element_at"),
]
