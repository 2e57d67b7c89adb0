"""The Lance REST namespace, as `lance_namespace`, pylance and another lancegate use it."""

import lance
import lance_namespace as ln
import lancedb
import pyarrow as pa
import pytest
from lance_namespace import errors

from harness.credentials import token
from harness.lake import pairs
from harness.minio import ACCESS_KEY, SECRET_KEY
from harness.namespace import Namespace
from harness.proxy import Proxy
from suites.http.routes import TABLE_ROUTES
from suites.http.wire import HTTP, arrow_stream, call, namespace
from suites.security import world

NEAR = {"column": "vec", "q": [1, 0.25], "k": 2}
# A request's keys, and the same for pylance.
QUERIES = {
    "scan": ({}, {}),
    "page": ({"k": 1, "offset": 1}, {"limit": 1, "offset": 1}),
    "filter": (
        {"filter": 'body = "red fox"', "columns": {"column_names": ["id"]}, "with_row_id": True},
        {"filter": 'body = "red fox"', "columns": ["id"], "with_row_id": True},
    ),
    "aliases": ({"columns": {"column_aliases": {"twice": "id * 2"}}}, {"columns": {"twice": "id * 2"}}),
    "vector": ({"vector": {"single_vector": NEAR["q"]}, "k": 2}, {"nearest": NEAR}),
    "words": (
        {"full_text_query": {"string_query": {"query": "whale"}}, "k": 5},
        {"full_text_query": "whale"},
    ),
    "match": (
        {"full_text_query": {"structured_query": {"query": {"match": {"terms": "fox", "column": "body"}}}}},
        {"full_text_query": "fox"},
    ),
}


@pytest.fixture(scope="module")
def client(guarded):
    return namespace(guarded, token("admin"))


def test_listing_and_describing(client):
    assert client.list_namespaces(ln.ListNamespacesRequest(id=[])).namespaces == ["payroll", "work"]
    assert client.list_tables(ln.ListTablesRequest(id=["payroll"])).tables == ["salaries"]
    first = client.list_tables(ln.ListTablesRequest(id=[], limit=1))
    second = client.list_tables(ln.ListTablesRequest(id=[], limit=1, page_token=first.page_token))
    assert (first.tables, second.tables) == (["notes"], ["vault"])
    client.namespace_exists(ln.NamespaceExistsRequest(id=["payroll"]))
    client.table_exists(ln.TableExistsRequest(id=["payroll", "salaries"]))


def test_a_schema_is_spelled_as_lances_own_namespace_spells_it(client, warehouse):
    request = ln.DescribeTableRequest(id=["notes"], load_detailed_metadata=True)
    own = ln.connect("dir", {"root": str(warehouse), "manifest_enabled": "false"}).describe_table(request)
    ours = client.describe_table(request)
    assert (ours.version, ours.var_schema) == (own.version, own.var_schema)


def test_another_delimiter(guarded):
    other = namespace(guarded, token("admin"), delimiter=":")
    assert other.count_table_rows(ln.CountTableRowsRequest(id=["payroll", "salaries"])).count == 3
    assert "notes" in other.list_tables(ln.ListTablesRequest(id=[])).tables


@pytest.mark.parametrize("kind", QUERIES)
def test_query_table(client, warehouse, kind):
    keys, scan = QUERIES[kind]
    reply = client.query_table(ln.QueryTableRequest(id=["notes"], **({"vector": {}, "k": 2**31 - 1} | keys)))
    ours, expected = (
        pa.ipc.open_file(reply.data).read_all(),
        lance.dataset(warehouse / "notes.lance").to_table(**scan),
    )
    assert ours.column_names == expected.column_names
    for name in ours.column_names:
        wanted = expected[name].to_pylist()
        assert ours[name].to_pylist() == (pytest.approx(wanted) if name.startswith("_") else wanted)


def test_a_tables_life(client, warehouse):
    name = ["shop", "stock"]
    client.create_namespace(ln.CreateNamespaceRequest(id=["shop"]))
    client.create_table(ln.CreateTableRequest(id=name), arrow_stream(pairs([1, 2])))
    client.insert_into_table(ln.InsertIntoTableRequest(id=name), arrow_stream(pairs([3])))
    update = ln.UpdateTableRequest(id=name, updates=[["v", "v + 1"]], predicate="id > 1")
    assert client.update_table(update).updated_rows == 2
    assert client.delete_from_table(ln.DeleteFromTableRequest(id=name, predicate="id = 1")).version == 4
    client.create_table_scalar_index(ln.CreateTableIndexRequest(id=name, column="id", index_type="BTREE"))
    client.create_table_tag(ln.CreateTableTagRequest(id=name, tag="first", version=1))

    dataset = lance.dataset(warehouse / "shop/stock.lance")
    assert dataset.to_table().sort_by("id").to_pydict() == {"id": [2, 3], "v": [21, 31]}
    [index] = client.list_table_indices(ln.ListTableIndicesRequest(id=name)).indexes
    assert (index.index_name, index.index_uuid) == ("id_idx", dataset.describe_indices()[0].segments[0].uuid)
    assert client.list_table_tags(ln.ListTableTagsRequest(id=name)).tags["first"].version == 1
    versions = client.list_table_versions(ln.ListTableVersionsRequest(id=name)).versions
    assert [entry.version for entry in versions] == [entry["version"] for entry in dataset.versions()]

    with pytest.raises(errors.TableAlreadyExistsError):
        client.create_table(ln.CreateTableRequest(id=name), arrow_stream(pairs([1])))
    with pytest.raises(errors.NamespaceNotEmptyError):
        client.drop_namespace(ln.DropNamespaceRequest(id=["shop"]))
    client.drop_table(ln.DropTableRequest(id=name))
    client.drop_namespace(ln.DropNamespaceRequest(id=["shop"]))
    assert not (warehouse / "shop/stock.lance").exists()


