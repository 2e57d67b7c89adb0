"""One run: start everything, work through the faults, recover, then read the truth from storage."""

import threading
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow.fs

from harness.minio import Bucket
from harness.server import Servers
from tools.history import nemesis, table
from tools.history.client import Client, Shared
from tools.history.keys import KeyReader, KeyWriter
from tools.history.lives import Dropper, Inserter, Inspector, Shaper
from tools.history.readers import Consumer, PinReader, Searcher, Subscriber
from tools.history.record import SUBSCRIBED, History
from tools.history.recovery import PATIENCE_SECONDS, recover
from tools.history.replica import Replica
from tools.history.writers import Burster, Compactor, Indexer, OutsideWriter, Writer

TABLE = "warehouse/t.lance"
CHANGING_TABLE = "warehouse/u.lance"
KEYED_TABLE = "warehouse/k.lance"
PACE_SECONDS = 0.4


def run(
    bucket: Bucket,
    servers: Servers,
    faults: int,
    seed: int,
    report: Callable[[History], None] = lambda _: None,
) -> History:
    """The seed fixes the faults and each client's choices, but not how they interleave."""
    history = History(first_version=table.create(bucket.uri(TABLE), bucket.storage()))
    # With retries, a write whose reply was lost meets itself. Without, every fault reaches the server.
    replicas = [Replica("a", servers, bucket), Replica("b", servers, bucket, client_max_retries="0")]
    shared = Shared(replicas, history)
    seeds = iter(range(100 * seed, 100 * seed + 100))
    clients = [
        *(
            kind(shared, next(seeds))
            for kind in (Writer, Writer, Writer, PinReader, Searcher, Indexer, Compactor)
        ),
        *(Consumer(shared, next(seeds), name) for name in (1, 2)),
        OutsideWriter(shared, next(seeds), bucket.uri(TABLE), bucket.storage()),
        *(kind(shared, next(seeds)) for kind in (Dropper, Inserter, Shaper)),
        Inspector(shared, next(seeds), bucket.uri(CHANGING_TABLE), bucket.storage()),
        *(kind(shared, next(seeds)) for kind in (Burster, KeyWriter, KeyReader)),
        *(Subscriber(shared, next(seeds), kind) for kind in SUBSCRIBED),
    ]
    try:
        # However the faults fall, the history holds each kind of write.
        Writer(shared, next(seeds)).write_each_kind()
        Dropper(shared, next(seeds)).write_each_kind()
        KeyWriter(shared, next(seeds)).write_each_kind()
        with _Working(clients, history):
            for fault in nemesis.unleash(replicas, faults, seed, PACE_SECONDS):
                history.faults.append(fault)
                report(history)
        recover(shared, clients)
    finally:
        for replica in replicas:
            replica.server.kill()
            replica.proxy.stop()
    history.unrecovered += [
        f"{server.folder.name} panicked" for server in servers.started if "panicked at" in server.log
    ]
    history.versions = table.versions(_download(bucket, TABLE, servers.folder / "t.lance"))
    history.key_versions = table.versions(_download(bucket, KEYED_TABLE, servers.folder / "k.lance"))
    return history


def _download(bucket: Bucket, key: str, folder: Path) -> Path:
    folder.mkdir()
    pyarrow.fs.copy_files(f"{bucket.name}/{key}", str(folder), source_filesystem=bucket.minio.fs)
    return folder


class _Working:
    """Keeps each client busy in a thread."""

    def __init__(self, clients: Sequence[Client], history: History) -> None:
        self._history = history
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._work, args=(client,), name=type(client).__name__, daemon=True)
            for client in clients
        ]

    def _work(self, client: Client) -> None:
        try:
            while not self._stop.wait(client.rng.uniform(0, 2 * client.rest)):
                client.attempt()
        except Exception:
            self._history.unrecovered.append(f"a client broke: {traceback.format_exc()}")

    def __enter__(self) -> None:
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                self._history.unrecovered.append(f"a call of {thread.name} hangs")
