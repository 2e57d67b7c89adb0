"""Random sequences of statements, run here and in DuckDB. `MODEL_SEEDS=500` runs more of them."""

import os
import random

import duckdb
import pyarrow as pa
import pytest

from harness.lake import PLACES, bag

STEPS = 30


class Statements:
    """Makes statements about the table `{t}`, which has `id`, `word` and the columns in `numbers`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = ["a"]

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self):
        return self.pick("NULL", *map(str, range(-3, 12)))

    def word(self):
        return self.pick("NULL", "''", "'oak'", "'elm'", "'Oak'", "'it''s'")

    def column(self):
        return self.pick("id", *self.numbers)

    def value(self):
        column = f"t.{self.column()}"
        return self.pick(self.number(), column, f"({column} + 3) % 12", f"coalesce({column}, t.id, 0) - 1")

    def predicate(self, depth=2):
        if depth and self.random.random() < 0.5:
            left, right = self.predicate(depth - 1), self.predicate(depth - 1)
            return self.pick(f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})")
        column = f"t.{self.column()}"
        return self.pick(
            f"{column} {self.pick('=', '<>', '<', '>=')} {self.number()}",
            f"{column} {self.pick('=', '<')} t.{self.column()}",
            f"{column} {self.pick('IN', 'NOT IN')} ({self.number()}, {self.number()}, {self.number()})",
            f"{column} IS {self.pick('', 'NOT ')}NULL",
            f"{column} % 3 = 1",
            f"t.word {self.pick('=', '>', 'LIKE')} {self.word()}",
        )

    def where(self):
        column = self.column()
        return self.pick(
            *[self.predicate()] * 4,
            f"t.id {self.pick('IN', 'NOT IN')} (SELECT {column} FROM {{t}} WHERE {column} > 4)",
            f"t.{column} = (SELECT max({column}) FROM {{t}})",
            f"EXISTS (SELECT 1 FROM {{t}} o WHERE o.{column} = t.id + 1)",
        )

    def insert(self):
        rows = [[self.number(), self.word(), self.number()] for _ in range(self.random.randint(1, 6))]
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        return f"INSERT INTO {{t}} (id, word, {self.pick(*self.numbers)}) VALUES {values}"

    def copy(self):
        return f"INSERT INTO {{t}} SELECT DISTINCT * FROM {{t}} t WHERE {self.where()}"

    def update(self):
        word = self.pick("", f", word = {self.word()}")
        return f"UPDATE {{t}} t SET {self.column()} = {self.value()}{word} WHERE {self.where()}"

    def delete(self):
        return f"DELETE FROM {{t}} t WHERE {self.where()}"

    def merge(self):
        source = ", ".join(f"({key}, {key % 5})" for key in self.random.sample(range(12), 4))
        column = self.pick(*self.numbers)
        clauses = [
            f"WHEN MATCHED AND {self.predicate(1)} THEN DELETE",
            f"WHEN MATCHED THEN UPDATE SET {column} = s.n + {self.value()}",
            f"WHEN NOT MATCHED THEN INSERT (id, {column}) VALUES (s.id, s.n)",
            f"WHEN NOT MATCHED BY SOURCE AND {self.predicate(1)} THEN UPDATE SET word = {self.word()}",
        ]
        chosen = " ".join(clauses[i] for i in sorted(self.random.sample(range(4), self.random.randint(1, 4))))
        return f"MERGE INTO {{t}} t USING (VALUES {source}) s(id, n) ON t.id = s.id {chosen}"

    def alter(self):
        old = self.pick(*self.numbers)
        new = self.pick(*(name for name in "abcde" if name not in self.numbers))
        change = "ADD" if len(self.numbers) == 1 else self.pick("DROP", "RENAME")
        self.numbers = [name for name in self.numbers if change == "ADD" or name != old]
        self.numbers += [] if change == "DROP" else [new]
        subject = {"ADD": f"{new} BIGINT", "DROP": old, "RENAME": f"{old} TO {new}"}[change]
        return f"ALTER TABLE {{t}} {change} COLUMN {subject}"


class Run:
    def __init__(self, lake, duck, seed):
        self.sql, self.duck, self.statements = lake.sql, duck, Statements(seed)
        first = pa.table({"id": range(9), "word": ["oak", "elm", None] * 3, "a": [1, None, 5] * 3})
        place = PLACES[seed // 2 % len(PLACES)]
        self.table = lake.table(first, place, stable=seed % 2 == 0, max_rows_per_file=4)
        duck.from_arrow(first).create("model")
        self.history = {1: first}

    def both(self, statement):
        print(statement)
        counts = self.duck.execute(statement.format(t="model")).fetchall()
        reported = self.sql.rows(statement.format(t=self.table))
        assert reported == counts or statement.startswith("ALTER")

    def only_here(self, statement):
        print(statement)
        self.sql.execute(statement.format(t=self.table))

    def restore(self):
        version = self.statements.pick(*self.history)
        self.only_here(f"RESTORE TABLE {{t}} TO VERSION AS OF {version}")
        self.duck.execute("DROP TABLE model")
        self.duck.from_arrow(self.history[version]).create("model")
        self.statements.numbers = self.history[version].column_names[2:]

    def overwrite(self):
        select = f"SELECT * FROM {{t}} t WHERE {self.statements.where()}"
        self.only_here(f"INSERT OVERWRITE {{t}} {select}")
        self.duck.execute("CREATE OR REPLACE TABLE model AS " + select.format(t="model"))

    def pylance_updates(self):
        print("pylance: id = id + 1 WHERE id % 2 = 0")
        self.duck.execute("UPDATE model SET id = id + 1 WHERE id % 2 = 0")
        self.table.open().update({"id": "id + 1"}, "id % 2 = 0")

    def pylance_indexes(self):
        column = self.statements.column()
        print(f"pylance: index {column}")
        self.table.open().create_scalar_index(column, "BTREE", name=f"i{self.table.version}")

    def step(self):
        make = self.statements
        common = [make.insert, make.update, make.merge] * 3 + [make.delete] * 2 + [make.copy, make.alter]
        rare = [self.restore, self.overwrite, self.pylance_updates, self.pylance_indexes]
        if (choice := make.pick(*common, *rare, None)) is None:
            self.only_here("OPTIMIZE TABLE {t}")
        elif choice in rare:
            choice()
        else:
            self.both(choice())
        dataset, expected = self.table.open(), self.duck.table("model").to_arrow_table()
        self.history[dataset.version] = expected
        for found in dataset.to_table(), self.sql.query(f"SELECT * FROM {self.table}"):
            assert (found.column_names, bag(found)) == (expected.column_names, bag(expected))


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", 8))))
def test_random_statements_agree_with_duckdb(lake, seed):
    with duckdb.connect() as duck:
        run = Run(lake, duck, seed)
        for _ in range(STEPS):
            run.step()
    run.table.open().validate()
    for version, expected in run.history.items():
        assert bag(run.table.open(version).to_table()) == bag(expected), version
