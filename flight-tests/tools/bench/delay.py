"""A loopback relay that makes a store slow, in a process of its own. It parses nothing, to cost little."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

CHUNK_BYTES = 1 << 18
CHUNKS_HELD = 64


@contextmanager
def delayed(port: int, seconds: float) -> Iterator[str]:
    """An endpoint whose requests reach `port` that much later. Replies pass at once."""
    command = [sys.executable, "-I", __file__, str(port), str(seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


async def _pass_on(source: asyncio.StreamReader, target: asyncio.StreamWriter, seconds: float) -> None:
    """Goes on reading while chunks wait, so that a request of many is delayed once."""
    held: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(CHUNKS_HELD)

    async def read() -> None:
        with suppress(ConnectionError):
            while chunk := await source.read(CHUNK_BYTES):
                await held.put((time.monotonic() + seconds, chunk))
        await held.put((0, b""))

    reading = asyncio.create_task(read())
    with closing(target), suppress(ConnectionError):
        while (item := await held.get())[1]:
            await asyncio.sleep(item[0] - time.monotonic())
            target.write(item[1])
            await target.drain()
    reading.cancel()


async def _relay(
    port: int, seconds: float, requests: asyncio.StreamReader, client: asyncio.StreamWriter
) -> None:
    replies, store = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(_pass_on(requests, store, seconds), _pass_on(replies, client, 0))


async def _serve(port: int, seconds: float) -> None:
    server = await asyncio.start_server(partial(_relay, port, seconds), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # Until the caller has ended, however that happened.


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
