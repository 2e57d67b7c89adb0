"""A SQLAlchemy 2 dialect for lancegate, on the ADBC Flight SQL driver.

lancegate://[USER:PASSWORD@]HOST[:PORT][/DATABASE][?tls=true&ca_file=FILE&token=JWT&SETTING=VALUE]
"""

import contextlib
import re
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import adbc_driver_flightsql.dbapi
import adbc_driver_manager
import pyarrow as pa
import sqlalchemy as sa
from adbc_driver_flightsql import DatabaseOptions
from sqlalchemy import util
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.base import PGCompiler
from sqlalchemy.engine import default, interfaces, reflection
from sqlalchemy.sql import compiler

__all__ = ["LancegateDialect", "Vector"]

_KEY = b"lance-schema:unenforced-primary-key"
# The server's default `limits.message_in_bytes`. The driver's own 16 MiB is soon reached by `executemany`.
_MESSAGE_BYTES = 256 << 20


class Vector(sa.types.UserDefinedType[list[float]]):
    """`FLOAT[dimensions]`. It takes lists and NumPy arrays, and gives lists."""

    cache_ok = True

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions

    def get_col_spec(self, **_: Any) -> str:
        return f"FLOAT[{self.dimensions}]"

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], list[float] | None]:
        return lambda value: None if value is None else [float(item) for item in value]


class _Uuid(sa.Uuid[Any]):
    """The server keeps a UUID as text."""

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], Any]:
        return lambda value: None if value is None else str(uuid.UUID(str(value)))

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Callable[[Any], Any]:
        return lambda value: uuid.UUID(value) if value is not None and self.as_uuid else value


class _Bytes(sa.LargeBinary):
    """The driver lacks the `Binary` of DB-API."""

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], Any]:
        return lambda value: None if value is None else bytes(value)


class _Statements(PGCompiler):
    """PostgreSQL's SQL, so that `postgresql.insert` and its `on_conflict_*` work."""

    def limit_clause(self, select: Any, **kw: Any) -> str:
        clauses = {"LIMIT": select._limit_clause, "OFFSET": select._offset_clause}
        return "".join(
            f"\n {word} {self.process(clause, **kw)}"
            for word, clause in clauses.items()
            if clause is not None
        )


class _Definitions(compiler.DDLCompiler):
    def visit_foreign_key_constraint(self, constraint: Any, **_: Any) -> Any:
        # The ORM needs the declaration for its joins, and the server would refuse it.
        util.warn(f"lancegate has no foreign keys, so those of {constraint.table.name!r} are not enforced")
        return None

    def visit_drop_index(self, drop: Any, **kw: Any) -> str:
        index = drop.element
        if_exists = "IF EXISTS " if drop.if_exists else ""
        table = self.preparer.format_table(index.table)
        return f"DROP INDEX {if_exists}{self.preparer.format_index(index)} ON {table}"


class _Types(compiler.GenericTypeCompiler):
    def visit_float(self, type_: Any, **_: Any) -> str:
        # Python's float has 64 bits, and the server's FLOAT has 32.
        return "FLOAT" if type_.precision is not None and type_.precision <= 24 else "DOUBLE"

    def visit_FLOAT(self, type_: Any, **_: Any) -> str:
        return self.visit_float(type_)

    def visit_TIMESTAMP(self, type_: Any, **_: Any) -> str:
        return "TIMESTAMP WITH TIME ZONE" if type_.timezone else "TIMESTAMP"

    def visit_DATETIME(self, type_: Any, **_: Any) -> str:
        return self.visit_TIMESTAMP(type_)

    def visit_JSON(self, type_: Any, **_: Any) -> str:
        return "JSON"

    def visit_ARRAY(self, type_: Any, **kw: Any) -> str:
        return self.process(type_.item_type, **kw) + "[]" * int(type_.dimensions or 1)


class _Names(compiler.IdentifierPreparer):
    def _requires_quotes(self, value: str) -> bool:
        """An unquoted name may be a keyword, or match a stored name in another letter case."""
        return True


_PLAIN_TYPES: list[tuple[Callable[[Any], bool], Callable[[], sa.types.TypeEngine[Any]]]] = [
    (pa.types.is_boolean, sa.BOOLEAN),
    (lambda kind: kind in (pa.int8(), pa.uint8(), pa.int16()), sa.SMALLINT),
    (lambda kind: kind in (pa.uint16(), pa.int32()), sa.INTEGER),
    (pa.types.is_integer, sa.BIGINT),
    (pa.types.is_float64, sa.DOUBLE),
    (pa.types.is_floating, sa.REAL),
    (lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()), sa.VARCHAR),
    (lambda kind: kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind), sa.BLOB),
    (pa.types.is_date, sa.DATE),
    (pa.types.is_time, sa.TIME),
    (lambda kind: isinstance(kind, pa.JsonType), sa.JSON),
]


