"""Views: what they read, who may read them, and where they are listed."""
