"""Waiting on conditions, so that no test depends on the machine's speed."""

import random
import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# Below the ports that the kernel hands out to connections, and to servers that ask for any.
PORTS = range(20_000, 32_768)
_claims: list[socket.socket] = []


def wait_until(condition: Callable[[], T | None], what: str = "the condition", timeout: float = 60) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def free_port() -> int:
    """A loopback port for a program that cannot pick its own. No other test gets it while this process lives.

    The claim is the UDP port of the same number, so it holds between processes and across a server's restart.
    """
    for port in random.SystemRandom().sample(PORTS, 1000):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise OSError(f"found no free port in {PORTS}")
