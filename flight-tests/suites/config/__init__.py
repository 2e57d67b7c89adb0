"""Configuration files, variables and flags."""
