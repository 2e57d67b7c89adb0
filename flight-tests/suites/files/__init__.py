"""Parquet files on the server: read by table functions, written by COPY."""
