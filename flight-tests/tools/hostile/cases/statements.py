"""Texts that are long, deep, or multiplied by the parser or by a rewrite."""

from functools import partial

from harness.bystander import KEYS
from harness.lake import tuples
from tools.hostile import texts
from tools.hostile.case import (
    INVALID,
    OUT_OF_MEMORY,
    SYNTAX,
    TOO_DEEP,
    TOO_MANY_NODES,
    TOO_MANY_TOKENS,
    Case,
    Scene,
    gives,
    unanswerable,
)
from tools.hostile.texts import nested

TOO_LARGE = (TOO_DEEP, TOO_MANY_NODES, TOO_MANY_TOKENS)
SQL_BYTES = 8 << 20


def cases() -> list[Case]:
    return [*_generated(), *_deep(), *_multiplied(), *_backtracking()]


def _generated() -> list[Case]:
    arms = 3 * sum(range(5000))
    pairs = "INSERT INTO filled (id, n) VALUES " + ",".join(["(1,2)"] * 1_300_000)
    return [
        Case("in-10000", gives(texts.in_list(10_000), 10_000)),
        Case("in-100000", gives(texts.in_list(100_000), KEYS // 2)),
        Case("in-900000", gives(texts.in_list(900_000), KEYS // 2), [*TOO_LARGE, OUT_OF_MEMORY]),
        Case("case-5000", gives(texts.case_arms(5000), arms)),
        Case("searched-case-5000", gives(texts.case_arms(5000, searched=True), arms)),
        _insert(10_000),
        _insert(50_000),
        _insert(100_000, may_refuse=True),
        _insert(300_000, may_refuse=True),
        Case("insert-1300000", partial(_fill, pairs, (1_300_000, 1_300_000, 2_600_000)), TOO_LARGE),
    ]


def _insert(rows: int, *, may_refuse: bool = False) -> Case:
    totals = (rows, sum(range(rows)), sum(i % 7 for i in range(rows)))
    refusals = [*TOO_LARGE, OUT_OF_MEMORY] if may_refuse else []
    return Case(f"insert-{rows}", partial(_fill, texts.insert("filled", rows), totals), refusals)


def _fill(insert: str, totals: tuple[int, ...], scene: Scene) -> bool:
    scene.client.query("CREATE OR REPLACE TABLE filled (id BIGINT, n BIGINT, note TEXT)")
    scene.client.query(insert)
    return tuples(scene.client.get("SELECT count(*), sum(id), sum(n) FROM filled")) == [totals]


def _deep() -> list[Case]:
    found = []
    for name, text in texts.DEEP.items():
        # The longest text that is taken may be refused for its length alone, so a shorter one is sent too.
        most = (SQL_BYTES - 100) // (len(text(2)) - len(text(1)))
        found += [
            Case(f"deep-{name}", unanswerable(text(30_000)), [TOO_DEEP], light=len(text(30_000)) < 400_000),
            Case(f"deepest-{name}", unanswerable(text(most)), TOO_LARGE),
        ]
    type_text = nested("List({})", "Int64", 50_000)
    json_text = nested("[{}]", "1", 100_000)
    either = [TOO_DEEP, INVALID]
    return [
        *found,
        Case("deep-arrow-cast", unanswerable(f"SELECT arrow_cast(NULL, '{type_text}')"), either, light=True),
        Case("deep-json", gives(f"SELECT json_array_length('{json_text}', '$')", 1), either, light=True),
        Case("deep-regexp", gives(f"SELECT regexp_like('a', '{nested('({})', 'a', 50_000)}')", True), either),
    ]


def _multiplied() -> list[Case]:
    """A server that copies nothing may answer these."""
    acts = {
        "row-comparisons-40": gives(texts.row_comparisons(40), True),
        "cases-of-cases-6": gives(texts.cases_of_cases(6), 6),
        "cases-of-cases-9": gives(texts.cases_of_cases(9), 9),
        "betweens-40": gives(texts.betweens(40), True),
        "nullifs-40": gives(texts.nullifs(40), 1),
        "doubling-tables-30": gives(texts.doubling_tables(30), 2**30),
        "doubling-unions-30": gives(texts.doubling_unions(30), 2**30),
        "repeated-aliases-3000": gives(texts.repeated_aliases(3000), 1),
        "doubling-projections-40": gives(texts.doubling_projections(40), 2**40),
        "doubling-structs-40": gives(texts.doubling_structs(40), False),
        "doubling-columns-40": gives(texts.doubling_columns(40), 1),
        "cube-30": gives(texts.cube(30), 2**30),
    }
    return [Case(name, act, TOO_LARGE, timeout=15, light=True) for name, act in acts.items()]


def _backtracking() -> list[Case]:
    """The parser reads each of these as syntax and, when that fails, again as a call or a name."""
    templates = {
        "position": "POSITION({})",
        "cast-case": "CAST(CASE {})",
        "substring": "SUBSTRING({} FOR)",
        "not": "NOT ({} +)",
        "interval": "INTERVAL ({} +)",
        "array": "ARRAY[{} +]",
    }
    statements = {name: f"SELECT {nested(template, '1', 50)}" for name, template in templates.items()}
    statements["from"] = f"SELECT * FROM {nested('({})', 't JOIN', 50)}"
    refusals = [SYNTAX, INVALID, *TOO_LARGE]
    return [
        Case(f"backtracking-{name}", unanswerable(sql), refusals, timeout=10, light=True)
        for name, sql in statements.items()
    ]
