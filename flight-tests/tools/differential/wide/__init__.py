"""Queries as wide as the dialect, built by stacking operators on two small tables."""
