"""A filter takes parameters, and a query vector may be a subquery."""

import struct
from typing import Any

import pyarrow as pa
import pytest

from harness.corpus import docs, nearest, points
from harness.credentials import SECRET, token
from harness.flight_sql import encode
from harness.lake import Lake, Table
from suites.search.asking import QUERY, SEARCHES, VECTOR, Asker, call, ids

TENANTS = ["ada", "o'neil", "x' OR '1'='1", "?", "$1", "ada' --"]
DATA = docs(120).append_column("tenant", pa.array(TENANTS * 20))
DATA = DATA.append_column("even", pa.array([True, False] * 60))
VECTORS = points(120, seed=0)


@pytest.fixture(scope="module")
def table(module_lake: Lake) -> Table:
    table = module_lake.table(DATA, max_rows_per_file=50)
    table.open().create_scalar_index("body", "INVERTED")
    table.open().create_scalar_index("tenant", "BTREE")
    return table


def best(keep: Any, query: Any = QUERY, k: int = 10) -> list[int]:
    return nearest(DATA.filter(pa.array([keep(row) for row in DATA.to_pylist()])), query, k)


def unquoted(name: str, table: Table, filter: str) -> str:
    return f"{call(name, table, **SEARCHES[name])[:-1]}, filter => {filter})"


@pytest.mark.parametrize("tenant", TENANTS)
def test_a_value_is_never_read_as_sql(lake: Lake, ask: Asker, table: Table, tenant: str) -> None:
    wanted = best(lambda row: row["tenant"] == tenant)
    assert (
        ids(ask(VECTOR, table, query_vector=QUERY, filter="tenant = ?", filter_parameters=[tenant])) == wanted
    )
    for filter in ("tenant = ?", "'tenant = ?'", "'''?'' <> ''$2'' AND tenant = $1'"):
        sql = f"SELECT id FROM {unquoted(VECTOR, table, filter)} ORDER BY _distance"
        assert lake.sql.column(sql, [tenant]) == wanted


def test_a_quoted_filter_stays_one_argument(lake: Lake, table: Table) -> None:
    search = unquoted(VECTOR, table, "'id > ?), top_k => (1'")
    assert "parentheses" in lake.sql.fails(f"SELECT id FROM {search}").message


@pytest.mark.parametrize("name", SEARCHES)
def test_every_search_takes_parameters(lake: Lake, ask: Asker, table: Table, name: str) -> None:
    wanted = sorted(ids(ask(name, table, filter="kind = 2 AND id > 30", **SEARCHES[name])))
    assert len(wanted) == 10
    for filter, values in (("kind = ? AND id > ?", [2, 30]), ("kind = $2 AND id > $1 + 0 * $2", [30, 2])):
        assert (
            sorted(ids(ask(name, table, filter=filter, filter_parameters=values, **SEARCHES[name]))) == wanted
        )
        assert (
            lake.sql.column(f"SELECT id FROM {unquoted(name, table, filter)} ORDER BY id", values) == wanted
        )


@pytest.mark.parametrize("filter", ["tenant IN (?, ?) AND even", "'tenant IN (?, ?) AND even'"])
def test_a_filter_shares_the_statements_parameters(lake: Lake, table: Table, filter: str) -> None:
    search = f"vector_search('{table}', query_vector => ?, filter => {filter}, top_k => ?)"
    with lake.sql.connection.cursor() as cursor:
        for tenant, k in (("ada", 5), ("$1", 8)):
            sql = f"SELECT id + ? FROM {search} WHERE kind <> ? ORDER BY _distance"
            cursor.execute(sql, [1000, QUERY.tolist(), tenant, "o'neil", k, 3])
            wanted = best(lambda row: row["tenant"] == tenant, k=k)  # noqa: B023
            assert cursor.fetchall() == [(id + 1000,) for id in wanted if id % 5 != 3]


def test_a_filter_parameter_may_be_bound(lake: Lake, table: Table) -> None:
    search = f"vector_search('{table}', query_vector => ?, filter => 'tenant = ?', filter_parameters => [?])"
    got = lake.sql.column(f"SELECT id FROM {search} ORDER BY _distance", [QUERY.tolist(), "o'neil"])
    assert got == best(lambda row: row["tenant"] == "o'neil")


def test_a_mark_within_quotes_is_text(ask: Asker, table: Table) -> None:
    got = ask(VECTOR, table, query_vector=QUERY, filter="tenant = '?' AND id > ?", filter_parameters=[20])
    assert ids(got) == best(lambda row: row["tenant"] == "?" and row["id"] > 20)


def test_each_type_of_value_in_json_and_protobuf(lake: Lake, action: Asker, table: Table) -> None:
    filter = "tenant <> ? AND kind - 4 < ? AND id > ? AND even = ? AND coalesce(?, 1) = 1"
    wanted = best(lambda row: row["tenant"] != "ada" and row["kind"] < 3 and row["id"] > 40 and row["even"])
    got = action(
        VECTOR, table, query_vector=QUERY, filter=filter, filter_parameters=["ada", -1, 40.5, True, None]
    )
    assert ids(got) == wanted
    # A sint64 of -1 is written as 1. Field 3 is a double.
    values = [{1: "ada"}, {2: 1}, b"\x19" + struct.pack("<d", 40.5), {4: 1}, {}]
    body = encode({1: str(table), 4: filter, 12: struct.pack("<16d", *QUERY), 30: values})
    assert lake.server.flight.search(VECTOR, body) == got


