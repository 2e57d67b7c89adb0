"""A seeded tester that puts random statements to the server and to DuckDB, and shrinks every disagreement."""
