"""These tests query the table of `harness.endless`."""

from harness.endless import warehouse

__all__ = ["warehouse"]
