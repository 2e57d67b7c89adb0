"""Mutants of statements, executed at once or prepared first."""

import re
from random import Random

import pyarrow as pa

from harness.flight_sql import command, statement
from harness.rpc import Reply, upload
from tools.fuzz import columns, statements
from tools.fuzz.rig import Case, Rig, prepared
from tools.fuzz.tokens import Mutator

_WRITING = re.compile(
    r"insert|update|delete|truncate|merge|create|alter|drop|restore|optimize|vacuum|into", re.IGNORECASE
)


class Statements:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        # With their weights. Writes are few, since each one that works costs a new server.
        self._groups = [
            (statements.READS, 30),
            (statements.function_calls(), 30),
            (statements.logic_tests(), 20),
            (statements.WRITES, 10),
            (statements.PARAMETERISED, 6),
            (statements.OTHERS, 4),
        ]
        self._mutator = Mutator([sql for group, _ in self._groups for sql in group])

    def case(self, rng: Random) -> Case:
        [(group, _)] = rng.choices(self._groups, [weight for _, weight in self._groups])
        sql = self._mutator.mutate(rng, rng.choice(group))
        way = rng.choice(["query", "query", "ticket", "prepared", "update"])
        parameters = columns.batch(rng, 1, 1) if "?" in sql or "$1" in sql else None

        def play() -> Reply:
            rig = self._rig
            rig.may_have_written = bool(_WRITING.search(sql))
            if way == "prepared" or parameters is not None:
                reply, handle = rig.prepare(sql)
                if handle is None:
                    return reply
                if parameters is None:
                    return rig.query(prepared(handle))
                return rig.bind_and_query(upload(prepared(handle), pa.table(parameters)))
            if way == "update":
                return rig.call("DoPut", *upload(command("CommandStatementUpdate", {1: sql})))
            return rig.get(sql) if way == "ticket" else rig.query(statement(sql))

        return Case(f"{way if parameters is None else f'bound to {parameters.schema.names}'}: {sql}", play)
