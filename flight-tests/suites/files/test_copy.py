"""`COPY … TO` writes one Parquet file, whole or not at all."""

import pytest

from harness.credentials import token
from harness.file_rows import MANY_TYPES, ids
from harness.minio import SECRET_KEY

ONE = "(SELECT 1 AS id)"


def test_a_table_and_a_query(sql, place):
    sql.ingest("typed", MANY_TYPES, "replace")
    assert sql.execute(place.copy("typed", "new/all.parquet")) == 2
    assert place.read("new/all.parquet").to_pylist() == MANY_TYPES.to_pylist()
    assert sql.query(f"FROM {place.source('new')}").schema.types == MANY_TYPES.schema.types
    assert sql.execute(place.copy("(SELECT id FROM typed WHERE id > ?)", "some.parquet"), [1]) == 1
    assert place.read("some.parquet") == ids(2)
    assert sql.execute(place.copy("(SELECT id FROM typed WHERE false)", "none.parquet")) == 0
    assert place.read("none.parquet") == ids()
    assert place.files() == ["new/all.parquet", "none.parquet", "some.parquet"]


def test_a_large_result_keeps_its_order(sql, place):
    query = "(SELECT value AS id, value * 7919 AS other FROM generate_series(1, 1100000) ORDER BY id DESC)"
    assert sql.execute(place.copy(query, "large.parquet")) == 1_100_000
    assert place.read("large.parquet")["id"].to_pylist() == list(range(1_100_000, 0, -1))


def test_a_query_that_fails_leaves_no_file(sql, place):
    query = "(SELECT 1 / (50000 - value) AS n FROM generate_series(1, 60000))"
    assert "zero" in sql.fails(place.copy(query, "a.parquet")).message
    assert place.files() == []


def test_it_never_writes_over_a_file(sql, place):
    place.write("a.parquet", ids(7))
    assert sql.fails(place.copy(ONE, "a.parquet")).status == "ALREADY_EXISTS"
    assert (place.files(), place.read("a.parquet")) == (["a.parquet"], ids(7))


def test_only_executing_it_writes(server, sql, place):
    with sql.connection.cursor() as cursor:
        cursor.adbc_prepare(place.copy(ONE, "a.parquet"))
        cursor.adbc_execute_schema(place.copy(ONE, "a.parquet"))
    assert place.files() == []
    flight = server.connect_flight(token=token("admin"))
    ticket = flight.ticket(place.copy(ONE, "a.parquet"))
    place.fs.delete_file(f"{place.root}/a.parquet")
    assert (flight.get(ticket).to_pylist(), place.files()) == ([{"count": 1}], [])
    assert SECRET_KEY not in server.log


def test_it_writes_into_no_table_no_state_and_nowhere_outside(server, sql, top):
    sql.execute(
        f"CREATE OR REPLACE TABLE {'remote' if top.endpoint else 'lance'}.default.t AS SELECT 1 AS id"
    )
    for path in [
        "warehouse/t.lance/refused.parquet",
        "warehouse/t.lance/_versions/refused.parquet",
        "warehouse/new.lance/refused.parquet",
        "warehouse/.dropped/refused.parquet",
        "warehouse/__manifest/refused.parquet",
        *([] if top.endpoint else ["warehouse/_lancegate/refused.parquet"]),
        "files/../warehouse/t.lance/refused.parquet",
        "files/../outside/refused.parquet",
        "outside/refused.parquet",
        "files-2/refused.parquet",
    ]:
        assert sql.fails(top.copy(ONE, path)).status in ("PERMISSION_DENIED", "INVALID_ARGUMENT"), path
    owner = server.connect(token=token("owner"))
    assert owner.fails(top.copy(ONE, "files/refused.parquet")).status == "PERMISSION_DENIED"
    assert [path for path in top.files() if "refused" in path] == []


@pytest.mark.parametrize("top", ["local"], indirect=True)
def test_a_link_leads_neither_outside_nor_into_a_table(sql, top, folder):
    sql.execute("CREATE TABLE linked AS SELECT 1 AS id")
    links = {"out": "outside", "in": "warehouse/linked.lance", "dangling.parquet": "outside/by_link.parquet"}
    for name, target in links.items():
        (folder / "files" / name).symlink_to(folder / target)
    for path in ("out/by_link.parquet", "in/by_link.parquet", "dangling.parquet"):
        sql.fails(top.copy(ONE, f"files/{path}"))
    assert list(folder.rglob("by_link*")) == []


def test_other_forms_say_what_to_use(sql, folder):
    path = folder / "files" / "other.csv"
    for statement, advice in [
        (f"COPY {ONE} TO '{path}' (FORMAT csv)", "--output"),
        (f"COPY t FROM '{path}'", "lancegate load"),
        (f'FROM local(\'{path}\', "format" = "csv")', "lancegate load"),
    ]:
        assert advice in sql.fails(statement).message
    assert not path.exists()
