"""The benchmark: lancegate beside its peers, taking turns in one run."""
