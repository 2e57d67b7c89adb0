"""Three tables of one name, in three databases."""

import pyarrow as pa

from suites.dialect.engines import Engines

ORDERS = [(1, 10), (2, 20), (3, 30)]
STAGED = [(1, 11), (9, 99)]
ARCHIVED = [(1, 12), (2, 22), (7, 77)]


def load_orders(engines: Engines) -> None:
    for name, rows in {"orders": ORDERS, "staging.orders": STAGED, "archive.orders": ARCHIVED}.items():
        engines.load(name, pa.Table.from_pylist([{"id": key, "v": value} for key, value in rows]))


def assert_ambiguous(message: str, *sources: str) -> None:
    """The message says so, and shows each source. Longer names must be given first."""
    rest = message.replace('"', "").replace("`", "")
    assert "ambiguous" in rest.lower(), message
    for source in sources:
        assert source in rest, message
        rest = rest.replace(source, "")
