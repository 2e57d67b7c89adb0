"""A search is pinned like any read, in every kind of catalog."""

from typing import Any

import pytest

from harness.corpus import docs, nearest
from harness.lake import PLACES, Lake, Table
from harness.stamps import cut, iso
from suites.search.asking import HYBRID, QUERY, TEXT, VECTOR, Asker, call, ids

OAKS = {"query": "oak elm birch cedar maple willow walnut poplar spruce larch hazel", "top_k": 100}


@pytest.mark.parametrize("place", PLACES)
def test_every_kind_of_catalog(lake: Lake, ask: Asker, place: str) -> None:
    table = lake.table(docs(30), place)
    table.open().create_scalar_index("body", "INVERTED")
    table.open().create_index("vec", "IVF_FLAT", num_partitions=1)
    table.write(docs(30, start=30))
    assert ids(ask(VECTOR, table, query_vector=QUERY)) == nearest(table.open().to_table(), QUERY)
    assert sorted(ids(ask(TEXT, table, **OAKS))) == list(range(60))
    assert sorted(ids(ask(HYBRID, table, query_vector=QUERY, **OAKS))) == list(range(60))


@pytest.fixture(scope="module")
def history(module_lake: Lake) -> tuple[Table, str]:
    """Version 2 (tag `old`) has ids 0-9 and version 3 ids 0-19. Branch `dev` adds 50-54 to version 2."""
    table = module_lake.table(docs(10))
    table.open().create_scalar_index("body", "INVERTED")
    table.open().tags.create("old", 2)
    table.open().create_branch("dev")
    cut()
    between = iso(cut())
    cut()
    table.write(docs(10, start=10))
    table.on("dev").write(docs(5, start=50))
    return table, between


@pytest.mark.parametrize(
    ("selector", "version", "wanted"),
    [
        ({}, 3, range(20)),
        ({"version": 2}, 2, range(10)),
        ({"tag": "old"}, 2, range(10)),
        ({"timestamp": None}, 2, range(10)),
        ({"branch": "dev"}, 3, [*range(10), *range(50, 55)]),
        ({"branch": "dev", "version": 2}, 2, range(10)),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_selectors(
    ask: Asker, history: tuple[Table, str], selector: dict[str, Any], version: int, wanted: list[int]
) -> None:
    table, between = history
    selector = {key: value or between for key, value in selector.items()}
    for got in (
        ask(VECTOR, table, query_vector=QUERY, top_k=100, **selector),
        ask(TEXT, table, **OAKS, **selector),
    ):
        assert sorted(ids(got)) == list(wanted)
        if not ask.in_sql:
            assert got.schema.metadata[b"lance.version"] == str(version).encode()
            assert got.schema.metadata.get(b"lance.branch", b"main").decode() == selector.get(
                "branch", "main"
            )


@pytest.mark.parametrize(("key", "value"), [("version", 99), ("tag", "nope"), ("branch", "nope")])
def test_a_missing_snapshot(ask: Asker, history: tuple[Table, str], key: str, value: Any) -> None:
    refused = ask.fails(VECTOR, history[0], query_vector=QUERY, **{key: value})
    assert refused.status == "NOT_FOUND"
    assert f"Lance {key} {value!r} of default.{history[0].name} was not found" in refused.message


def test_a_version_from_before_the_index_has_none(ask: Asker, history: tuple[Table, str]) -> None:
    assert sorted(ids(ask(TEXT, history[0], version=1, **OAKS))) == list(range(10))
    assert "INVERTED" in ask.fails(TEXT, history[0], version=1, coverage_mode="index_only", **OAKS).message


def test_a_ticket_searches_its_snapshot_on_any_replica(lake: Lake, action: Asker) -> None:
    table = lake.table(docs(50))
    best = nearest(docs(50), QUERY)
    sql = f"SELECT id FROM {call(VECTOR, table, query_vector=QUERY)} ORDER BY _distance"
    ticket = lake.server.flight.ticket(sql)
    table.open().delete(f"id = {best[0]}")
    for server in (lake.server, lake.serve()):
        assert ids(server.flight.get(ticket)) == best
    assert ids(action(VECTOR, table, query_vector=QUERY))[:9] == best[1:]
