"""SQL that grows with a number. `t` is a table of `harness.lake.pairs`, whose ids count from 0."""

from collections.abc import Callable


def nested(template: str, core: str, times: int) -> str:
    """`core` put into the `{}` of `template`, and the result into it again."""
    before, after = template.split("{}")
    return before * times + core + after * times


def _common_tables(first: str, step: str, last: str, times: int) -> str:
    steps = "".join(f", c{i + 1} AS ({step.format(c=f'c{i}')})" for i in range(times))
    return f"WITH c0 AS ({first}){steps} {last.format(c=f'c{times}')}"


# What tools generate.


def in_list(values: int) -> str:
    """Counts the even ids below twice `values`."""
    return f"SELECT count(*) FROM t WHERE id IN ({','.join(map(str, range(0, 2 * values, 2)))})"


def case_arms(arms: int, *, searched: bool = False) -> str:
    """Sums three times each id below `arms`."""
    whens = " ".join(f"WHEN {'id = ' if searched else ''}{i} THEN {3 * i}" for i in range(arms))
    return f"SELECT sum(CASE {'' if searched else 'id'} {whens} END) FROM t WHERE id < {2 * arms}"


def insert(table: str, rows: int) -> str:
    return f"INSERT INTO {table} VALUES " + ",".join(f"({i},{i % 7},'r{i}')" for i in range(rows))


# Trees as deep as the number.

DEEP: dict[str, Callable[[int], str]] = {
    "parentheses": lambda n: "SELECT " + nested("({})", "1", n),
    "sum": lambda n: "SELECT 1" + "+1" * n,
    "sum-of-cases": lambda n: "SELECT " + "+".join(["CASE WHEN true THEN 1 END"] * n),
    "case-in-else": lambda n: "SELECT " + nested("CASE WHEN false THEN 0 ELSE {} END", "1", n),
    "case-in-when": lambda n: "SELECT " + nested("CASE WHEN {} THEN true END", "true", n),
    "between": lambda n: "SELECT true" + " BETWEEN false AND true" * n,
    "casts": lambda n: "SELECT 1" + "::INT" * n,
    "subscripts": lambda n: "SELECT NULL" + "[1]" * n,
    "list-type": lambda n: "SELECT NULL::INT" + "[]" * n,
    "array-type": lambda n: f"SELECT CAST(NULL AS {nested('ARRAY<{} >', 'INT', n)})",
    "struct-type": lambda n: f"SELECT CAST(NULL AS {nested('STRUCT<a INT,b {} >', 'INT', n)})",
    "unclosed-struct-type": lambda n: "SELECT CAST(NULL AS " + "STRUCT<INT," * n,
    "column-type": lambda n: "CREATE TABLE deep (a INT" + "[]" * n + ")",
}


# Short texts that a rewrite multiplies at each step.


def row_comparisons(times: int) -> str:
    """True."""
    return "SELECT " + nested("(({}, 1) IN ((true,1),(false,1)))", "true", times)


def cases_of_cases(times: int) -> str:
    """`times`, up to 10: each CASE adds one to the id 0."""
    arms = " ".join(f"WHEN {i} THEN {i + 1}" for i in range(10))
    return f"SELECT max({nested(f'CASE {{}} {arms} END', 'id', times)}) FROM t WHERE id < 1"


def betweens(times: int) -> str:
    """True."""
    return f"SELECT {nested('({} BETWEEN (id < 0) AND (id >= 0))', 'true', times)} FROM t WHERE id = 1"


def nullifs(times: int) -> str:
    """1."""
    return f"SELECT {nested('coalesce(nullif({}, 0), 1)', 'id', times)} FROM t WHERE id = 1"


def doubling_tables(times: int) -> str:
    """2 ** times."""
    step = "SELECT a.x + b.x AS x FROM {c} a, {c} b"
    return _common_tables("SELECT 1 AS x", step, "SELECT x FROM {c}", times)


def doubling_unions(times: int) -> str:
    """2 ** times."""
    step = "SELECT x FROM {c} UNION ALL SELECT x FROM {c}"
    return _common_tables("SELECT 1 AS x", step, "SELECT count(*) FROM {c}", times)


def repeated_aliases(times: int) -> str:
    """1. An alias cannot name another, so this grows only with the square."""
    ids, aliases = (", ".join([name] * times) for name in ("id", "a"))
    return f"SELECT greatest({ids}) AS a FROM t WHERE id = 1 GROUP BY id HAVING greatest({aliases}) = 1"


def doubling_projections(times: int) -> str:
    """2 ** times, through a filter that asks to be pushed below every projection."""
    source = nested("(SELECT x + x AS x FROM {})", "(SELECT id AS x FROM t)", times)
    return f"SELECT x FROM {source} WHERE x = {2**times}"


def doubling_structs(times: int) -> str:
    """False."""
    step = "(SELECT named_struct('a', x, 'b', x) AS x FROM {})"
    return f"SELECT x IS NULL FROM {nested(step, '(SELECT id AS x FROM t WHERE id = 1)', times)}"


def doubling_columns(times: int) -> str:
    """1."""
    return f"SELECT count(*) FROM {nested('(SELECT *, * FROM {})', '(SELECT 1)', times)}"


def cube(columns: int) -> str:
    """2 ** columns."""
    terms = ", ".join(f"id + {i}" for i in range(columns))
    return f"SELECT count(*) FROM (SELECT count(*) FROM t WHERE id = 1 GROUP BY CUBE ({terms}))"


def joins(tables: int) -> str:
    """1."""
    chain = "".join(f" JOIN t t{i + 1} ON t{i}.id = t{i + 1}.id" for i in range(tables - 1))
    return f"SELECT count(*) FROM t t0{chain} WHERE t0.id = 1"
