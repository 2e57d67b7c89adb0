"""One query on several replicas."""
