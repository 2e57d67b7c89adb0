"""Random table histories, written with pylance and mirrored in a plain dictionary."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any, Literal

import lance
import pyarrow as pa

from tools.differential.columns import TYPES, Column

Row = dict[str, Any]
Action = Literal["append", "delete", "update", "index", "compact", "refresh"]


@dataclass(frozen=True)
class Step:
    """`number` survives shrinking, so that a query can go on naming the snapshot after this step."""

    number: int
    action: Action
    rows: tuple[Row, ...] = ()
    column: Column | None = None
    index: str = ""


@dataclass(frozen=True)
class History:
    columns: tuple[Column, ...]
    steps: tuple[Step, ...]
    stable_row_ids: bool
    file_format: Any

    def arrow(self, rows: list[Row], *, for_oracle: bool = False) -> pa.Table:
        arrays = {c.name: c.array([r[c.name] for r in rows], for_oracle=for_oracle) for c in self.columns}
        return pa.table({"id": pa.array([r["id"] for r in rows], pa.int64()), **arrays})

    def rows_after(self, number: int | None) -> list[Row]:
        """What the table must hold after a step, worked out without Lance."""
        live: dict[int, Row] = {}
        for step in self.steps:
            if number is not None and step.number > number:
                break
            for row in step.rows:
                if step.action == "delete":
                    live.pop(row["id"], None)
                elif step.action == "append" or row["id"] in live:
                    live[row["id"]] = row
        return list(live.values())

    def write(self, path: Path) -> dict[int, int]:
        """Writes the dataset and returns the version that each step left."""
        dataset = lance.write_dataset(
            self.arrow([]),
            path,
            enable_stable_row_ids=self.stable_row_ids,
            data_storage_version=self.file_format,
        )
        versions = {}
        for step in self.steps:
            try:
                self._apply(step, dataset)
            except OSError:
                # Lance cannot maintain some indexes on nested columns. Such a step changes no row.
                if step.rows or not any(column.nested for column in self.columns):
                    raise
            versions[step.number] = dataset.version
        return versions

    def _apply(self, step: Step, dataset: lance.LanceDataset) -> None:
        match step.action:
            case "append":
                dataset.insert(self.arrow(list(step.rows)))
            case "delete":
                dataset.delete(f"id IN ({', '.join(str(row['id']) for row in step.rows)})")
            case "update":
                dataset.merge_insert("id").when_matched_update_all().execute(self.arrow(list(step.rows)))
            case "index":
                assert step.column is not None
                kind: Any = step.index
                dataset.create_scalar_index(step.column.path, kind, name=f"i{step.number}")
            case "compact":
                dataset.optimize.compact_files(num_threads=1)
            case "refresh":
                dataset.optimize.optimize_indices()

    def describe(self) -> Iterator[str]:
        columns = ", ".join(f"{c.path} {c.type.arrow}" for c in self.columns)
        yield f"({columns}), format {self.file_format}, stable row ids {self.stable_row_ids}"
        for step in self.steps:
            if step.column is not None:
                detail = f"{step.index} on {step.column.path}"
            else:
                shown = () if step.action == "delete" else self.columns
                detail = " ".join(_show(row, shown) for row in step.rows)
            yield f"  {step.number}. {step.action} {detail}".rstrip()


def _show(row: Row, columns: tuple[Column, ...]) -> str:
    def value(v: Any) -> str:
        return f"{Decimal(v)}".replace("NaN", "nan") if v != v else repr(v)

    return f"({', '.join([str(row['id']), *(value(row[c.name]) for c in columns)])})"


def random_history(random: Random, like: History | None = None) -> History:
    """With `like`, some columns share that table's families, so that the two can be joined."""
    types = random.choices(TYPES, k=random.randint(4, 7))
    for column in random.sample(like.columns, 3) if like else []:
        types.append(random.choice([t for t in TYPES if t.family == column.type.family]))
    types.append(random.choice([t for t in TYPES if t.family == types[0].family]))
    columns = tuple(Column(f"c{n}", kind, nested=random.random() < 0.06) for n, kind in enumerate(types))

    steps: list[Step] = []
    ids = 0

    def add(step: Step) -> None:
        steps.append(replace(step, number=len(steps) + 1))

    def add_indexes(share: float) -> None:
        for column in columns:
            if random.random() < share:
                add(Step(0, "index", column=column, index=random.choice(column.type.indexes)))

    def add_change(action: Action) -> None:
        nonlocal ids
        if action == "append":
            first, ids = ids, ids + random.choice((1, 3, 8, 8, 20))
            add(Step(0, action, _random_rows(random, columns, list(range(first, ids)))))
        elif action in ("delete", "update"):
            chosen = random.sample(range(ids), random.randint(1, max(1, ids // 3)))
            add(Step(0, action, _random_rows(random, columns, chosen)))
        else:
            add(Step(0, action))

    changes: tuple[Action, ...] = ("append", "append", "delete", "delete", "update", "compact", "refresh")
    add_change("append")
    add_change("append")
    for share in (0.7, 0.15):
        add_change(random.choice(changes))
        add_indexes(share)
    for _ in range(random.randint(0, 3)):
        add_change(random.choice(changes))
    return History(columns, tuple(steps), random.random() < 0.5, random.choice(("2.0", "2.1", "2.2", "2.2")))


def _random_rows(random: Random, columns: tuple[Column, ...], ids: list[int]) -> tuple[Row, ...]:
    """A fragment often draws on few values, which gives zone maps something to skip."""
    rows: list[Row] = [{"id": n} for n in ids]
    for column in columns:
        pool = random.choices(column.type.values, k=random.choice((1, 3, 30, 30)))
        nulls = random.choice((0, 0, 0.2, 0.2, 0.5, 1))
        for row in rows:
            row[column.name] = None if random.random() < nulls else random.choice(pool)
    return tuple(rows)
