"""A small picture every few seconds, from which lasting changes are found."""
