"""Seeded mutation fuzzers of what the server parses, run against the real binary."""
