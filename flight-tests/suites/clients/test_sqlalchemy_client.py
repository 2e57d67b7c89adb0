"""SQLAlchemy through flightsql-dbapi, which is how Superset connects."""

from datetime import date, datetime
from decimal import Decimal

import flightsql.sqlalchemy  # noqa: F401  (registers the dialect)
import lance
import pyarrow as pa
import pytest
import sqlalchemy as sa

from harness.credentials import SECRET, password_hash, token

ORDERS = pa.table(
    {
        "OrderId": [1, 2, 3],
        "item": pa.array([1, 1, 3], pa.int32()),
        "note": ["it's", None, "50%"],
        "paid": [True, False, True],
        "price": pa.array([Decimal("1.50"), Decimal("2.25"), None], pa.decimal128(10, 2)),
        "day": [date(2026, 9, day) for day in (1, 2, 3)],
        "at": [datetime(2026, 9, day, 12) for day in (1, 2, 3)],
    }
)


def engine_for(address: str, options: str = "") -> sa.engine.Engine:
    return sa.create_engine(f"datafusion+flightsql://{address}?insecure=true{options}")


@pytest.fixture(scope="module")
def engine(server, warehouse):
    lance.write_dataset(ORDERS, warehouse / "sales" / "orders.lance")
    return engine_for(server.address)


def reflect(engine, name: str, schema: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), schema=schema, autoload_with=engine)


def test_inspection(engine):
    inspector = sa.inspect(engine)
    assert {"default", "sales"} <= set(inspector.get_schema_names())
    assert inspector.get_table_names("sales") == ["orders"]
    assert inspector.has_table("items", "default")
    assert not inspector.has_table("orders", "default")


def test_reflected_types(engine):
    types = {column.name: str(column.type) for column in reflect(engine, "orders", "sales").columns}
    assert types == {
        "OrderId": "BIGINT",
        "item": "INTEGER",
        "note": "TEXT",
        "paid": "BOOLEAN",
        "price": "DECIMAL",
        "day": "DATE",
        "at": "TIMESTAMP",
    }


def test_expressions_over_reflected_tables(engine):
    orders, items = reflect(engine, "orders", "sales"), reflect(engine, "items", "default")
    counts = (
        sa.select(items.c.name, sa.func.count().label("Orders"))
        .join(orders, orders.c.item == items.c.id)
        .group_by(items.c.name)
        .order_by(sa.desc("Orders"))
    )
    ids = sa.select(orders.c.OrderId).order_by(orders.c.OrderId)
    with engine.connect() as connection:
        assert connection.execute(counts).all() == [("oak", 2), ("yew", 1)]
        assert connection.scalars(ids.where(orders.c.note == "it's")).all() == [1]
        assert connection.scalars(ids.where(orders.c.paid, orders.c.item.in_([3, 4]))).all() == [3]
        assert connection.scalars(ids.where(orders.c.note.endswith("%", autoescape=True))).all() == [3]
        assert connection.scalars(ids.limit(1).offset(1)).all() == [2]


def test_computed_text_is_described_as_text(engine):
    """The driver calls any string type but plain Utf8 a BLOB."""
    with engine.connect() as connection:
        cursor = connection.connection.cursor()
        cursor.execute("SELECT name, substr(name, 2), CAST(id AS VARCHAR) AS digits FROM items")
        assert [kind for _, kind in cursor.description] == [sa.types.TEXT] * 3


def test_writes(engine, warehouse):
    with engine.begin() as connection:
        connection.execute(sa.text("CREATE TABLE notes (id BIGINT, body TEXT)"))
        notes = reflect(engine, "notes", "default")
        connection.execute(notes.insert().values(id=1, body="first"))
        connection.execute(notes.update().where(notes.c.id == 1).values(body="second"))
    assert lance.dataset(warehouse / "notes.lance").to_table().to_pylist() == [{"id": 1, "body": "second"}]


def test_url_options_are_settings(engine, server):
    with engine_for(server.address, "&schema=sales").connect() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM orders")) == 3


def test_password_and_token(serve, warehouse):
    auth = {
        "secret": SECRET,
        "users": {"ada": {"password_hash": password_hash("secret"), "roles": ["analyst"]}},
        "roles": {"analyst": {"read": ["lance.default.items"]}},
    }
    address = serve(warehouse, config={"auth": auth}).address
    for engine in (engine_for(f"ada:secret@{address}"), engine_for(address, f"&token={token('analyst')}")):
        assert sa.inspect(engine).get_table_names("default") == ["items"]
        with engine.connect() as connection:
            assert connection.scalar(sa.text("SELECT count(*) FROM items")) == 4
