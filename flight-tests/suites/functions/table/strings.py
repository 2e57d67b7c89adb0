"""DuckDB's functions of text that PostgreSQL lacks or names otherwise."""

import re

from suites.functions.answers import REFUSED
from suites.functions.arguments import (
    BYTES,
    COUNTS,
    INTEGERS,
    LISTS,
    PARTS,
    POSITIONS,
    TEXTS,
    UNSIGNED,
    integers,
    texts,
)
from suites.functions.calls import FAR, Call, Difference, strict, where
from suites.functions.table.text import BAD_PATTERN, FEW_TEXTS, PATTERNS, on_matches

# A letter with a combining accent, and a flag of two code points.
GRAPHEMES = texts("ae\u0301🇳🇴z", "", "Ångström ø ß 한")
WORDS = texts("martha", "marhta", "", "m", "dixon", "dicksonx", "Martha")
LIKES = texts("100$%%", "%", "", "B_nana", "%$_\\", "%\\", "a$")
URLS = texts("a b&c=d/é~_.-+", "", "%41%e6%97%a5", "100%", "%zz", "%ff")
BOUNDS = integers(2, 0, 1, -1, -3, 99, -99)

CODE_POINTS = {"damerau_levenshtein": 1, "hamming": 1, "jaccard": 1 / 3, "jaro_similarity": 2 / 3}
CODE_POINTS["jaro_winkler_similarity"] = 2 / 3
BOTH_EMPTY = Difference("Two empty texts are equal", where(lambda a, b: a == b == ""), lambda *_: 0)
LONG_ESCAPE = Difference("A bad escape may be refused though the text is NULL", lambda _, e: e == "ab")
OPEN_ESCAPE = Difference("As in PostgreSQL, a pattern cannot end with its escape", lambda _, p: p == "a$")


def part_of(text: str, first: int, last: int) -> str:
    first, last = (place + len(text) + 1 if place < 0 else place for place in (first, last))
    return "".join(letter for n, letter in enumerate(text, 1) if first <= n <= last)


def split_at(text: str, pattern: str) -> object:
    """As in PostgreSQL, an empty match at either end or just behind another match parts nothing."""
    if pattern == "(":
        return REFUSED
    parts, start = [], 0
    for found in re.finditer(pattern, text):
        if found[0] or start < found.start() < len(text):
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


