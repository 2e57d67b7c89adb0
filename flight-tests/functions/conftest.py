"""Each module shares one server and one DuckDB."""

from dialect.conftest import engines

__all__ = ["engines"]
