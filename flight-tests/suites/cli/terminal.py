"""A program on a pseudo-terminal, typed at as a person would."""

import contextlib
import os
import pty
import re
import select
import subprocess
import sys
import termios
from collections.abc import Mapping, Sequence

from harness.wait import wait_until

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Makes the terminal the controlling one, so that Ctrl-C becomes a signal, and then runs the command.
LOG_IN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], columns: int) -> None:
        self._screen, child = pty.openpty()
        termios.tcsetwinsize(child, (40, columns))
        self.process = subprocess.Popen(
            [sys.executable, "-c", LOG_IN, *command], env={**env, "TERM": "xterm"}, stdin=child
        )
        os.close(child)
        self._unread = b""

    def type(self, keys: str) -> None:
        os.write(self._screen, keys.encode())

    def expect(self, pattern: str) -> str:
        """Waits for `pattern`, and returns what was shown since the last match, up to its end."""

        def shown() -> re.Match[str] | None:
            with contextlib.suppress(OSError):
                while select.select([self._screen], [], [], 0)[0] and (data := os.read(self._screen, 65536)):
                    self._unread += data
            return re.search(pattern, ESCAPES.sub("", self._unread.decode(errors="ignore")))

        try:
            found = wait_until(shown, pattern)
        except TimeoutError as error:
            raise AssertionError(f"no {pattern!r} in {self._unread!r}") from error
        self._unread = found.string[found.end() :].encode()
        return found.string[: found.end()]

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._screen)
