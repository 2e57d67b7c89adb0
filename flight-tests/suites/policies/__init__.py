"""Row and column policies."""
