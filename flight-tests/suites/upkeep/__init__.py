"""Tables that keep themselves: merges, index refreshes, retention, and what shows of them."""
