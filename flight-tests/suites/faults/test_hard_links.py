"""A volume on which no commit can work ends the server at start-up, with the reason."""

import errno
from pathlib import Path
from typing import Any

import lance
import pytest

from harness.lake import pairs
from harness.server import Servers
from suites.faults.disk import build_library


@pytest.fixture(scope="module")
def library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_library(tmp_path_factory.mktemp("library"), "limited_disk")


@pytest.fixture
def volume(tmp_path: Path) -> Path:
    lance.write_dataset(pairs([1]), tmp_path / "volume" / "t.lance")
    (tmp_path / "sound").mkdir()
    return tmp_path.resolve() / "volume"


def limited(library: Path, volume: Path, link: int, write: int = 0) -> dict[str, str]:
    limits = {"FOLDER": volume, "LINK": link, "WRITE": write}
    return {"LD_PRELOAD": str(library)} | {f"LIMITED_DISK_{key}": str(value) for key, value in limits.items()}


def files(folder: Path) -> set[Path]:
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("use", "code"),
    [
        ("both", "EPERM"),
        ("both", "EOPNOTSUPP"),
        ("both", "ENOSYS"),
        ("warehouse", "EOPNOTSUPP"),
        ("second warehouse", "EOPNOTSUPP"),
        ("state", "EOPNOTSUPP"),
        ("new state", "EPERM"),
    ],
)
def test_a_volume_without_hard_links_is_refused(
    serve: Servers, library: Path, volume: Path, use: str, code: str
) -> None:
    sound, before = volume.with_name("sound"), files(volume)
    configs: dict[str, dict[str, Any]] = {
        "both": {"warehouse": volume},
        "warehouse": {"warehouse": volume, "state": sound},
        "second warehouse": {"catalogs": {"first": {"warehouse": sound}, "second": {"warehouse": volume}}},
        "state": {"warehouse": sound, "state": volume},
        "new state": {"warehouse": sound, "state": volume / "not" / "yet"},
    }
    with pytest.raises(RuntimeError, match=r"(?s)ended with status [1-9].*hard link"):
        serve(config=configs[use], env=limited(library, volume, getattr(errno, code)))
    assert files(volume) == before


def test_a_read_only_catalog_needs_no_hard_links(serve: Servers, library: Path, volume: Path) -> None:
    config = {"catalogs": {"lance": {"warehouse": volume, "read_only": True}}}
    server = serve(config=config, env=limited(library, volume, errno.EOPNOTSUPP))
    assert server.sql.column("SELECT id FROM t") == [1]


@pytest.mark.parametrize("code", ["EROFS", "EACCES"])
def test_a_warehouse_that_cannot_be_written_is_served(
    serve: Servers, library: Path, volume: Path, code: str
) -> None:
    number = getattr(errno, code)
    server = serve(volume, env=limited(library, volume, number, number))
    assert server.sql.column("SELECT id FROM t") == [1]
    assert server.sql.fails("INSERT INTO t VALUES (2, 20)").name


def test_the_check_leaves_nothing_behind(serve: Servers, volume: Path) -> None:
    before = files(volume)
    assert serve(volume).sql.column("SHOW DATABASES") == ["default"]
    assert files(volume) == before
