"""Settings, records, errors and what every layer shares."""
