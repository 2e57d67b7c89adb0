"""Another project's server, for the length of a `with` block."""

import contextlib
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.server import environment
from harness.wait import wait_until


@contextlib.contextmanager
def daemon(
    line: Sequence[str | Path], folder: Path, ready: Callable[[], object]
) -> Iterator[subprocess.Popen[bytes]]:
    """`ready` may raise OSError to say not yet."""
    log = folder / f"{Path(line[0]).name}.log"
    with log.open("wb") as out:
        process = subprocess.Popen(line, env=environment(folder), cwd=folder, stdout=out, stderr=out)

    def started() -> object:
        if process.poll() is not None:
            raise RuntimeError(f"{line[0]} ended:\n{log.read_text()[-3000:]}")
        with contextlib.suppress(OSError):
            return ready()
        return False

    try:
        wait_until(started, f"{line[0]} to start", timeout=120)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(2)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
