"""Index statements and their jobs, with real faults."""
