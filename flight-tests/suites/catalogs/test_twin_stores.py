"""Two stores may both have a table at one URI. They are two tables, with a ledger and fences each."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import lance
import pytest

from harness.folder_store import FolderStore, HierarchicalStore
from harness.lake import pairs
from harness.stamps import cut, iso

FIRST_IDS = {"east": 100, "west": 200}


@pytest.fixture
def twins(tmp_path, serve):
    """Starts a server with the catalogs `east` and `west`, and `alias`, which is `east` again."""
    with ExitStack() as stack:

        def start(kind, scheme):
            stores = {name: stack.enter_context(kind(tmp_path / name)) for name in FIRST_IDS}
            for name, first in FIRST_IDS.items():
                lance.write_dataset(pairs([first]), tmp_path / name / "warehouse" / "t.lance")
            catalogs = {name: store.catalog(scheme, "warehouse") for name, store in stores.items()}
            catalogs["alias"] = catalogs["east"]
            return serve(config={"catalogs": catalogs, "state": tmp_path / "state"}), stores

        yield start


@pytest.mark.parametrize("scheme", ["s3", "az"])
def test_each_has_its_own_ledger(twins, tmp_path, scheme):
    server, _ = twins(FolderStore, scheme)

    def ids(name, start, end):
        bounds = f'"startTimestamp"="{iso(start)}", "endTimestamp"="{iso(end)}"'
        return server.sql.column(f"SELECT id FROM {name}.default.t@incr({bounds})")

    times = [cut()]
    for step in 1, 2:
        for name, first in FIRST_IDS.items():
            lance.write_dataset(
                pairs([first + step]), tmp_path / name / "warehouse" / "t.lance", mode="append"
            )
        times.append(cut())
        for name, first in FIRST_IDS.items():
            assert ids(name, *times[-2:]) == [first + step]
    for name, first in (FIRST_IDS | {"alias": FIRST_IDS["east"]}).items():
        assert ids(name, *times[:2]) == [first + 1]


def test_each_has_its_own_index_fences(twins, tmp_path):
    server, stores = twins(HierarchicalStore, "az")
    create = "CREATE INDEX i ON {}.default.t (id) USING BTREE".format
    held = stores["east"].on("PUT", "/_indices/").hold()
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(server.connect().execute, create("east"))
        try:
            held.wait()
            assert server.sql.fails(create("alias")).name == "ERR_LANCE_INDEX_MUTATION_BUSY"
            server.sql.execute(create("west"))
        finally:
            held.release()
        building.result()
    for name in FIRST_IDS:
        indexes = lance.dataset(tmp_path / name / "warehouse" / "t.lance").describe_indices()
        assert [index.name for index in indexes] == ["i"]
