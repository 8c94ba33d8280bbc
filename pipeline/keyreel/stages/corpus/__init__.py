"""Events and frames against all others: what is unusual, what is alike, and what repeats."""

UNUSUAL = 0.5
"""From this score on, an event is shown before any that is routine."""
