"""Incremental reads and their windows."""
