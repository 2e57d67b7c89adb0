"""Statements and their expected results, in sqllogictest files."""
