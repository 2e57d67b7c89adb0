"""SQLAlchemy 2 through the dialect in clients/sqlalchemy."""

import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import lance
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy_lancegate import Vector

from harness.credentials import SECRET, Authority, password_hash, token

ORDERS = pa.table(
    {
        "OrderId": [1, 2, 3],
        "item": pa.array([1, 1, 3], pa.int32()),
        "note": ["it's", None, "50%"],
        "paid": [True, False, True],
        "price": pa.array([Decimal("1.50"), Decimal("2.25"), None], pa.decimal128(10, 2)),
        "day": [date(2026, 9, day) for day in (1, 2, 3)],
        "at": [datetime(2026, 9, day, 12) for day in (1, 2, 3)],
        "place": [{"x": 1}] * 3,
    }
)
# A column's type, a value, and the type that reflection gives.
TYPES = {
    "small": (sa.SmallInteger, -7, "SMALLINT"),
    "big": (sa.BigInteger, 2**62, "BIGINT"),
    "float": (sa.Float, 0.1, "DOUBLE"),
    "real": (sa.REAL, 0.5, "REAL"),
    "exact": (sa.Numeric(20, 2), Decimal("123456789012345678.91"), "DECIMAL(20, 2)"),
    "string": (sa.String(20), "a\\b 'c' ? %", "VARCHAR"),
    "text": (sa.Text, "Zoë", "VARCHAR"),
    "choice": (sa.Enum("open", "shut"), "shut", "VARCHAR"),
    "flag": (sa.Boolean, False, "BOOLEAN"),
    "bytes": (sa.LargeBinary, b"\x00\xff", "BLOB"),
    "date": (sa.Date, date(2026, 9, 1), "DATE"),
    "time": (sa.Time, time(12, 30, 1, 5), "TIME"),
    "local": (sa.DateTime, datetime(2026, 9, 1, 12, 0, 0, 1), "TIMESTAMP"),
    "instant": (sa.DateTime(timezone=True), datetime(2026, 9, 1, tzinfo=UTC), "TIMESTAMP WITH TIME ZONE"),
    "uuid": (sa.Uuid, uuid.UUID(int=2**100), "UUID"),
    "json": (sa.JSON(none_as_null=True), {"plan": "pro", "seats": [3]}, "JSON"),
    "list": (sa.ARRAY(sa.String), ["a", None], "VARCHAR[]"),
    "vector": (Vector(2), [0.5, 1.0], "FLOAT[2]"),
}


@pytest.fixture(scope="module")
def engine(server, warehouse):
    lance.write_dataset(ORDERS, warehouse / "sales" / "orders.lance")
    engine = sa.create_engine(f"lancegate://{server.address}")
    yield engine
    engine.dispose()


@pytest.fixture
def connection(engine):
    with engine.connect() as connection:
        yield connection


def reflect(engine, name: str, schema: str | None = None) -> sa.Table:
    return sa.Table(name, sa.MetaData(), schema=schema, autoload_with=engine)


def made(engine, name: str, *parts, **options) -> sa.Table:
    table = sa.Table(name, sa.MetaData(), *parts, **options)
    table.metadata.create_all(engine)
    return table


def keyed(engine, name: str) -> sa.Table:
    return made(engine, name, sa.Column("id", sa.Integer, primary_key=True), sa.Column("body", sa.Text))


def stored(warehouse, name: str) -> list[tuple]:
    return sorted(
        tuple(row.values()) for row in lance.dataset(warehouse / f"{name}.lance").to_table().to_pylist()
    )


def test_inspection(engine):
    inspector = sa.inspect(engine)
    assert inspector.default_schema_name == "default"
    assert {"default", "sales"} <= set(inspector.get_schema_names())
    assert inspector.get_table_names("sales") == ["orders"]
    assert "items" in inspector.get_table_names()
    assert inspector.has_table("items")
    assert not inspector.has_table("orders")
    assert not inspector.has_table("item_")
    with pytest.raises(sa.exc.NoSuchTableError):
        reflect(engine, "orders")


def test_a_name_is_no_pattern(engine, connection):
    names = [(schema, table) for schema in ("a-b", "a_b") for table in ("c-d", "c_d")]
    for schema, table in names:
        connection.execute(sa.schema.CreateSchema(schema, if_not_exists=True))
        made(engine, table, sa.Column(schema + table, sa.Integer, primary_key=True), schema=schema)
    for schema, table in names:
        assert reflect(engine, table, schema).primary_key.columns.keys() == [schema + table]


