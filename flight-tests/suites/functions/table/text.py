"""Functions of text and of bytes."""

import base64
import hashlib
import re
from typing import Any

from suites.functions.answers import REFUSED
from suites.functions.arguments import (
    BYTES,
    COUNTS,
    GREATEST,
    INTEGERS,
    LEAST,
    PARTS,
    POSITIONS,
    TEXTS,
    integers,
    texts,
)
from suites.functions.calls import FAR, Call, Difference, Rule, strict, where

FEW_TEXTS = texts("banana", "", "Ünï 日本🙂")
FILLERS = texts("xy", "", "日")
PATTERNS = texts("an", "", "^", "a*", "(a)(x)?", "[^a-z]", "b|$", "(")
FLAGS = texts("i", "")
HASHES = ["md5", "sha224", "sha256", "sha384", "sha512", "blake2b", "blake2s"]


def substring(text: str, start: int, length: int | None = None) -> Any:
    """As in PostgreSQL: places before the first count towards the length."""
    if length is not None and length < 0:
        return REFUSED
    return "".join(c for n, c in enumerate(text, 1) if n >= start and (length is None or n < start + length))


def overlay(text: str, part: str, start: int, length: int | None = None) -> Any:
    end = start + (len(part) if length is None else length)
    return REFUSED if start < 1 else text[: start - 1] + part + substring(text, end)


def up_to_delimiter(text: str, delimiter: str, count: int) -> str:
    """As MySQL's `substring_index`."""
    parts = text.split(delimiter) if delimiter else []
    return delimiter.join(parts[:count] if count >= 0 else parts[count:])


def place_in_set(text: str, items: str) -> int:
    return items.split(",").index(text) + 1 if text in items.split(",") else 0


def on_matches(rule: Rule) -> Rule:
    """Gives `rule` the matches from `start` on, as PostgreSQL's `regexp_` functions find them."""

    def apply(text: str, pattern: str, start: int = 1, *rest: Any) -> Any:
        if pattern == "(" or start < 1:
            return REFUSED
        return rule(
            [] if start > len(text) + 1 else list(re.compile(pattern).finditer(text, start - 1)), *rest
        )

    return strict(apply)


def place_of_match(matches: list[re.Match[str]], nth: int = 1) -> Any:
    if nth < 1:
        return REFUSED
    return matches[nth - 1].start() + 1 if nth <= len(matches) else 0


def groups_of_match(matches: list[re.Match[str]]) -> Any:
    return list(matches[0].groups() or [matches[0][0]]) if matches else None


def hashed(name: str) -> Rule:
    """Bytes, as in PostgreSQL. DuckDB gives hexadecimal text."""
    return strict(lambda data: hashlib.new(name, data.encode() if isinstance(data, str) else data).digest())


def decoded(text: str, encoding: str) -> Any:
    try:
        return bytes.fromhex(text) if encoding == "hex" else base64.b64decode(text, validate=True)
    except ValueError:
        return REFUSED


def field(text: str, delimiter: str, place: int) -> Any:
    """As PostgreSQL's `split_part`, which has no field 0 and does not split at an empty delimiter."""
    parts = text.split(delimiter) if delimiter else [text]
    if place == 0:
        return REFUSED
    return parts[place - (place > 0)] if abs(place) <= len(parts) else ""


def capitalized(text: str) -> str:
    return re.sub(r"[^\W_]+", lambda word: word[0].capitalize(), text)


UNUSUAL_LETTERS = texts("straße", "İ", "ΟΔΟΣ", "e\u0301x")
NO_FILLER = Difference(
    "As in PostgreSQL, an empty filler adds nothing",
    where(lambda text, length, filler: filler == "" and length > len(text)),
    lambda text, *_: text,
)
NO_PLACE = Difference("Place 0 may be refused though another argument is NULL", lambda *given: 0 in given)
BAD_PATTERN = Difference(
    "A bad pattern may be refused though another argument is NULL", lambda _, p, *__: p == "("
)

