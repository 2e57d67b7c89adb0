"""Statements that try to end the server or to starve its other users, run under a real cap on memory."""
