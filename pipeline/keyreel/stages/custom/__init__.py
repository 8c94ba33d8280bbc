"""Features from a user's own function."""
