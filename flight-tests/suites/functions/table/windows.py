"""Window functions."""

from suites.functions.arguments import GREATEST
from suites.functions.groups import DOUBLES, INTEGERS, LISTS, TEXTS, GroupCall, Instead

BY_ID = "OVER (PARTITION BY g ORDER BY id)"
AROUND = "OVER (PARTITION BY g ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)"
AHEAD = "OVER (PARTITION BY g ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING)"
OFFSETS = [
    "",
    ", 0",
    ", 2",
    ", -1",
    ", 99",
    ", NULL",
    f", {2**32 + 1}",
    f", {GREATEST}",
    ", 1, -5",
    ", 1, NULL",
]
NO_BUCKETS = Instead("A count of buckets that is not positive may be refused before any row is read")
CONSTANT_DEFAULT = Instead("The default must be a constant")

CALLS = [
    GroupCall("row_number() OVER (PARTITION BY g ORDER BY a, id)", INTEGERS),
    *(
        GroupCall(f"{name}() OVER (PARTITION BY g {order})", kind)
        for name in ["rank", "dense_rank", "percent_rank", "cume_dist"]
        for order, kind in [("ORDER BY a", DOUBLES), ("ORDER BY a DESC", TEXTS), ("", INTEGERS)]
    ),
    GroupCall("rank_dense() OVER (PARTITION BY g ORDER BY a)", TEXTS),
    *(GroupCall(f"ntile({n}) {BY_ID}", INTEGERS) for n in [1, 4, 99, GREATEST]),
    *(GroupCall(f"ntile({n}) {BY_ID}", INTEGERS, but=NO_BUCKETS) for n in [0, -1, "NULL"]),
    GroupCall(f"lag(a, 1, id) {BY_ID}", INTEGERS, but=CONSTANT_DEFAULT),
    *(GroupCall(f"{name}({{0}}{rest}) {BY_ID}", INTEGERS) for name in ["lag", "lead"] for rest in OFFSETS),
    *(GroupCall(f"{name}({{0}}) {BY_ID}", LISTS) for name in ["lag", "lead"]),
    *(GroupCall(f"{name}({{0}}, 2 IGNORE NULLS) {BY_ID}", INTEGERS) for name in ["lag", "lead"]),
    *(
        GroupCall(f"{name}({{0}}{nulls}) {frame}", TEXTS)
        for name in ["first_value", "last_value"]
        for nulls in ["", " IGNORE NULLS"]
        for frame in [BY_ID, AHEAD]
    ),
    *(
        GroupCall(f"nth_value({{0}}, {n}) {AROUND}", INTEGERS)
        for n in [1, 3, 0, GREATEST, "NULL", "2 IGNORE NULLS"]
    ),
    GroupCall(f"nth_value({{0}}, -1) {AROUND}", INTEGERS, but=Instead("Refused, as in PostgreSQL")),
]
