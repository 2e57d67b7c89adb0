"""What analysts type: subqueries anywhere, the forms of DuckDB and PostgreSQL, and their functions."""
