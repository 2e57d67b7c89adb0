"""DuckDB's and PostgreSQL's functions and operators of JSON, on text."""

import json
from typing import Any

from suites.functions.answers import REFUSED, OrRefused
from suites.functions.arguments import (
    BOOLEANS,
    DATES,
    DECIMALS,
    INTEGERS,
    ITEMS,
    LISTS,
    NESTED_LISTS,
    TEXT_ITEMS,
    TEXT_LISTS,
    TIMES,
    TIMESTAMPS,
    doubles,
    integers,
    texts,
)
from suites.functions.calls import Call, Difference, Rule, strict
from suites.functions.table.json import MISSING, OBJECT, found

DOCUMENTS = texts(
    json.dumps(OBJECT | {"a b": {"c.d": [[], {"e": " x "}]}}, ensure_ascii=False, indent=1),
    "{}",
    ' [10, "b", null, [1]] ',
    "null",
    '"text"',
    "{",
    "",
)
KEYS = texts(*filter(None, OBJECT), "absent", "a b")
PATHS = texts(
    *["$.n", "$", "$.null", "$.text", "$.items[1]", "$.items[#-1]", "$.inner.n", "$.absent.n", "$[3][0]"],
    *['$."a b"."c.d"[1].e', "/items/1", "/3", "$.items[", "$.items[9]"],
)
PLACES = integers(1, 0, 2, -1, 9, -9)
STEPS = texts("items", "inner", "3", "absent"), texts("1", "n", "0")
ESCAPED = texts('a "b" \\ \n\t\x01 日🙂', "", "[1]", "null")

BAD_DOCUMENT = Difference(
    "Bad JSON or a bad path beside NULL may be refused or not",
    lambda *given: None in given and bool({"{", "", "$.items["} & set(given)),
    lambda *_: OrRefused(None),
)


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def at_keys(as_text: bool) -> Rule:
    """As PostgreSQL's `#>` and `#>>`."""

    def rule(text: str, *keys: str) -> Any:
        if text in ("{", ""):
            return REFUSED
        value = found(text, list(keys))
        if value is MISSING or (as_text and value is None):
            return None
        return value if as_text and isinstance(value, str) else compact(value)

    return strict(rule)


CALLS = [
    *(
        Call(f"({{0}} {operator} {{1}})", DOCUMENTS, places, but=[BAD_DOCUMENT])
        for operator in ["->", "->>"]
        for places in [KEYS, PATHS, PLACES]
    ),
    Call("({0}::JSON -> 'inner' ->> 'n')::INT + 1", DOCUMENTS),
    Call("json_extract_string", DOCUMENTS, PATHS, but=[BAD_DOCUMENT], aliases="json_extract_path_text"),
    *(
        Call(sql, DOCUMENTS, *STEPS, right=at_keys(as_text))
        for name, operator, as_text in [
            ("json_extract_path", "#>", False),
            ("json_extract_path_text", "#>>", True),
        ]
        for sql in [name, f"({{0}} {operator} [{{1}}, {{2}}])"]
    ),
    Call(
        "({0} #>> '{{items,1}}')",
        DOCUMENTS,
        right=lambda text: at_keys(True)(text, "items", "1"),
    ),
    *(Call(name, DOCUMENTS, PATHS, but=[BAD_DOCUMENT]) for name in ["json_value", "json_type", "json_keys"]),
    *(
        Call(name, DOCUMENTS)
        for name in ["json", "json_valid", "json_type", "json_keys", "json_array_length"]
    ),
    Call("json_extract", DOCUMENTS, PLACES, but=[BAD_DOCUMENT]),
    Call("json_type", DOCUMENTS, KEYS, but=[BAD_DOCUMENT]),
    Call("json_valid", texts("1", "01", "1 2", "{'a': 1}", '"\\x"', "tru", '{"a": 1}}')),
    Call(
        "json",
        texts("[1.10, 1e2, 123456789012345678901234567890]"),
        right=strict(lambda text: text.replace(" ", "")),
    ),
    Call("to_json", ESCAPED, aliases="json_quote row_to_json array_to_json to_jsonb"),
    *(
        Call("to_json", kind)
        for kind in [INTEGERS, BOOLEANS, doubles(0.5, -2.0, 0.0), DATES, TIMES, TEXT_LISTS, NESTED_LISTS]
    ),
    # As in PostgreSQL, a decimal keeps its places and a timestamp is in ISO 8601.
    Call("to_json", DECIMALS, right=strict(lambda number: f"{number:.2f}")),
    Call("to_json", TIMESTAMPS, right=strict(lambda at: f'"{at.isoformat()}"')),
    Call("to_json(struct_pack(a := {0}, b := {1}))", TEXT_ITEMS, LISTS),
    Call("to_json(map(['k'], [{0}]))", ITEMS),
    Call("to_json(map([7], [{0}]))", ITEMS),
    Call("to_json({0}::JSON)", DOCUMENTS, duck="json({0})"),
    Call("json_array", ITEMS, ESCAPED, LISTS, aliases="json_build_array jsonb_build_array"),
    Call("json_array"),
    Call("json_object('k', {0}, {1}, [1])", ESCAPED, ESCAPED, aliases="json_build_object jsonb_build_object"),
    Call(
        "json_object('a', json_array({0}), 'b', '{{\"c\": [1]}}' -> 'c')",
        ITEMS,
        duck="json_object('a', [{0}], 'b', [1])",
    ),
    Call("json_object"),
    Call("json_object('a', 1, {0})", TEXT_ITEMS, right=lambda _: REFUSED),
]
