"""Many clients for a long time against one replica that cannot take them all."""
