"""Folders that run out of room or fail when a test says so, for servers that are started with their `env`."""

import mmap
import os
import struct
import subprocess
from pathlib import Path

PLENTY = 2**60


def build_library(folder: Path, name: str) -> Path:
    """Needs the C compiler that building the server needs."""
    library = folder / f"{name}.so"
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(
        [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True
    )
    return library


class Disk:
    def __init__(self, parent: Path, library: Path) -> None:
        self.folder = parent.resolve() / "disk"
        self.folder.mkdir()
        counters = parent / "counters"
        counters.write_bytes(bytes(16))
        with counters.open("r+b") as file:
            self._counters = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        self.env = {
            "LD_PRELOAD": str(library),
            "FULL_DISK_FOLDER": f"{self.folder}/",
            "FULL_DISK_COUNTERS": str(counters),
        }
        self.leave(PLENTY)

    def leave(self, room: int) -> None:
        """From now on, this many more bytes can be written."""
        self._counters[0], self._counters[1] = room, 0

    @property
    def refusals(self) -> int:
        """Writes that found no room, since the last `leave`."""
        return self._counters[1]

    def files(self) -> list[Path]:
        return [Path(folder, name) for folder, _, names in os.walk(self.folder) for name in names]


class FailingDisk:
    """Fails one of the calls that create, write, sync, link, rename or remove anything in `folder`."""

    _PLAN = struct.Struct("4q1024s")

    def __init__(self, folder: Path, scratch: Path) -> None:
        plan = scratch / "plan"
        plan.write_bytes(bytes(self._PLAN.size))
        with plan.open("r+b") as file:
            self._plan = mmap.mmap(file.fileno(), 0)
        self.env = {
            "LD_PRELOAD": str(build_library(scratch, "failing_disk")),
            "FAILING_DISK_FOLDER": str(folder.resolve()),
            "FAILING_DISK_PLAN": str(plan),
        }

    def fail(self, skip: int, *, after: bool, lasting: bool) -> None:
        """Fails the call after `skip` others: with `after` once it has run, with `lasting` the rest too."""
        self._PLAN.pack_into(self._plan, 0, False, skip, after, lasting, b"")
        struct.pack_into("q", self._plan, 0, True)

    def mend(self) -> str:
        """Ends the fault, and returns the first call that it hit, with its path, if there was one."""
        struct.pack_into("q", self._plan, 0, False)
        hit: bytes = self._PLAN.unpack_from(self._plan)[-1]
        return hit.rstrip(b"\0").decode()
