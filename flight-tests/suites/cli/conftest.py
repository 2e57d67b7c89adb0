"""Tests that only read share a server on the sample warehouse. Those that write get a `desk`."""

from harness.sample import sample, sample_warehouse, sql
from suites.cli.loading import desk, own_server, own_warehouse

__all__ = ["desk", "own_server", "own_warehouse", "sample", "sample_warehouse", "sql"]
