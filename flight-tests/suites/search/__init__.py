"""Vector, full-text and hybrid search, as Flight actions and in SQL."""