def test_nothing_equals_a_null_parameter(action: Asker, table: Table) -> None:
    assert ids(action(VECTOR, table, query_vector=QUERY, filter="tenant = ?", filter_parameters=[None])) == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"filter": "kind = ?"},
        {"filter": "kind = ? AND id > ?", "filter_parameters": [1]},
        {"filter": "kind = $2", "filter_parameters": [1]},
        {"filter": "kind = ?", "filter_parameters": [1, 2]},
        {"filter_parameters": [1]},
    ],
    ids=str,
)
def test_values_must_match_the_marks(ask: Asker, table: Table, arguments: dict[str, Any]) -> None:
    refused = ask.fails(VECTOR, table, query_vector=QUERY, **arguments)
    assert (refused.status, "parameter" in refused.message) == ("INVALID_ARGUMENT", True), refused.message


def like(table: Table, subquery: str, more: str = "") -> str:
    return f"SELECT id FROM vector_search('{table}', query_vector => ({subquery}){more}) ORDER BY _distance"


def test_more_like_this(lake: Lake, table: Table) -> None:
    sql = like(table, f"SELECT vec FROM {table} WHERE id = ?", ", filter => tenant = ?")
    for id in (6, 7):
        assert lake.sql.column(sql, [id, "ada"]) == best(lambda row: row["tenant"] == "ada", VECTORS[id])


def test_a_subquery_gives_a_batch(lake: Lake, table: Table) -> None:
    search = (
        f"vector_search('{table}', query_vectors => (SELECT vec FROM {table} WHERE id < 3 ORDER BY id DESC))"
    )
    got = lake.sql.rows(f"SELECT _query_index, id FROM {search} ORDER BY 1, _distance")
    assert got == [(i, id) for i in range(3) for id in nearest(DATA, VECTORS[2 - i])]


def test_hybrid_takes_a_subquery(lake: Lake, action: Asker, table: Table) -> None:
    search = (
        f"hybrid_search('{table}', query => 'oak', query_vector => (SELECT vec FROM {table} WHERE id = 5))"
    )
    wanted = action("hybrid_search", table, query="oak", query_vector=VECTORS[5])
    assert lake.sql.column(f"SELECT id FROM {search} ORDER BY id") == sorted(ids(wanted))


def test_a_ticket_pins_the_subquery(lake: Lake, table: Table) -> None:
    inner = lake.table(DATA[:1])
    sql = like(table, f"SELECT vec FROM {inner}")
    ticket = lake.server.flight.ticket(sql)
    inner.write(DATA[1:2], "overwrite")
    for server in (lake.server, lake.serve()):
        assert ids(server.flight.get(ticket)) == nearest(DATA, VECTORS[0])
    assert lake.sql.column(sql) == nearest(DATA, VECTORS[1])


def test_the_inner_table_and_index_recall_need_a_grant(lake: Lake, table: Table) -> None:
    inner = lake.table(DATA[:20])
    inner.open().create_index("vec", "IVF_FLAT", name="ann", num_partitions=1)
    roles = {
        "outer": {"read": [str(table)]},
        "inner": {"read": [str(inner)]},
        "writer": {"write": [str(inner)]},
    }
    server = lake.serve({"auth": {"secret": SECRET, "roles": roles}})
    sql = like(table, f"SELECT vec FROM {inner} WHERE id = 0")
    recall = f"SELECT recall FROM lance_index_recall('{inner}', 'ann')"
    allowed = server.connect(token=token("outer", "inner"))
    assert (allowed.column(sql), allowed.value(recall)) == (nearest(DATA, VECTORS[0]), 1)
    for statement in (sql, recall):
        assert server.connect(token=token("outer")).fails(statement).status == "NOT_FOUND"
        assert server.connect(token=token("outer", "writer")).fails(statement).status == "PERMISSION_DENIED"


@pytest.mark.parametrize(
    "subquery",
    [
        "SELECT vec FROM {t} WHERE id < 0",
        "SELECT vec FROM {t} WHERE id < 2",
        "SELECT vec, vec AS again FROM {t} WHERE id = 0",
        "SELECT id FROM {t} WHERE id = 0",
        "SELECT CASE WHEN id > 0 THEN vec END FROM {t} WHERE id = 0",
    ],
    ids=["no row", "two rows", "two columns", "no vector", "NULL"],
)
def test_a_subquery_must_give_one_vector(lake: Lake, table: Table, subquery: str) -> None:
    refused = lake.sql.fails(like(table, subquery.format(t=table)))
    assert (refused.status, "vector" in refused.message) == ("INVALID_ARGUMENT", True), refused.message


def test_a_subquery_sees_nothing_of_the_statement_around_it(lake: Lake, table: Table) -> None:
    # A WITH table that hides a stored one must not be taken for it.
    for name in ("mine", lake.table(DATA[:1]).name):
        outer = (
            f"WITH {name} AS (SELECT vec FROM {table} WHERE id = 9) {like(table, f'SELECT vec FROM {name}')}"
        )
        refused = lake.sql.fails(outer)
        assert refused.name in ("ERR_INVALID_ARGUMENT", "ERR_NOT_SUPPORTED")
        assert name in refused.message
    search = f"vector_search('{table}', query_vector => (SELECT vec FROM {table} WHERE id = o.id))"
    assert lake.sql.fails(f"SELECT s.id FROM {table} o, {search} s").status == "INVALID_ARGUMENT"
