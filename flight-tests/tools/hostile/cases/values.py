"""Short statements that make large values, or many, from no table. Each is answered or runs out of memory."""

from tools.hostile.case import OUT_OF_MEMORY, Case, gives, unanswerable
from tools.hostile.texts import nested

BILLION = 1_000_000_000
MEGABYTE = "(SELECT repeat('x', 1000000) AS s)"


def cases() -> list[Case]:
    # The size follows from the arguments, so a refusal costs nothing.
    single = {
        "repeat": gives(f"SELECT length(repeat('x', {2 * BILLION}))", 2 * BILLION),
        "lpad": gives(f"SELECT length(lpad('x', {2 * BILLION}, 'y'))", 2 * BILLION),
        "rpad": gives(f"SELECT length(rpad('x', {2 * BILLION}, 'y'))", 2 * BILLION),
        "range": gives("SELECT cardinality(range(500000000))", 500_000_000),
        "generate-series": gives("SELECT cardinality(generate_series(1, 500000000))", 500_000_000),
        "array-repeat": gives(f"SELECT cardinality(array_repeat(1, {BILLION}))", BILLION),
        "array-resize": gives(f"SELECT cardinality(array_resize([1], {BILLION}, 0))", BILLION),
        "replace": gives("SELECT length(replace(repeat('x', 40000), 'x', repeat('y', 50000)))", 2 * BILLION),
    }
    doubling = (
        "WITH RECURSIVE r(s) AS (SELECT 'x' UNION ALL SELECT s || s FROM r) SELECT max(length(s)) FROM r"
    )
    text = "CAST(value AS TEXT)"
    many = {
        "repeat-in-each-row": gives(
            f"SELECT max(length(md5(repeat({text}, 50000)))) FROM generate_series(1, 10000)", 32
        ),
        "repeat-in-100000-rows": gives(
            f"SELECT max(octet_length(repeat({text}, 50000))) FROM generate_series(1, 100000)", 300_000
        ),
        "range-in-each-row": gives(
            "SELECT max(cardinality(range(value + 100000))) FROM generate_series(1, 10000)", 110_000
        ),
        "recursive-doubling": unanswerable(doubling),
        "concat-doubling": gives(
            f"SELECT octet_length(s) FROM {nested('(SELECT concat(s, s) AS s FROM {})', MEGABYTE, 11)}",
            2048 * 10**6,
        ),
        "concat-in-each-row": gives(
            f"SELECT max(octet_length(s || {text})) FROM {MEGABYTE}, generate_series(1, 10000)", 1_000_005
        ),
        "regexp-replace": gives(
            "SELECT octet_length(regexp_replace(repeat('x', 40000), 'x', repeat('y', 50000), 'g'))",
            2 * BILLION,
        ),
        "array-to-string": gives(
            f"SELECT octet_length(array_to_string(array_repeat('', 2001), s)) FROM {MEGABYTE}", 2 * BILLION
        ),
        "unnest-beside-a-value": gives(
            "SELECT count(*), max(s || CAST(n AS TEXT)) > 'x'"
            f" FROM (SELECT s, unnest(range(10000)) AS n FROM {MEGABYTE})",
            10_000,
            True,
        ),
        "unnest-of-unnest": gives(
            "SELECT count(*), max(a + b) FROM (SELECT a, unnest(l) AS b FROM"
            " (SELECT unnest(range(10000)) AS a, range(30000) AS l))",
            300_000_000,
            39_998,
        ),
        "array-agg": gives(
            "SELECT cardinality(array_agg(value)) FROM generate_series(1, 500000000)", 500_000_000
        ),
        "median": gives("SELECT median(value) FROM generate_series(1, 400000001)", 200_000_001),
    }
    # One step asks for hundreds of gigabytes at once.
    wide = "BIGINT[4000][4000]"
    rows = "generate_series(1, 5000)"
    at_once = {
        "cast-to-a-huge-type": unanswerable(f"SELECT TRY_CAST({text} AS {wide}) FROM {rows}"),
        "padding-of-a-huge-type": unanswerable(
            f"SELECT value, x FROM {rows} LEFT JOIN (SELECT -1 AS k, CAST(NULL AS {wide}) AS x) ON value = k"
        ),
    }
    # These spill, and so must be answered.
    window = (
        "SELECT max(value + n) FROM (SELECT value, count(*) OVER () AS n FROM generate_series(1, 400000000))"
    )
    distinct = "SELECT count(DISTINCT value), count(DISTINCT value % 1000) FROM generate_series(1, 100000000)"
    return [
        *(Case(name, act, [OUT_OF_MEMORY], light=True) for name, act in single.items()),
        *(Case(name, act, [OUT_OF_MEMORY], timeout=60) for name, act in (many | at_once).items()),
        Case("window-of-400-million", gives(window, 800_000_000), timeout=120),
        Case("distinct-of-100-million", gives(distinct, 100_000_000, 1000), timeout=180),
    ]
