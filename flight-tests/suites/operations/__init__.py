"""Health, shutdown, the process list and telemetry."""
