"""Records what clients see while storage and replicas fail, and checks it against the table's versions."""
