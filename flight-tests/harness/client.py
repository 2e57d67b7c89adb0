"""Stock clients with the short helpers that tests want, and failures as plain values."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import adbc_driver_flightsql.dbapi
import adbc_driver_manager
import pyarrow as pa
import pyarrow.flight as flight
from adbc_driver_manager.dbapi import Connection

# The ADBC driver appends the gRPC status as Go spells it: `(NotFound; Prepare)`.
_ADBC_SUFFIX = re.compile(
    r" \((Canceled|Unknown|InvalidArgument|DeadlineExceeded|NotFound|AlreadyExists|PermissionDenied"
    r"|ResourceExhausted|FailedPrecondition|Aborted|OutOfRange|Unimplemented|Internal|Unavailable|DataLoss"
    r"|Unauthenticated); "
)

# pyarrow gives no gRPC status. Its message names some, and the exception's type tells the others.
_FLIGHT_STATUSES = {
    flight.FlightCancelledError: "CANCELLED",
    flight.FlightTimedOutError: "DEADLINE_EXCEEDED",
    flight.FlightUnauthorizedError: "PERMISSION_DENIED",
    flight.FlightUnauthenticatedError: "UNAUTHENTICATED",
    flight.FlightUnavailableError: "UNAVAILABLE",
    flight.FlightInternalError: "INTERNAL",
    pa.ArrowKeyError: "NOT_FOUND",
    pa.ArrowNotImplementedError: "UNIMPLEMENTED",
}
_FLIGHT_PHRASES = {
    "invalid argument error": "INVALID_ARGUMENT",
    "already exists error": "ALREADY_EXISTS",
    "resource exhausted error": "RESOURCE_EXHAUSTED",
    "precondition failed error": "FAILED_PRECONDITION",
    "aborted error": "ABORTED",
    "out-of-range error": "OUT_OF_RANGE",
    "data loss error": "DATA_LOSS",
}


@dataclass(frozen=True)
class Failure:
    status: str  # the gRPC status, such as NOT_FOUND
    message: str  # the server's text, without what the client wraps around it
    trailers: dict[str, str]

    @property
    def name(self) -> str | None:
        return self.trailers.get("doris-error-name")

    @property
    def code(self) -> int | None:
        code = self.trailers.get("doris-error-code")
        return None if code is None else int(code)

    @classmethod
    def of(cls, error: BaseException, trailers: Mapping[str, str] | None = None) -> "Failure":
        """Reads an exception of ADBC or of pyarrow.flight. The latter holds no trailers."""
        text = str(error)
        message = text[max(text.find("ERR_"), 0) :]
        if isinstance(error, adbc_driver_manager.Error):
            details = {_text(key): _text(value) for key, value in error.details}
            message, go_name, *_ = [*_ADBC_SUFFIX.split(message), "Unknown"]
            status = re.sub(r"(?<=.)([A-Z])", r"_\1", go_name).upper().replace("CANCELED", "CANCELLED")
            return cls(status, message, details)
        named = (status for phrase, status in _FLIGHT_PHRASES.items() if f"returned {phrase}" in text)
        status = next(named, _FLIGHT_STATUSES.get(type(error), "UNKNOWN"))
        message = re.split(r"\. (?:gRPC client debug context|Detail|Client context):", message)[0]
        return cls(status, message, dict(trailers or {}))


def failure(call: Callable[[], object]) -> Failure:
    """Runs a client call that must fail, and says how it did."""
    try:
        result = call()
    except (adbc_driver_manager.Error, flight.FlightError, pa.ArrowException) as error:
        return Failure.of(error)
    raise AssertionError(f"expected a failure, got {result!r}")


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")


class Sql:
    """One ADBC connection, and so one session. Not for several threads at once."""

    def __init__(
        self,
        uri: str,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        options: Mapping[str, str] | None = None,
    ) -> None:
        """`options` are the driver's database options, such as `username`."""
        keys = {f"adbc.flight.sql.rpc.call_header.{name}": value for name, value in (headers or {}).items()}
        if token is not None:
            keys["adbc.flight.sql.authorization_header"] = f"Bearer {token}"
        self.connection: Connection = adbc_driver_flightsql.dbapi.connect(
            uri, db_kwargs=keys | dict(options or {}), autocommit=True
        )

    def query(self, sql: str, parameters: Sequence[Any] | None = None) -> pa.Table:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return cursor.fetch_arrow_table()

    def rows(self, sql: str, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.query(sql, parameters).columns), strict=True))

    def dicts(self, sql: str, parameters: Sequence[Any] | None = None) -> list[dict[str, Any]]:
        return list(self.query(sql, parameters).to_pylist())

    def column(self, sql: str, parameters: Sequence[Any] | None = None) -> list[Any]:
        """The first column."""
        return list(self.query(sql, parameters).column(0).to_pylist())

    def value(self, sql: str, parameters: Sequence[Any] | None = None) -> Any:
        """The only value of the only row."""
        [(value,)] = self.rows(sql, parameters)
        return value

    def execute(self, sql: str, parameters: Sequence[Any] | None = None) -> int:
        """Runs a statement to its end, and returns the driver's row count."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            cursor.fetch_arrow_table()
            return int(cursor.rowcount)

    def ingest(self, table: str, data: Any, mode: Any = "create", **options: Any) -> int:
        with self.connection.cursor() as cursor:
            return int(cursor.adbc_ingest(table, data, mode, **options))

    def explain(self, sql: str, parameters: Sequence[Any] | None = None) -> str:
        """All the text of `EXPLAIN sql`."""
        return "\n".join(str(cell) for row in self.rows(f"EXPLAIN {sql}", parameters) for cell in row)

    def fails(self, sql: str, parameters: Sequence[Any] | None = None) -> Failure:
        return failure(lambda: self.query(sql, parameters))

    def close(self) -> None:
        self.connection.close()


class Flight:
    """A `pyarrow.flight` client that sends the same headers with every call."""

    def __init__(
        self, uri: str, *, token: str | None = None, headers: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        pairs = dict(headers or {}) | ({} if token is None else {"authorization": f"Bearer {token}"})
        self.options = flight.FlightCallOptions(headers=[(k.encode(), v.encode()) for k, v in pairs.items()])
        self._recorder = _Recorder()
        self.client = flight.FlightClient(uri, middleware=[self._recorder], **options)

    @property
    def received(self) -> dict[str, str]:
        """The response headers and trailers of the latest call."""
        return self._recorder.latest

    def info(self, command: str | bytes) -> flight.FlightInfo:
        return self.client.get_flight_info(flight.FlightDescriptor.for_command(command), self.options)

    def ticket(self, command: str | bytes) -> bytes:
        [endpoint] = self.info(command).endpoints
        return bytes(endpoint.ticket.ticket)

    def stream(self, ticket: str | bytes) -> flight.FlightStreamReader:
        return self.client.do_get(flight.Ticket(ticket), self.options)

    def get(self, ticket: str | bytes) -> pa.Table:
        """Reads a ticket, which may be plain SQL."""
        reader = self.stream(ticket)
        # Not `read_all`, which answers the status CANCELLED with a KeyboardInterrupt in the main thread.
        batches = [chunk.data for chunk in reader if chunk.data is not None]
        return pa.Table.from_batches(batches, reader.schema)

    def query(self, command: str | bytes) -> pa.Table:
        return self.get(self.ticket(command))

    def action(self, name: str, body: bytes = b"") -> list[bytes]:
        return [result.body.to_pybytes() for result in self.client.do_action((name, body), self.options)]

    def search(self, name: str, request: Mapping[str, Any] | bytes) -> pa.Table:
        body = request if isinstance(request, bytes) else json.dumps(request).encode()
        return pa.ipc.open_stream(b"".join(self.action(name, body))).read_all()

    def fails(self, call: Callable[[], object]) -> Failure:
        """Like `failure`, with the trailers. `call` must use this client."""
        failed = failure(call)
        return Failure(failed.status, failed.message, dict(self.received))

    def close(self) -> None:
        self.client.close()


class _Recorder(flight.ClientMiddlewareFactory):
    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[str, str] = {}

    def start_call(self, info: object) -> "_Call":
        self.latest = {}
        return _Call(self.latest)


class _Call(flight.ClientMiddleware):
    def __init__(self, received: dict[str, str]) -> None:
        super().__init__()
        self._received = received

    def received_headers(self, headers: Mapping[str, Iterable[str | bytes]]) -> None:
        self._received.update({name: _text(value) for name, values in headers.items() for value in values})
