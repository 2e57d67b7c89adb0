"""The messages of `proto/lancegate` as dicts by field name: read, written, and mutated field by field."""

import copy
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

from harness.flight_sql import decode, encode
from harness.server import REPOSITORY
from tools.fuzz import values

Message = dict[str, Any]
# Mutations of the fields, by name, whose values have a structure of their own.
Special = Mapping[str, Callable[[Random, Any], Any]]


@dataclass(frozen=True)
class Field:
    number: int
    kind: str
    is_repeated: bool


@cache
def schemas() -> dict[str, dict[str, Field]]:
    source = "".join(
        file.read_text() for file in sorted((REPOSITORY / "proto" / "lancegate").rglob("*.proto"))
    )
    source = re.sub(r"//.*", "", source).replace("map<string, string>", "repeated Entry")
    source += "message Entry { string key = 1; string value = 2;\n}"
    return {
        name: {
            field: Field(int(number), kind, bool(repeated))
            for repeated, kind, field, number in re.findall(r"(repeated )?(\w+) (\w+) = (\d+);", body)
        }
        for name, body in re.findall(r"(?s)message (\w+) \{(.*?)\n\}", source)
    }


def read(kind: str, data: bytes) -> Message:
    """Only for sound messages."""

    def value(kind: str, found: Any) -> Any:
        if kind in schemas():
            return read(kind, found)
        if kind == "fixed64":
            return int.from_bytes(found, "little")
        return found.decode() if kind == "string" else found

    fields, message = decode(data), {}
    for name, field in schemas()[kind].items():
        if found := [value(field.kind, one) for one in fields[field.number]]:
            message[name] = found if field.is_repeated else found[-1]
    return message


def write(kind: str, message: Message) -> bytes:
    """A value of the wrong type gets the wrong wire type."""
    return b"".join(_write_field(schemas()[kind][name], value) for name, value in message.items())


def _write_field(field: Field, value: Any) -> bytes:
    def fixed(eight_bytes: bytes) -> bytes:
        # The key of a varint, with the wire type changed.
        first, *rest = encode({field.number: 0})[:-1]
        return bytes([first | 1, *rest]) + eight_bytes

    match value:
        case list() if field.kind in schemas() and value and isinstance(value[0], list):
            # JSON gives a `Vector` as a plain list.
            return b"".join(encode({field.number: _write_field(Field(1, "double", True), v)}) for v in value)
        case list():
            return b"".join(_write_field(field, one) for one in value)
        case dict():
            return encode({field.number: write(field.kind, value) if field.kind in schemas() else b""})
        case int() if field.kind == "fixed64":
            return fixed((value % 2**64).to_bytes(8, "little"))
        case int() | float() if field.kind == "double" or isinstance(value, float):
            return fixed(struct.pack("<d", value))
    return encode({field.number: value})


def _parts(kind: str, message: Message) -> Iterator[tuple[Message, str, Field]]:
    """Every field that the message, or one inside it, has or could have."""
    for name, field in schemas()[kind].items():
        yield message, name, field
        value = message.get(name)
        for inner in value[:4] if isinstance(value, list) else [value]:
            if isinstance(inner, dict) and field.kind in schemas():
                yield from _parts(field.kind, inner)


def _changed(rng: Random, value: Any) -> Any:
    match value:
        case bool():
            return not value
        case int():
            return values.number(rng, value)
        case float():
            return rng.choice(values.FLOATS)
        case str():
            return values.text(rng, value)
        case bytes():
            return values.raw(rng, value)
        case list() if value:
            at, most = rng.randrange(len(value)), 1100 if isinstance(value[0], list | dict) else 20_000
            before, item, after = value[:at], value[at], value[at + 1 :]
            changed = [*before, _changed(rng, item), *after]
            repeated = [*before, *[item] * min(values.many(rng), most), *after]
            return rng.choice(
                [
                    changed,
                    changed,
                    changed[at : at + 1] * len(value),
                    repeated,
                    before + after,
                    value[::-1],
                    [],
                ]
            )
    return {}


def _empty(field: Field) -> Any:
    plain = {"string": "", "bytes": b"", "bool": False, "double": 0.0}
    value = {} if field.kind in schemas() else plain.get(field.kind, 0)
    return [value] if field.is_repeated else value


def _weight(holder: Message, name: str, field: Field, special: Special) -> float:
    # A wrong format version or an emptied message hides everything else.
    if name == "format_version" or (field.kind in schemas() and not field.is_repeated):
        return 0.3
    return (8 if name in special else 3) if name in holder else 1


def mutate(rng: Random, kind: str, seed: Message, special: Special) -> tuple[Message, str]:
    """The mutant, and what was done to it."""
    message, notes = copy.deepcopy(seed), []
    for _ in values.rounds(rng):
        parts = list(_parts(kind, message))
        weights = [_weight(*part, special) for part in parts]
        [(holder, name, field)] = rng.choices(parts, weights)
        old, luck = holder.get(name, _empty(field)), rng.random()
        if luck < 0.1:
            holder.pop(name, None)
        elif luck < 0.15:
            holder[name] = rng.choice([None, 1, -1.5, "x", True, [], [[]], {}])
        elif luck < 0.85 and name in special and type(old) is type(_empty(field)):
            holder[name] = special[name](rng, old)
        else:
            holder[name] = _changed(rng, old)
        notes.append(f"{name} = {holder[name]!r}" if name in holder else f"no {name}")
        if len(notes[-1]) > values.LARGE:
            break
    return message, "; ".join(notes)
