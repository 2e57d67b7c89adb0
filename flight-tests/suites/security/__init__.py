"""Who gets in, what they may reach, and what the logs say."""
