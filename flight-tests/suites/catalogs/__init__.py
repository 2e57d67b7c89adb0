"""Where tables are found: folders, buckets and REST namespaces."""
