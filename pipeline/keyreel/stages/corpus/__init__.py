"""Events and frames against all others: what is unusual, what is alike, and what repeats."""
