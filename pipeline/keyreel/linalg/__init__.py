"""Linear algebra on blocks of rows."""
