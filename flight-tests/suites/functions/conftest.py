"""Each module shares one server and one DuckDB."""

from suites.dialect.conftest import engines

__all__ = ["engines"]
