"""A large unordered result as several endpoints, which any replicas serve."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness.credentials import token
from harness.lake import bag, pairs, tuples
from harness.minio import Bucket
from harness.server import Servers
from suites.cluster import tables
from suites.cluster.tables import RIGHT_TOTALS, TOTALS, WIDE
from suites.cluster.trio import Trio

SCAN = "SELECT id, v FROM wide"


def tickets(trio: Trio, query: str, wanted: int | str) -> list[bytes]:
    info = trio.flight(headers={"lancegate-endpoints": str(wanted)}).info(query)
    return [endpoint.ticket.ticket for endpoint in info.endpoints]


def fetch(trio: Trio, parts: list[bytes]) -> list[pa.Table]:
    """In parallel, from the replicas in turn."""
    clients = [trio.flight(number % 3) for number in range(len(parts))]
    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(lambda client, ticket: client.get(ticket), clients, parts))


def test_one_endpoint_is_the_default(trio: Trio) -> None:
    assert len(trio.flight().info(SCAN).endpoints) == 1


def test_the_endpoints_hold_every_row_once(trio: Trio) -> None:
    parts = fetch(trio, tickets(trio, SCAN, 4))
    assert [len(part) > 0 for part in parts] == [True] * 4
    assert bag(pa.concat_tables(parts)) == bag(WIDE)


def test_filters_and_expressions_hold_in_each(trio: Trio) -> None:
    parts = fetch(trio, tickets(trio, "SELECT id + 1 FROM wide WHERE id % 1000 = 0", 3))
    assert len(parts) == 3
    assert sorted(tuples(pa.concat_tables(parts))) == [(id + 1,) for id in range(0, len(WIDE), 1000)]


def test_more_endpoints_than_fragments_repeat_no_row(trio: Trio) -> None:
    assert bag(pa.concat_tables(fetch(trio, tickets(trio, "SELECT * FROM small", 8)))) == bag(
        pairs(range(12))
    )


def test_the_number_of_endpoints_is_bounded(trio: Trio) -> None:
    assert len(tickets(trio, SCAN, 1000)) == 256


def test_all_endpoints_read_one_snapshot(trio: Trio, warehouse: Bucket) -> None:
    table = tables.write(warehouse, "parted", WIDE, 6)
    first, *rest = tickets(trio, "SELECT * FROM parted", 3)
    early = fetch(trio, [first])
    table.write(pairs([1]), "overwrite")
    assert bag(pa.concat_tables(early + fetch(trio, rest))) == bag(WIDE)


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        (TOTALS, RIGHT_TOTALS),
        (
            "SELECT id FROM wide WHERE id % 9000 = 0 ORDER BY id DESC",
            [(id,) for id in range(45_000, -1, -9000)],
        ),
        ("SELECT id - id FROM wide LIMIT 2", [(0,), (0,)]),
        ("SELECT DISTINCT id - id FROM wide", [(0,)]),
        ("SELECT id FROM wide WHERE id = (SELECT max(id) FROM wide)", [(len(WIDE) - 1,)]),
        ("SELECT a.id FROM wide a JOIN wide b ON a.id + 47999 = b.id", [(0,)]),
        ("SELECT n FROM (SELECT row_number() OVER () AS n FROM wide) WHERE n = 1", [(1,)]),
        ("SELECT id FROM wide WHERE id = 3 UNION ALL SELECT 3", [(3,), (3,)]),
    ],
    ids=["aggregate", "ordered", "limit", "distinct", "subquery", "join", "window", "union"],
)
def test_asking_for_endpoints_changes_no_answer(trio: Trio, query: str, rows: list[tuple[int, ...]]) -> None:
    assert tuples(pa.concat_tables(fetch(trio, tickets(trio, query, 3)))) == rows


def test_each_endpoint_is_authorised(trio: Trio) -> None:
    client = trio.flight(1, role="narrow")
    assert client.fails(lambda: client.get(tickets(trio, SCAN, 2)[1])).name == "ERR_TABLE_NOT_FOUND"


def test_a_bad_count_is_refused(trio: Trio) -> None:
    client = trio.flight(headers={"lancegate-endpoints": "many"})
    failed = client.fails(lambda: client.info(SCAN))
    assert failed.name == "ERR_INVALID_ARGUMENT"
    assert "endpoints" in failed.message


def test_adbc_partitions(trio: Trio) -> None:
    asking = trio.replicas[0].connect(token=token("admin"), headers={"lancegate-endpoints": "3"})
    with asking.connection.cursor() as cursor:
        partitions, _ = cursor.adbc_execute_partitions(SCAN)
    parts = []
    for number, partition in enumerate(partitions):
        with trio.sql(number).connection.cursor() as cursor:
            cursor.adbc_read_partition(partition)
            parts.append(cursor.fetch_arrow_table())
    assert len(parts) == 3
    assert bag(pa.concat_tables(parts)) == bag(asking.query(SCAN)) == bag(WIDE)


def test_endpoints_need_no_cluster(serve: Servers, warehouse: Bucket) -> None:
    server = serve(config={"catalogs": {"lance": warehouse.catalog()}})
    client = server.connect_flight(headers={"lancegate-endpoints": "2"})
    one, two = (client.get(endpoint.ticket.ticket) for endpoint in client.info(SCAN).endpoints)
    assert bag(one) + bag(two) == bag(WIDE)
