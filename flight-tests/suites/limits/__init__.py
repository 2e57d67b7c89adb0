"""Bounds on input, memory and concurrent statements."""