def test_create_all_is_reflected_and_drop_all_undoes_it(engine):
    table = made(
        engine,
        "Order lines",
        sa.Column("line", sa.Integer),
        sa.Column("order", sa.BigInteger),
        sa.Column(
            "state", sa.String, nullable=False, server_default="open", comment="it's \\ new", index=True
        ),
        sa.Column("Note", sa.Text),
        sa.PrimaryKeyConstraint("order", "line"),
        comment="One row for each item",
    )
    table.metadata.create_all(engine)
    found = reflect(engine, "Order lines")
    assert found.primary_key.columns.keys() == ["order", "line"]
    assert [(column.name, column.nullable) for column in found.columns] == [
        ("line", False),
        ("order", False),
        ("state", False),
        ("Note", True),
    ]
    assert (found.comment, found.c.state.comment) == (table.comment, table.c.state.comment)
    assert found.c.state.server_default.arg.text == "'open'"
    [index] = found.indexes
    assert (index.name, index.columns.keys()) == ("ix_Order lines_state", ["state"])
    index.drop(engine)
    assert sa.inspect(engine).get_indexes("Order lines") == []
    table.metadata.drop_all(engine)
    assert not sa.inspect(engine).has_table("Order lines")


def test_every_type_keeps_its_values_and_is_reflected(engine, connection):
    table = made(engine, "typed", *(sa.Column(name, kind) for name, (kind, _, _) in TYPES.items()))
    row, empty = {name: value for name, (_, value, _) in TYPES.items()}, dict.fromkeys(TYPES)
    connection.execute(table.insert(), row | {"vector": np.array(row["vector"])})
    connection.execute(table.insert(), empty)
    connection.execute(table.insert(), [empty, row])
    found = reflect(engine, "typed")
    assert {column.name: column.type.compile(engine.dialect) for column in found.columns} == {
        name: reflected for name, (_, _, reflected) in TYPES.items()
    }
    for source in (table, found):
        rows = connection.execute(source.select().order_by(source.c.big)).mappings().all()
        assert rows == [row, row, empty, empty]
    tests = [
        table.c.uuid == row["uuid"],
        table.c.json["plan"].as_string() == "pro",
        table.c.json["seats", 0].as_integer() == 3,
        sa.func.cosine_distance(table.c.vector, sa.literal([1, 2], Vector(2))) < 0.001,
    ]
    count = sa.select(sa.func.count()).select_from(table)
    assert [connection.scalar(count.where(test)) for test in tests] == [2] * len(tests)


def test_a_view_is_reflected_without_a_key(engine, connection):
    keyed(engine, "base")
    connection.execute(sa.text("CREATE VIEW recent AS SELECT * FROM base WHERE id > 1"))
    inspector = sa.inspect(engine)
    assert inspector.get_view_names() == ["recent"]
    assert "recent" not in inspector.get_table_names()
    assert "id > 1" in inspector.get_view_definition("recent")
    everything = sa.MetaData()
    everything.reflect(engine, views=True, only=["base", "recent"])
    view = everything.tables["recent"]
    assert (view.columns.keys(), view.primary_key.columns.keys()) == (["id", "body"], [])


def test_expressions_over_reflected_tables(engine, connection):
    orders, items = reflect(engine, "orders", "sales"), reflect(engine, "items")
    counts = (
        sa.select(items.c.name, sa.func.count().label("Orders"))
        .join(orders, orders.c.item == items.c.id)
        .group_by(items.c.name)
        .order_by(sa.desc("Orders"))
    )
    assert connection.execute(counts).all() == [("oak", 2), ("yew", 1)]
    assert connection.scalar(sa.select(orders.c.place)) == {"x": 1}
    assert connection.scalar(sa.select(orders.c.OrderId / 2).where(orders.c.OrderId == 3)) == 1.5
    ids = sa.select(orders.c.OrderId).order_by(orders.c.OrderId)
    for query, right in [
        (ids.where(orders.c.note == "it's"), [1]),
        (ids.where(orders.c.paid, orders.c.item.in_([3, 4])), [3]),
        (ids.where(orders.c.item.in_([])), []),
        (ids.where(orders.c.note.endswith("%", autoescape=True)), [3]),
        (ids.where(orders.c.note.ilike("IT%")), [1]),
        (ids.where(orders.c.note.regexp_match(r"^\d")), [3]),
        (ids.where(orders.c.OrderId % 2 == 0), [2]),
        (ids.where(orders.c.price > Decimal("1.5"), orders.c.day < date(2026, 9, 3)), [2]),
        (ids.where(sa.extract("day", orders.c.at) == 2), [2]),
        (ids.limit(1).offset(1), [2]),
        (ids.offset(2), [3]),
    ]:
        assert connection.scalars(query).all() == right, str(query)


def test_writes_count_their_rows_and_many_inserts_are_one_commit(engine, connection, warehouse):
    notes = keyed(engine, "notes")
    before = lance.dataset(warehouse / "notes.lance").version
    connection.execute(notes.insert(), [{"id": id, "body": "first"} for id in (1, 2, 3)])
    assert lance.dataset(warehouse / "notes.lance").version == before + 1
    assert connection.execute(notes.update().where(notes.c.id < 3).values(body="second")).rowcount == 2
    assert connection.scalars(notes.delete().where(notes.c.id == 2).returning(notes.c.body)).all() == [
        "second"
    ]
    assert stored(warehouse, "notes") == [(1, "second"), (3, "first")]


