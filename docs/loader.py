"""Reads one version of a table as shuffled shards, one for each worker of a PyTorch DataLoader.

python loader.py grpc://127.0.0.1:50051 orders [--key id] [--epoch 0] [--worker 0 --workers 4]
"""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import adbc_driver_flightsql.dbapi as flight_sql

try:
    from torch.utils.data import IterableDataset, get_worker_info
except ImportError:  # Without PyTorch, it is a plain iterable.
    IterableDataset, get_worker_info = object, lambda: None


class Shards(IterableDataset):
    """`key` is a unique column. Set `epoch` before each pass, for another order."""

    def __init__(self, uri: str, table: str, key: str = "id", version: int | None = None) -> None:
        self.uri, self.table, self.key, self.epoch = uri, table, key, 0
        # Pinned before the workers start, so that all of them read the same rows.
        self.version = version or self._latest_version()

    def _latest_version(self) -> int:
        with flight_sql.connect(self.uri, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(f"SELECT max(version) FROM lance_versions('{self.table}')")
            return int(cursor.fetch_arrow_table()[0][0].as_py())

    def shard(self, worker: int, workers: int) -> Iterator[dict[str, Any]]:
        query = f"""
            SELECT * FROM {self.table} FOR VERSION AS OF {self.version}
            WHERE hash($1, {self.key}) % $2 = $3
            ORDER BY hash($1, {self.key}), {self.key}"""
        # A connection cannot be shared between processes, so each worker opens its own.
        with flight_sql.connect(self.uri, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(query, [self.epoch, workers, worker])
            for batch in cursor.fetch_record_batch():
                yield from batch.to_pylist()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = get_worker_info()
        return self.shard(worker.id, worker.num_workers) if worker else self.shard(0, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print one shuffled shard of a table as JSON lines.")
    parser.add_argument("uri")
    parser.add_argument("table")
    parser.add_argument("--key", default="id", help="a unique column")
    parser.add_argument("--version", type=int, help="without it, the latest")
    parser.add_argument("--epoch", type=int, default=0, help="the seed of the shuffle")
    parser.add_argument("--worker", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    shards = Shards(arguments.uri, arguments.table, arguments.key, arguments.version)
    shards.epoch = arguments.epoch
    for row in shards.shard(arguments.worker, arguments.workers):
        print(json.dumps(row, default=str))
