"""How results are cut into messages, kept alive and stopped."""

import time
from contextlib import suppress
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

from harness.client import failure
from harness.server import Server
from harness.wait import wait_until

MIB = 2**20
ENDLESS = "SELECT max(value % 7) FROM generate_series(1, 1000000000000000)"
# gRPC's own default, which a client that was never configured has.
FOUR_MIB = [("grpc.max_receive_message_length", 4 * MIB)]


def texts(sizes: list[int]) -> pa.Array:
    return pa.array([chr(97 + n % 26) * size for n, size in enumerate(sizes)])


def is_idle(server: Server) -> bool:
    """Whether none of its threads is computing, at several looks."""
    for _ in range(5):
        time.sleep(0.02)
        for thread in Path(f"/proc/{server.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                if (thread / "stat").read_text().rpartition(") ")[2].startswith("R"):
                    return False
    return True


SHAPES = {
    "even": lambda: texts([3000] * 4000),
    "skewed": lambda: texts([1] * 5000 + [MIB] * 10 + [1] * 100),
    "nested": lambda: pa.ListArray.from_arrays([0] * 3000 + list(range(11)), texts([MIB] * 10)),
    "vectors": lambda: pa.FixedSizeListArray.from_arrays(np.arange(3 * MIB, dtype=np.float32), 1024),
    "dictionary": lambda: pa.array([f"{n:03000}" for n in range(3000)]).dictionary_encode(),
}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("streams")


@pytest.fixture(scope="module")
def server(serve_module, warehouse):
    config = {"server": {"keepalive": "100ms"}, "telemetry": {"metrics_listen": "127.0.0.1:0"}}
    return serve_module(warehouse, config=config)


@pytest.mark.parametrize("shape", SHAPES)
def test_messages_fit_a_client_with_the_default_limit(server, warehouse, shape):
    values = SHAPES[shape]()
    lance.write_dataset(pa.table({"id": range(len(values)), "x": values}), warehouse / f"{shape}.lance")
    found = server.connect_flight(generic_options=FOUR_MIB).get(f"SELECT * FROM {shape}")
    assert found["x"].num_chunks < 40
    plain = pa.string() if shape == "dictionary" else values.type
    assert (
        found.cast(pa.schema({"id": pa.int64(), "x": plain}))
        .sort_by("id")["x"]
        .equals(pa.chunked_array([values.cast(plain)]))
    )


def test_one_row_leaves_the_rest_of_its_dictionary_behind(server, warehouse):
    values = SHAPES["dictionary"]()
    lance.write_dataset(pa.table({"id": range(len(values)), "x": values}), warehouse / "one.lance")
    found = server.connect_flight(generic_options=FOUR_MIB).get("SELECT x FROM one LIMIT 1 OFFSET 7")
    assert found["x"].to_pylist() == [values[7].as_py()]


def test_a_row_over_the_limit_travels_alone(server):
    text = "SELECT repeat('x', n) FROM (VALUES (1), (6000000), (1)) v(n)"
    batches = [chunk.data for chunk in server.flight.stream(text) if chunk.data.num_rows]
    assert [[len(cell.as_py()) for cell in batch[0]] for batch in batches] == [[1], [6_000_000], [1]]


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_compression_on_request(server, codec):
    text = "SELECT repeat('x', 1000) FROM generate_series(1, 1000)"
    before = server.metric("bytes_sent_total")
    assert server.connect(headers={"arrow-compression": codec}).column(text) == ["x" * 1000] * 1000
    assert wait_until(lambda: server.metric("bytes_sent_total") - before) < 100_000


@pytest.mark.parametrize(
    "text",
    [
        "SELECT count(*), max(id), 1, NULL FROM people",
        "SELECT id FROM people WHERE false",
        "SELECT 1 AS n UNION ALL SELECT age FROM people",
        "SELECT coalesce(age, 0), CASE WHEN id > 1 THEN name END FROM people",
        "SELECT n, id FROM (SELECT 1 AS n) a FULL JOIN people ON n = id",
        "SELECT now(), current_date, [id, 1], named_struct('a', name) FROM people",
        "SELECT array_agg(name), count(*) FROM people GROUP BY ROLLUP (city)",
        "EXPLAIN SELECT * FROM people",
        "EXPLAIN ANALYZE SELECT * FROM people",
        "DESCRIBE people",
        "SHOW TABLES",
    ],
)
def test_the_stream_has_the_advertised_schema(sample, text):
    info = sample.flight.info(text)
    assert sample.flight.get(info.endpoints[0].ticket.ticket).schema.equals(info.schema, check_metadata=True)


def test_a_quiet_stream_is_kept_alive_and_a_dropped_one_stops_its_work(server):
    stream = server.flight.stream(ENDLESS)
    assert [stream.read_chunk().data.num_rows for _ in range(3)] == [0, 0, 0]
    assert server.metric("statements_running") == 1
    stream.cancel()
    wait_until(lambda: server.metric("statements_running") == 0, "the statement to end")
    wait_until(lambda: is_idle(server), "the server to stop computing")


def test_query_timeout_ends_a_statement(server):
    session = server.connect()
    session.execute("SET query_timeout = 0.3")
    failed = session.fails(ENDLESS)
    assert (failed.name, failed.status) == ("ERR_TIMEOUT", "DEADLINE_EXCEEDED")
    wait_until(lambda: is_idle(server), "the server to stop computing")


def test_a_failure_in_mid_stream_is_not_taken_for_the_end(server):
    stream = server.flight.stream("SELECT 1 / (value - 900000) FROM generate_series(1, 1000000)")
    assert failure(stream.read_all).message.startswith("ERR_INVALID_ARGUMENT: ")
    assert server.flight.received["doris-error-name"] == "ERR_INVALID_ARGUMENT"