CALLS = [
    *(Call("len", kind) for kind in [TEXTS, LISTS]),
    *(Call(name, TEXTS) for name in ["strlen", "lcase", "ucase", "sha1", "hex"]),
    Call("unicode", TEXTS, aliases="ord"),
    *(Call(name, TEXTS, PARTS) for name in ["prefix", "suffix"]),
    Call("string_split", TEXTS, PARTS, aliases="split str_split"),
    Call("{0}[{1}:{2}]", FEW_TEXTS, BOUNDS, BOUNDS),
    Call("{0}[{1}:{2}]", FEW_TEXTS, POSITIONS, POSITIONS, right=strict(part_of)),
    *(Call(form, FEW_TEXTS, BOUNDS) for form in ["{0}[{1}]", "{0}[{1}:]", "{0}[:{1}]"]),
    *(Call(name, GRAPHEMES) for name in ["length_grapheme", "nfc_normalize", "strip_accents"]),
    *(Call(name, GRAPHEMES, COUNTS) for name in ["left_grapheme", "right_grapheme", "substring_grapheme"]),
    # For a start beyond the text, DuckDB's answer changes with whether the text is ASCII.
    Call("substring_grapheme", texts("abcd", ""), COUNTS, COUNTS),
    Call("substring_grapheme", GRAPHEMES, integers(2, 0, 1, -1, -2), COUNTS),
    *(Call(name, URLS) for name in ["url_encode", "url_decode"]),
    *(Call("hex", kind) for kind in [INTEGERS, UNSIGNED, BYTES]),
    *(Call("bin", kind, aliases="to_binary") for kind in [INTEGERS, TEXTS]),
    Call("unhex", texts("00fF", "", "abc", "zz"), aliases="from_hex"),
    Call("unbin", texts("01100001", "", "101100001", "2"), aliases="from_binary"),
    Call("to_base64", BYTES, aliases="base64"),
    Call("from_base64", texts("YQ==", "", "AP8=", "!")),
    Call("sha1", BYTES),
    Call("to_base", INTEGERS, integers(2, 36, 1, 37), duck="to_base({0}, {1}::INT)", but=[FAR]),
    Call("format_bytes", integers(1536, 0, 1, -1, 1023, 1024, -(10**6), 10**12, 2**63 - 1)),
    *(
        Call(f"{name}_escape({{0}}, {{1}}, '$')", TEXTS, LIKES, but=[OPEN_ESCAPE])
        for name in ["like", "ilike", "not_like", "not_ilike"]
    ),
    Call("like_escape({0}, '%\\', {1})", TEXTS, texts("", "ab"), but=[LONG_ESCAPE]),
    Call("parse_filename", texts("a/b/c.csv", "", "a/", "c", "a\\b", "/")),
    *(Call(name, WORDS, WORDS) for name in ["editdist3", "damerau_levenshtein", "jaccard"]),
    *(Call(name, WORDS, WORDS) for name in ["jaro_similarity", "jaro_winkler_similarity"]),
    Call("hamming", WORDS, WORDS, but=[BOTH_EMPTY], aliases="mismatches"),
    # DuckDB compares bytes.
    *(Call(name + "('日本', '日a')", right=lambda value=value: value) for name, value in CODE_POINTS.items()),
    *(Call(name, FEW_TEXTS, PATTERNS, but=[BAD_PATTERN]) for name in ["regexp_matches", "regexp_full_match"]),
    # DuckDB finds an empty match at the end twice.
    Call("regexp_extract_all", FEW_TEXTS, PATTERNS, right=on_matches(lambda found: [m[0] for m in found])),
    Call("regexp_full_match({0}, {1}, 'i')", FEW_TEXTS, texts("B.*A", "b|banana", "AN")),
    Call("regexp_extract", FEW_TEXTS, PATTERNS, but=[BAD_PATTERN]),
    *(
        Call(f"regexp_extract({{0}}, {{1}}, {rest})", FEW_TEXTS, texts("(a)(x)?", "(B)(.)", "a"))
        for rest in ["1", "2", "1, 'i'"]
    ),
    Call("regexp_extract({0}, 'AN', 'i')", FEW_TEXTS, duck="regexp_extract({0}, 'AN', 0, 'i')"),
    Call(
        "regexp_extract_all",
        FEW_TEXTS,
        texts("(a)(x)?", "(.)(n)"),
        integers(1, 0, 2),
        duck="regexp_extract_all({0}, {1}, {2}::INT)",
    ),
    Call("regexp_extract_all({0}, '(A)N', 1, 'i')", FEW_TEXTS),
    Call(
        "regexp_split_to_array",
        FEW_TEXTS,
        PATTERNS,
        right=strict(split_at),
        but=[BAD_PATTERN],
        aliases="string_split_regex str_split_regex",
    ),
    Call("regexp_split_to_array({0}, 'N', 'i')", FEW_TEXTS),
    Call("regexp_escape", texts("a.b*c", "", "1 + (2)", "[^_]\\$", "日")),
    Call(
        "regexp_full_match({0}, regexp_escape({0}))", texts("<a&&b>~-#", "\t\n"), right=strict(lambda _: True)
    ),
    Call(
        "CAST({0} AS INT)",
        texts("1.0", "-2.5", "1.49", " 1e3 ", "1e-9", ".5", "1e10", "1.0.0", "", "nan"),
    ),
    Call(
        "TRY_CAST({0} AS BIGINT)",
        texts("9223372036854775807.4", "9223372036854775807.5", "1e400", "e"),
    ),
]
