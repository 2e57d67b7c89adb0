"""What a call of the `lancedb` client gave, in a form that lets embedded tables and a server be compared."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from lancedb.exceptions import ColumnNotFoundError
from lancedb.remote.errors import HttpError, RetryError

MISSING, NO_COLUMN, EXISTS, INVALID = "missing", "no column", "exists", "invalid"


@dataclass(frozen=True)
class Failed:
    kind: str
    text: str = field(default="", compare=False)

    @classmethod
    def of(cls, error: Exception) -> "Failed":
        return cls(_kind(error), f"{type(error).__name__}: {error}")


def _kind(error: Exception) -> str:
    """Embedded tables have few classes of errors, so their words count too. A server's status does."""
    if isinstance(error, ColumnNotFoundError):
        return NO_COLUMN
    if isinstance(error, RetryError):
        return "retried"
    if isinstance(error, HttpError):
        if error.error_code == "already_exists":
            return EXISTS
        return {400: INVALID, 404: MISSING}.get(error.status_code or 0, f"status {error.status_code}")
    if "already exists" in str(error):
        return EXISTS
    if re.search("not found|no longer exists", str(error)) and not str(error).startswith("Invalid input"):
        return MISSING
    return INVALID if isinstance(error, ValueError) else type(error).__name__


def plain(value: Any) -> Any:
    """Lists, dicts and scalars. The client's small result classes become their attributes."""
    if isinstance(value, pa.Table):
        return {"columns": [(f.name, str(f.type)) for f in value.schema], "rows": plain(value.to_pylist())}
    if isinstance(value, pa.Schema):
        return {"fields": [(str(f), f.metadata or {}) for f in value], "metadata": value.metadata or {}}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if type(value).__name__.endswith(("Result", "Statistics")):
        return {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    return value


def align(ours: Any, theirs: Any) -> Any:
    """`ours`, with each float that differs from theirs only by rounding replaced by theirs."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return theirs if math.isclose(ours, theirs, rel_tol=1e-4, abs_tol=1e-6) else ours
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {key: align(item, theirs.get(key)) for key, item in ours.items()}
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return [align(*pair) for pair in zip(ours, theirs, strict=True)]
    return ours
