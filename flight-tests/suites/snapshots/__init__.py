"""Finding a version, and what that costs in requests."""
