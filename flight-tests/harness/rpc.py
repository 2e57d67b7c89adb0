"""Bare gRPC, for calls that no Flight client makes: health, reflection and malformed messages."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import grpc
import pyarrow as pa

from harness.flight_sql import decode, encode

# gRPC's fork handlers would run at each subprocess that a test starts.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

FLIGHT = "arrow.flight.protocol.FlightService"
HEALTH = "grpc.health.v1.Health"
REFLECTION = "grpc.reflection.v1.ServerReflection"


@dataclass(frozen=True)
class Reply:
    status: str
    message: str
    headers: dict[str, str]  # with the trailers
    messages: list[bytes]

    @property
    def name(self) -> str | None:
        return self.headers.get("doris-error-name")


def finish(call: Any) -> Reply:
    """Reads what is left of a call."""
    messages = []
    try:
        for message in call:
            messages.append(message)
    except grpc.RpcError:
        pass
    headers = dict([*(call.initial_metadata() or ()), *(call.trailing_metadata() or ())])
    return Reply(call.code().name, call.details() or "", headers, messages)


class Rpc:
    """One connection of its own. A method is `Service/Method`, or just the name of one of Flight's."""

    def __init__(self, address: str, token: str | None = None) -> None:
        self._headers = {} if token is None else {"authorization": f"Bearer {token}"}
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", -1),
            # A fixed window, so that a call that is not read soon holds the server up.
            ("grpc.http2.bdp_probe", 0),
        ]
        self._channel = grpc.insecure_channel(f"ipv4:{address}", options)

    def start(
        self, method: str, *messages: bytes, headers: Mapping[str, str] | None = None, timeout: float = 60
    ) -> Any:
        """An iterator over the reply's messages, with `cancel()`."""
        path = f"/{method}" if "/" in method else f"/{FLIGHT}/{method}"
        metadata = list((self._headers | dict(headers or {})).items())
        return self._channel.stream_stream(path)(iter(messages), timeout=timeout, metadata=metadata)

    def call(self, method: str, *messages: bytes, **options: Any) -> Reply:
        return finish(self.start(method, *messages, **options))

    def stream(self, sql: str | bytes, **options: Any) -> Any:
        """Starts DoGet on plain SQL or a ticket."""
        return self.start("DoGet", encode({1: sql}), **options)

    def get(self, sql: str | bytes, **options: Any) -> Reply:
        return finish(self.stream(sql, **options))

    def health(self, service: str = "") -> str:
        reply = self.call(f"{HEALTH}/Check", encode({1: service}))
        return serving_status(reply.messages[0]) if reply.messages else reply.status

    def methods(self) -> set[str]:
        """Every `Service/Method` that reflection describes."""
        found = set()
        for listed in decode(self._reflect({7: "*"})[6][0])[1]:
            for file in map(decode, decode(self._reflect({4: decode(listed)[1][0]})[4][0])[1]):
                for service in map(decode, file[6]):
                    name = b".".join([file[2][0], service[1][0]]).decode()
                    found |= {f"{name}/{decode(method)[1][0].decode()}" for method in service[2]}
        return found

    def _reflect(self, request: Mapping[int, Any]) -> Mapping[int, list[Any]]:
        reply = self.call(f"{REFLECTION}/ServerReflectionInfo", encode(request))
        assert reply.status == "OK", reply
        return decode(reply.messages[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()


def serving_status(message: bytes) -> str:
    return {1: "SERVING", 2: "NOT_SERVING"}.get(sum(decode(message)[1]), "UNKNOWN")


def descriptor(command: str | bytes) -> bytes:
    return encode({1: 2, 2: command})


def action(name: str, body: str | bytes = b"") -> bytes:
    return encode({1: name, 2: body})


def upload(command: bytes, data: pa.Table | None = None, compression: str | None = None) -> list[bytes]:
    """The messages of a DoPut."""
    parts: list[dict[int, Any]] = [{}]
    if data is not None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(
            sink, data.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
        ) as writer:
            writer.write_table(data)
        messages = pa.ipc.MessageReader.open_stream(sink.getvalue())
        parts = [{2: m.metadata.to_pybytes(), 1000: m.body.to_pybytes() or None} for m in messages]
    return [encode({1: descriptor(command)} | parts[0]), *map(encode, parts[1:])]
