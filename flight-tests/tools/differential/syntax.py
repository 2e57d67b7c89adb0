"""SQL as a tree that can be spelled for either engine and cut down piece by piece."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from operator import attrgetter

from tools.differential.columns import Column


@dataclass(frozen=True)
class Spelling:
    """One meaning that the two engines write differently."""

    server: str
    duckdb: str


@dataclass(frozen=True)
class Source:
    """A table, as it is now or as it was after a step of its history."""

    table: str
    alias: str
    after_step: int | None = None


@dataclass(frozen=True)
class Field:
    source: Source
    column: Column


class Role(Enum):
    PLAIN = auto()
    PREDICATE = auto()
    """Any predicate inside it, or TRUE, can take its place."""
    VALUE = auto()
    """An integer. Any value inside it, or a constant, can take its place."""
    RELATION = auto()
    """Any relation inside it can take its place."""
    LIST = auto()
    """Its parts are separated by commas, and all but one can go."""
    OPTIONAL = auto()
    SUBQUERY = auto()
    """What is inside it is not valid outside, as when it names tables that are only in scope there."""
    VARIANTS = auto()
    """Its first part is a template for each engine, where `$1` and so on stand for its other parts."""


@dataclass(frozen=True)
class Node:
    parts: tuple["Part", ...]
    role: Role = Role.PLAIN
    label: str = ""
    """The feature that it tries. The labels that survive shrinking tell kinds of failure apart."""


Part = str | Spelling | Source | Field | Node


def sql(*parts: Part, role: Role = Role.PLAIN, label: str = "") -> Node:
    return Node(parts, role, label)


def fill(template: str, **parts: Part) -> Node:
    """The template, with each `$name` replaced by that part."""
    pieces = re.split(r"\$(\w+)", template)
    return sql(*(parts[piece] if n % 2 else piece for n, piece in enumerate(pieces)))


def variants(server: str, duckdb: str, **parts: Part) -> Node:
    """Like `fill`, with a template for each engine. A cut in a part is a cut in both."""
    used = [name for name in parts if re.search(rf"\${name}\b", server + " " + duckdb)]

    def numbered(template: str) -> str:
        return re.sub(r"\$(\w+)", lambda name: f"${used.index(name[1]) + 1}", template)

    return sql(
        Spelling(numbered(server), numbered(duckdb)), *map(parts.__getitem__, used), role=Role.VARIANTS
    )


def listed(*items: Part) -> Node:
    return sql(*items, role=Role.LIST)


def optional(*parts: Part, label: str = "") -> Node:
    return sql(*parts, role=Role.OPTIONAL, label=label)


def predicate(*parts: Part, label: str = "") -> Node:
    return Node(("(", *parts, ")"), Role.PREDICATE, label)


def spell(part: Part, table: Callable[[Source], str] = attrgetter("table"), *, duckdb: bool = False) -> str:
    match part:
        case str():
            return part
        case Spelling():
            return part.duckdb if duckdb else part.server
        case Source():
            return f"{table(part)} AS {part.alias}"
        case Field():
            return f"{part.source.alias}.{part.column.path}"
        case Node(role=Role.VARIANTS):
            texts = [spell(child, table, duckdb=duckdb) for child in part.parts]
            return re.sub(r"\$(\d+)", lambda number: texts[int(number[1])], texts[0])
        case Node():
            separator = ", " if part.role is Role.LIST else ""
            return separator.join(spell(child, table, duckdb=duckdb) for child in part.parts)


def walk(part: Part) -> Iterator[Part]:
    yield part
    if isinstance(part, Node):
        for child in part.parts:
            yield from walk(child)


def labels(part: Part) -> set[str]:
    return {node.label for node in walk(part) if isinstance(node, Node) and node.label}


def _inside(node: Node, role: Role) -> Iterator[Node]:
    """The nodes of this role below `node` that are valid wherever it is."""
    for child in node.parts:
        if isinstance(child, Node) and child.role is not Role.SUBQUERY:
            if child.role is role:
                yield child
            yield from _inside(child, role)


def smaller(node: Node) -> Iterator[Node]:
    """Every tree that is one cut away, the boldest cuts first."""
    if node.role is Role.PREDICATE:
        yield sql("TRUE")
        yield from _inside(node, node.role)
    elif node.role is Role.VALUE:
        yield sql("(1 + 1)")
        yield from _inside(node, node.role)
    elif node.role is Role.RELATION:
        yield from reversed(list(_inside(node, node.role)))
    elif node.role is Role.OPTIONAL:
        yield sql()
    elif node.role is Role.LIST and len(node.parts) > 1:
        for n in range(len(node.parts)):
            yield replace(node, parts=node.parts[:n] + node.parts[n + 1 :])
    for n, child in enumerate(node.parts):
        if isinstance(child, Node):
            for cut in smaller(child):
                yield replace(node, parts=(*node.parts[:n], cut, *node.parts[n + 1 :]))
