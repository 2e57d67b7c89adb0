"""Queries and writes over tables, columns and struct fields that share their names."""
