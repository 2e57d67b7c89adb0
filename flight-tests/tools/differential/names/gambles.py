"""Writes that toss a coin for each row. Every row must end as one of the coin's two sides leaves it."""

from dataclasses import dataclass
from math import sqrt
from random import Random
from typing import Any

import pyarrow as pa

from tools.differential.answers import Answer, Refusal, Rows, rows_of
from tools.differential.names.writes import TABLE
from tools.differential.sandbox import Sandbox, Table, Tables
from tools.differential.syntax import fill, spell
from tools.differential.trials import Statement
from tools.differential.world import DUCKDB, SERVER, Verdict

TARGET, ROWS = "default.m", 200
COINS = (
    "random() < 0.5",
    "random() < 0.5",
    "floor(random() * 2) = 0",
    "floor(random() * 4) IN (0, 1)",
    "random() BETWEEN 0.25 AND 0.75",
    "CASE floor(random() * 2) WHEN 0 THEN TRUE WHEN 1 THEN FALSE END",
    "coalesce(nullif(floor(random() * 2), 0), 2) = 1",
)
MERGE = "MERGE INTO m AS a USING staging.m AS b ON a.id = b.id WHEN"
WRITES = (
    "UPDATE m SET v = -1, w = -2 WHERE $coin",
    "UPDATE m SET v = CASE $coin WHEN TRUE THEN -1 WHEN FALSE THEN -2 END",
    "UPDATE m AS a SET v = b.v, w = b.w FROM staging.m AS b WHERE a.id = b.id AND $coin",
    "UPDATE m SET v = c, w = c FROM (SELECT id AS n, CAST($coin AS INT) AS c FROM m) AS b WHERE id = n",
    "DELETE FROM m WHERE $coin",
    "DELETE FROM m AS a USING staging.m AS b WHERE a.id = b.id AND $coin",
    "INSERT INTO m SELECT id + 1000, c, c FROM (SELECT id, CAST($coin AS INT) AS c FROM m) WHERE c = 1",
    f"{MERGE} MATCHED AND $coin THEN UPDATE SET v = -1, w = b.w",
    f"{MERGE} MATCHED AND $coin THEN UPDATE SET v = -1 WHEN MATCHED THEN UPDATE SET w = -2",
    f"{MERGE} MATCHED AND $coin THEN DELETE WHEN MATCHED THEN UPDATE SET v = b.v",
    f"{MERGE} NOT MATCHED AND $coin THEN INSERT VALUES (b.id, b.v, b.w)",
    f"{MERGE} NOT MATCHED BY SOURCE AND $coin THEN UPDATE SET v = -1, w = -2",
)


def _by_id(rows: Rows) -> dict[int, Any]:
    return {row[0]: row for row in rows}


@dataclass(frozen=True, kw_only=True)
class Gamble(Statement):
    """Ids are unique, and a row that is acted on differs afterwards."""

    coin: str

    def _outcome(self, sandbox: Sandbox, side: str) -> dict[int, Any]:
        sandbox.oracle.begin()
        sandbox.oracle.execute(spell(self.tree).replace(self.coin, side))
        rows = rows_of(sandbox.native(TARGET))
        sandbox.oracle.rollback()
        return _by_id(rows)

    def judge(self, sandbox: Sandbox) -> Verdict:
        before = _by_id(rows_of(sandbox.tables[TARGET].rows))
        heads, tails = self._outcome(sandbox, "TRUE"), self._outcome(sandbox, "FALSE")
        got = sandbox.engines.write(spell(self.tree))
        rows = sandbox.stored(TARGET)
        sandbox.settle(TARGET, agreed=False)

        left = _by_id(rows)
        ids = {*before, *heads, *tails, *left}
        strays = [left.get(n, (n, "is gone")) for n in ids if left.get(n) not in (heads.get(n), tails.get(n))]
        tosses = [left.get(n) == heads.get(n) for n in ids if heads.get(n) != tails.get(n)]
        changed: Answer = [(sum(left.get(n) != before.get(n) for n in ids),)]
        answers = {SERVER: got, DUCKDB: changed, TABLE: strays, "heads": [(sum(tosses), "of", len(tosses))]}
        if isinstance(got, Refusal):
            return Verdict(answers, (SERVER,))
        checks = {
            SERVER: got == changed,
            TABLE: not strays and len(left) == len(rows),
            # Six standard deviations.
            "heads": abs(sum(tosses) - len(tosses) / 2) <= 3 * sqrt(len(tosses)),
        }
        return Verdict(answers, tuple(name for name, is_right in checks.items() if not is_right))


class Gambles:
    def __init__(self, random: Random) -> None:
        def table(ids: range, offset: int) -> Table:
            return Table(pa.table({"id": list(ids), "v": [offset] * ROWS, "w": [offset + 1] * ROWS}))

        self.random = random
        self.tables: Tables = {
            TARGET: table(range(ROWS), 10),
            "staging.m": table(range(ROWS // 4, ROWS // 4 + ROWS), 20),
        }

    def any(self) -> Gamble:
        coin, write = f"({self.random.choice(COINS)})", self.random.choice(WRITES)
        return Gamble(f"{write.split()[0]} with random()", fill(write, coin=coin), coin=coin)
