"""The structure of the source."""
