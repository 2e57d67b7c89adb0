"""Reads and writes of tables that are very wide, or whose values are very large."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.lake import tuples
from tools.hostile.case import OUT_OF_MEMORY, Case, Scene, gives
from tools.hostile.tables import MIB, PACKED_ROWS, WIDE_COLUMNS, WIDE_ROWS, packed_bytes, wide_value

BLOBS, BLOB_BYTES = 600, 4 * MIB


def cases() -> list[Case]:
    keys = range(0, WIDE_ROWS, WIDE_ROWS // 40 + 1)
    packed = range(PACKED_ROWS)
    repeated = "SELECT max(octet_length(body || CAST(v AS TEXT))) FROM packed p JOIN t ON p.id = t.id % 1"
    return [
        Case("wide-create", _create_wide, timeout=120),
        Case("wide-scan", partial(_read_wide, "", range(WIDE_ROWS)), timeout=60),
        Case("wide-limit", partial(_read_wide, "ORDER BY id LIMIT 10", range(10))),
        Case("wide-first-rows", gives("SELECT count(c999) FROM (SELECT * FROM wide LIMIT 10)", 10)),
        Case("wide-by-key", partial(_read_wide, f"WHERE id IN {tuple(keys)}", keys)),
        Case("blobs", _blobs, timeout=180),
        Case("packed-scan", partial(_read_packed, "", packed)),
        Case(
            "packed-top",
            partial(_read_packed, "ORDER BY body DESC LIMIT 300", packed[-300:]),
            [OUT_OF_MEMORY],
        ),
        # Groups pass between threads 8,192 at a time, whatever their size.
        Case(
            "packed-groups",
            gives("SELECT count(DISTINCT body) FROM packed", PACKED_ROWS),
            [OUT_OF_MEMORY],
            timeout=60,
        ),
        Case("packed-copy", _copy_packed, timeout=60),
        Case("join-repeats-a-value", gives(f"{repeated} WHERE t.id < 10000", MIB + 5), [OUT_OF_MEMORY]),
        Case("filled-in-column", _fill_in, [OUT_OF_MEMORY], timeout=60),
    ]


def _holds(scene: Scene, sql: str, ids: Iterable[int], is_right: Callable[[pa.RecordBatch], bool]) -> bool:
    """Checks a result batch by batch, since the client should not hold it either."""
    found: list[int] = []
    all_right = True
    for chunk in scene.client.stream(sql):
        found += chunk.data["id"].to_pylist()
        all_right &= is_right(chunk.data)
    return all_right and sorted(found) == sorted(ids)


def _create_wide(scene: Scene) -> bool:
    columns = ", ".join(f"value AS c{i}" for i in range(WIDE_COLUMNS))
    scene.client.query(f"CREATE OR REPLACE TABLE w AS SELECT {columns} FROM generate_series(1, 600000)")
    totals = tuples(scene.client.get("SELECT count(*), sum(c0), sum(c999) FROM w"))
    scene.client.query("DROP TABLE w PURGE")
    return totals == [(600_000, sum(range(600_001)), sum(range(600_001)))]


def _read_wide(clause: str, ids: range, scene: Scene) -> bool:
    def is_right(batch: pa.RecordBatch) -> bool:
        wanted = [wide_value(id) for id in batch["id"].to_pylist()]
        return bool(batch.num_columns == WIDE_COLUMNS and batch[WIDE_COLUMNS - 1].to_pylist() == wanted)

    return _holds(scene, f"SELECT * FROM wide {clause}", ids, is_right)


def _read_packed(clause: str, ids: range, scene: Scene) -> bool:
    def is_right(batch: pa.RecordBatch) -> bool:
        return bool(
            pc.binary_length(batch["body"]).to_pylist() == [*map(packed_bytes, batch["id"].to_pylist())]
        )

    return _holds(scene, f"SELECT * FROM packed {clause}", ids, is_right)


def _copy_packed(scene: Scene) -> bool:
    scene.client.query("CREATE OR REPLACE TABLE copied AS SELECT * FROM packed")
    total = tuples(scene.client.get("SELECT sum(octet_length(body)) FROM copied"))
    scene.client.query("DROP TABLE copied PURGE")
    return total == [(sum(map(packed_bytes, range(PACKED_ROWS))),)]


def _fill_in(scene: Scene) -> bool:
    """The rows leave out a column that would take 3.7 GB if it were made at once."""
    scene.client.query("CREATE OR REPLACE TABLE sparse (id BIGINT, vec FLOAT[1536])")
    scene.server.connect(token=scene.token).ingest("sparse", pa.table({"id": np.arange(600_000)}), "append")
    counts = tuples(scene.client.get("SELECT count(*), count(vec) FROM sparse"))
    scene.client.query("DROP TABLE sparse PURGE")
    return counts == [(600_000, 0)]


def _blobs(scene: Scene) -> bool:
    """The life of one table of values that do not compress."""
    noise = np.random.default_rng(1).bytes(BLOB_BYTES + BLOBS)
    schema = pa.schema([("id", pa.int64()), ("b", pa.binary())])

    def blob(id: int) -> bytes:
        return noise[id % 1000 :][:BLOB_BYTES]

    def batches() -> Iterator[pa.RecordBatch]:
        return (pa.record_batch([[id], [blob(id)]], schema) for id in range(BLOBS))

    def is_right(batch: pa.RecordBatch) -> bool:
        return bool(batch["b"].to_pylist() == [*map(blob, batch["id"].to_pylist())])

    session = scene.server.connect(token=scene.token)
    session.ingest("b", pa.RecordBatchReader.from_batches(schema, batches()), "replace")
    right = _holds(scene, "SELECT * FROM b", range(BLOBS), is_right)
    right &= _holds(scene, "SELECT * FROM b ORDER BY id DESC LIMIT 300", range(BLOBS)[-300:], is_right)
    scene.client.query("UPDATE b SET id = id + 1000 WHERE id < 400")
    scene.client.query("DELETE FROM b WHERE id % 5 = 0")
    scene.client.query("OPTIMIZE TABLE b")
    left = [id + 1000 * (id < 400) for id in range(BLOBS) if id % 5]
    right &= _holds(scene, "SELECT * FROM b", left, is_right)
    scene.client.query("DROP TABLE b PURGE")
    return right
