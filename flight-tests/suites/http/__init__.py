"""The HTTP port: the stock LanceDB clients, and the Lance REST namespace."""