def test_a_repeated_key_is_an_integrity_error_unless_it_is_an_upsert(engine, connection, warehouse):
    table = keyed(engine, "upserted")
    connection.execute(table.insert().values(id=1, body="old"))
    for rows in ({"id": 1}, [{"id": 2}, {"id": 1}]):
        with pytest.raises(sa.exc.IntegrityError, match="ERR_DUPLICATE_KEY"):
            connection.execute(table.insert(), rows)
    upsert = insert(table)
    upsert = upsert.on_conflict_do_update(index_elements=["id"], set_={"body": upsert.excluded.body})
    connection.execute(upsert, [{"id": 1, "body": "new"}, {"id": 2, "body": "other"}])
    connection.execute(insert(table).values(id=2).on_conflict_do_nothing())
    assert stored(warehouse, "upserted") == [(1, "new"), (2, "other")]


def test_a_rollback_undoes_nothing(engine, connection, warehouse):
    connection.execute(keyed(engine, "kept").insert().values(id=1))
    connection.rollback()
    assert stored(warehouse, "kept") == [(1, None)]


def test_the_orm(engine, warehouse):
    class Base(orm.DeclarativeBase):
        pass

    class Author(Base):
        __tablename__ = "authors"
        id: orm.Mapped[uuid.UUID] = orm.mapped_column(
            primary_key=True, server_default=sa.func.gen_random_uuid()
        )
        name: orm.Mapped[str]
        books: orm.Mapped[list["Book"]] = orm.relationship(cascade="all, delete-orphan")

    class Book(Base):
        __tablename__ = "books"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        author: orm.Mapped[uuid.UUID] = orm.mapped_column(sa.ForeignKey("authors.id"))
        title: orm.Mapped[str | None]
        added: orm.Mapped[datetime] = orm.mapped_column(server_default=sa.func.now())

    with pytest.warns(sa.exc.SAWarning, match="'books' are not enforced"):
        Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(
            [Author(name="Ada", books=[Book(id=1), Book(id=2)]), Author(name="Bo", books=[Book(id=3)])]
        )
        session.commit()
        for book in session.scalars(sa.select(Book).join(Author).where(Author.name == "Ada")):
            book.title = f"Notes {book.id}"
        session.delete(session.scalars(sa.select(Author).filter_by(name="Bo")).one())
        session.commit()
        assert session.get(Book, 2).added.year >= 2026
    assert [(row[0], row[2]) for row in stored(warehouse, "books")] == [(1, "Notes 1"), (2, "Notes 2")]


def test_pandas_reads_and_writes(engine):
    frame = pd.DataFrame({"id": [1, 2], "Share": [0.1, None], "name": ["a", None]})
    frame["at"] = pd.to_datetime(["2026-09-01", "2026-09-02"])
    frame.to_sql("frame", engine)
    frame.to_sql("frame", engine, index=False, if_exists="replace")
    for source in ("frame", "SELECT * FROM frame", reflect(engine, "frame").select()):
        pd.testing.assert_frame_equal(pd.read_sql(source, engine), frame)
    named = pd.read_sql(sa.text("SELECT name FROM items WHERE id = :id"), engine, params={"id": 2})
    assert named["name"].tolist() == ["ash"]


def test_the_url_names_a_database_and_settings(engine, server):
    other = sa.create_engine(f"lancegate://{server.address}/sales?time_zone=Asia/Tokyo")
    assert sa.inspect(other).get_table_names() == ["orders"]
    with other.connect() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM orders")) == 3
        assert connection.execute(sa.text("SHOW VARIABLES LIKE 'time_zone'")).one().value == "Asia/Tokyo"


def test_password_and_token_over_tls(serve, warehouse, tmp_path):
    auth = {
        "secret": SECRET,
        "users": {"ada": {"password_hash": password_hash("secret"), "roles": ["analyst"]}},
        "roles": {"analyst": {"read": ["lance.default.items"]}},
    }
    authority = Authority()
    (tmp_path / "ca.pem").write_text(authority.cert)
    server = serve(warehouse, config={"auth": auth, "tls": authority.issue().save(tmp_path)})
    place = f"{server.address}?ca_file={tmp_path / 'ca.pem'}"
    for url in (f"ada:secret@{place}", f"{place}&token={token('analyst')}"):
        engine = sa.create_engine(f"lancegate://{url}")
        assert sa.inspect(engine).get_table_names() == ["items"]
        assert len(pd.read_sql("items", engine)) == 4
    with pytest.raises(sa.exc.DBAPIError, match="UNAUTHENTICATED"):
        sa.create_engine(f"lancegate://ada:wrong@{place}").connect()
