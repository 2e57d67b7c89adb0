"""These tests share a server on the sample warehouse."""

from harness.sample import sample, sample_warehouse, sql

__all__ = ["sample", "sample_warehouse", "sql"]
