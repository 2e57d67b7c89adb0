"""What is in scope, and every way to name it. DuckDB decides what a name means; this only aims the names."""

import re
from dataclasses import dataclass
from random import Random

from tools.differential.answers import Answer, Refusal
from tools.differential.names.tables import Columns
from tools.differential.syntax import Node, Part, Spelling, labels, sql

Path = tuple[str, ...]

BAD_NAME = "a bad name"
"""The label of a name that was meant to fit two sources, or none."""


def may_refuse(tree: Node, got: Refusal) -> bool:
    """DuckDB overlooks a bad name in an unread WITH query, and a column beside a USING key of its name."""
    return BAD_NAME in labels(tree) and bool(re.search("is ambiguous|was not found", got.message))


def must_refuse(tree: Node, wanted: Answer) -> bool:
    """DuckDB also refuses some sound statements, such as `*` over an alias and a table of one name."""
    complaint = r"Binder Error: .*([Aa]mbiguous|not found|does not have a column|does not exist)"
    return (
        isinstance(wanted, Refusal) and bool(re.match(complaint, wanted.message)) and BAD_NAME in labels(tree)
    )


def typed(random: Random, path: Path) -> Part:
    """The name as a user might type it: in any letter case, or quoted."""
    forms = (lambda name: name, str.lower, str.upper, lambda name: f'"{name}"')
    text = ".".join(random.choices(forms, (12, 2, 2, 1))[0](name) for name in path)
    # DuckDB takes a leading `default` for the keyword.
    return Spelling(text, re.sub(r"(?i)^default\b", '"default"', text))


@dataclass(frozen=True)
class Relation:
    text: Part
    path: Path
    """Its full name, or its alias. Any tail of that may qualify a column."""
    columns: Columns

    @property
    def qualifiers(self) -> list[Path]:
        return [self.path[n:] for n in range(len(self.path))]

    @property
    def numbers(self) -> list[str]:
        return [name for name, fields in self.columns.items() if not fields]

    @property
    def scope(self) -> "Scope":
        return Scope(self.text, (self,), tuple(self.columns))


@dataclass(frozen=True)
class Scope:
    text: Part
    """What follows FROM."""
    relations: tuple[Relation, ...]
    bare: tuple[str, ...]
    """The columns under `*`. A key of USING is there once."""

    def beside(self, other: "Scope") -> "Scope":
        return Scope(
            sql(self.text, ", ", other.text), self.relations + other.relations, self.bare + other.bare
        )

    def fits(self, qualifier: Path, column: str) -> int:
        if not qualifier:
            return self.bare.count(column)
        return sum(qualifier in r.qualifiers and column in r.columns for r in self.relations)

    @property
    def unique_numbers(self) -> list[str]:
        """The columns, other than structs, that need no qualifier."""
        names = dict.fromkeys(name for relation in self.relations for name in relation.numbers)
        return [name for name in names if self.bare.count(name) == 1]

    def name(self, random: Random, relation: Relation, column: str, *fields: str) -> Node:
        """Mostly a name that fits only this column."""
        # In `t.v`, a table `t` goes before a struct `t`.
        is_hidden = any(self.fits((column,), field) for field in fields)
        qualifiers = relation.qualifiers if is_hidden else [(), *relation.qualifiers]
        sound = [q for q in qualifiers if self.fits(q, column) == 1]
        if not sound or random.random() < 0.03:
            qualifier = random.choice([*qualifiers, *qualifiers, ("elsewhere", relation.path[-1])])
        else:
            qualifier = random.choice(sound)
        label = "" if self.fits(qualifier, column) == 1 else BAD_NAME
        return sql(typed(random, (*qualifier, column, *fields)), label=label)

    def number(self, random: Random, among: "Scope | None" = None) -> Node:
        """A column or a struct's field, of any relation or of one of those in `among`."""
        relation = random.choice((among or self).relations)
        column = random.choice(list(relation.columns))
        if fields := relation.columns[column]:
            return sql(self.name(random, relation, column, random.choice(fields)), label="a field")
        return self.name(random, relation, column)

    def key(self, random: Random, among: "Scope | None" = None) -> Node:
        """A column that is no struct, and mostly `id`."""
        relation = random.choice((among or self).relations)
        wants_id = "id" in relation.columns and random.random() < 0.7
        return self.name(random, relation, "id" if wants_id else random.choice(relation.numbers))

    def from_inside(self, random: Random, inner: "Scope") -> Node:
        """A column named in a subquery, mostly so that none of the subquery's own tables takes the name."""
        return (self.beside(inner) if random.random() < 0.85 else self).key(random, among=self)
