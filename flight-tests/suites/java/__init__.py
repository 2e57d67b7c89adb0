"""The JDBC driver and Java's ADBC."""
