"""The Python clients that the manual shows."""
