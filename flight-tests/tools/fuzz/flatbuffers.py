"""Finds the numbers in the header of a sound Arrow IPC message, so that a mutation can aim at one."""

from collections.abc import Iterator
from dataclasses import dataclass

from tools.fuzz.values import read

# The fields of Arrow's `Message.fbs` and `Schema.fbs`, in order, as `name:kind`. A kind is a number's size,
# a table, a union whose tag is the field before it, or `*` and the kind of a vector's items.
TABLES = {
    "Message": "version:2 header_type:1 header:Header bodyLength:8",
    "Schema": "endianness:2 fields:*Field metadata:*Pair",
    "Field": "name:*1 nullable:1 type_type:1 type:Type dictionary:Encoding children:*Field metadata:*Pair",
    "Pair": "key:*1 value:*1",
    "Encoding": "id:8 indexType:Int isOrdered:1",
    "RecordBatch": "length:8 nodes:*Node buffers:*Buffer compression:Compression variadicCounts:*8",
    "DictionaryBatch": "id:8 data:RecordBatch isDelta:1",
    "Compression": "codec:1 method:1",
    "Int": "bitWidth:4 is_signed:1",
    "Unit": "unit:2",
    "Decimal": "precision:4 scale:4 bitWidth:4",
    "Time": "unit:2 bitWidth:4",
    "Timestamp": "unit:2 timezone:*1",
    "Union": "mode:2 typeIds:*4",
    "Fixed": "size:4",
    "Plain": "",
}
STRUCTS = {"Node": ("length", "null_count"), "Buffer": ("offset", "length")}
UNIONS = {
    "Header": {1: "Schema", 2: "DictionaryBatch", 3: "RecordBatch"},
    "Type": {2: "Int", 7: "Decimal", 9: "Time", 10: "Timestamp", 14: "Union", 15: "Fixed", 16: "Fixed"}
    | dict.fromkeys([3, 8, 11, 18], "Unit"),
}


@dataclass(frozen=True)
class Slot:
    name: str
    at: int
    size: int
    # An offset within the flatbuffer, or part of a text: a verifier refuses most changes.
    is_framing: bool = False


def slots(header: bytes) -> list[Slot]:
    return list(_table(header, read(header, 0, 4), "Message", ""))


def _table(data: bytes, start: int, table: str, path: str) -> Iterator[Slot]:
    vtable, tag = start - read(data, start, 4), 0
    for number, field in enumerate(TABLES[table].split()):
        name, kind = field.split(":")
        entry = vtable + 4 + 2 * number
        if entry >= vtable + read(data, vtable, 2):
            return
        yield Slot(f"{path}{name}.vtable", entry, 2, True)
        if offset := read(data, entry, 2):
            kind = UNIONS[kind].get(tag, "Plain") if kind in UNIONS else kind
            yield from _value(data, start + offset, kind, path + name)
            tag = data[start + offset]


def _value(data: bytes, at: int, kind: str, name: str) -> Iterator[Slot]:
    if kind.isdigit():
        yield Slot(name, at, int(kind), kind == "1" and name.endswith("]"))
    elif kind in STRUCTS:
        yield from (Slot(f"{name}.{part}", at + 8 * n, 8) for n, part in enumerate(STRUCTS[kind]))
    else:
        yield Slot(f"{name}.pointer", at, 4, True)
        at += read(data, at, 4)
        if item := kind.partition("*")[2]:
            yield Slot(f"{name}.count", at, 4, item == "1")
            size = int(item) if item.isdigit() else 16 if item in STRUCTS else 4
            for n in range(read(data, at, 4)):
                yield from _value(data, at + 4 + n * size, item, f"{name}[{n}]")
        else:
            yield from _table(data, at, kind, f"{name}.")
