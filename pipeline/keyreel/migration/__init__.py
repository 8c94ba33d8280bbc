"""Opening what earlier releases wrote. No other module knows their formats."""
