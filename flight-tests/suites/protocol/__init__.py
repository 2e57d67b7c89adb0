"""Flight SQL as clients see it: calls, tickets, types and streams."""
