"""Functions that take any type: choices among values, structs, and Arrow's types and metadata."""

from suites.functions.answers import REFUSED
from suites.functions.arguments import (
    BOOLEANS,
    BYTES,
    DATES,
    DECIMALS,
    DOUBLES,
    FEW_DOUBLES,
    INTEGERS,
    ITEMS,
    LISTS,
    NESTED_LISTS,
    TEXT_ITEMS,
    TEXTS,
    TIMES,
    TIMESTAMPS,
    UNSIGNED,
    WIDE_DECIMALS,
    doubles,
    sql_type,
    texts,
)
from suites.functions.calls import FAR_YEAR, Call
from suites.functions.hashes import hash_of

PAIRS = [
    (ITEMS, ITEMS),
    (doubles(2.5, 0.0, -0.0, float("nan"), -float("nan")), FEW_DOUBLES),
    (TEXT_ITEMS, TEXT_ITEMS),
    (DECIMALS, ITEMS),
    (UNSIGNED, ITEMS),
    (DATES, TIMESTAMPS),
    (LISTS, LISTS),
]
HASHED = [
    INTEGERS,
    UNSIGNED,
    DOUBLES,
    WIDE_DECIMALS,
    BOOLEANS,
    TEXTS,
    BYTES,
    DATES,
    TIMESTAMPS,
    TIMES,
    NESTED_LISTS,
]
NUMERALS = texts("12", "-128", "128", "", "twelve")

CALLS = [
    *(
        Call(name, *pair, but=[FAR_YEAR])
        for name in ["coalesce", "nullif", "greatest", "least"]
        for pair in PAIRS
    ),
    *(Call("nvl", *pair, duck="coalesce", but=[FAR_YEAR], aliases="ifnull") for pair in PAIRS),
    *(Call("nvl2", BOOLEANS, *pair, duck="if({0} IS NULL, {2}, {1})") for pair in [PAIRS[0], *PAIRS[2:4]]),
    Call("named_struct('a', {0}, 'b', {1})", ITEMS, LISTS, duck="struct_pack(a := {0}, b := {1})"),
    Call("struct", ITEMS, TEXT_ITEMS, duck="struct_pack(c0 := {0}, c1 := {1})", aliases="row"),
    Call("get_field(named_struct('a', {0}), 'a')", LISTS, duck="{0}"),
    Call("get_field(named_struct('a', named_struct('b', {0})), 'a', 'b')", TEXTS, duck="{0}"),
    Call("get_field(map(['a'], [{0}]), 'a')", ITEMS, duck="{0}"),
    Call("get_field(map(['a'], [{0}]), 'z')", ITEMS, right=lambda _: None),
    *(
        call
        for kind in [INTEGERS, NUMERALS]
        for call in [
            Call("arrow_cast({0}, 'Int8')", kind, duck="CAST({0} AS TINYINT)"),
            Call("arrow_try_cast({0}, 'Int8')", kind, duck="TRY_CAST({0} AS TINYINT)"),
            Call("cast_to_type({0}, NULL::TINYINT)", kind),
            Call("try_cast_to_type({0}, NULL::TINYINT)", kind, duck="TRY_CAST({0} AS TINYINT)"),
        ]
    ),
    Call("arrow_cast({0}, 'Nothing')", ITEMS, right=lambda _: REFUSED),
    Call("arrow_typeof({0}::DOUBLE)", DOUBLES, right=lambda _: "Float64"),
    Call("arrow_field({0}::BIGINT)['data_type']", ITEMS, right=lambda _: "Int64"),
    Call("with_metadata({0}, 'unit', 'm')", ITEMS, duck="{0}"),
    Call("arrow_metadata(with_metadata({0}, 'unit', 'm'), 'unit')", ITEMS, right=lambda _: "m"),
    Call("arrow_metadata({0}, 'unit')", ITEMS, right=lambda _: None),
    # SQL cannot make a union, so these two have nothing to take.
    Call("union_extract({0}, 'n')", TEXT_ITEMS, right=lambda _: REFUSED),
    Call("union_tag", TEXT_ITEMS, right=lambda _: REFUSED),
    # This server has no model. `suites/search` has servers that do.
    Call("embed('nothing', {0})", texts("oak", "an old elm"), right=lambda _: REFUSED),
    Call("version() <> ''"),
    *(Call("if", BOOLEANS, *pair, aliases="iff") for pair in [PAIRS[0], PAIRS[3], PAIRS[6]]),
    Call("if({0} = 1, 0, 10 / ({0} % 5 - 1))", ITEMS),
    Call('struct_pack(a := {0}, "B c" := {1})', ITEMS, LISTS),
    Call("struct_extract(struct_pack(a := {0}), 'a')", TEXTS),
    *(Call(f"typeof({{0}}::{sql_type(kind.kind)})", kind) for kind in [DOUBLES, DECIMALS, TIMESTAMPS, LISTS]),
    Call("typeof({0}::JSON)", texts("1")),
    Call("typeof(struct_pack(a := 1))", right=lambda: "STRUCT<a BIGINT>"),
    *(Call("hash", kind, right=hash_of) for kind in HASHED),
    Call("hash", ITEMS, TEXT_ITEMS, right=hash_of),
    Call(
        "length(gen_random_uuid()::TEXT) = 36 AND gen_random_uuid() <> gen_random_uuid()",
        name="gen_random_uuid",
        aliases="uuidv4",
    ),
    Call("current_database", right=lambda: "lance", aliases="current_catalog"),
    Call("current_schema", right=lambda: "default"),
    Call("current_user", right=lambda: "anonymous", aliases="session_user"),
    Call("(current_user || session_user)", right=lambda: "anonymous" * 2, name="current_user"),
]
