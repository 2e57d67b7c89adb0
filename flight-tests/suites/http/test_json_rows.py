"""In JSON rows, a time that no calendar reaches is an error, and never a value."""

from uuid import uuid4

import lance
import pyarrow as pa
import pytest

from suites.http.wire import JSON_ROWS, arrow_rows, call

FAR = pa.array([0, 2**31 - 1], pa.date32())
COLUMNS = {
    "date": FAR,
    "early date": pa.array([0, -(2**31)], pa.date32()),
    "date64": pa.array([0, 86_400_000 * 2**31], pa.date64()),
    "timestamp": pa.array([0, 2**62], pa.timestamp("s")),
    "with a zone": pa.array([0, 2**62], pa.timestamp("ms", "Asia/Tokyo")),
    "in a list": pa.ListArray.from_arrays([0, 1, 2], FAR),
    "in a fixed list": pa.FixedSizeListArray.from_arrays(FAR, 1),
    "in a struct": pa.StructArray.from_arrays([FAR], ["day"]),
}


@pytest.fixture(params=COLUMNS)
def path(warehouse, request):
    name = f"t{uuid4().hex}"
    lance.write_dataset(pa.table({"id": [0, 1], "x": COLUMNS[request.param]}), warehouse / f"{name}.lance")
    return f"/v1/table/{name}/query/"


def test_it_is_an_error_only_in_json(server, path):
    reply = call(server, path, {}, headers=JSON_ROWS)
    assert reply.status == 400, reply.body
    assert arrow_rows(call(server, path, {}).body).num_rows == 2


@pytest.mark.parametrize(
    "query", [{"filter": "id = 0"}, {"k": 1, "order_by": [{"column_name": "id"}]}, {"k": 1}]
)
def test_the_other_rows_are_read(server, path, query):
    reply = call(server, path, query, headers=JSON_ROWS)
    assert reply.status == 200, reply.body
    assert b"1970-01-01" in reply.body
