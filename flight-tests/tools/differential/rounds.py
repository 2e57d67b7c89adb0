"""The generators: each sets up the tables of a round, and judges statement after statement on them."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from random import Random

from tools.differential import shrink, trials
from tools.differential.answers import Answer
from tools.differential.everyday.statements import EverydayStatements
from tools.differential.everyday.tables import everyday_tables
from tools.differential.names.gambles import Gambles
from tools.differential.names.queries import NameQueries
from tools.differential.names.tables import namesakes
from tools.differential.names.writes import Writes
from tools.differential.queries import Queries
from tools.differential.sandbox import Sandbox, Table, Tables
from tools.differential.tables import random_history
from tools.differential.wide.kinds import STORED, random_table
from tools.differential.wide.queries import WideQueries
from tools.differential.world import Engines, World

MAX_WRITTEN_ROWS = 20


@dataclass(frozen=True)
class Finding:
    kind: str
    example: Callable[[bool], Iterable[str]]
    """Takes whether to shrink the tables first, which is slow."""


Outcome = tuple[Answer, Finding | None]
"""DuckDB's answer to a statement, and what the server got wrong."""
Round = Generator[Outcome, None, None]


def _queries(engines: Engines, random: Random) -> Round:
    def example(case: shrink.Case, shrunk: bool) -> Iterable[str]:
        return (shrink.shrink_tables(engines, case) if shrunk else case).describe()

    first = random_history(random)
    tables = {"t": first, "u": random_history(random, like=first)}
    queries = Queries(random, tables)
    with World(engines, tables) as world:
        while True:
            query = queries.any()
            verdict, finding = world.judge(query), None
            if verdict.wrong:
                case = shrink.shrink_query(world, shrink.Case(tables, query, verdict))
                finding = Finding(case.kind, partial(example, case))
            yield verdict.wanted, finding


def _outcome(sandbox: Sandbox, trial: trials.Trial) -> Outcome:
    """A refusal's kind is its message, so only the first of its kind is shrunk."""

    def example(shrunk: bool) -> Iterable[str]:
        small = trials.shrink_statement(sandbox, failed) if is_refused else failed
        return (trials.shrink_tables(sandbox, small) if shrunk else small).describe()

    if not trial.verdict.wrong:
        return trial.verdict.wanted, None
    is_refused = not trial.verdict.has_wrong_rows
    failed = trial if is_refused else trials.shrink_statement(sandbox, trial)
    return trial.verdict.wanted, Finding(failed.kind, example)


def _reads(sandbox: Sandbox, tables: Tables, statement: Callable[[], trials.Statement]) -> Round:
    with closing(sandbox):
        while True:
            yield _outcome(sandbox, trials.attempt(sandbox, tables, statement()))


def _names(engines: Engines, random: Random) -> Round:
    return _reads(Sandbox(engines), namesakes(random), NameQueries(random).any)


def _wide(engines: Engines, random: Random) -> Round:
    [kind] = random.choices(list(STORED), list(STORED.values()))
    tables = {name: random_table(random, kind) for name in ("default.t", "default.u")}
    return _reads(Sandbox(engines), tables, WideQueries(random, kind).any)


def _everyday(engines: Engines, random: Random) -> Round:
    return _reads(Sandbox(engines), everyday_tables(random), EverydayStatements(random).any)


def _is_worn(table: Table) -> bool:
    """Where ids are mostly repeated, most joined writes would be refused."""
    ids = table.rows["id"]
    return not 0 < len(ids) <= min(MAX_WRITTEN_ROWS, len(ids.unique()) + 2)


def _writes(engines: Engines, random: Random) -> Round:
    """Each write meets what the last one left, except that a worn table starts again."""
    tables = first = namesakes(random)
    writes, gambles = Writes(random), Gambles(random)
    # Without its optimizer, DuckDB cannot plan every MERGE.
    with closing(Sandbox(engines, optimized=True)) as sandbox:
        while True:
            if random.random() < 0.03:
                trial = trials.attempt(sandbox, gambles.tables, gambles.any())
            else:
                trial = trials.attempt(sandbox, tables, writes.any())
                left = {name: sandbox.tables[name] for name in first}
                tables = {n: first[n] if _is_worn(t) else t for n, t in left.items()}
            wanted, finding = _outcome(sandbox, trial)
            yield ([] if wanted == [(0,)] else wanted), finding


@dataclass(frozen=True)
class Statements:
    about: str
    round: Callable[[Engines, Random], Round]
    round_size: int


GENERATORS = {
    "queries": Statements("queries over every type, index and kind of table history", _queries, 250),
    "names": Statements("queries over tables, columns and fields that share their names", _names, 100),
    "writes": Statements("INSERT, UPDATE, DELETE and MERGE on such tables", _writes, 60),
    "wide": Statements("queries as wide as the dialect, each under several settings", _wide, 20),
    "everyday": Statements("subqueries anywhere, and the forms and functions of analysts", _everyday, 50),
}