@pytest.mark.parametrize(
    ("method", "message", "error"),
    [
        ("describe_table", ln.DescribeTableRequest(id=["ghost"]), errors.TableNotFoundError),
        ("table_exists", ln.TableExistsRequest(id=["ghost"]), errors.TableNotFoundError),
        ("list_tables", ln.ListTablesRequest(id=["ghost"]), errors.NamespaceNotFoundError),
        ("create_namespace", ln.CreateNamespaceRequest(id=["payroll"]), errors.NamespaceAlreadyExistsError),
        (
            "describe_table",
            ln.DescribeTableRequest(id=["notes"], version=9),
            errors.TableVersionNotFoundError,
        ),
        (
            "get_table_tag_version",
            ln.GetTableTagVersionRequest(id=["notes"], tag="x"),
            errors.TableTagNotFoundError,
        ),
        ("count_table_rows", ln.CountTableRowsRequest(id=["notes"], predicate="("), errors.InvalidInputError),
        ("register_table", ln.RegisterTableRequest(id=["x"], location="x"), errors.UnsupportedOperationError),
    ],
    ids=lambda value: value if isinstance(value, str) else getattr(value, "__name__", ""),
)
def test_errors_have_the_specifications_codes(client, method, message, error):
    with pytest.raises(error, match="ERR_"):
        getattr(client, method)(message)


def test_pylance_finds_a_table(guarded):
    reader = namespace(guarded, token("reader"))
    assert lance.dataset(namespace_client=reader, table_id=["notes"]).to_table() == world.ROWS
    with pytest.raises(errors.TableNotFoundError):
        lance.dataset(namespace_client=reader, table_id=["vault"])
    with pytest.raises(errors.UnauthenticatedError):
        lance.dataset(namespace_client=namespace(guarded), table_id=["notes"])


def test_lancedb_finds_a_table_as_in_any_namespace(guarded):
    db = lancedb.connect_namespace(
        "rest", {"uri": guarded.http_url, "headers.x-api-key": token("everything")}
    )
    assert db.open_table("salaries", namespace_path=["payroll"]).to_arrow() == world.ROWS


def test_another_lancegate_finds_the_tables(serve, guarded):
    def catalog(role):
        return {"type": "rest", "uri": guarded.http_url, "headers": {"x-api-key": token(role)}}

    sql = serve(config={"catalogs": {"far": catalog("everything"), "narrow": catalog("reader")}}).sql
    assert sql.column("SHOW DATABASES FROM far") == ["default", "payroll", "work"]
    assert sql.column("SHOW TABLES FROM narrow.default") == ["notes"]
    assert sql.value("SELECT sum(id) FROM far.payroll.salaries") == 6
    assert sql.value("SELECT count(*) FROM narrow.default.notes@tag(v1)") == 3
    assert sql.fails("SELECT * FROM narrow.default.vault").name == "ERR_TABLE_NOT_FOUND"


@pytest.mark.parametrize("source", ["configured", "vended"])
def test_no_reply_holds_storage_keys(serve, bucket, warehouse, tmp_path, source):
    """The keys are the catalog's own, or those that a namespace behind it gives to the server."""
    bucket.upload(world.copy_table(warehouse, f"work/{source}"), "t.lance")
    upstream = Namespace(tmp_path / "upstream")
    with Proxy(upstream.uri) as vendor:
        upstream.write("t", world.ROWS)
        vended = {"location": bucket.uri("t.lance"), "storage_options": bucket.storage()}
        vendor.on("POST", "/describe").rewrite(lambda _: vended)
        catalog = bucket.catalog() if source == "configured" else upstream.catalog(vendor.endpoint)
        server = serve(config=HTTP | {"catalogs": {"lance": catalog}}, env=bucket.minio.wrong_keys())

        asking = {"vend_credentials": True, "load_detailed_metadata": True, "with_table_uri": True}
        described = call(server, "/v1/table/t/describe", asking)
        assert described.json()["location"] == bucket.uri("t.lance")
        opened = lance.dataset(
            namespace_client=namespace(server), table_id=["t"], storage_options=bucket.storage()
        )
        assert opened.count_rows() == 3

        replies = [described, call(server, "/v1/table/new/declare", asking)]
        replies += [
            route.send(server, "t") for route in sorted(TABLE_ROUTES, key=lambda r: str(r) == "table/drop")
        ]
    upstream.stop()
    assert [reply for reply in replies if ACCESS_KEY in str(reply) or SECRET_KEY in str(reply)] == []
