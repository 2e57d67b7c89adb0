"""Two ways to hold a server to a size: a memory cgroup, and a watchdog on its resident size."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from harness.server import Server
from tools.bench.stage import peak_memory

# By the version of cgroups: the file for the limit, and the one that keeps swap from standing in for memory.
LIMIT_FILES = {1: ("memory.limit_in_bytes", "memory.swappiness"), 2: ("memory.max", "memory.swap.max")}


class Cgroup:
    """A child of this process's own memory cgroup. Raises OSError where none can be made."""

    def __init__(self, most_bytes: int) -> None:
        self.version, parent = _own_cgroup()
        self._folder = parent / f"lancegate-hostile-{os.getpid()}"
        self._folder.mkdir()
        limit, swap = (self._folder / name for name in LIMIT_FILES[self.version])
        try:
            # In version 2 the file is missing unless the parent hands the controller down.
            with limit.open("r+") as file:
                file.write(str(most_bytes))
            if swap.exists():
                swap.write_text("0")
        except OSError:
            self.close()
            raise

    @property
    def wrapper(self) -> list[str]:
        """Joins the cgroup and then becomes the server, so that all of its memory is charged there."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self._folder / "cgroup.procs")]

    def close(self) -> None:
        self._folder.rmdir()


def _own_cgroup() -> tuple[int, Path]:
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    version, own = (1, f"memory/{paths['memory']}") if "memory" in paths else (2, paths.get("", ""))
    folder = Path("/sys/fs/cgroup", own)
    if str(os.getpid()) not in (folder / "cgroup.procs").read_text().split():
        raise OSError(f"{folder} is not this process's cgroup")
    return version, folder


class Watchdog:
    """Follows the peak resident size of a server with its workers. Past `most_bytes`, it kills the server."""

    def __init__(self, server: Server, most_bytes: int | None) -> None:
        self._server, self._most_bytes, self._peak = server, most_bytes, 0
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def take_peak(self) -> int:
        """The peak since the last call. The kernel keeps the server's own, so that never slips by."""
        with self._lock:
            self._look()
            peak, self._peak = self._peak, 0
            if self._server.process.poll() is None:
                Path(f"/proc/{self._server.pid}/clear_refs").write_text("5")
        return peak

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stop.wait(0.02):
            with self._lock:
                self._look()

    def _look(self) -> None:
        if self._server.process.poll() is not None:
            return
        with suppress(OSError, AssertionError):  # A process that is ending has no figures.
            self._peak = max(self._peak, peak_memory(self._server), _with_workers(self._server.pid))
        if self._most_bytes is not None and self._peak > self._most_bytes:
            self._server.kill()


def _with_workers(pid: int) -> int:
    """Resident bytes now. A worker's shared pages are the binary's, which the server has too."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            folder = Path("/proc", process)
            parent = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
            # Until it has started its program, a child shows its parent's memory.
            if parent == pid and b"index-worker" in (folder / "cmdline").read_bytes():
                _, resident, shared, *_ = map(int, (folder / "statm").read_text().split())
                pages += resident - shared
    return pages * os.sysconf("SC_PAGE_SIZE")
