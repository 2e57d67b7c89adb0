"""Whatever happens to the disk cache's files, answers stay right and the cache fills again."""

import shutil
from pathlib import Path

import pytest

from harness.server import Servers
from harness.wait import wait_until
from suites.faults.cached import CachedTable
from suites.faults.damage import DAMAGES, flipped

WAYS = DAMAGES | {"flipped": lambda content: flipped(content, range(len(content))[9000::9973])}


def used_files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_blocks]


def damage(folder: Path, way: str) -> None:
    for path in wait_until(lambda: used_files(folder), "the cache to write a file"):
        with path.open("r+b") as file:
            # The file is sparse: most of it has never been written.
            content = file.read().rstrip(b"\0")
            damaged = WAYS[way](content)
            file.seek(0)
            file.write(damaged)
            if len(damaged) < len(content):
                file.truncate()


@pytest.mark.parametrize("way", WAYS)
def test_damage_under_a_running_server_and_across_a_crash(
    serve: Servers, cached: CachedTable, tmp_path: Path, way: str
) -> None:
    server = cached.serve(serve, tmp_path)
    cached.warm(server)

    def noticed() -> int:
        damage(tmp_path, way)
        return cached.read(server)

    wait_until(noticed, "the server to fetch damaged blocks anew")
    cached.warm(server)

    server.kill()
    damage(tmp_path, way)
    cached.warm(cached.serve(serve, tmp_path))


def test_the_folder_is_removed_under_a_running_server(
    serve: Servers, cached: CachedTable, tmp_path: Path
) -> None:
    server = cached.serve(serve, tmp_path / "cache")
    cached.warm(server)
    shutil.rmtree(tmp_path / "cache")
    cached.read(server)
    assert server.stop() == 0


def test_a_cache_that_cannot_be_made_is_done_without(
    serve: Servers, cached: CachedTable, tmp_path: Path
) -> None:
    (tmp_path / "file").touch()
    server = cached.serve(serve, tmp_path / "file" / "cache")
    assert cached.read(server) > 0
    assert cached.read(server) > 0