def _column_type(kind: Any) -> sa.types.TypeEngine[Any]:
    """`NullType`, which passes values through, where SQLAlchemy has no such type, as for a struct."""
    if pa.types.is_dictionary(kind):
        return _column_type(kind.value_type)
    if pa.types.is_decimal(kind):
        return sa.DECIMAL(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return sa.TIMESTAMP(timezone=kind.tz is not None)
    if pa.types.is_fixed_size_list(kind) and pa.types.is_float32(kind.value_type):
        return Vector(kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        item = _column_type(kind.value_type)
        if isinstance(item, sa.ARRAY):
            return sa.ARRAY(item.item_type, dimensions=(item.dimensions or 1) + 1)
        return sa.ARRAY(item, dimensions=1)
    return next((make() for fits, make in _PLAIN_TYPES if fits(kind)), sa.types.NullType())


def _place_in_key(field: Any) -> int | None:
    marks = field.metadata or {}
    if position := marks.get(_KEY + b":position"):
        return int(position)
    return 0 if marks.get(_KEY, b"").lower() in (b"true", b"1", b"yes") else None


@contextlib.contextmanager
def _integrity_errors() -> Iterator[None]:
    """The driver calls a repeated key a `ProgrammingError`."""
    try:
        yield
    except adbc_driver_manager.ProgrammingError as error:
        if (b"doris-error-name", b"ERR_DUPLICATE_KEY") not in [
            (name.encode() if isinstance(name, str) else name, value) for name, value in error.details
        ]:
            raise
        raise adbc_driver_manager.IntegrityError(
            str(error), status_code=error.status_code, details=error.details
        ) from error


class LancegateDialect(default.DefaultDialect):
    name = "lancegate"
    driver = "adbc"
    default_paramstyle = "qmark"

    statement_compiler = _Statements
    ddl_compiler = _Definitions
    type_compiler_cls = _Types
    preparer = _Names
    colspecs = {  # noqa: RUF012
        sa.Uuid: _Uuid,
        sa.LargeBinary: _Bytes,
        sa.JSON.JSONPathType: postgresql.json.JSONPathType,
    }

    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_native_uuid = True
    supports_comments = True
    # Stops `create_all` from adding a foreign key afterwards.
    supports_alter = False
    supports_default_values = True
    supports_multivalues_insert = True
    postfetch_lastrowid = False
    insert_returning = True
    update_returning = True
    delete_returning = True
    use_insertmanyvalues = True

    # What PostgreSQL's compiler and JSON types ask of their dialect.
    _backslash_escapes = False
    _supports_jsonb_subscripting = False
    _json_serializer = None
    _json_deserializer = None

    @classmethod
    def import_dbapi(cls) -> Any:
        return adbc_driver_flightsql.dbapi

    def create_connect_args(self, url: sa.URL) -> interfaces.ConnectArgsType:
        query = {name: values[-1] for name, values in url.normalized_query.items()}
        options = {DatabaseOptions.WITH_MAX_MSG_SIZE.value: str(_MESSAGE_BYTES)}
        tls = util.asbool(query.pop("tls", "ca_file" in query))
        if ca_file := query.pop("ca_file", None):
            options[DatabaseOptions.TLS_ROOT_CERTS.value] = Path(ca_file).read_text()
        if token := query.pop("token", None):
            options[DatabaseOptions.AUTHORIZATION_HEADER.value] = f"Bearer {token}"
        if url.username:
            options |= {"username": url.username, "password": url.password or ""}
        if url.database:
            query["schema"] = url.database
        for name, value in query.items():
            header = DatabaseOptions.RPC_CALL_HEADER_PREFIX.value + name.replace("_", "-")
            options[name if name.startswith("adbc.") else header] = value
        host = f"[{url.host}]" if ":" in (url.host or "") else url.host or "localhost"
        uri = f"{'grpc+tls' if tls else 'grpc'}://{host}:{url.port or 50051}"
        return [uri], {"db_kwargs": options, "autocommit": True}

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        with _integrity_errors():
            cursor.execute(statement, parameters)

    def do_executemany(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        with _integrity_errors():
            cursor.executemany(statement, parameters)

    def do_commit(self, dbapi_connection: Any) -> None:
        """Each statement has committed by itself."""

    def do_rollback(self, dbapi_connection: Any) -> None:
        """There is nothing to undo it with."""

    def get_isolation_level_values(self, dbapi_conn: Any) -> list[interfaces.IsolationLevel]:
        return ["AUTOCOMMIT"]

    def get_isolation_level(self, dbapi_connection: Any) -> interfaces.IsolationLevel:
        return "AUTOCOMMIT"

    def set_isolation_level(self, dbapi_connection: Any, level: interfaces.IsolationLevel) -> None:
        """There is only one."""

    def is_disconnect(self, e: Exception, connection: Any, cursor: Any) -> bool:
        """The driver reconnects by itself, but only a new connection replaces a token that has expired."""
        status = getattr(e, "status_code", None)
        return status is not None and status.name == "UNAUTHENTICATED"

    def _get_default_schema_name(self, connection: sa.Connection) -> str:
        return str(connection.exec_driver_sql("SELECT current_schema()").scalar_one())

    # Reflection reads SQL listings, since the driver's GetObjects has no nullability, defaults or keys.

    def _listed(
        self, connection: sa.Connection, listing: str, schema: str | None, **wanted: str
    ) -> list[Any]:
        wanted["table_schema"] = schema or str(self.default_schema_name)
        tests = "".join(f" AND {column} = ?" for column in wanted)
        text = f"SELECT * FROM information_schema.{listing} WHERE table_catalog = current_database(){tests}"
        return list(connection.exec_driver_sql(text, tuple(wanted.values())))

    def _entry(self, connection: sa.Connection, listing: str, table: str, schema: str | None) -> Any:
        for entry in self._listed(connection, listing, schema, table_name=table):
            return entry
        raise sa.exc.NoSuchTableError(table)

    def _full_name(self, table: str, schema: str | None) -> str:
        return ".".join(map(self.identifier_preparer.quote_identifier, filter(None, (schema, table))))

    @reflection.cache
    def _fields(self, connection: sa.Connection, table: str, schema: str | None, **kw: Any) -> list[Any]:
        entry = self._entry(connection, "tables", table, schema)
        adbc: Any = connection.connection.driver_connection
        pattern = re.sub(r"[\\%_]", r"\\\g<0>", entry.table_schema)
        return list(
            adbc.adbc_get_table_schema(table, catalog_filter=entry.table_catalog, db_schema_filter=pattern)
        )

    def get_schema_names(self, connection: sa.Connection, **kw: Any) -> list[str]:
        return list(connection.exec_driver_sql("SHOW DATABASES").scalars())

    def get_table_names(self, connection: sa.Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return [row.table_name for row in self._listed(connection, "tables", schema, table_type="BASE TABLE")]

    def get_view_names(self, connection: sa.Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return [row.table_name for row in self._listed(connection, "tables", schema, table_type="VIEW")]

    def has_table(
        self, connection: sa.Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> bool:
        return bool(self._listed(connection, "tables", schema, table_name=table_name))

    def get_view_definition(
        self, connection: sa.Connection, view_name: str, schema: str | None = None, **kw: Any
    ) -> str:
        return str(self._entry(connection, "views", view_name, schema).view_definition)

    def get_table_comment(
        self, connection: sa.Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> interfaces.ReflectedTableComment:
        return {"text": self._entry(connection, "tables", table_name, schema).table_comment}

    def get_columns(
        self, connection: sa.Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[interfaces.ReflectedColumn]:
        fields = self._fields(connection, table_name, schema, info_cache=kw.get("info_cache"))
        types = {field.name: _column_type(field.type) for field in fields}
        rows = self._listed(connection, "columns", schema, table_name=table_name)
        return [
            {
                "name": row.column_name,
                "type": sa.UUID() if row.data_type == "UUID" else types[row.column_name],
                "nullable": row.is_nullable == "YES",
                "default": row.column_default,
                "comment": row.column_comment,
                "autoincrement": False,
            }
            for row in sorted(rows, key=lambda row: row.ordinal_position)
        ]

    def get_pk_constraint(
        self, connection: sa.Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> interfaces.ReflectedPrimaryKeyConstraint:
        fields = self._fields(connection, table_name, schema, info_cache=kw.get("info_cache"))
        if self._is_view(connection, table_name, schema):
            fields = []
        places = {field.name: place for field in fields if (place := _place_in_key(field)) is not None}
        return {"name": None, "constrained_columns": sorted(places, key=places.__getitem__)}

    def get_indexes(
        self, connection: sa.Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[interfaces.ReflectedIndex]:
        if self._is_view(connection, table_name, schema):
            return []
        rows = connection.exec_driver_sql(f"SHOW INDEX FROM {self._full_name(table_name, schema)}")
        return [
            {"name": row.Key_name, "column_names": [row.Column_name], "unique": False}
            for row in rows
            if row.Key_name != "primary_key"
        ]

    def _is_view(self, connection: sa.Connection, table: str, schema: str | None) -> bool:
        return bool(self._entry(connection, "tables", table, schema).table_type == "VIEW")

    def get_foreign_keys(self, *_: Any, **kw: Any) -> list[interfaces.ReflectedForeignKeyConstraint]:
        return []

    def get_unique_constraints(self, *_: Any, **kw: Any) -> list[interfaces.ReflectedUniqueConstraint]:
        return []

    def get_check_constraints(self, *_: Any, **kw: Any) -> list[interfaces.ReflectedCheckConstraint]:
        return []
