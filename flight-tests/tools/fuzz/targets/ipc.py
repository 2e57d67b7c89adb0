"""Uploads whose Arrow messages lie: ingests, and the parameters of prepared statements."""

import itertools
import shutil
from random import Random

from harness.flight_sql import command, encode, prepare
from harness.rpc import Reply, descriptor
from tools.fuzz import columns, statements, streams
from tools.fuzz.rig import Case, Rig, prepared


def _upload(packed: bytes, parts: list[streams.Part]) -> list[bytes]:
    first, *rest = ({2: header, 1000: body or None} for header, body in parts)
    return [encode({1: descriptor(packed)} | first), *map(encode, rest)]


class Uploads:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._handles = {sql: prepare(rig.server.flight, sql).handle for sql in statements.PARAMETERISED}
        self._serials = itertools.count()

    def case(self, rng: Random) -> Case:
        way, codec = (
            rng.choice(["create", "create", "append", "bind", "bind", "update"]),
            rng.choice(streams.CODECS),
        )
        if way in ("create", "append"):
            whole = columns.batch(rng, rng.choice([1, 1, 2, 4]), 3)
            batches = rng.choice([[whole], [whole], [whole[:1], whole[1:]]])
            parts, notes = columns.lying(rng, batches, codec)
            uploads = [streams.parts_of(batches, None), parts] if way == "append" else [parts]
            return Case(f"{way} {notes}", lambda: self._ingest(uploads))
        # The first two take any type.
        sql = rng.choice(statements.PARAMETERISED[: rng.choice([2, None])])
        parts, notes = columns.lying(rng, [columns.batch(rng, 1, 1 if way == "bind" else 3)], codec)

        def play() -> Reply:
            if way == "bind":
                return self._rig.bind_and_query(_upload(prepared(self._handles[sql]), parts))
            return self._rig.call("DoPut", *_upload(prepared(self._handles[sql], "Update"), parts))

        return Case(f"{way} {sql} with {notes}", play)

    def _ingest(self, uploads: list[list[streams.Part]]) -> Reply:
        """Into a table that the server has never seen, so that it can be removed behind its back."""
        table = f"loaded_{next(self._serials)}"
        create_or_append = command("CommandStatementIngest", {1: {1: 1, 2: 2}, 2: table})
        for parts in uploads:
            reply = self._rig.call("DoPut", *_upload(create_or_append, parts))
        if reply.status == "OK":
            # What was accepted must be readable.
            reply = self._rig.get(f"SELECT * FROM {table}")
        shutil.rmtree(self._rig.warehouse.path / f"{table}.lance", ignore_errors=True)
        return reply
