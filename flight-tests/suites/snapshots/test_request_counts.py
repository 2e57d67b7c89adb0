"""How many storage requests a snapshot costs on a table of 10,000 versions."""

import struct
from collections import Counter

import pytest

from harness.flight_sql import encode
from harness.folder_store import FolderStore
from harness.lake import Table, pairs
from harness.stamps import iso, manifest

VERSIONS = 10_000


def write_history(table: Table, versions: int) -> None:
    """Version n is stamped n seconds after the epoch. Copies of one manifest save minutes of commits."""
    table.write(pairs([1, 2]), "create")
    content = manifest(table, 1).read_bytes()
    (start,) = struct.unpack_from("<q", content, len(content) - 16)
    for version in range(1, versions + 1):
        message = content[start + 4 : -16] + encode({3: version, 7: {1: version, 2: 0}})
        copy = content[:start] + struct.pack("<I", len(message)) + message + content[-16:]
        manifest(table, version).write_bytes(copy)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    for name, versions in (("long", VERSIONS), ("short", 3)):
        write_history(Table("lance", name, str(root / "bucket" / f"{name}.lance")), versions)
    with FolderStore(root) as store:
        yield store


@pytest.fixture
def server(serve, store):
    server = serve(config={"catalogs": {"lance": store.catalog("s3", "bucket")}})
    server.flight.get("SHOW TABLES")
    store.forget()
    return server


def cost(server, store, text: str) -> list[str]:
    """The requests of a whole ADBC statement: prepare, execute and fetch."""
    store.forget()
    assert server.sql.value(text) > 0
    return [repr(request) for request in store.requests()]


@pytest.mark.parametrize("selector", ["", "FOR VERSION AS OF 2"])
def test_opening_a_version_costs_the_same_however_many_there_are(server, store, selector):
    for _ in ("cold", "warm"):
        short, long = (cost(server, store, f"SELECT count(*) FROM {t} {selector}") for t in ("short", "long"))
        assert len(long) <= min(len(short), 12), long
    assert f"lanceVersion={2 if selector else VERSIONS}" in server.sql.explain(
        f"SELECT * FROM long {selector}"
    )


def test_equal_references_share_one_pin(server, store):
    server.flight.info("SELECT 1 FROM short a, default.SHORT b, lance.default.short@branch(main) c")
    assert len(store.requests("GET", "prefix=short.lance/_versions/")) == 1


def test_lookups_by_time_read_no_manifest_twice(server, store):
    def select(version: int) -> Counter[str]:
        store.forget()
        plan = server.flight.get(f"EXPLAIN SELECT * FROM long FOR TIME AS OF '{iso(version * 1000 + 999)}'")
        assert f"lanceVersion={version}," in str(plan.to_pylist()).replace(" ", ",")
        return Counter(request.path for request in store.requests("GET", r"\.manifest$"))

    cold = select(VERSIONS - 5) + select(3)
    # A manifest that is chosen is read once more, to open its snapshot.
    assert len([path for path, reads in cold.items() if reads > 1]) <= 3
    assert select(3) == select(VERSIONS - 5) == Counter()
    assert select(5000).total() <= 1
    assert len(store.requests()) <= VERSIONS // 1000 + 6
