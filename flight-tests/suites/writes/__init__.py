"""Statements that change tables, with races and faults."""
