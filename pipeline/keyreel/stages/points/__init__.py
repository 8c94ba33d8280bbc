"""Space-time interest points, the action paper's features."""
