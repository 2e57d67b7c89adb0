"""Mutants of the tickets and prepared handles that the server gave out, by field and by byte."""

from random import Random

import pyarrow as pa

from harness.flight_sql import bind, command, encode, prepare, statement
from harness.rpc import Reply, action, descriptor, upload
from tools.fuzz import columns, messages, statements, streams, values
from tools.fuzz.rig import Case, Rig, prepared
from tools.fuzz.tokens import Mutator

# One for each of `statements.PARAMETERISED`.
PARAMETERS = [1.5, "x", 2, "A%", 2, 1, "oak", [1.0, 0.0]]
SETTINGS = ["catalog", "schema", "time_zone", "query_timeout", "change_visible_timeout_ms", "partitions"]


class _Stream(bytes):
    """Is shown as what was done to it."""

    notes = ""

    def __repr__(self) -> str:
        return f"<{self.notes}>"


def _stream(rng: Random, _: bytes) -> bytes:
    """For a field that holds Arrow data, in either framing."""
    codec = rng.choice([None, None, *streams.CODECS])
    parts, notes = columns.lying(rng, [columns.batch(rng, 1, rng.choice([1, 1, 3]))], codec)
    data = streams.framed(parts)
    forms = {
        "in the old framing": streams.framed(parts, b""),
        "after zeros": bytes(8) + data,
        "twice": data + data,
        "with raw damage": values.raw(rng, data),
    }
    form = rng.choice(["whole"] * 6 + list(forms))
    stream = _Stream(forms.get(form, data))
    stream.notes = f"{notes}; {form}"
    return stream


class Tickets:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        client = rig.server.flight
        in_parts = rig.server.connect_flight(headers={"lancegate-endpoints": "2", "time-zone": "+01:00"})
        bound = [
            bind(client, prepare(client, sql), pa.table({"0": [value]}))
            for sql, value in zip(statements.PARAMETERISED, PARAMETERS, strict=True)
        ]
        commands = [*map(statement, statements.READS), *(one.command for one in bound)]
        tickets = [client.ticket(packed) for packed in commands]
        tickets += [part.ticket.ticket for part in in_parts.info("SELECT * FROM multi_frag").endpoints]
        # An outcome, of a write that changes nothing.
        tickets += [client.ticket("DROP TABLE IF EXISTS missing")] * 4
        self._seeds = [("Ticket", messages.read("Ticket", ticket)) for ticket in tickets]
        for _, ticket in self._seeds:
            # What differs from run to run would spoil a replay.
            ticket["query_id"] = "00000000-0000-0000-0000-000000000000"
            if read := ticket.get("read"):
                read["now_nanos"] = 1_790_000_000 * 10**9
                read.get("settings", []).sort(key=lambda entry: entry["key"])
        self._seeds += [("PreparedHandle", messages.read("PreparedHandle", one.handle)) for one in bound] * 2
        self._listing = client.ticket(command("CommandGetTables", {2: "sales%", 3: "o%", 4: "TABLE", 5: 1}))
        mutator = Mutator(statements.READS)
        self._special: messages.Special = {
            "parameters": _stream,
            "outcome": _stream,
            # Another statement under the same pins, or one that is nearly the same.
            "plain": lambda rng, old: rng.choice([rng.choice(statements.READS), mutator.mutate(rng, old)]),
            "table": lambda rng, _: rng.choice(["t", "docs", "evolving", "time_travel", "nested"]),
            "branch": lambda rng, old: rng.choice(["dev", "main", values.text(rng, old)]),
            "settings": lambda rng, old: [
                *old,
                {"key": rng.choice(SETTINGS), "value": values.text(rng, "1")},
            ],
        }

    def case(self, rng: Random) -> Case:
        kind, seed = rng.choice(self._seeds)
        luck = rng.random()
        if luck < 0.03:
            kind, data = "Ticket", values.raw(rng, self._listing)
            notes = repr(data)
        elif luck < 0.2:
            data = values.raw(rng, messages.write(kind, seed))
            notes = repr(data)
        else:
            mutant, notes = messages.mutate(rng, kind, seed, self._special)
            data = messages.write(kind, mutant)
            notes += f", in that of {seed.get('read', seed).get('statement', {}).get('plain', 'a write')}"
        way = rng.choice(
            ["DoGet"] * 19 + ["Cancel"] if kind == "Ticket" else ["Query"] * 4 + ["Update", "Schema"]
        )

        def play() -> Reply:
            match way:
                case "DoGet":
                    return self._rig.get(data)
                case "Cancel":
                    info = encode({1: {3: {1: {1: data}}}})
                    return self._rig.call("DoAction", action("CancelFlightInfo", info))
                case "Update":
                    return self._rig.call("DoPut", *upload(prepared(data, "Update")))
                case "Schema":
                    return self._rig.call("GetSchema", descriptor(prepared(data)))
            return self._rig.query(prepared(data))

        return Case(f"{way} {kind}: {notes}", play)
