"""Functions that give a row for each item: a name, its arguments, and the values of the rows."""

from typing import Any

ITEMS = """'[1, "a", null, {"b": [2]}]'"""
NO_ITEMS = ["'[]'", "NULL::TEXT"]

OF_ROWS: list[tuple[str, str, list[Any]]] = [
    ("regexp_split_to_table", "'a1b22', '[0-9]+'", ["a", "b", ""]),
    ("regexp_split_to_table", "'', 'a'", [""]),
    ("regexp_split_to_table", "NULL::TEXT, 'a'", []),
    ("generate_subscripts", "[7, NULL, 9], 1", [1, 2, 3]),
    ("generate_subscripts", "[]::INT[], 1", []),
    ("generate_subscripts", "NULL::INT[], 1", []),
    *((f"{kind}_array_elements", ITEMS, ["1", '"a"', "null", '{"b":[2]}']) for kind in ["json", "jsonb"]),
    *((f"{kind}_array_elements_text", ITEMS, ["1", "a", None, '{"b":[2]}']) for kind in ["json", "jsonb"]),
    *(("json_array_elements", document, []) for document in NO_ITEMS),
]
