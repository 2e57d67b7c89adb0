"""Queries give the right rows, whatever the plan, the encoding or the index."""
