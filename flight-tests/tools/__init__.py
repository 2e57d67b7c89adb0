"""Programs that run as `python -m tools.NAME`. The tests beside each make a short run of it."""
