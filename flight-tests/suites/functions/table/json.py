"""Lance's functions of JSON text. A key that is a number picks from an array."""

import json
from typing import Any

from suites.functions.answers import REFUSED, OrRefused
from suites.functions.arguments import texts
from suites.functions.calls import Call, Rule

MISSING = object()
OBJECT = {
    "n": 7,
    "least": -(2**63),
    "huge": 2**64 - 1,
    "half": -2.5,
    "yes": True,
    "text": 'a "日"',
    "": "",
    "null": None,
    "items": [1, "b", None],
    "none": [],
    "inner": {"n": 1},
}
DOCUMENTS = texts(json.dumps(OBJECT), "{}", "[10, 20]", "null", "{")
KEYS = texts(*OBJECT, "absent", "0", "9")
PATHS = texts(
    "$.n", "$", "$.text", "$.null", "$.items", "$.items[1]", "$.none", "$.inner.n", "$.absent", "$[1]"
)


def found(text: str, steps: list[str]) -> Any:
    value = json.loads(text)
    for step in steps:
        members = {str(n): item for n, item in enumerate(value)} if isinstance(value, list) else value
        value = members.get(step, MISSING) if isinstance(members, dict) else MISSING
    return value


def at_place(rule: Rule) -> Rule:
    """Gives `rule` the value at a key or path. Text that is not JSON is refused."""

    def apply(text: str | None, place: str | None, *rest: Any) -> Any:
        if text == "{":
            return OrRefused(None) if None in (place, *rest) else REFUSED
        if text is None or place is None or None in rest:
            return None
        steps = place.replace("[", ".").replace("]", "").split(".")[1:] if place.startswith("$") else [place]
        return rule(found(text, steps), *rest)

    return apply


def as_json(value: Any) -> str | None:
    return (
        None
        if value is MISSING
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False, sort_keys=True)
    )


def as_text(value: Any) -> Any:
    if value is MISSING or value is None:
        return None
    if isinstance(value, list | dict):
        return OrRefused(as_json(value))
    return value if isinstance(value, str) else as_json(value)


def converted(kind: type) -> Rule:
    """A value of another type is converted, if Python can, or refused."""

    def rule(value: Any) -> Any:
        if value is MISSING or value is None:
            return None
        if type(value) is kind and value != 2**64 - 1:
            return value
        return OrRefused(kind(value) if isinstance(value, int | float) else None)

    return rule


def length(value: Any) -> int | None:
    """As in DuckDB, a value that is no array has no items."""
    return None if value is MISSING else len(value) if isinstance(value, list) else 0


CALLS = [
    Call("json_extract", DOCUMENTS, PATHS, right=at_place(as_json)),
    Call("json_exists", DOCUMENTS, PATHS, right=at_place(lambda value: value is not MISSING)),
    Call("json_get", DOCUMENTS, KEYS, right=at_place(as_json)),
    Call("json_get_string", DOCUMENTS, KEYS, right=at_place(as_text)),
    Call("json_get_int", DOCUMENTS, KEYS, right=at_place(converted(int))),
    Call("json_get_float", DOCUMENTS, KEYS, right=at_place(converted(float))),
    Call("json_get_bool", DOCUMENTS, KEYS, right=at_place(converted(bool))),
    Call("json_array_length", DOCUMENTS, PATHS, right=at_place(length)),
    Call(
        "json_array_contains",
        DOCUMENTS,
        texts("$.items", "$.none", "$.absent", "$"),
        texts("1", "b", "20", ""),
        right=at_place(lambda value, item: isinstance(value, list) and item in map(str, value)),
    ),
]
