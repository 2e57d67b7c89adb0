"""Right answers where plain DataFusion or Arrow gives a wrong one."""
