"""Learning actions from interest points, and finding them. Arrays in, arrays out."""
