"""The disk cache fills again once its full disk has room, with no restart."""

import pytest

from harness.server import Servers
from harness.wait import wait_until
from suites.faults.cached import CachedTable
from suites.faults.disk import PLENTY, Disk


@pytest.mark.parametrize("room", [0, 300_000])
def test_the_cache_takes_blocks_again(serve: Servers, disk: Disk, cached: CachedTable, room: int) -> None:
    disk.leave(room)
    server = cached.serve(serve, disk.folder, env=disk.env)
    wait_until(lambda: cached.read(server) >= 0 and disk.refusals, "the cache to meet the full disk")
    # Enough to try each region of the cache's file.
    for _ in range(8):
        cached.read(server)
    disk.leave(PLENTY)
    wait_until(lambda: cached.read(server) == 0, "the cache to hold the whole table", timeout=30)