CALLS = [
    *(Call(name, TEXTS) for name in ["ascii", "bit_length", "lower", "upper", "reverse", "md5"]),
    # Unicode's full mapping of case, as in PostgreSQL under ICU. DuckDB maps one letter to one.
    Call("lower", UNUSUAL_LETTERS, right=strict(str.lower)),
    Call("upper", UNUSUAL_LETTERS, right=strict(str.upper)),
    # Code points, as in PostgreSQL. DuckDB reverses graphemes, and counts edits of bytes.
    Call("reverse", UNUSUAL_LETTERS, right=strict(lambda text: text[::-1])),
    Call("levenshtein", texts("banana", "", "a,b"), texts("an", "", "banana split")),
    Call("levenshtein", texts("日本"), texts("日"), right=strict(lambda *_: 1)),
    # Small letters, as in PostgreSQL.
    Call("to_hex", INTEGERS, duck="lower(to_hex({0}))"),
    Call("character_length", TEXTS, aliases="length char_length"),
    Call("length", BYTES, duck="octet_length"),
    Call("octet_length", TEXTS, duck="strlen"),
    Call("octet_length", BYTES),
    Call("initcap", texts("hELLO wORLD", "", "a1b c_d-e", "ünï éA"), right=strict(capitalized)),
    Call("chr", integers(65, 0, -1, 0x65E5, 0xD800, 0x10FFFF, 0x110000, 2**32 + 65), duck="chr({0}::INT)"),
    Call("btrim", TEXTS, duck="trim", aliases="trim"),
    Call("btrim", TEXTS, PARTS, duck="trim", aliases="trim"),
    *(Call(name, *pools) for name in ["ltrim", "rtrim"] for pools in [[TEXTS], [TEXTS, PARTS]]),
    *(Call(name, TEXTS, PARTS) for name in ["concat", "contains", "starts_with", "ends_with"]),
    Call("concat", INTEGERS, FEW_TEXTS),
    Call("concat_ws", FILLERS, FEW_TEXTS, FEW_TEXTS),
    Call("strpos", TEXTS, PARTS, aliases="instr"),
    Call("position({1} IN {0})", TEXTS, PARTS),
    Call("find_in_set", PARTS, texts("b,a,a", "", ",", "日,an"), right=strict(place_in_set)),
    Call("replace", TEXTS, PARTS, FILLERS),
    Call("translate", FEW_TEXTS, texts("an", "", "aab", "日ï"), FILLERS),
    Call("repeat", FEW_TEXTS, integers(2, 0, -1, LEAST)),
    Call("left", FEW_TEXTS, POSITIONS, right=strict(lambda text, n: text[:n]), but=[FAR]),
    Call("right", FEW_TEXTS, POSITIONS, right=strict(lambda text, n: text[-n:] if n else ""), but=[FAR]),
    *(Call(name, FEW_TEXTS, COUNTS, duck=name + "({0}, {1}::INT, ' ')") for name in ["lpad", "rpad"]),
    *(
        Call(name, FEW_TEXTS, COUNTS, FILLERS, duck=name + "({0}, {1}::INT, {2})", but=[NO_FILLER])
        for name in ["lpad", "rpad"]
    ),
    Call("substr", FEW_TEXTS, POSITIONS, right=strict(substring), but=[FAR], aliases="substring"),
    Call("substr", FEW_TEXTS, POSITIONS, integers(3, 0, -1, GREATEST), right=strict(substring), but=[FAR]),
    Call(
        "overlay({0} PLACING {1} FROM {2})", FEW_TEXTS, FILLERS, POSITIONS, right=strict(overlay), but=[FAR]
    ),
    Call(
        "overlay({0} PLACING 'xy' FROM {1} FOR {2})",
        FEW_TEXTS,
        COUNTS,
        COUNTS,
        right=strict(lambda text, start, length: overlay(text, "xy", start, length)),
    ),
    Call(
        "split_part",
        texts("a,b,,c", "", "日本日"),
        texts(",", "", "日"),
        POSITIONS,
        right=strict(field),
        but=[FAR, NO_PLACE],
    ),
    Call(
        "substr_index",
        texts("a,b,,c", "", "日本日"),
        texts(",", "", "日"),
        POSITIONS,
        right=strict(up_to_delimiter),
        aliases="substring_index",
    ),
    Call("regexp_like", FEW_TEXTS, PATTERNS, duck="regexp_matches", but=[BAD_PATTERN]),
    Call(
        "regexp_like({0}, {1}, 'i')", FEW_TEXTS, texts("AN", "ü", "^$"), duck="regexp_matches({0}, {1}, 'i')"
    ),
    Call("regexp_match", FEW_TEXTS, PATTERNS, right=on_matches(groups_of_match), but=[BAD_PATTERN]),
    Call("regexp_count", FEW_TEXTS, PATTERNS, right=on_matches(len), but=[BAD_PATTERN]),
    Call("regexp_count", FEW_TEXTS, texts("a", "本"), POSITIONS, right=on_matches(len), but=[FAR]),
    Call("regexp_instr", FEW_TEXTS, PATTERNS, right=on_matches(place_of_match), but=[BAD_PATTERN]),
    Call(
        "regexp_instr",
        FEW_TEXTS,
        texts("a", "本"),
        integers(1, 3, 0, 9),
        integers(1, 2, 0, 9),
        right=on_matches(place_of_match),
        but=[NO_PLACE],
    ),
    Call("regexp_replace", FEW_TEXTS, PATTERNS, texts("X", "", "$1"), but=[BAD_PATTERN]),
    Call("regexp_replace", FEW_TEXTS, texts("(a)n", "^(b).*$", "(.)"), texts(r"<\1>", r"\1x", r"\\")),
    Call("regexp_replace({0}, {1}, {2}, 'gi')", FEW_TEXTS, texts("AN", "", "."), FILLERS),
    *(Call(name, kind, right=hashed(name)) for name in HASHES[1:5] for kind in [TEXTS, BYTES]),
    Call("md5", BYTES),
    *(Call(f"digest({{0}}, '{name}')", BYTES, right=hashed(name)) for name in HASHES),
    Call("encode({0}, 'hex')", BYTES, right=strict(bytes.hex)),
    Call("encode({0}, 'base64')", BYTES, duck="to_base64"),
    Call("decode({0}, 'hex')", texts("00fF", "", "0", "zz"), right=strict(lambda text: decoded(text, "hex"))),
    Call(
        "decode({0}, 'base64')",
        texts("YQ==", "", "AP8=", "!"),
        right=strict(lambda text: decoded(text, "base64")),
    ),
    Call("uuid() ~ '^[0-9a-f-]{{14}}4[0-9a-f-]{{21}}$' AND uuid() <> uuid()", right=lambda: True),
]
